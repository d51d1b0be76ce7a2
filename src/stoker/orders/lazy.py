"""Row numbers that are computed, for epochs that are too long to list."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stoker.core.protocols import LazyIndices
from stoker.core.values import Indices

#: Up to this many rows, the built-in orders give an array, with which an order that wraps one can do anything.
MOST_LISTED = 1 << 26


def is_lazy(values: Any) -> bool:
    """Whether a plan's numbers are computed. The arrays of NumPy, torch, pandas and Arrow have a `take` too."""
    return hasattr(values, "take") and not (hasattr(values, "__array__") and hasattr(values, "nbytes"))


def counted(numbers: range) -> Indices | LazyIndices:
    """The numbers of a range, listed if they are few enough."""
    if len(numbers) > MOST_LISTED:
        return Counted(numbers)
    return np.arange(numbers.start, numbers.stop, numbers.step, dtype=np.int64)


def cycled(indices: Indices | LazyIndices, length: int) -> Indices | LazyIndices:
    """`length` numbers, going round `indices` as often as it takes."""
    return _Cycled(indices, length) if is_lazy(indices) else np.resize(np.asarray(indices), length)


@dataclass(frozen=True)
class Counted:
    """A range, as lazy numbers."""

    numbers: range

    def __len__(self) -> int:
        return len(self.numbers)

    def take(self, positions: Indices) -> Indices:
        return self.numbers.start + self.numbers.step * positions


@dataclass(frozen=True)
class _Cycled:
    indices: LazyIndices
    length: int

    def __len__(self) -> int:
        return self.length

    def take(self, positions: Indices) -> Indices:
        return self.indices.take(positions % len(self.indices))
