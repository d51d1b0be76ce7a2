"""Telling who is asking, where only the call stack shows it through the user's wrappers."""

import sys
import threading
import traceback


def called_from(*modules: str, also: threading.Thread | None = None) -> bool:
    """Whether this thread is inside one of these modules, or else the thread `also`."""
    tops = [sys._getframe(1)]
    if also is not None and also is not threading.current_thread():
        tops += [top for thread, top in sys._current_frames().items() if thread == also.ident]
    return any(frame.f_globals.get("__name__") in modules for top in tops for frame, _ in traceback.walk_stack(top))


def called_within(function: str) -> bool:
    """Whether this thread is inside a function of this name."""
    return any(frame.f_code.co_name == function for frame, _ in traceback.walk_stack(sys._getframe(1)))
