"""How a model's outputs become values in the target column's own units."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stoker.core.errors import DataError
from stoker.core.values import Array
from stoker.transforms.tabular.decoding import as_float64, highest, named


@dataclass(frozen=True)
class Units:
    """Numbers become `output * scale + offset`, with one pair for all or for each place on the last axis."""

    scale: Any = 1.0
    offset: Any = 0.0
    #: If outputs are scores or the numbers of categories instead, what each stands for.
    categories: list[Any] | None = None

    def __call__(self, outputs: Any) -> Array:
        if self.categories is not None:
            return (highest if np.asarray(outputs).dtype.kind == "f" else named)(outputs, self.categories)
        if self == Units() and np.asarray(outputs).dtype.kind in "biu":
            return np.asarray(outputs)
        values = as_float64(outputs)
        if np.ndim(self.scale) and values.shape[-1:] != np.shape(self.scale):
            raise DataError(f"expected {len(self.scale)} features along the last axis; got shape {values.shape}.")
        return values * self.scale + self.offset
