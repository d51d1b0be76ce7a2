"""An array whose values lie end to end in a file."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from stoker.core import work
from stoker.core.values import Array, Indices
from stoker.readers.ndarrays.columns import Box, extent, whole_box, within
from stoker.readers.ndarrays.spans import Spans

# Reading through a gap this small costs less than another read.
_SMALL_GAP = 32 << 10
_BYTES_WORTH_A_THREAD = 2 << 20


@dataclass(frozen=True, eq=False)
class Flat:
    """Values in C order from `offset` on, or in Fortran order."""

    file: Spans
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    fortran: bool = False
    is_seekable = True

    def mapped(self) -> Array | None:
        """All the values where they lie, if the file is mapped."""
        if self.file.mapped() is None:
            return None
        (data,) = self.file.read([self.offset], [math.prod(self.shape) * self.dtype.itemsize])
        return np.ndarray(self.shape, self.dtype, data, order="F" if self.fortran else "C")

    def take(self, rows: Indices) -> Array:
        values = self.mapped()
        if self.fortran:
            rest = whole_box(self.shape[1:])
            if values is None:
                return np.concatenate([self.box((slice(row, row + 1), *rest)) for row in rows.tolist()])
            return np.ascontiguousarray(values[rows])
        out = work.allocate((len(rows), *self.shape[1:]), self.dtype)
        size = math.prod(self.shape[1:]) * self.dtype.itemsize
        # As bytes, since `take` would first copy the whole of an array that is not aligned.
        target = out.reshape(-1).view(np.uint8).reshape(len(rows), size)
        source = None if values is None else values.reshape(-1).view(np.uint8).reshape(len(values), size)

        def copy(start: int, stop: int) -> None:
            if source is not None:
                source.take(rows[start:stop], 0, target[start:stop], "clip")
            else:
                offsets = (self.offset + rows[start:stop] * size).tolist()
                np.concatenate(self.file.read(offsets, [size] * len(offsets)), out=target[start:stop].reshape(-1))

        work.spread(copy, len(rows), 1 + _BYTES_WORTH_A_THREAD // max(size, 1))
        return out

    def box(self, box: Box) -> Array:
        values = self.mapped()
        if values is not None:
            return within(values, box)
        return self._read(self.shape[::-1], box[::-1]).T if self.fortran else self._read(self.shape, box)

    def _read(self, shape: tuple[int, ...], box: Box) -> Array:
        """One read for each place on the outer axes, which are those whose steps skip much."""
        sides = extent(box)
        if 0 in sides:
            return np.empty(sides, self.dtype)
        if sides == shape:
            (data,) = self.file.read([self.offset], [math.prod(shape) * self.dtype.itemsize])
            return np.ndarray(shape, self.dtype, data)
        strides = [math.prod(shape[axis + 1 :]) * self.dtype.itemsize for axis in range(len(shape))]
        outer, size = len(shape), self.dtype.itemsize
        while outer and (sides[outer - 1] == 1 or strides[outer - 1] - size <= _SMALL_GAP):
            outer -= 1
            size += (sides[outer] - 1) * strides[outer]
        offsets = [self.offset + sum(cut.start * stride for cut, stride in zip(box, strides, strict=True))]
        for side, stride in zip(sides[:outer], strides, strict=False):
            offsets = [offset + step * stride for offset in offsets for step in range(side)]
        pieces = [
            np.ndarray(sides[outer:], self.dtype, data, strides=strides[outer:])
            for data in self.file.read(offsets, [size] * len(offsets))
        ]
        return (pieces[0] if len(pieces) == 1 else np.stack(pieces)).reshape(sides)
