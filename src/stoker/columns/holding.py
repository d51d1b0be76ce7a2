"""Measuring the most memory that some samples take on their way through the steps."""

from collections.abc import Iterable
from contextvars import ContextVar
from typing import Any

import numpy as np

from stoker.columns.deferred import Deferred


class Crowded(BaseException):
    """Too many samples would be held at once. Whoever has set the gauge goes on with fewer at a time."""


class Gauge:
    """Is told of the columns that `count` samples become. None that is yet to be made may be above `most` bytes."""

    __slots__ = ("count", "most", "peak")

    def __init__(self, count: int, most: int) -> None:
        self.count, self.most, self.peak = count, most, 0

    def note(self, columns: Iterable[Any]) -> None:
        self.peak = max(self.peak, sum(map(held_bytes, columns)))

    def expect(self, count: int, each: int) -> None:
        """A column of `count` pictures is about to be made, of which one takes `each` bytes."""
        if count * each > self.most and self.count > 1:
            self.peak = max(self.peak, count * each)
            raise Crowded


GAUGE: ContextVar[Gauge | None] = ContextVar("stoker_gauge", default=None)


def held_bytes(values: Any) -> int:
    """The memory that a column's arrays and files take."""
    if isinstance(values, np.ndarray):
        return values.nbytes
    if isinstance(values, Deferred):
        return values.held_bytes()
    first = values[0] if isinstance(values, list) and values else None
    if isinstance(first, bytes):
        return sum(len(value) for value in values if isinstance(value, bytes))
    return sum(getattr(value, "nbytes", 0) for value in values) if isinstance(first, np.ndarray) else 0
