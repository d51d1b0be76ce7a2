"""Undoing fitted steps: parting values by column, and naming the categories that numbers and scores stand for."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from stoker.core.errors import DataError, some
from stoker.core.values import Array, as_array, object_array
from stoker.transforms.tabular.base import ByColumn

Columns = str | Sequence[str] | None


def undone(
    step: ByColumn, values: Any, column: Columns, undo: Callable[[Array, str], Array], width: Callable[[str], int]
) -> Array:
    """`undo` for one column's values, or for each of several that take `width` places along the last axis."""
    found = as_float64(values)
    if isinstance(column, str) or (column is None and len(step.columns) == 1):
        return undo(found, step._own(column))
    names = step.columns if column is None else [step._own(name) for name in column]
    ends = np.cumsum([0, *map(width, names)])
    # A flat array is more likely one column's predictions than one row.
    if found.shape[-1:] != (ends[-1],) or (column is None and found.ndim == 1):
        raise ValueError(
            f"expected rows of {ends[-1]:,} values, for {some(names, 30)}; got shape {found.shape}. "
            "Name the column, or list those along the last axis."
        )
    parts = [undo(found[..., start:end], name) for name, start, end in zip(names, ends, ends[1:], strict=False)]
    parts = [part if np.ndim(part) == found.ndim else np.expand_dims(part, -1) for part in parts]
    return np.concatenate(parts, axis=-1, dtype=None if len({part.dtype for part in parts}) == 1 else object)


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
