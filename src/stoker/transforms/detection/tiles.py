"""Where the tiles of mosaics go, and pasting them there once their pixels are needed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from stoker.columns.deferred import realized, taken
from stoker.columns.kinds import Kind
from stoker.columns.pairs.grid import ratios_of
from stoker.columns.pending import Pending
from stoker.columns.records import Crop, Pad, Record, Resize
from stoker.core import work
from stoker.core.errors import Refusal
from stoker.core.values import Array, Indices
from stoker.kernels.levels import Fill, pixel_of
from stoker.kernels.pictures import Group, decoded_groups
from stoker.transforms.geometry.alignment import check_same_shape

TILES = 4
#: How many pixels of mosaics a thread holds, unless one has more.
_PIXELS_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class Layout:
    """The places of one column's tiles in the pixels of the output. Each array is shaped (2, tiles)."""

    output: Array
    before: Array
    resized: Array
    #: The top left of the whole resized tile, which may be outside the output.
    corners: Array
    #: The part of the output that the canvas covers. Tiles are cut off there.
    low: Array
    high: Array

    @classmethod
    def within(cls, output: Array, before: Array, resized: Array, corners: Array, low: Array, high: Array) -> Self:
        """A layout whose canvas may stick out of the output."""
        low = np.minimum(np.maximum(low, 0), output - 1)
        high = np.maximum(np.minimum(high, output), low + 1)
        return cls(np.broadcast_to(output, before.shape), before, resized, corners, low, high)

    def scaled(self, sizes: Array, kind: Kind) -> Self:
        """For a column that shows the same areas in these sizes. Each of its mosaics has its first tile's scale."""
        if np.array_equal(sizes, self.before):
            return self
        for pair in zip(self.before.T.tolist(), sizes.T.tolist(), strict=True):
            check_same_shape(*pair)
        ratios = ratios_of(kind, self.before, sizes)[:, ::TILES].repeat(TILES, axis=1)
        edges = self.output, self.corners, self.corners + self.resized, self.low, self.high
        output, corners, ends, low, high = np.rint(ratios * edges).astype(np.int64)
        return self.within(np.maximum(output, 1), sizes, np.maximum(ends - corners, 1), corners, low, high)

    def shown(self) -> tuple[Array, Array]:
        """The top left and the size of the part of each tile that shows, which may be empty."""
        starts, ends = np.minimum(np.maximum([self.corners, self.corners + self.resized], self.low), self.high)
        return starts, ends - starts

    def records(self, interpolation: str) -> Iterator[Record]:
        """What takes each tile's objects to their places."""
        yield Resize(self.before, self.resized, interpolation)
        yield Crop(self.resized, self.high - self.low, self.low - self.corners)
        yield Pad(self.high - self.low, self.low, self.output - self.high)


def pasted(tiles: Pending, layout: Layout, interpolation: str, fill: Fill) -> Pending:
    """The mosaics of a column that has `TILES` neighbouring slots for each."""
    starts, shown = layout.shown()
    # A tile that does not show is cut to its first pixel, which is the cheapest to decode.
    shows = shown.all(axis=0)
    crop = Crop(layout.resized, np.where(shows, shown, 1), (starts - layout.corners) * shows)
    tiles = tiles.then(Resize(layout.before, layout.resized, interpolation), "Mosaic", True).then(crop, "Mosaic")
    places = np.concatenate([starts, shown]).T.reshape(-1, TILES, 4)
    return Pending.of(_Mosaics(tiles, places, layout.output.T[::TILES], fill), len(places), tiles.is_mask)


@dataclass(frozen=True, eq=False)
class _Mosaics:
    """The `Pictures` of a batch of mosaics. Only a few exist at a time, since a crop may follow."""

    tiles: Pending
    #: Top, left, height and width, shaped (samples, tiles, 4).
    places: Array
    outputs: Array
    fill: Fill

    def sizes(self, rows: Indices) -> Array:
        return self.outputs[rows]

    def groups(self, rows: Indices) -> Iterator[tuple[Indices, Group]]:
        count = max(_PIXELS_AT_ONCE // int(self.outputs.prod(axis=1).max()), 1)
        for start in range(0, len(rows), count):
            own = rows[start : start + count]
            tiles = realized(taken(self.tiles, (TILES * own[:, None] + np.arange(TILES)).ravel()))
            work.enter("Mosaic")
            samples = (tiles[at : at + TILES] for at in range(0, len(tiles), TILES))
            mosaics = list(map(self._mosaic, samples, self.places[own].tolist(), self.outputs[own].tolist()))
            yield from decoded_groups(own.tolist(), mosaics)

    def _mosaic(self, tiles: Sequence[Array], places: list[list[int]], size: list[int]) -> Array:
        tiles = [tile[..., None] for tile in tiles] if self.tiles.is_mask else tiles
        forms = {(tile.shape[2], tile.dtype) for tile in tiles}
        if len(forms) > 1:
            found = " and ".join(sorted(f"{channels} of {dtype}" for channels, dtype in forms))
            raise Refusal(f'the images of a mosaic differ in their channels ({found}). Read them with mode="RGB".')
        ((channels, dtype),) = forms
        pixel = pixel_of(self.fill, dtype, channels, "mask_fill" if self.tiles.is_mask else "fill")
        mosaic = work.allocate((*size, channels), dtype)
        # A whole row at a time, since NumPy is slow on an innermost axis of three.
        mosaic[...] = np.frombuffer(pixel.tobytes() * size[1], dtype).reshape(-1, channels)
        for tile, (top, left, height, width) in zip(tiles, places, strict=True):
            mosaic[top : top + height, left : left + width] = tile
        return mosaic
