"""Keeping to the pixels of the installed Pillow. Builds differ in their JPEG library and in their resize."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, lru_cache, partial
from operator import attrgetter
from typing import Any

import numpy as np
from PIL import Image, ImageFile, ImageOps, features

from stoker.columns.deferred import Draw, Recolour
from stoker.columns.pending import Pending
from stoker.columns.records import Record, Resize
from stoker.core.values import Array, Indices
from stoker.integrations.libraries import is_theirs
from stoker.integrations.pillow.plan import Plan
from stoker.integrations.pillow.sources import real_picture

#: A width and a height.
Size = Sequence[int]
#: Whether a resize between two sizes takes the heights first. That shows, since each of its two passes rounds.
Order = Callable[[Size, Size], bool]

_METHODS = attrgetter("load", "copy", "convert", "crop", "resize", "transpose", "paste", "tobytes")
# On either side of where each order changes.
_TRIALS = {(40, 48): [(35, 37), (35, 38), (61, 47), (61, 53), (13, 17)], (3, 301): [(2, 200)], (3, 300): [(2, 200)]}


def is_unpatched() -> bool:
    """Whether the functions that stoker does without are still Pillow's, and not the program's."""
    return _are_theirs(*_METHODS(Image.Image), ImageFile.ImageFile.load, ImageOps.expand)


@lru_cache(maxsize=8)
def _are_theirs(*functions: Any) -> bool:
    return all(map(is_theirs, functions))


@cache
def decodes_alike() -> bool:
    """Other JPEG libraries enlarge the colour planes otherwise."""
    return bool(features.check_feature("libjpeg_turbo"))


def resizes_alike(filter: str) -> bool:
    """Whether the fused pass gives Pillow's resize, by way of `halfway`."""
    return _order(filter) is not None


def halfway(before: Size, after: Size, filter: str) -> Size | None:
    """The size to stop at, where one fused pass would take the axes in another order than Pillow does."""
    return _halfway(_order(filter) or _as_fused, before, after)


def in_pillows_order(pictures: Pending) -> Pending:
    """The same images, with each resize stopping `halfway`."""
    if _order("bilinear") is _as_fused:
        return pictures
    parts = [
        replace(part, moves=tuple((step, partial(_with_stops, draw), slots) for step, draw, slots in part.moves))
        for part in pictures.parts
    ]
    return replace(pictures, parts=tuple(parts))


def _with_stops(draw: Draw, sizes: Array, slots: Indices) -> Iterator[Record | Recolour]:
    for change in draw(sizes, slots):
        if isinstance(change, Resize):
            ends = change.after[::-1].T.tolist()
            pairs = zip(change.before[::-1].T.tolist(), ends, strict=True)
            stops = [halfway(before, after, change.interpolation) or after for before, after in pairs]
            if stops != ends:
                between = np.array(stops).T[::-1]
                yield replace(change, size=between)
                change = replace(change, before=between)
        yield change


def _as_fused(before: Size, after: Size) -> bool:
    """Pillow 13's order."""
    return before[1] - after[1] > max(0, 2 * (before[0] - after[0]))


def _when_tall(before: Size, after: Size) -> bool:
    """That of later versions of Pillow 12. Until then it always took the widths first."""
    return before[1] > max(100 * before[0], after[1])


def _halfway(order: Order, before: Size, after: Size) -> Size | None:
    if order is _as_fused or before[0] == after[0] or order(before, after) == _as_fused(before, after):
        return None
    return (before[0], after[1]) if order(before, after) else (after[0], before[1])


@cache
def _order(filter: str) -> Order | None:
    orders: list[Order] = [_as_fused, _when_tall, lambda before, after: False]
    return next((order for order in orders if all(_matches(order, size, filter) for size in _TRIALS)), None)


class _Plain(Image.Image):
    """Subclasses are always resized by Pillow."""


def _matches(order: Order, size: tuple[int, int], filter: str) -> bool:
    noise = (np.arange(size[0] * size[1] * 3, dtype=np.uint64) ** 3 % 251).astype(np.uint8).reshape(*size[::-1], 3)
    picture = real_picture(noise)
    picture.__class__ = _Plain
    return all(
        Plan.of(noise, noise.shape).resize(after, filter, _halfway(order, size, after)).array().tobytes()
        == picture.resize(after, Image.Resampling[filter.upper()]).tobytes()
        for after in _TRIALS[size]
    )
