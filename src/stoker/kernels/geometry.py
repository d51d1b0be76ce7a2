"""Crops, one resize and flips, folded into one table for the kernel.

Along each axis the kernel takes `LENGTH` source pixels from `START`, mirrors them if `MIRROR`, resizes
them to `SIZE`, keeps `EXTENT` of those from `OFFSET`, reverses them if `FLIP`, and places them after
`BEFORE` zeros in an output of `TOTAL` pixels. `native/resize/axis.h` has the same fields.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from stoker.core.values import Array
from stoker.kernels import native

START, LENGTH, MIRROR, SIZE, OFFSET, EXTENT, FLIP, BEFORE, TOTAL = range(9)
FILTERS = ("nearest", "bilinear", "bicubic", "lanczos")


class Geometry:
    """What to make of each of several pictures. Each change is one native call, and its twin follows it."""

    def __init__(self, sizes: Array) -> None:
        self._rows = np.empty((len(sizes), 2, 9), np.int32)
        self._plans = native.plans()
        self.filter: str | None = None
        #: The heights and the widths so far, shaped (2, pictures). They are only to be read.
        self.sizes = np.asarray(sizes.T, np.int64)
        if self._plans:
            self._plans.begin(self._rows, self.sizes)
        else:
            self._rows[...] = sizes[..., None] * np.isin(range(9), (LENGTH, SIZE, EXTENT, TOTAL))

    @property
    def can_resize(self) -> bool:
        rows = self._rows
        padded = self._plans.is_padded(rows) if self._plans else (rows[..., EXTENT] != rows[..., TOTAL]).any()
        return self.filter is None and not padded

    def crop(self, corners: ArrayLike, sizes: ArrayLike) -> None:
        """Keep a box, given as (2, pictures) or (2, 1). Where it sticks out it holds zeros."""
        corners, sizes = np.asarray(corners, np.int64), self._sized(sizes)
        if self._plans:
            self._plans.crop(self._rows, corners, sizes)
            return
        table = self._rows.T
        first = corners - table[BEFORE]
        low, high = np.clip(first, 0, table[EXTENT]), np.clip(first + sizes, 0, table[EXTENT])
        table[OFFSET] += np.where(table[FLIP], table[EXTENT] - high, low)
        table[EXTENT] = high - low
        table[BEFORE] = np.clip(-first, 0, sizes)
        table[TOTAL] = sizes

    def flip(self, axis: int, chosen: Array) -> None:
        if self._plans:
            self._plans.flip(self._rows, axis % 2 == 1, np.asarray(chosen, bool))
            return
        table = self._rows.T[:, axis]
        table[FLIP] ^= chosen
        table[BEFORE] = np.where(chosen, table[TOTAL] - table[EXTENT] - table[BEFORE], table[BEFORE])

    def resize(self, sizes: ArrayLike, filter: str) -> None:
        """Only while `can_resize`."""
        self.filter, sizes = filter, self._sized(sizes)
        if self._plans:
            self._plans.resize(self._rows, sizes)
            return
        table = self._rows.T
        table[START : MIRROR + 1] = table[OFFSET : FLIP + 1]
        table[OFFSET] = table[FLIP] = 0
        table[SIZE] = table[EXTENT] = table[TOTAL] = sizes

    def rows(self) -> Array:
        """The table as the kernel takes it, shaped (picture, axis, field). Later changes show in it."""
        return self._rows

    def _sized(self, given: ArrayLike) -> Array:
        sizes = np.asarray(given, np.int64)
        self.sizes = sizes if sizes.shape == self.sizes.shape else _repeated(sizes.tobytes(), len(self._rows))
        return self.sizes


@lru_cache(maxsize=256)
def _repeated(size: bytes, count: int) -> Array:
    return np.broadcast_to(np.frombuffer(size, np.int64)[:, None], (2, count))


def changes_nothing(rows: Array, sizes: Array) -> bool:
    """Whether a table, as `Geometry.rows` gives it, leaves pictures of these sizes as they are."""
    return rows.tobytes() == Geometry(sizes).rows().tobytes()


def same_shape(size: Sequence[int], other: Sequence[int]) -> bool:
    """Whether one (height, width) is the other at some scale, each side rounded up or down.

    >>> same_shape((67, 101), (33, 50)), same_shape((40, 60), (60, 40))
    (True, False)
    """
    (height, width), (low, narrow) = sorted((tuple(size), tuple(other)), key=sum, reverse=True)
    return abs(low * width - narrow * height) < height + width
