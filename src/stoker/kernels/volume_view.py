"""One opened volume, with the methods of `View`. Its slices are resampled as pictures are."""

from collections.abc import Callable

import numpy as np

from stoker.core import work
from stoker.core.values import Array
from stoker.kernels.levels import Fill, pixel_of
from stoker.kernels.pictures import Arrays, Decoded, Group
from stoker.kernels.view import View
from stoker.kernels.volumes.resampling import resized
from stoker.kernels.volumes.voxels import Held, Voxels, slabs
from stoker.kernels.warp import padded


class VolumeView:
    """Corners and sizes are shaped (3, 1), or (2, 1) to leave the depth alone. The voxels are never written to.

    Crops and flips only narrow down what will be read.
    """

    def __init__(self, group: Group, is_mask: bool) -> None:
        assert isinstance(group, Decoded)
        self.is_mask, self.channels, self.dtype = is_mask, group.channels, group.dtype
        self._start(group if isinstance(group, Voxels) else Held(group.arrays[0]))

    @property
    def sizes(self) -> Array:
        return np.array([[len(span)] for span in self._spans])

    def crop(self, corners: Array, sizes: Array) -> None:
        """Where the box sticks out, it holds zeros."""
        margins = []
        for axis, (corner, size) in enumerate(zip(corners.ravel().tolist(), sizes.ravel().tolist(), strict=True)):
            axis -= len(sizes)
            self._spans[axis] = self._spans[axis][max(corner, 0) : max(corner + size, 0)]
            before = min(max(-corner, 0), size)
            margins.append((before, size - before - len(self._spans[axis])))
        if any(map(any, margins)):
            starts, ends = np.array(margins).T
            self.pad(starts, ends, "constant", 0)

    def flip(self, axis: int, chosen: Array) -> None:
        if chosen[0]:
            self._spans[axis] = self._spans[axis][::-1]

    def resize(self, sizes: Array, filter: str) -> None:
        wanted, voxels = (len(self._spans[0]), *sizes.ravel().tolist())[-3:], self._voxels()
        if self.dtype == np.uint8 and not self.is_mask:
            # The fused kernel has vector code for these, by the picture.
            voxels = self._by_slice(voxels, lambda view, each: view.resize(np.array(wanted[1:])[:, None], filter))
            if wanted[0] != len(voxels):
                size = np.array(wanted[::2])[:, None]
                voxels = self._by_slice(voxels.swapaxes(0, 1), lambda view, each: view.resize(size, filter))
                voxels = voxels.swapaxes(0, 1)
        else:
            voxels = resized(voxels, wanted, "nearest" if self.is_mask else filter, self.dtype)
        self._start(Held(voxels, self.dtype))

    def pad(self, before: Array, after: Array, mode: str, fill: Fill) -> None:
        if before.any() or after.any():
            name = "mask_fill" if self.is_mask else "fill"
            voxel = pixel_of(fill if mode == "constant" else 0, self.dtype, self.channels, name)
            voxels = self._voxels()
            # The narrower type stays, if it holds the fill.
            with np.errstate(invalid="ignore"):
                narrow = voxel.astype(voxels.dtype)
            voxel = narrow if np.array_equal(narrow, voxel) else voxel
            margins = (0, *before.ravel())[-3:], (0, *after.ravel())[-3:]
            self._start(Held(padded(voxels, *margins, mode, voxel), self.dtype))

    def warp(self, matrices: Array, sizes: Array, chosen: Array, filter: str, mode: str, fill: Fill) -> None:
        def move(view: View, each: Callable[[Array], Array]) -> None:
            view.warp(each(matrices), each(sizes), each(chosen), filter, mode, fill)

        self._start(Held(self._by_slice(self._voxels(), move)))

    def render(self, outs: Arrays, scale: Array | None, bias: Array | None, channels_first: bool) -> None:
        whole = np.moveaxis(outs[0], 0, -1) if channels_first else outs[0]
        for slab in slabs(whole.shape, 1 << 18) if self._source.is_pointwise else [slice(None)]:
            voxels, out = self._voxels(slab), whole[slab]
            work.enter("collate")
            if scale is None or bias is None:
                out[...] = voxels
            else:
                np.multiply(voxels, scale, out=out, dtype=np.float32)
                out += bias

    def _start(self, source: Voxels) -> None:
        self._source, self._spans = source, list(map(range, source.shape))

    def _voxels(self, slab: slice = slice(None)) -> Array:
        """These slices of the voxels so far, in a type that may be narrower than `dtype`."""
        spans = self._spans[0][slab], *self._spans[1:]
        if not all(spans):
            return np.empty((*map(len, spans), self.channels), self.dtype)
        stage = work.current().stage
        voxels = self._source.read(
            tuple([slice(s[0], s[-1] + 1) if s.step > 0 else slice(s[-1], s[0] + 1) for s in spans])
        )
        work.enter(stage)
        return voxels[:: spans[0].step, :: spans[1].step, :: spans[2].step]

    def _by_slice(self, voxels: Array, move: Callable[[View, Callable[[Array], Array]], None]) -> Array:
        """Move the slices as pictures. `move` also gets a function that repeats the volume's values for each."""
        count, stage = len(voxels), work.current().stage
        view = View(Decoded(np.ascontiguousarray(voxels, self.dtype)), self.is_mask)
        move(view, lambda values: values.repeat(count, -1))
        moved = np.empty((count, *view.sizes[:, 0], self.channels), self.dtype)
        view.render(moved)
        work.enter(stage)
        return moved
