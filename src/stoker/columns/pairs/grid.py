"""Cropping an image where a coarser pair of it has the edges of its pixels."""

import math
from collections.abc import Iterator
from dataclasses import replace

from stoker.columns.deferred import Draw, Recolour
from stoker.columns.pairs.kinds import Paired
from stoker.columns.records import Crop, Record
from stoker.columns.schema import Schema
from stoker.core.values import Array, Indices


def grid_of(schema: Schema, name: str) -> int:
    """The least number of an image's pixels that is a whole number of pixels in all its pairs."""
    return math.lcm(*(kind.coarser for kind in schema.values() if isinstance(kind, Paired) and kind.of == name))


def on_grid(draw: Draw, grid: int, sizes: Array, slots: Indices) -> Iterator[Record | Recolour]:
    """The changes of `draw`, with each crop moved up and left to a multiple of `grid`."""
    for change in draw(sizes, slots):
        yield replace(change, corner=change.corner // grid * grid) if isinstance(change, Crop) else change
