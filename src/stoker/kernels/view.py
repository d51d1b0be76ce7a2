"""Opened pictures, and the changes of geometry that have yet to be made to them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from stoker.core import work
from stoker.core.values import Array
from stoker.kernels.geometry import Geometry, changes_nothing
from stoker.kernels.levels import Fill, pixel_of
from stoker.kernels.pictures import Arrays, Decoded, Finish, Group
from stoker.kernels.warp import padded, warp


class TooLarge(BaseException):
    """The pictures would have to be held between two passes, and would take these `sizes` in bytes."""

    def __init__(self, sizes: Array) -> None:
        self.sizes = sizes


class View:
    """Pictures to crop, resize, flip, pad and warp. No pixel moves until the next change does not fit the same pass.

    Corners and sizes are (vertical, horizontal), shaped (2, pictures) or (2, 1).
    A change that would hold over `most` bytes of them raises `TooLarge`, before they are made.
    """

    def __init__(self, group: Group, is_mask: bool, most: int | None = None) -> None:
        self.group, self._most = group, most
        self.is_mask = is_mask
        self.geometry = Geometry(group.sizes)
        #: Whether `geometry` may hold a change. Comparing its table takes longer than recolouring a small picture.
        self._is_queued = False

    @property
    def sizes(self) -> Array:
        return self.geometry.sizes

    @property
    def channels(self) -> int:
        return self.group.channels

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.group.dtype

    def crop(self, corners: ArrayLike, sizes: ArrayLike) -> None:
        """Where the box sticks out, it holds zeros."""
        self.geometry.crop(corners, sizes)
        self._is_queued = True

    def flip(self, axis: int, chosen: Array) -> None:
        self.geometry.flip(axis, chosen)
        self._is_queued = True

    def resize(self, sizes: ArrayLike, filter: str) -> None:
        if not self.geometry.can_resize:
            self.replace(self.pixels())
        self.geometry.resize(sizes, "nearest" if self.is_mask else filter)
        self._is_queued = True

    def pad(self, before: Array, after: Array, mode: str, fill: Fill) -> None:
        """Add margins, in one of `np.pad`'s modes. `fill` is a constant margin's value, or one a channel."""
        if mode == "constant" and not (any(fill) if isinstance(fill, tuple) else fill):
            self.crop(-before, before + self.sizes + after)
            return
        if not (before.any() or after.any()):
            return
        before, after, _ = np.broadcast_arrays(before, after, self.sizes)
        self._check_room(before + self.sizes + after)
        pixel = self.pixel(fill if mode == "constant" else 0)
        pictures, layout = self._arrays(), np.concatenate([before, self.sizes, after])
        if (layout == layout[:, :1]).all():
            made = padded(pictures, (0, *before[:, 0]), (0, *after[:, 0]), mode, pixel)
            self.replace(made, (before + self.sizes + after).T)
        else:
            self.replace([padded(*each, mode, pixel) for each in zip(pictures, before.T, after.T, strict=True)])

    def warp(self, matrices: Array, sizes: Array, chosen: Array, filter: str, mode: str, fill: Fill) -> None:
        """Resample the chosen pictures. `matrices` is shaped (2, 3, pictures)."""
        pixel, slots = self.pixel(fill if mode == "constant" else 0), np.flatnonzero(chosen).tolist()
        pictures, filter = self.arrays(), "nearest" if self.is_mask else filter
        moves = matrices.transpose(2, 0, 1)[slots]
        moved = warp([pictures[slot] for slot in slots], moves, sizes[:, slots], filter, mode, pixel)
        for slot, picture in zip(slots, moved, strict=True):
            pictures[slot] = picture
        self.replace(pictures, np.where(chosen, sizes, self.sizes).T)

    def pixels(self) -> list[Array]:
        """The pictures so far, as fresh (height, width, channels) arrays."""
        self._check_room(self.sizes)
        channels, dtype = self.group.channels, self.group.dtype
        outs = [np.empty((height, width, channels), dtype) for height, width in zip(*self.sizes.tolist(), strict=True)]
        stage = work.current().stage
        self.render(outs)
        work.enter(stage)
        return outs

    def arrays(self) -> list[Array]:
        """As `pixels`, but only to be read: arrays that no step has changed are not copied."""
        return list(self._arrays())

    def _arrays(self) -> Arrays:
        arrays = self._unchanged()
        if not len(arrays):
            return self.pixels()
        self._check_room(self.sizes)
        return arrays

    def pixel(self, fill: Fill) -> Array:
        """One pixel of these pictures' type that holds `fill`."""
        return pixel_of(fill, self.group.dtype, self.group.channels, "mask_fill" if self.is_mask else "fill")

    def replace(self, pictures: Arrays, sizes: Array | None = None) -> None:
        """Go on from these arrays, which agree in type and channels."""
        self.group = Decoded(pictures, sizes)
        self.geometry, self._is_queued = Geometry(self.group.sizes), False

    def recolour(self, change: Callable[[list[Array]], list[Array]]) -> None:
        """Go on from what `change` makes of the pictures, which keeps their sizes."""
        if self._is_queued:
            self.replace(change(self.arrays()), self.sizes.T)
        else:
            self.group = Decoded(change(self.arrays()), self.group.sizes)

    def render(
        self, outs: Arrays, scale: Array | None = None, bias: Array | None = None, channels_first: bool = False
    ) -> None:
        """A `scale` without a `bias` is a table to look each pixel up in."""
        affine, lookup = (None, scale) if bias is None else (scale, None)
        finish = Finish(self.geometry.filter or "nearest", affine, bias, channels_first, lookup)
        same_layout = scale is None and (not channels_first or self.group.channels == 1)
        arrays = self._unchanged() if same_layout else []
        if isinstance(arrays, np.ndarray) and isinstance(outs, np.ndarray) and arrays.flags.c_contiguous:
            arrays, outs = [arrays], [outs]
        if not (len(arrays) and all(array.flags.c_contiguous for array in arrays)):
            self.group.render(self.geometry.rows(), finish, outs)
            return
        work.enter("collate")
        for array, out in zip(arrays, outs, strict=True):
            out[...] = array.reshape(out.shape)

    def _check_room(self, sizes: Array) -> None:
        pixel = self.group.channels * self.group.dtype.itemsize
        if self._most is not None and int(sizes[0] @ sizes[1]) * pixel > self._most:
            raise TooLarge(sizes[0] * sizes[1] * pixel)

    def _unchanged(self) -> Arrays:
        """The group's own arrays if they are the pictures so far; otherwise none."""
        if not isinstance(self.group, Decoded):
            return []
        is_changed = self._is_queued and not changes_nothing(self.geometry.rows(), self.group.sizes)
        return [] if is_changed else self.group.arrays
