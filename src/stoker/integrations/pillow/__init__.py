"""Pillow pictures that record crops, resizes and flips, and run them in the fused pass when pixels are needed.

They exist only on a thread that is inside `lazily()`. Their pixels, attributes and errors are Pillow's own.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from stoker.integrations.pillow import files, methods, operations
from stoker.integrations.pillow.installed import is_unpatched
from stoker.integrations.pillow.picture import around, is_lazy, pixels_of, settle
from stoker.integrations.pillow.scope import THREAD, Scope, Tally
from stoker.kernels import native

__all__ = ["Tally", "around", "is_lazily", "is_lazy", "lazily", "pixels_of"]


@contextmanager
def lazily(tally: Tally | None = None) -> Iterator[Tally]:
    """Have `Image.open` give lazy pictures on this thread. Those that outlive the outermost block turn real.

    Args:
        tally: What to count in. By default that of the block around this one, or a new one.
    """
    unpatched = is_unpatched()
    _install(unpatched, operations.TORCHVISION in sys.modules)
    outer = THREAD.scope
    scope = THREAD.scope = outer or Scope(tally or Tally(), settle, _hindrance(unpatched))
    before = scope.tally
    scope.tally = tally or before
    try:
        yield scope.tally
    finally:
        THREAD.scope = outer
        if outer is None:
            scope.close()
        scope.tally = before


def is_lazily() -> bool:
    """Whether this thread is inside `lazily()`."""
    return THREAD.scope is not None


def _hindrance(unpatched: bool) -> str | None:
    if native.chosen() == "plain":
        return "stoker's plain kernels"
    return None if unpatched else "a patch of Pillow's functions"


@cache
def _install(unpatched: bool, has_torchvision: bool) -> None:
    """Hook what is there to hook, again whenever that may have changed. Other threads run as they did."""
    files.install()
    methods.install()
    operations.install()
