"""Arrow's other ways of storing the same values: dictionaries, views, runs and the types that libraries add."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def decoded(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """The same values in the plainest type, for which Arrow has every function."""
    kind = column.type
    if not _is_encoded(kind):
        return column
    if isinstance(column, pa.ChunkedArray):
        return pa.chunked_array([decoded(chunk) for chunk in column.chunks or [pa.nulls(0, kind)]])
    if pa.types.is_dictionary(kind):
        values = decoded(column.dictionary)
        # Spelt out, the text may pass 2 GB.
        return (values.cast(pa.large_string()) if pa.types.is_string(values.type) else values).take(column.indices)
    if pa.types.is_run_end_encoded(kind):
        return decoded(pc.run_end_decode(column))
    if isinstance(kind, pa.BaseExtensionType):
        return _of_extension(column)
    if kind.num_fields:
        return lists_like(column, column.flatten())
    return column.cast(pa.large_string() if pa.types.is_string_view(kind) else pa.large_binary())


def lists_like(lists: pa.Array | pa.ChunkedArray, items: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Lists of the same lengths, with these items."""
    lists, items = (part.combine_chunks() if isinstance(part, pa.ChunkedArray) else part for part in (lists, items))
    offsets = np.r_[0, np.cumsum(pc.list_value_length(lists).fill_null(0))]
    return pa.LargeListArray.from_arrays(offsets, items, mask=lists.is_null())


def _is_encoded(kind: pa.DataType) -> bool:
    if isinstance(kind, pa.BaseExtensionType):
        return kind.extension_name in ("arrow.uuid", "arrow.json", "arrow.bool8", "pandas.period")
    views = (pa.types.is_string_view, pa.types.is_binary_view, pa.types.is_list_view, pa.types.is_large_list_view)
    return any(test(kind) for test in (pa.types.is_dictionary, pa.types.is_run_end_encoded, *views))


def _of_extension(column: pa.Array) -> pa.Array:
    match column.type.extension_name:
        case "arrow.uuid":
            return pa.array([value and str(value) for value in column.to_pylist()], pa.string())
        case "arrow.bool8":
            return column.storage.cast(pa.bool_())
        case "pandas.period":
            periods = column.type.to_pandas_dtype().__from_arrow__(column)
            return pa.array(periods.to_timestamp(), from_pandas=True)
    return decoded(column.storage)


def declared_orders(field: pa.Field, column: pa.ChunkedArray) -> list[list[Any]]:
    """The levels of an ordered category, once for each part of the column."""
    if levels := (field.metadata or {}).get(b"_PL_ENUM_VALUES2"):
        return [_polars_levels(levels)]
    return [decoded(chunk.dictionary).drop_null().to_pylist() for chunk in column.chunks if field.type.ordered]


def _polars_levels(packed: bytes) -> list[str]:
    """
    >>> _polars_levels(b"3;low4;high")
    ['low', 'high']
    """
    levels = []
    while packed:
        size, _, packed = packed.partition(b";")
        levels.append(packed[: int(size)].decode())
        packed = packed[int(size) :]
    return levels
