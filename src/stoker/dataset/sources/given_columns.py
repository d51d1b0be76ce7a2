"""The columns that users hand over, as lists, arrays, tensors or a data frame's series, in the forms that are kept."""

import numbers
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from stoker.core.errors import DataError, Refusal
from stoker.core.values import (
    EXACT_IN_FLOATS,
    Array,
    Ragged,
    as_array,
    in_one_type,
    is_missing,
    is_tensor,
    object_array,
    stacked,
)
from stoker.tables.table import Column, Lazy


def packed(name: str, values: Any) -> tuple[Column, set[np.dtype[Any]]]:
    """A column, and the types that its rows had, if they were arrays of their own."""
    if isinstance(values, Ragged | Lazy):
        return values, set()
    check_dense(name, values)
    if hasattr(values, "__array__") or is_tensor(values):
        values = as_array(values, f"column {name!r}")
        if values.ndim == 0:
            raise DataError(f"column {name!r} needs one value a sample, not the single value {values}.")
        if values.dtype != object:
            return values, set()
        if values.ndim > 1:
            return with_gaps(values), set()
    elif isinstance(values, str | bytes) or not isinstance(values, Sequence):
        raise DataError(f"column {name!r} must be an array or a list; got {type(values).__name__}.")
    items = list(values)
    if (rows := _rows_of_numbers(name, items)) is None:
        return _packed_cells(name, items), set()
    dtypes = {row.dtype for row in rows if row.size}
    rows = in_one_type(rows, f"column {name!r}")
    if len({row.shape for row in rows}) == 1:
        return np.stack(rows), dtypes
    ragged = all(row.ndim for row in rows) and len({row.shape[1:] for row in rows if len(row)}) == 1
    return Ragged.of(rows) if ragged else object_array(rows), dtypes


def with_gaps(cells: Array) -> Array:
    """An array of objects whose missing values are all spelt one way: NaN among numbers, and otherwise None."""
    items = cells.ravel().tolist()
    missing = np.fromiter(map(is_missing, items), bool, len(items))
    if not missing.any():
        return cells
    filled = cells.flatten()
    filled[missing] = None
    known = filled[~missing].tolist()
    numeric = all(isinstance(item, numbers.Real | np.bool_) for item in known)
    # Floats would round large identifiers.
    exact = numeric and not any(isinstance(n, numbers.Integral) and abs(int(n)) > EXACT_IN_FLOATS for n in known)
    return (filled.astype(np.float64) if known and exact else filled).reshape(cells.shape)


def check_dense(name: str, values: Any) -> None:
    if hasattr(values, "toarray"):
        raise Refusal(
            f"column {name!r} is a sparse matrix, and batches are dense. Call its toarray(). If it is too large for "
            "that, make a column of row numbers, and call matrix[rows].toarray() in map_batch."
        )


def check_aligned(columns: Mapping[str, Any]) -> None:
    """Refuse pandas objects that hold the same rows in different orders, which pandas would match by their index."""
    indexes = [(name, values.index) for name, values in columns.items() if hasattr(values, "iloc")]
    for (first, one), (second, other) in combinations(indexes, 2):
        if len(one) == len(other) and not one.equals(other) and one.is_unique and one.isin(other).all():
            raise Refusal(
                f"{first!r} and {second!r} have the same index in different orders, so their rows may belong together "
                f"by index or by position. Pass {second}={second}.loc[{first}.index], or {second}={second}.to_numpy()."
            )


def category_order(values: Any) -> tuple[Any, ...]:
    """The levels of an ordered category of pandas, Polars or Arrow; none for any other column."""
    dtype = getattr(values, "dtype", None)
    if type(dtype).__name__ == "Enum" or (hasattr(dtype, "categories") and getattr(dtype, "ordered", False)):
        return tuple(dtype.categories.to_list())  # type: ignore[union-attr]
    if getattr(getattr(values, "type", None), "ordered", False):
        whole = values.combine_chunks() if hasattr(values, "chunks") else values
        return tuple(whole.dictionary.to_pylist())
    return ()


def _rows_of_numbers(name: str, items: list[Any]) -> list[Array] | None:
    if not items or not all(isinstance(item, list | tuple) or hasattr(item, "__array__") for item in items):
        return None
    try:
        rows = [as_array(item, f"column {name!r}") for item in items]
    except (ValueError, TypeError):
        return None
    rows = [with_gaps(row) if row.dtype == object else row for row in rows]
    return rows if all(row.dtype.kind in "biufc" for row in rows) else None


def _packed_cells(name: str, items: list[Any]) -> Array:
    try:
        if items and all(isinstance(item, str) for item in items):
            return np.array(items, np.dtypes.StringDType())
        if isinstance(values := stacked(items, f"column {name!r}"), np.ndarray):
            return values
        cells = with_gaps(object_array(items))
        is_text = {type(cell) for cell in cells} == {str, type(None)}
        return cells.astype(np.dtypes.StringDType(na_object=None)) if is_text else cells
    except UnicodeEncodeError:
        return object_array(items)
