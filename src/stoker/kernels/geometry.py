"""Crops, one resize and flips, folded into one table for the kernel.

Along each axis the kernel takes `LENGTH` source pixels from `START`, mirrors them if `MIRROR`, resizes
them to `SIZE`, keeps `EXTENT` of those from `OFFSET`, reverses them if `FLIP`, and places them after
`BEFORE` zeros in an output of `TOTAL` pixels. `native/resize/axis.h` has the same fields.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from stoker.core.values import Array

START, LENGTH, MIRROR, SIZE, OFFSET, EXTENT, FLIP, BEFORE, TOTAL = range(9)
FILTERS = ("nearest", "bilinear", "bicubic", "lanczos")


class Geometry:
    """What to make of each of several pictures. `table` is shaped (field, axis, picture)."""

    def __init__(self, sizes: Array) -> None:
        self.table = np.zeros((9, 2, len(sizes)), np.int64)
        self.table[LENGTH] = self.table[SIZE] = self.table[EXTENT] = self.table[TOTAL] = sizes.T
        self.filter: str | None = None

    @property
    def sizes(self) -> Array:
        """The heights and the widths so far, shaped (2, pictures)."""
        return self.table[TOTAL].copy()

    @property
    def can_resize(self) -> bool:
        return self.filter is None and bool((self.table[EXTENT] == self.table[TOTAL]).all())

    def crop(self, corners: ArrayLike, sizes: ArrayLike) -> None:
        """Keep a box, given as (2, pictures) or (2, 1). Where it sticks out it holds zeros."""
        table = self.table
        first = np.asarray(corners) - table[BEFORE]
        low = np.minimum(np.maximum(first, 0), table[EXTENT])
        high = np.minimum(np.maximum(first + sizes, 0), table[EXTENT])
        table[OFFSET] += np.where(table[FLIP], table[EXTENT] - high, low)
        table[EXTENT] = high - low
        table[BEFORE] = np.minimum(np.maximum(-first, 0), sizes)
        table[TOTAL] = sizes

    def flip(self, axis: int, chosen: Array) -> None:
        table = self.table[:, axis]
        table[FLIP] ^= chosen
        table[BEFORE] = np.where(chosen, table[TOTAL] - table[EXTENT] - table[BEFORE], table[BEFORE])

    def resize(self, sizes: ArrayLike, filter: str) -> None:
        """Only while `can_resize`."""
        table = self.table
        table[START : MIRROR + 1] = table[OFFSET : FLIP + 1]
        table[OFFSET] = table[FLIP] = 0
        table[SIZE] = table[EXTENT] = table[TOTAL] = sizes
        self.filter = filter

    def rows(self) -> Array:
        """The table as the kernel takes it, shaped (picture, axis, field)."""
        return np.ascontiguousarray(self.table.T, np.int32)


def changes_nothing(rows: Array, sizes: Array) -> bool:
    """Whether a table, as `Geometry.rows` gives it, leaves pictures of these sizes as they are."""
    return np.array_equal(rows, Geometry(sizes).rows())


def same_shape(size: Sequence[int], other: Sequence[int]) -> bool:
    """Whether one (height, width) is the other at some scale, each side rounded up or down.

    >>> same_shape((67, 101), (33, 50)), same_shape((40, 60), (60, 40))
    (True, False)
    """
    (height, width), (low, narrow) = sorted((tuple(size), tuple(other)), key=sum, reverse=True)
    return abs(low * width - narrow * height) < height + width
