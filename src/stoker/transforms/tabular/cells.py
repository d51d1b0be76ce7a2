"""A column's values as arrays, and as numbers."""

from collections.abc import Callable
from typing import Any

import numpy as np

from stoker.core.errors import DataError
from stoker.core.values import Array, object_array

#: Makes a column's new values from an array of its old ones.
Change = Callable[[Array], Array]


def changed(values: Any, change: Change) -> Any:
    """Apply `change` to a column: at once, or to each row where those are arrays that do not stack."""
    if _is_ragged(values):
        return [change(_array(row)[None])[0] for row in values]
    result = change(_array(values))
    return result.tolist() if result.dtype == object else result


def blocks(values: Any) -> list[Array]:
    """A column as arrays whose first axis counts rows."""
    return [_array(row)[None] for row in values] if _is_ragged(values) else [_array(values)]


def packed(values: Any) -> Any:
    """A column as one array, unless its rows are arrays that do not stack."""
    return values if _is_ragged(values) else _array(values)


def numbers(name: str, values: Array) -> Array:
    """An array as numbers. Text is parsed, and a missing cell is NaN."""
    if values.dtype.kind in "biuf":
        return values
    if values.dtype.kind not in "OUTS":
        raise DataError(f"column {name!r} holds {values.dtype}, not numbers. Convert it with map_batch.")
    return np.array([_number(name, cell) for cell in values.ravel().tolist()], np.float64).reshape(values.shape)


def _is_ragged(values: Any) -> bool:
    return isinstance(values, list) and bool(values) and isinstance(values[0], np.ndarray | list | tuple)


def _array(values: Any) -> Array:
    if isinstance(values, np.ndarray):
        return values
    if any(cell is None or isinstance(cell, str | bytes) for cell in values):
        return object_array(values)
    return np.array(values)


def _number(name: str, cell: Any) -> float:
    try:
        return np.nan if cell is None or (isinstance(cell, str) and not cell.strip()) else float(cell)
    except (TypeError, ValueError):
        raise DataError(
            f"column {name!r} holds {cell!r}, which is not a number. Correct it, or give it to read_table in "
            "missing_values. For a column of categories, use T.OneHot or T.Ordinal."
        ) from None
