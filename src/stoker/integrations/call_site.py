"""Knowing a loader by the code that built it.

The check that ranks agree has to pair each rank's loader with its twin on the others. Counting loaders would pair
the wrong ones as soon as one rank builds a loader that the others do not, as rank 0 does to log samples. Their
settings cannot pair them either, since those are what is compared. A name from the user could, but the mistakes that
the check finds are made by those who would pass none.
"""

import sys
import traceback

from stoker.core.digest import digest


def call_site() -> str:
    """A hash of the calls that led here. It leaves out the files' paths, which may differ between machines."""
    return digest([(frame.f_code.co_name, line) for frame, line in traceback.walk_stack(sys._getframe(1))])
