"""Which values a column's masks hold, and which of them are strays."""

import threading
from dataclasses import dataclass, field

import numpy as np

from stoker.core.values import Array

#: The usual mark for pixels that the loss ignores.
IGNORED = 255

_ROWS_KEPT = 10_000
_LEAST_MASKS = 4
#: The share of the masks that must keep to the common values before another one stands out.
_AGREEING = 0.75
#: A value that never covers more than this share of a mask is a speck.
_SPECK = 0.002
#: A value with less than this share of its pixels inside a patch of its own lies along edges.
_SOLID = 0.25
_LEAST_BLENDS = 3


@dataclass
class _Value:
    masks: int = 0
    pixels: int = 0
    solid: int = 0
    largest_share: float = 0.0
    rows: list[int] = field(default_factory=list)


class MaskValues:
    """For each value, how the masks use it. Threads may add masks at once."""

    def __init__(self) -> None:
        self.values: dict[float, _Value] = {}
        self._masks = 0
        self._lock = threading.Lock()

    def add(self, row: int, mask: Array) -> None:
        mask = np.atleast_2d(mask)
        inner = mask[..., :-1, :-1]
        solid = _counts(inner[(inner == mask[..., 1:, :-1]) & (inner == mask[..., :-1, 1:])])
        counts = _counts(mask)
        with self._lock:
            self._masks += 1
            for value, count in counts.items():
                seen = self.values.setdefault(value, _Value())
                seen.masks += 1
                seen.pixels += count
                seen.solid += solid.get(value, 0)
                seen.largest_share = max(seen.largest_share, count / mask.size)
                seen.rows += [row] * (len(seen.rows) < _ROWS_KEPT)

    def rows(self, values: list[float]) -> Array:
        return np.unique([row for value in values for row in self.values[value].rows])

    def blends(self) -> list[float]:
        """Values between those of solid areas that only line their edges, as smoothing or JPEG leaves them."""
        wide = {value: seen for value, seen in self.values.items() if seen.largest_share >= _SPECK}
        solid = [value for value, seen in wide.items() if seen.solid >= _SOLID * seen.pixels]
        thin = sorted(value for value in self.values.keys() - solid if solid and min(solid) < value < max(solid))
        return thin if len(thin) >= max(_LEAST_BLENDS, len(solid)) else []

    def rarities(self) -> list[float]:
        """Where nearly all masks keep to the same values: others that are specks, or are not the next class number."""
        common = {value for value, seen in self.values.items() if 2 * seen.masks > self._masks}
        rare = sorted(self.values.keys() - common)
        specks = [v for v in rare if self.values[v].masks == 1 and self.values[v].largest_share < _SPECK]
        # Where most masks are empty, the rest show no rule.
        if self._masks < _LEAST_MASKS or common <= {0} or len(self.rows(rare)) > (1 - _AGREEING) * self._masks:
            return []
        numbered = next(number for number in range(1, len(self.values) + 2) if number not in self.values)
        return [value for value in rare if value in specks or not 0 <= value < numbered or max(common) >= numbered]


def _counts(values: Array) -> dict[float, int]:
    if values.dtype == np.uint8:
        counts = np.bincount(values.ravel())
        distinct = np.flatnonzero(counts)
        return dict(zip(distinct.tolist(), counts[distinct].tolist(), strict=True))
    # Fractions are one kind of stray, however many there are.
    values = np.nan_to_num(values).round(2) if values.dtype.kind == "f" else values
    return dict(zip(*(each.tolist() for each in np.unique(values, return_counts=True)), strict=True))
