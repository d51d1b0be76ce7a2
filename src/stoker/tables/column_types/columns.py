"""Arrow columns as the flat NumPy arrays that datasets hold."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stoker.core.conversion import converted
from stoker.core.errors import DataError
from stoker.core.values import EXACT_IN_FLOATS, Array, Ragged, object_array
from stoker.tables.column_types.encodings import decoded, lists_like
from stoker.tables.table import Objects, Text

_NUMBERS = {pa.from_numpy_dtype(np.dtype(code)).id for code in "bhiqBHIQefd"}
_BYTES = {pa.binary().id, pa.large_binary().id}


def are_plain_numbers(column: pa.Array | pa.ChunkedArray) -> bool:
    return column.type.id in _NUMBERS and not column.null_count


def flat(column: pa.Array | pa.ChunkedArray, version_1: bool = False, copy: bool = True) -> Array | Ragged | Text:
    """Missing numbers and vectors become NaN, missing text None, and missing lists of any length empty.

    Without `copy`, numbers may stay in Arrow's memory.
    """
    if are_plain_numbers(column):
        return _numbers(column, copy)
    column = decoded(column)
    kind = column.type
    if is_text(kind):
        return Text(column)
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if isinstance(kind, pa.FixedShapeTensorType):
        return _tensors(column, version_1)
    if _is_list(kind):
        return _lists(column, version_1, copy)
    if pa.types.is_integer(kind) and column.null_count:
        return flat(column.cast(pa.float64() if _exact_in_floats(column) else pa.string()))
    if pa.types.is_decimal(kind) and not version_1:
        return flat(_decimals(column))
    if pa.types.is_null(kind) or pa.types.is_decimal(kind) or (pa.types.is_boolean(kind) and column.null_count):
        return flat(column.cast(pa.float64()))
    if pa.types.is_time(kind):
        return Text(column.cast(pa.string()))
    if pa.types.is_primitive(kind):
        return _numbers(column, copy)
    return object_array(column.to_pylist())


def as_objects(column: pa.ChunkedArray) -> Objects | None:
    """Bytes, maps and lists of records, which only Python's objects can hold; None for other columns."""
    inner = column.type
    while _is_list(inner):
        inner = inner.value_type
    if not (inner.id in _BYTES or pa.types.is_struct(inner) or pa.types.is_map(inner)) or not _is_plain(column.type):
        return None
    column = column.cast(pa.large_binary()) if column.type == pa.binary() else column
    return Objects(column.chunk(0) if column.num_chunks == 1 else column.combine_chunks())


def _is_plain(kind: pa.DataType) -> bool:
    """Whether its values can be taken and turned into objects without fail, so that this can wait."""
    if _is_list(kind) or pa.types.is_struct(kind) or pa.types.is_map(kind):
        fields = [kind.field(number) for number in range(kind.num_fields)]
        return len({field.name for field in fields}) == len(fields) and all(_is_plain(field.type) for field in fields)
    return kind.id in _NUMBERS or kind.id in _BYTES or is_text(kind) or kind in (pa.bool_(), pa.null())


def as_type(
    name: str, values: Array | Ragged | Text, dtype: np.dtype[Any], locate: Callable[[int], str]
) -> Array | Ragged:
    """The values in the type that the user asked for, or an error that names the first row that does not fit it."""
    values = values.array if isinstance(values, Text) else values
    if isinstance(values, Ragged):
        offsets = values.offsets
        items = as_type(name, values.values, dtype, lambda item: locate(int(offsets.searchsorted(item, "right")) - 1))
        return Ragged(np.asarray(items), offsets)
    if dtype.kind in "UT":
        if values.dtype.kind == "T":
            return values
        try:
            return Text(pa.array(values.ravel(), from_pandas=True).cast(pa.string())).array.reshape(values.shape)
        except pa.ArrowException as error:
            raise _unfit(name, values, dtype) from error
    if values.dtype.kind not in "biufmM":
        raise _unfit(name, values, dtype)
    return converted(values, dtype.str, f"column {name!r}", rounding=True, locate=locate)


def counts_days(dtype: np.dtype[Any]) -> bool:
    """Whether it holds days, weeks, months or years, which begin at another moment in each zone."""
    return dtype.kind == "M" and np.datetime_data(dtype)[0] in ("D", "W", "M", "Y")


