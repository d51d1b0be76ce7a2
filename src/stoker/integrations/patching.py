"""Wrapping a function of another library, where it has no hook that a loader could reach."""

import functools
import sys
from collections.abc import Callable
from typing import Any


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
