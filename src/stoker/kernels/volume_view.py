"""One opened volume, with the methods of `View`. Its slices are resampled as pictures are."""

from collections.abc import Callable

import numpy as np

from stoker.core import work
from stoker.core.values import Array
from stoker.kernels.levels import Fill, pixel_of
from stoker.kernels.pictures import Arrays, Decoded, Group
from stoker.kernels.view import View
from stoker.kernels.warp import padded


class VolumeView:
    """Corners and sizes are shaped (3, 1), or (2, 1) to leave the depth alone. The voxels are never written to."""

    def __init__(self, group: Group, is_mask: bool) -> None:
        assert isinstance(group, Decoded)
        self._voxels: Array = group.arrays[0]
        self.is_mask, self.channels, self.dtype = is_mask, group.channels, group.dtype

    @property
    def sizes(self) -> Array:
        return np.array(self._voxels.shape[:3])[:, None]

    def crop(self, corners: Array, sizes: Array) -> None:
        """Where the box sticks out, it holds zeros."""
        box, margins = [slice(None)] * (3 - len(sizes)), []
        sides = self._voxels.shape[len(box) : 3]
        for corner, size, side in zip(corners.ravel().tolist(), sizes.ravel().tolist(), sides, strict=True):
            first, last = min(max(corner, 0), side), min(max(corner + size, 0), side)
            before = min(max(-corner, 0), size)
            box.append(slice(first, last))
            margins.append((before, size - before - (last - first)))
        self._voxels = self._voxels[tuple(box)]
        if any(map(any, margins)):
            starts, ends = np.array(margins).T
            self.pad(starts, ends, "constant", 0)

    def flip(self, axis: int, chosen: Array) -> None:
        if chosen[0]:
            self._voxels = np.flip(self._voxels, axis - 1)

    def resize(self, sizes: Array, filter: str) -> None:
        depth, height, width = (len(self._voxels), *sizes.ravel().tolist())[-3:]
        if (height, width) != self._voxels.shape[1:3]:
            self._by_slice(lambda view, each: view.resize(np.array([[height], [width]]), filter))
        if depth != len(self._voxels):
            self._voxels = self._voxels.swapaxes(0, 1)
            self._by_slice(lambda view, each: view.resize(np.array([[depth], [width]]), filter))
            self._voxels = self._voxels.swapaxes(0, 1)

    def pad(self, before: Array, after: Array, mode: str, fill: Fill) -> None:
        if before.any() or after.any():
            name = "mask_fill" if self.is_mask else "fill"
            voxel = pixel_of(fill if mode == "constant" else 0, self.dtype, self.channels, name)
            self._voxels = padded(self._voxels, (0, *before.ravel())[-3:], (0, *after.ravel())[-3:], mode, voxel)

    def warp(self, matrices: Array, sizes: Array, chosen: Array, filter: str, mode: str, fill: Fill) -> None:
        self._by_slice(lambda view, each: view.warp(each(matrices), each(sizes), each(chosen), filter, mode, fill))

    def render(self, outs: Arrays, scale: Array | None, bias: Array | None, channels_first: bool) -> None:
        work.enter("collate")
        out = np.moveaxis(outs[0], 0, -1) if channels_first else outs[0]
        if scale is None or bias is None:
            out[...] = self._voxels
        else:
            np.multiply(self._voxels, scale, out=out, dtype=np.float32)
            out += bias

    def _by_slice(self, move: Callable[[View, Callable[[Array], Array]], None]) -> None:
        """Move the slices as pictures. `move` also gets a function that repeats the volume's values for each."""
        count, stage = len(self._voxels), work.current().stage
        view = View(Decoded(np.ascontiguousarray(self._voxels)), self.is_mask)
        move(view, lambda values: values.repeat(count, -1))
        self._voxels = np.empty((count, *view.sizes[:, 0], self.channels), self.dtype)
        view.render(self._voxels)
        work.enter(stage)
