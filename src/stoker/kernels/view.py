"""Opened pictures, and the changes of geometry that have yet to be made to them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from stoker.core import work
from stoker.core.values import Array
from stoker.kernels.geometry import BEFORE, EXTENT, LENGTH, OFFSET, SIZE, START, TOTAL, Geometry, changes_nothing
from stoker.kernels.levels import Fill, pixel_of
from stoker.kernels.pictures import Arrays, Decoded, Finish, Group
from stoker.kernels.warp import padded, warp

#: Smaller pictures that are alike are padded sooner all at once, than their margins are painted one by one.
_PIXELS_WORTH_PAINTING = 128 * 128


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
        #: The pixel that the margins in `geometry` hold, if it is not zeros.
        self._margin: Array | None = None
        #: A warp that comes before `geometry`, and its stage. It waits, since a crop may leave little of it to do.
        self._warp: tuple[Callable[..., list[Array]], str] | None = None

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
        if self._margin is not None and (np.min(corners) < 0 or (np.add(corners, sizes) > self.sizes).any()):
            self._margins_hold(None)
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
        pixel, sizes = self.pixel(fill if mode == "constant" else 0), before + self.sizes + after
        layout = np.concatenate([before, self.sizes, after])
        is_alike = (layout == layout[:, :1]).all()
        if mode == "constant" and (not is_alike or self._is_worth_painting(int(sizes[:, 0].prod()))):
            self._margins_hold(pixel)
            self.geometry.crop(-before, sizes)
            self._is_queued = True
            return
        self._check_room(sizes)
        pictures = self._arrays()
        if is_alike:
            self.replace(padded(pictures, (0, *before[:, 0]), (0, *after[:, 0]), mode, pixel), sizes.T)
        else:
            self.replace([padded(*each, mode, pixel) for each in zip(pictures, before.T, after.T, strict=True)])

    def warp(self, matrices: Array, sizes: Array, chosen: Array, filter: str, mode: str, fill: Fill) -> None:
        """Resample the chosen pictures. `matrices` is shaped (2, 3, pictures)."""
        pixel, slots = self.pixel(fill if mode == "constant" else 0), np.flatnonzero(chosen).tolist()
        pictures, filter = self.arrays(), "nearest" if self.is_mask else filter
        moves = matrices.transpose(2, 0, 1)[slots]
        warped = partial(warp, [pictures[slot] for slot in slots], moves, filter=filter, mode=mode, fill=pixel)
        if len(slots) == len(pictures):
            self.replace(pictures, sizes.T)
            self._warp = warped, work.current().stage
            return
        moved = warped(sizes[:, slots])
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
        self._margin = self._warp = None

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
        self._finish_warp()
        affine, lookup = (None, scale) if bias is None else (scale, None)
        finish = Finish(self.geometry.filter or "nearest", affine, bias, channels_first, lookup)
        same_layout = scale is None and (not channels_first or self.group.channels == 1)
        arrays = self._unchanged() if same_layout else []
        if isinstance(arrays, np.ndarray) and isinstance(outs, np.ndarray) and arrays.flags.c_contiguous:
            arrays, outs = [arrays], [outs]
        if not (len(arrays) and all(array.flags.c_contiguous for array in arrays)):
            self.group.render(self.geometry.rows(), finish, outs)
            if self._margin is not None:
                self._paint_margins(self._margin, finish, outs)
            return
        work.enter("collate")
        for array, out in zip(arrays, outs, strict=True):
            out[...] = array.reshape(out.shape)

    def _is_worth_painting(self, pixels: int) -> bool:
        """For pictures that are alike, with this many pixels once padded. Arrays take narrow margins in one copy."""
        return pixels >= _PIXELS_WORTH_PAINTING and (
            pixels >= 2 * self.sizes[:, 0].prod() or not len(self._unchanged())
        )

    def _margins_hold(self, pixel: Array | None) -> None:
        """Get ready for margins of this pixel. Those so far are made now, if they hold another."""
        rows, held = self.geometry.rows(), self._margin
        is_same = held is not None and pixel is not None and held.tobytes() == pixel.tobytes()
        if not is_same and (rows[..., EXTENT] != rows[..., TOTAL]).any():
            self.replace(self.pixels())
        self._margin = pixel

    def _paint_margins(self, pixel: Array, finish: Finish, outs: Arrays) -> None:
        """The kernel has left zeros there."""
        made = np.empty((len(pixel), 1, 1) if finish.channels_first else (1, 1, len(pixel)), outs[0].dtype)
        one = Decoded([pixel[None, None]])
        one.render(Geometry(one.sizes).rows(), finish, [made])
        # A whole row, since NumPy is slow on an innermost axis of three.
        row = made if finish.channels_first else made.repeat(self.sizes[1].max(), axis=1)
        spans = self.geometry.rows()[..., [BEFORE, EXTENT]].cumsum(axis=2).tolist()
        for out, ((top, bottom), (left, right)) in zip(outs, spans, strict=True):
            between = slice(top, bottom)
            for box in (np.s_[:top, :], np.s_[bottom:, :], np.s_[between, :left], np.s_[between, right:]):
                margin = out[:, box[0], box[1]] if finish.channels_first else out[box]
                margin[...] = row[:, : margin.shape[1]]

    def _finish_warp(self) -> None:
        """Make the box that `geometry` reads of the warp that waits, and go on from that."""
        if self._warp is None:
            return
        (warped, stage), self._warp, now = self._warp, None, work.current().stage
        table, sizes, corners = self.geometry.rows().T, self.group.sizes.T, []
        if self._is_queued:
            if self.geometry.filter is None:
                table[START], table[OFFSET] = table[OFFSET], 0
                table[LENGTH] = table[SIZE] = np.maximum(table[EXTENT], 1)
            sizes, corners = table[LENGTH].astype(np.int64), table[START].T.tolist()
            table[START] = 0
        work.enter(stage)
        self.group = Decoded(warped(sizes, corners=corners), sizes.T)
        work.enter(now)

    def _check_room(self, sizes: Array) -> None:
        pixel = self.group.channels * self.group.dtype.itemsize
        if self._most is not None and int(sizes[0] @ sizes[1]) * pixel > self._most:
            raise TooLarge(sizes[0] * sizes[1] * pixel)

    def _unchanged(self) -> Arrays:
        """The group's own arrays if they are the pictures so far; otherwise none."""
        self._finish_warp()
        if not isinstance(self.group, Decoded):
            return []
        is_changed = self._is_queued and not changes_nothing(self.geometry.rows(), self.group.sizes)
        return [] if is_changed else self.group.arrays
