"""Judging boxes by their numbers, and telling the format and scale that those fit best."""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np

from stoker.core.values import Array, Indices, evenly_spread

#: What the four numbers are. The last two are orders that some tables have, and that `cast` does not take.
FORMATS = {
    "xyxy": "left, top, right, bottom",
    "xywh": "left, top, width, height",
    "cxcywh": "centre x, centre y, width, height",
    "yxyx": "top, left, bottom, right",
    "xxyy": "left, right, top, bottom",
}
ORDERS = {"yxyx": [1, 0, 3, 2], "xxyy": [0, 2, 1, 3]}

#: Rounding, and counting pixels from 1, put a box over the edge by this share of a side, or by this many pixels.
_OVER_SHARE, _OVER_PIXELS = 0.01, 1.5
#: Another format is suspected from this share of bad boxes, if it leaves no more than this share of them.
_SUSPECT, _LEFT = 0.05, 0.1
_LEAST_BAD, _MOST_TRIED = 3, 20_000
#: Boxes that all end within this many pixels of the corner are shares that overshoot.
_FEW_PIXELS = 4

#: Given some objects and their corners, whether each is at odds with what else its file says of it.
Witness = Callable[[Indices, Array], Array]


class Reading(NamedTuple):
    format: str
    normalized: bool

    def __str__(self) -> str:
        unit = "as shares of the picture's sides" if self.normalized else "in pixels"
        return f"{self.format} ({FORMATS[self.format]}) {unit}"

    def corners(self, numbers: Array, sides: Array) -> Array:
        """xyxy in pixels."""
        numbers = numbers[:, ORDERS.get(self.format, slice(None))]
        low, second = numbers[:, :2], numbers[:, 2:]
        low = low - second / 2 if self.format == "cxcywh" else low
        corners = np.hstack([low, low + second if self.format.endswith("wh") else second])
        return corners * np.tile(np.where(np.isfinite(sides), sides, 1000), 2) if self.normalized else corners

    def faults(self, numbers: Array, sides: Array) -> tuple[Array, Array, Array]:
        """For each box whether it is on the other scale, or else whether it is empty, and whether it is outside."""
        corners, largest = self.corners(numbers, sides), np.abs(numbers).max(axis=1)
        # A box of whole numbers may be the corner's one pixel, or stand for no object.
        is_share = (largest <= 1 + _OVER_SHARE) & (numbers != numbers.round()).any(axis=1)
        scaled = largest > 2 if self.normalized else is_share
        empty = ~scaled & (corners[:, 2:] <= corners[:, :2]).any(axis=1)
        slack = np.maximum(_OVER_SHARE * np.where(np.isfinite(sides), sides, 0), _OVER_PIXELS)
        low, high = corners[:, :2], corners[:, 2:]
        over = ((low < -slack) | (high > sides + slack) | (low >= sides) | (high <= 0)).any(axis=1)
        return scaled, empty, over & ~scaled & ~empty


def likelier(given: Reading, numbers: Array, sides: Array, witness: Witness | None = None) -> Reading | None:
    """The reading under which nearly all the bad boxes are sound, if they are too many to be slips."""
    tried = evenly_spread(len(numbers), _MOST_TRIED)
    numbers, sides = numbers[tried], sides[tried]

    def bad(reading: Reading) -> int:
        astray = [witness(tried, reading.corners(numbers, sides))] if witness else []
        return int(np.any([*reading.faults(numbers, sides), *astray], axis=0).sum())

    if (now := bad(given)) < max(_SUSPECT * len(tried), min(_LEAST_BAD, max(2, len(tried)))):
        return None
    units = [given.normalized, not given.normalized] if numbers.max() > _FEW_PIXELS else [True]
    best = min((Reading(*each) for each in product([given.format, *FORMATS], units)), key=bad)
    return best if bad(best) <= _LEFT * now else None
