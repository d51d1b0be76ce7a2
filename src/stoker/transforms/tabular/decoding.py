"""From numbers and scores back to the categories that they stand for."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from stoker.core.errors import DataError
from stoker.core.values import Array, as_array, object_array


def named(codes: Any, categories: Sequence[Any]) -> Array:
    """The category at each of these places: numbers if all categories are, and otherwise objects."""
    found = as_float64(codes)
    wrong = found[~((found >= 0) & (found < len(categories)) & (found == np.floor(found)))]
    if wrong.size:
        raise DataError(
            f"{wrong[0]} is not the number of one of {len(categories):,} categories. "
            "Of a model's scores, pass their argmax."
        )
    numeric = all(isinstance(category, int | float) for category in categories)
    return (np.array(categories) if numeric else object_array(list(categories)))[found.astype(np.int64)]


def highest(scores: Any, categories: Sequence[Any], *, zeros_are_none: bool = False) -> Array:
    """The category with the highest score along the last axis, or None where the scores choose none."""
    found = as_float64(scores)
    if found.shape[-1:] != (len(categories),):
        raise DataError(f"expected a score for each of {len(categories):,} categories; got shape {found.shape}.")
    blank = np.isnan(found).any(axis=-1) | (zeros_are_none & ~found.any(axis=-1))
    chosen = named(found.argmax(axis=-1), categories)
    return np.where(blank, None, chosen) if blank.any() else chosen  # type: ignore[call-overload]


def as_float64(values: Any) -> Array:
    """Any framework's array. NumPy has no type for a tensor of bfloat16, and MPS none for float64."""
    return as_array(values.cpu().double() if hasattr(values, "double") else values).astype(np.float64)
