"""Keeping to the pixels of the installed Pillow.

Each of a resize's two passes rounds. The fused pass orders them as Pillow 13 does, and older versions always take the
widths first.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial

import numpy as np

from stoker.columns.deferred import Draw, Recolour
from stoker.columns.pending import Pending
from stoker.columns.records import Record, Resize
from stoker.core.values import Array, Indices
from stoker.integrations.pillow.agreement import decodes_alike, is_unpatched, resizes_alike
from stoker.torch.recognising import Unsure


def check_pillow() -> None:
    if not is_unpatched():
        raise Unsure("the program has replaced some of Pillow's methods")
    if not (decodes_alike() and resizes_alike((8, 8), (4, 4), "bilinear")):
        raise Unsure("this build of Pillow decodes or resizes otherwise than the usual ones")


def in_pillows_order(pictures: Pending) -> Pending:
    if _may_take_heights_first():
        return pictures
    parts = [
        replace(part, moves=tuple((step, partial(_widths_first, draw), slots) for step, draw, slots in part.moves))
        for part in pictures.parts
    ]
    return replace(pictures, parts=tuple(parts))


@cache
def _may_take_heights_first() -> bool:
    return resizes_alike((8, 8), (7, 2), "bilinear")


def _widths_first(draw: Draw, sizes: Array, slots: Indices) -> Iterator[Record | Recolour]:
    for change in draw(sizes, slots):
        if isinstance(change, Resize) and change.interpolation != "nearest":
            before, after = change.before, change.after
            pairs = zip(before[::-1].T.tolist(), after[::-1].T.tolist(), strict=True)
            alike = [resizes_alike(*pair, change.interpolation) for pair in pairs]
            if not all(alike):
                between = np.stack([np.where(alike, after[0], before[0]), after[1]])
                yield replace(change, size=between)
                change = replace(change, before=between)
        yield change
