"""The doctor says why training is slow, or the data wrong."""

from stoker.doctor.batches.checks import check_batches
from stoker.doctor.data import check_data, without
from stoker.doctor.data.opening.calls import read_anyway
from stoker.doctor.report import Finding, Report
from stoker.doctor.speed.profiling import profile
from stoker.doctor.speed.watching import watch

__all__ = ["Finding", "Report", "check_batches", "check_data", "profile", "read_anyway", "watch", "without"]
