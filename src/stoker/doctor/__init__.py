"""The doctor says why training is slow, or the data wrong."""

import importlib
import typing

__all__ = ["Finding", "Report", "check_batches", "check_data", "profile", "read_anyway", "watch", "without"]

# Each is imported when it is first used, since the commands need only a few files of this package.
_HOMES = {
    "Finding": "report",
    "Report": "report",
    "check_batches": "batches.checks",
    "check_data": "data.checking",
    "profile": "speed.profiling",
    "read_anyway": "data.opening.calls",
    "watch": "speed.watching",
    "without": "data.checking",
}

if typing.TYPE_CHECKING:
    from stoker.doctor.batches.checks import check_batches
    from stoker.doctor.data.checking import check_data, without
    from stoker.doctor.data.opening.calls import read_anyway
    from stoker.doctor.report import Finding, Report
    from stoker.doctor.speed.profiling import profile
    from stoker.doctor.speed.watching import watch
else:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'stoker.doctor' has no attribute {name!r}")
        globals()[name] = getattr(importlib.import_module(f"stoker.doctor.{_HOMES[name]}"), name)
        return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
