"""Recursion that is as deep as the user's program makes it, without changing the interpreter's limit."""

import sys
from collections.abc import Callable
from contextvars import copy_context
from functools import wraps
from threading import Thread
from typing import Any, ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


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

    def run() -> None:
        try:
            results.append(task())
        except BaseException as error:
            errors.append(error)

    thread = Thread(target=copy_context().run, args=(run,), name="stoker deep call", daemon=True)
    thread.start()
    thread.join()
    if errors:
        raise errors.pop()
    return results[0]
