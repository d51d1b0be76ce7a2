"""Recursion that is as deep as the user's program makes it, without changing the interpreter's limit."""

import sys
from collections.abc import Callable
from contextvars import copy_context
from functools import wraps
from threading import Event, Thread, current_thread, get_ident
from typing import Any, ParamSpec, TypeVar

from stoker.core import work

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

#: A waiting thread notices that it is interrupted only when it wakes.
_SECONDS_BETWEEN_LOOKS = 0.01
_SECONDS_TO_STOP = 1


def at_any_depth(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Once a quarter of the allowed depth is used, the call goes on in a new thread, which this one waits for.

    So no caller may hold a lock that the call takes again.
    """

    @wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        if _is_shallow():
            return function(*args, **kwargs)
        return _on_new_stack(lambda: function(*args, **kwargs))

    return call


def _is_shallow() -> bool:
    try:
        sys._getframe(sys.getrecursionlimit() // 4)
    except ValueError:
        return True
    return False


def _on_new_stack(task: Callable[[], Result]) -> Result:
    results: list[Result] = []
    errors: list[Any] = []
    done, own = Event(), work.current()
    waiter = own.thread

    def run() -> None:
        try:
            # The report of a stall shows this thread's stack.
            own.thread = get_ident()
            results.append(task())
        except BaseException as error:
            errors.append(error)
        own.thread = waiter
        done.set()

    # Pools know their own threads by name, so as not to wait for them.
    thread = Thread(target=copy_context().run, args=(run,), name=current_thread().name, daemon=True)
    try:
        thread.start()
        while not done.wait(_SECONDS_BETWEEN_LOOKS):
            pass
    except BaseException:
        if thread.ident and not done.is_set():
            _interrupt(thread.ident)
            done.wait(_SECONDS_TO_STOP)
        raise
    if errors:
        raise errors.pop()
    return results[0]


def _interrupt(thread: int) -> None:
    """Ctrl-C reaches only the main thread, and the user's code would run on behind its back."""
    import ctypes

    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(KeyboardInterrupt))
