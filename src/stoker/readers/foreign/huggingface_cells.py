"""What a Hugging Face feature holds, and the value of one of its Arrow cells."""

import os
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from stoker.columns.kinds import Kind
from stoker.core.conversion import converted
from stoker.core.digest import digest
from stoker.core.errors import DataError, Refusal
from stoker.core.values import object_array


def is_picture(feature: Any) -> bool:
    return type(feature).__name__ == "Image" and feature.decode and feature.mode in (None, "RGB", "L")


def holds_times(feature: Any) -> bool:
    return type(feature).__name__ == "Value" and feature.dtype.startswith(("timestamp", "date"))


def holds_plain_values(feature: Any) -> bool:
    """Whether the library gives these cells as Arrow does: text and numbers, in any lists and dicts."""
    if type(feature) is dict:
        return all(map(holds_plain_values, feature.values()))
    kind = type(feature).__name__
    return holds_plain_values(feature.feature) if kind in ("List", "LargeList") else kind in ("Value", "ClassLabel")


def nesting_of(feature: Any) -> tuple[tuple[int | None, ...], Any]:
    """The shape of a feature's lists, and the feature of their items."""
    if not hasattr(feature, "feature"):
        return tuple(getattr(feature, "shape", ())), feature
    shape, inner = nesting_of(feature.feature)
    length = getattr(feature, "length", -1)
    return (None if length < 0 else length, *shape), inner


def storage_of(chunk: Any) -> Any:
    return getattr(chunk, "storage", chunk)


def arrays_of(name: str, cells: list[Any], kind: Kind) -> list[Any]:
    """`array_of` for each cell. Flat lists with nothing missing are converted together."""
    import pyarrow

    lists = [cell.values for cell in cells] if len(kind.shape or ()) == 1 else []
    if not lists or any(items is None for items in lists) or (joined := pyarrow.concat_arrays(lists)).null_count:
        return [array_of(name, cell, kind) for cell in cells]
    values = joined.to_numpy(zero_copy_only=False, writable=True)
    if values.dtype != kind.dtype:
        values = converted(values, kind.dtype, f"column {name!r}", rounding=True)
    return [values[start:stop] for start, stop in pairwise(accumulate(map(len, lists), initial=0))]


def array_of(name: str, cell: Any, kind: Kind, fresh: bool = True) -> Any:
    """A cell of nested lists as an array, or as lists if they are ragged. A missing list is empty, or NaN."""
    assert kind.shape is not None
    items = cell.values
    if items is None and None not in kind.shape:
        _check_holds_nan(name, kind)
        return np.full(kind.shape, np.nan, kind.dtype)
    if items is None or not len(items):
        return np.empty([0, *(size or 0 for size in kind.shape[1:])], kind.dtype)
    shape = [len(items)]
    for axis in range(1, len(kind.shape)):
        items = storage_of(items)
        if items.null_count and None not in kind.shape[axis:]:
            _check_holds_nan(name, kind)
            blank = np.full([size or 0 for size in kind.shape[axis:]], np.nan).tolist()
            filled = [blank if item is None else item for item in items.to_pylist()]
            return np.array(filled, kind.dtype).reshape(*shape, *kind.shape[axis:])
        lengths = items.value_lengths().fill_null(0).to_numpy()
        if not len(lengths) or lengths.min() != lengths.max():
            return cell.as_py()
        shape.append(int(lengths[0]))
        items = items.flatten()
    if items.null_count:
        _check_holds_nan(name, kind)
    values = items.to_numpy(zero_copy_only=False)
    if values.dtype != kind.dtype:
        return converted(values, kind.dtype, f"column {name!r}", rounding=True).reshape(shape)
    return (values.copy() if fresh else values).reshape(shape)


def _check_holds_nan(name: str, kind: Kind) -> None:
    if not kind.dtype.startswith("float"):
        raise Refusal(
            f"column {name!r} has a missing value in a list of whole numbers. "
            "Fill it or leave the row out, with the library's map or filter."
        )


def content_of(name: str, cell: dict[str, Any] | None) -> bytes:
    if cell is None or not (cell["bytes"] is not None or cell["path"]):
        raise DataError(f"column {name!r} has no picture in this row.")
    if cell["bytes"] is not None:
        return bytes(cell["bytes"])
    from datasets.utils.file_utils import xopen

    with xopen(cell["path"], "rb") as file:
        return bytes(file.read())


def portable_digest(value: Any) -> str:
    """A cell's digest, without the folder that a file lies in."""
    if isinstance(value, dict) and "path" in value and "bytes" in value:
        return digest(value["bytes"] or os.path.basename(value["path"] or ""))
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else None
    if parts is None or not any(isinstance(part, dict) for part in parts):
        return digest(object_array([list(value.values()) if isinstance(value, dict) else value]))
    return digest(*map(portable_digest, parts))
