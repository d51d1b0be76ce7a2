"""Wrapping or replacing a function of another library, where it has no hook that a loader could reach."""

import functools
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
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


@contextmanager
def replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    """Give a module or class another function for the length of a block."""
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)
