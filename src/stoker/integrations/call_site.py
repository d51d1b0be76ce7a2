"""Knowing a loader by the code that built it.

The check that ranks agree has to pair each rank's loader with its twin on the others. Counting loaders would pair
the wrong ones as soon as one rank builds a loader that the others do not, as rank 0 does to log samples. Their
settings cannot pair them either, since those are what is compared. A name from the user could, but the mistakes that
the check finds are made by those who would pass none.
"""

import sys
from types import FrameType


def call_site() -> tuple[tuple[str, int], ...]:
    """The calls that led here, by function and line. It leaves out the files' paths of each machine."""
    frame: FrameType | None = sys._getframe(1)
    calls = []
    while frame:
        calls.append((frame.f_code.co_name, frame.f_lineno))
        frame = frame.f_back
    return tuple(calls)