def in_local_time(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Times with a zone, also in lists, as the clocks there show them."""
    if pa.types.is_timestamp(column.type):
        return pc.local_timestamp(column) if column.type.tz else column
    if not _is_list(column.type):
        return column
    return lists_like(column, in_local_time(pc.list_flatten(column)))


def is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def _numbers(column: pa.Array | pa.ChunkedArray, copy: bool) -> Array:
    if isinstance(column, pa.ChunkedArray) and column.num_chunks == 1:
        column = column.chunk(0)
    values: Array = column.to_numpy(zero_copy_only=False)
    # Arrow's own memory is read-only, and what it had to convert is new.
    return values.copy() if not values.flags.aligned or (copy and not values.flags.writeable) else values


def _unfit(name: str, values: Array, dtype: np.dtype[Any]) -> DataError:
    example = next((value for value in values.flat if value is not None), None)
    return DataError(f"column {name!r} holds values such as {example!r:.80}, which cannot become {dtype}.")


def _is_list(kind: pa.DataType) -> bool:
    return bool(pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind))


def _exact_in_floats(column: pa.Array) -> bool:
    return all(abs(bound or 0) <= EXACT_IN_FLOATS for bound in pc.min_max(column).as_py().values())


def _decimals(column: pa.Array) -> pa.Array:
    """Whole numbers or the nearest floats, and text where those would make two values one."""
    column = column.cast(pa.decimal256(column.type.precision, column.type.scale))
    # Arrow's own cast to floats is not always the nearest.
    text = column.cast(pa.string())
    large = not _exact_in_floats(column)
    if large or column.type.scale <= 0:
        try:
            return column.cast(pa.int64())
        except pa.ArrowInvalid:
            return text
    floats = text.cast(pa.float64())
    # A float keeps any 15 digits.
    merges = column.type.precision > 15 and pc.count_distinct(floats).as_py() < pc.count_distinct(column).as_py()
    return text if merges else floats


def _tensors(column: pa.Array, version_1: bool) -> Array | Ragged:
    if version_1 or not (column.null_count or column.storage.flatten().null_count):
        return np.array(column.to_numpy_ndarray())
    # Arrow would give the values that lie beneath the nulls.
    rows = _lists(column.storage, False)
    if isinstance(rows, Ragged) or rows.dtype == object:
        return rows
    order = column.type.permutation or range(len(column.type.shape))
    return rows.reshape(-1, *column.type.shape).transpose(0, *(axis + 1 for axis in order))


def _lists(column: pa.Array, version_1: bool, copy: bool = True) -> Array | Ragged:
    items = flat(column.flatten(), version_1, copy)
    items = items.array if isinstance(items, Text) else items
    if isinstance(items, Ragged) or items.dtype == object or (items.dtype.kind == "T" and items.ndim > 1):
        return object_array(column.to_pylist())
    lengths = np.asarray(pc.list_value_length(column).fill_null(0), np.int64)
    if items.dtype.kind != "T" and len(lengths) and lengths.min() == lengths.max() > 0:
        return items.reshape(len(lengths), -1, *items.shape[1:])
    if column.null_count and not version_1 and (size := _vector_size(column, items, lengths)):
        return _with_missing_rows(column, items.reshape(-1, size, *items.shape[1:]))
    return Ragged(items, np.concatenate([[0], np.cumsum(lengths)]))


def _vector_size(column: pa.Array, items: Array, lengths: Array) -> int:
    """The size that every row should have; 0 for sequences, where a missing one is empty."""
    if pa.types.is_fixed_size_list(column.type):
        return int(column.type.list_size) if items.dtype.kind != "T" else 0
    # pandas and JSON have no fixed sizes. Floats in rows of one length are embeddings.
    sizes = np.unique(lengths[np.asarray(column.is_valid())])
    return int(sizes[0]) if len(sizes) == 1 and pa.types.is_floating(column.type.value_type) else 0


def _with_missing_rows(column: pa.Array, present: Array) -> Array:
    if present.dtype.kind in "iu" and not _exact_in_floats(pa.array(present.ravel())):
        return object_array(column.to_pylist())
    rows = np.full((len(column), *present.shape[1:]), None, present.dtype if present.dtype.kind in "fmM" else float)
    rows[np.asarray(column.is_valid())] = present
    return rows
