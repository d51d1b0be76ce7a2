"""Wrapping a function of another library, where it has no hook that a loader could reach."""

import functools
import inspect
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any

from stoker.integrations.libraries import is_theirs


def wrap(module: str, path: str, around: Callable[..., Any]) -> None:
    """Have a function, or `Class.method`, call `around(original, ...)`, if the program has imported its module."""
    kind, _, name = path.rpartition(".")
    owner = getattr(sys.modules.get(module), kind, None) if kind else sys.modules.get(module)
    original = getattr(owner, name, None)
    if original is None or getattr(original, "_stokers", None) is around:
        return

    @functools.wraps(original)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        return around(original, *args, **kwargs)

    vars(wrapped)["_stokers"] = around
    setattr(owner, name, wrapped)


def replace_code(function: Any, body: Any, *needs: Any) -> bool:
    """Have a library's function run `body`, which gets `_stokers=(original, *needs)`. False if it cannot be done.

    Programs import functions by name and pickle them by name, so a wrapper would be missed by some and break others.
    The body runs with the function's globals.
    """
    if type(function) is not FunctionType or not is_theirs(function) or function.__closure__:
        return False
    if "_stokers" not in (function.__kwdefaults__ or ()):
        original = FunctionType(function.__code__, function.__globals__, function.__name__, function.__defaults__)
        original.__kwdefaults__ = function.__kwdefaults__
        vars(function).update(__signature__=inspect.signature(function), __wrapped__=original)
        function.__kwdefaults__ = {**(function.__kwdefaults__ or {}), "_stokers": (original, *needs)}
        function.__code__ = body.__code__.replace(co_name=function.__name__)
    return True
