"""A volume on a grid of another spacing or size, interpolated one axis at a time."""

import math
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

from stoker.core import work
from stoker.core.values import Array
from stoker.kernels import plain
from stoker.kernels.volumes.voxels import Box, Voxels, slabs


class Resampled(Voxels):
    """Both grids begin at the same corner, and a new voxel is `steps` old ones long. The edges are repeated."""

    def __init__(self, inner: Voxels, shape: Sequence[int], steps: Sequence[float], linear: bool) -> None:
        super().__init__(shape, inner.channels, inner.dtype)
        self._inner, self._steps, self._linear = inner, steps, linear
        # What shrinks goes first, to leave less for the rest. The width costs the most, since it is gathered by voxel.
        self._order = sorted((0, 1, 2), key=lambda axis: (steps[axis] < 1, -axis if steps[axis] < 1 else axis))

    def _read(self, box: Box) -> Array:
        taps = [self._taps(axis, span) for axis, span in enumerate(box)]
        needed = tuple(slice(int(low[0]), int(high[-1]) + 1) for low, high, _ in taps)
        source = self._inner.read(needed)
        work.enter("Resample")
        taps = [(low - low[0], high - low[0], shares) for low, high, shares in taps]
        shape = [len(low) for low, _, _ in taps]
        # Each channel is made in one piece, as NIfTI files, statistics and torch have it.
        out = np.empty((self.channels, *shape), self.dtype if self._linear else source.dtype)
        for channel, slab in product(range(self.channels), slabs(shape, 1 << 17)):
            work.checkpoint()
            low, high, shares = (values[slab] for values in taps[0])
            part, own = source[low[0] : high[-1] + 1, ..., channel], [(low - low[0], high - low[0], shares), *taps[1:]]
            for axis in self._order:
                if self._steps[axis] != 1:
                    part = self._along(part, axis, *own[axis])
            out[channel, slab] = _rounded(part, out.dtype)
        return out.transpose(1, 2, 3, 0)

    def _taps(self, axis: int, span: slice) -> tuple[Array, Array, Array]:
        """For each new place, the old ones on either side of it, and the share of the second."""
        places, last = (np.arange(span.start, span.stop) + 0.5) * self._steps[axis], self._inner.shape[axis] - 1
        places = np.minimum(np.maximum(places - 0.5, 0) if self._linear else np.floor(places), last)
        low = places.astype(np.int64)
        return low, np.ceil(places).astype(np.int64), places - low

    def _along(self, part: Array, axis: int, low: Array, high: Array, shares: Array) -> Array:
        if not self._linear:
            return part.take(low, axis, mode="clip")
        floats = np.result_type(self.dtype, np.float32)
        first, made = (part.take(places, axis, mode="clip").astype(floats, copy=False) for places in (low, high))
        made -= first
        made *= shares.astype(floats).reshape(-1, *(1,) * (2 - axis))
        made += first
        return made


def resized(voxels: Array, size: Sequence[int], filter: str, dtype: np.dtype[Any]) -> Array:
    """Each slice as a picture of this type is resized, and then the depth. Many slices go through a pass at once."""
    if filter == "nearest":
        for axis in range(3):
            voxels = plain._resize(voxels, axis, (0, voxels.shape[axis]), size[axis], filter)
        return voxels

    def along(values: Array, axis: int) -> Array:
        lines = values.reshape(math.prod(values.shape[:axis]), values.shape[axis], -1)
        # Without the native kernel, Pillow makes a picture of each channel.
        lines = lines if axis else values.reshape(len(values), -1, values.shape[3])
        made = plain._resize(lines, min(axis, 1), (0, values.shape[axis]), size[axis], filter)
        return made.reshape(*values.shape[:axis], size[axis], *values.shape[axis + 1 :])

    # Each pass rounds, so their order is that of `plain.reshape`.
    shrinks = np.subtract(voxels.shape[1:3], size[1:])
    flat = np.empty((len(voxels), *size[1:], voxels.shape[3]), dtype)
    for slab in slabs(voxels.shape, 1 << 18):
        work.checkpoint()
        part = voxels[slab].astype(dtype, copy=False)
        for axis in (1, 2) if shrinks[0] > max(0, 2 * shrinks[1]) else (2, 1):
            part = along(part, axis)
        flat[slab] = part
    return along(flat, 0)


def _rounded(values: Array, dtype: np.dtype[Any]) -> Array:
    return np.rint(values) if values.dtype.kind == "f" and dtype.kind != "f" else values
