"""Arrays whose values are worked out from those of stored ones."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from stoker.core.values import Array, Indices
from stoker.readers.ndarrays.columns import Box, Column


@dataclass(frozen=True, eq=False)
class Computed:
    """`function` of columns of one shape, value by value. It returns an array of `dtype`, and changes no input."""

    inputs: tuple[Column, ...]
    function: Callable[..., Array]
    dtype: np.dtype[Any]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.inputs[0].shape

    def mapped(self) -> None:
        return None

    def take(self, rows: Indices) -> Array:
        return np.asarray(self.function(*(column.take(rows) for column in self.inputs)), self.dtype)

    def box(self, box: Box) -> Array:
        return np.asarray(self.function(*(column.box(box) for column in self.inputs)), self.dtype)


def with_room_for_nan(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return dtype if dtype.kind in "fc" else np.result_type(dtype, np.float32)
