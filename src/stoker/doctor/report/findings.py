"""Until its users have moved."""

from stoker.doctor.report import Finding, Report, Severity

__all__ = ["Finding", "Report", "Severity"]
