"""Putting off a refusal of one file from the opening of a dataset until that file is read."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from stoker.core.errors import Refusal

_LATE = ContextVar("late_refusals", default=False)


@contextmanager
def late_refusals() -> Iterator[None]:
    """In this block readers open data with a few refused files, so that each can be found and left out."""
    token = _LATE.set(True)
    try:
        yield
    finally:
        _LATE.reset(token)


@contextmanager
def early_check() -> Iterator[None]:
    """Around a check at opening that reading the file makes again."""
    try:
        yield
    except Refusal:
        if not _LATE.get():
            raise
