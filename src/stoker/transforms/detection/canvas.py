"""Pasting the tiles of mosaics, once their pixels are needed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from stoker.columns.deferred import realized, taken
from stoker.columns.pending import Pending
from stoker.core import work
from stoker.core.errors import Refusal
from stoker.core.values import Array, Indices
from stoker.kernels.levels import Fill, pixel_of
from stoker.kernels.pictures import Group, decoded_groups

#: How many pixels of canvas a thread holds, unless one canvas has more.
_PIXELS_AT_ONCE = 2 << 20


@dataclass(frozen=True, eq=False)
class Canvases:
    """The `Pictures` of a batch of mosaics. Only a few exist at a time, since a crop usually follows."""

    #: The parts that show, from the top left to the bottom right. Each touches the centre with a corner.
    tiles: Sequence[Pending]
    #: Shaped (2, samples), as `canvas` is.
    centres: Array
    canvas: Array
    fill: Fill

    def sizes(self, rows: Indices) -> Array:
        return self.canvas.T[rows]

    def groups(self, rows: Indices) -> Iterator[tuple[Indices, Group]]:
        count = max(_PIXELS_AT_ONCE // int(self.canvas.prod(axis=0).max()), 1)
        for start in range(0, len(rows), count):
            own = rows[start : start + count]
            tiles = zip(*(realized(taken(tile, own)) for tile in self.tiles), strict=True)
            work.enter("Mosaic")
            canvases = list(map(self._pasted, tiles, self.centres.T[own].tolist(), self.sizes(own).tolist()))
            yield from decoded_groups(own.tolist(), canvases)

    def _pasted(self, tiles: Sequence[Array], centre: list[int], size: list[int]) -> Array:
        tiles = np.atleast_3d(*tiles)
        forms = {f"{tile.shape[2]} of {tile.dtype}" for tile in tiles}
        if len(forms) > 1:
            raise Refusal(
                f"the images of a mosaic must have the same channels, and these have {' and '.join(sorted(forms))}. "
                'Read them with mode="RGB".'
            )
        (y, x), (_, _, channels), dtype = centre, tiles[0].shape, tiles[0].dtype
        canvas = np.empty((*size, channels), dtype)
        # A whole row, since NumPy is slow on an innermost axis of three.
        row = np.tile(
            pixel_of(self.fill, dtype, channels, "mask_fill" if self.tiles[0].is_mask else "fill"), (size[1], 1)
        )
        canvas[...] = row
        for number, tile in enumerate(tiles):
            top, left = y - tile.shape[0] * (number < 2), x - tile.shape[1] * (number % 2 == 0)
            canvas[top : top + tile.shape[0], left : left + tile.shape[1]] = tile
        return canvas
