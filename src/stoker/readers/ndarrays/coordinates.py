"""Whether one position along an axis stands for the same thing in two files."""

from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Literal

import numpy as np

from stoker.core.errors import some
from stoker.core.values import Array

Meaning = Literal["names", "levels", "longitudes", "numbers"]
# The same levels may be given in Pa and hPa, or in m and km.
_UNIT_FACTORS = (1, 100, 1 / 100, 1000, 1 / 1000)


@dataclass(frozen=True)
class Coordinates:
    """The values along an axis: names, or the bytes of float64 numbers."""

    meaning: Meaning
    stored: tuple[str, ...] | bytes

    @property
    def values(self) -> Array:
        return np.frombuffer(self.stored) if isinstance(self.stored, bytes) else np.array(self.stored)

    def __str__(self) -> str:
        return some([f"{value:g}" if isinstance(value, float) else value for value in self.values.tolist()], 6)

    def clashes_with(self, other: "Coordinates") -> bool:
        """Files may be tiles of a map, or hold other stations. They may not reorder an axis, or change its levels."""
        if self == other or (self.meaning == "names") != (other.meaning == "names"):
            return False
        ours, theirs = self.values, other.values
        if len(ours) != len(theirs):
            return False
        if self.meaning == "names":
            _, here, there = np.intersect1d(ours, theirs, return_indices=True)
            return bool((here != there).any())
        if self.meaning == "levels":
            return not any(np.allclose(ours * factor, theirs, 1e-4, equal_nan=True) for factor in _UNIT_FACTORS)
        if self.meaning == "longitudes":
            ours, theirs = ours.round(4) % 360, theirs.round(4) % 360
        alike = partial(np.allclose, rtol=0, atol=0.01 * np.diff(np.sort(ours)).min(initial=1), equal_nan=True)
        return alike(np.sort(ours), np.sort(theirs)) and not alike(ours, theirs)


#: One object for equal coordinates, since thousands of files and variables share a grid.
coordinates = lru_cache(64)(Coordinates)
