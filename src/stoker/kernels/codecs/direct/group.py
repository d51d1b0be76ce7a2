"""Files as the fused kernel's input, each decoded once it is known which part of it is needed."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from stoker.core import work
from stoker.core.values import Array, Indices
from stoker.kernels.codecs.direct.still import Box, Still
from stoker.kernels.codecs.options import Mode, PixelOptions
from stoker.kernels.codecs.page import Page
from stoker.kernels.geometry import EXTENT, LENGTH, MIRROR, OFFSET, SIZE, START
from stoker.kernels.pictures import Arrays, Decoded, Finish
from stoker.kernels.room import Room

#: Pixels are resized while they are still in the processor's cache.
_BYTES_AT_ONCE = 256 << 10
#: A step that does not fuse holds a whole group at its full size, which may be a thousand times that of the files.
_PIXELS_IN_A_GROUP = 8 << 20
_ROOM = Room()


def channels_as_stored(form: Page, mode: Mode, options: PixelOptions) -> int:
    """How many channels the mode has, if it only repeats, drops or looks up the stored values; or else 0."""
    if form.top != 255 or form.transparent is not None or (form.orientation != 1 and options.exif is not False):
        return 0
    if form.palette is not None:
        return 3 if form.palette.shape[1] == 3 and mode != "L" else 0
    if mode is None:
        return form.channels
    if form.colours == "bands":
        return 0
    if form.alpha and mode != "pillow" and options.background is not None:
        return 0
    return 3 if mode != "L" else int(form.colours == "L")


class Stills:
    """Files that `channels_as_stored` gives the same number for. `decode` takes one whose data proves irregular."""

    dtype: np.dtype[Any] = np.dtype(np.uint8)

    def __init__(self, stills: list[Still], channels: int, decode: Callable[[bytes], Array]) -> None:
        self.stills, self.channels, self.decode = stills, channels, decode
        self.sizes = np.array([still.size for still in stills], np.int64)

    def some(self, chosen: slice) -> "Stills":
        return Stills(self.stills[chosen], self.channels, self.decode)

    def render(self, table: Array, finish: Finish, outs: Arrays) -> None:
        # A picture is held once here, where a step holds it several times.
        with _ROOM.taken(int(self.sizes.prod(axis=1).max()) * self.channels // 2):
            self._render(table, finish, outs)

    def _render(self, table: Array, finish: Finish, outs: Arrays) -> None:
        record, arrays, size = work.current(), list[Array](), 0
        for stop, (still, box) in enumerate(zip(self.stills, _boxes(table), strict=True), 1):
            if not arrays:
                work.checkpoint()
                record.enter(f"decode: {still.decoder}")
            stored = still.read(still, box)
            record.count("pillow" if stored is None else still.decoder.lower())
            if stored is None:
                record.enter("decode: Pillow")
                arrays.append(self.decode(still.content))
            else:
                arrays.append(with_channels(stored, still.form, self.channels, slice(*box[:2])))
            size += arrays[-1].size
            if size > _BYTES_AT_ONCE or stop == len(self.stills):
                done = slice(stop - len(arrays), stop)
                Decoded(arrays, self.sizes[done]).render(table[done], finish, outs[done])
                arrays, size = [], 0


def still_groups(
    stills: dict[int, Still], channels: int, decode: Callable[[bytes], Array]
) -> Iterator[tuple[Indices, Stills]]:
    """Files by their rows, a bounded amount at a time."""
    rows, pixels = [], 0
    for count, (row, still) in enumerate(stills.items(), 1):
        rows.append(row)
        pixels += still.size[0] * still.size[1]
        if pixels > _PIXELS_IN_A_GROUP or count == len(stills):
            yield np.array(rows), Stills([stills[row] for row in rows], channels, decode)
            rows, pixels = [], 0


def with_channels(stored: Array, form: Page, channels: int, rows: slice = slice(None)) -> Array:
    """Stored values in a mode that `channels_as_stored` gives this number for. Only `rows` are sure to be right."""
    if form.palette is not None:
        colours = np.empty((*stored.shape[:2], 3), np.uint8)
        form.palette.take(stored[rows, :, 0], 0, colours[rows], "clip")
        return colours
    if form.channels == channels:
        return stored
    return np.broadcast_to(stored[..., : form.colour_channels], (*stored.shape[:2], channels))


def _boxes(table: Array) -> list[Box]:
    """The part of each picture that its row of the geometry table reads."""
    is_cut = (table[..., SIZE] == table[..., LENGTH]) & (table[..., MIRROR] == 0)
    starts = table[..., START] + is_cut * table[..., OFFSET]
    stops = starts + np.where(is_cut, table[..., EXTENT], table[..., LENGTH])
    return list(zip(starts[:, 0].tolist(), *stops.T.tolist(), strict=True))
