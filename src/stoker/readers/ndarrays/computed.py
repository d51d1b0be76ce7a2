"""Arrays whose values are worked out from those of stored ones."""

from collections.abc import Callable
from typing import Any

import numpy as np

from stoker.core.values import Array, Indices
from stoker.readers.ndarrays.columns import Box, Column


class Computed:
    """`function` of columns of one shape, value by value. It returns an array of `dtype`, and changes no input."""

    def __init__(self, inputs: tuple[Column, ...], function: Callable[..., Array], dtype: np.dtype[Any]) -> None:
        self.inputs, self.function = inputs, function
        self.shape, self.dtype = inputs[0].shape, dtype

    def take(self, rows: Indices) -> Array:
        return np.asarray(self.function(*(column.take(rows) for column in self.inputs)), self.dtype)

    def box(self, box: Box) -> Array:
        return np.asarray(self.function(*(column.box(box) for column in self.inputs)), self.dtype)


def with_room_for_nan(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return dtype if dtype.kind in "fc" else np.result_type(dtype, np.float32)
