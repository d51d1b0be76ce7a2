"""Arrow's other ways of storing the same values: dictionaries, views, runs and the types that libraries add."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_VIEWS = (pa.string_view(), pa.binary_view(), pa.list_view(pa.null()), pa.large_list_view(pa.null()))
_ENCODINGS = {kind.id for kind in (pa.dictionary("int8", "utf8"), pa.run_end_encoded("int32", "utf8"), *_VIEWS)}
#: Text is worth keeping as codes if each word is used this often.
REPEATS = 4
_POLARS_LEVELS = b"_PL_ENUM_VALUES2"
CODED = pa.dictionary(pa.int32(), pa.large_string())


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
    return kind.id in _ENCODINGS


def is_coded_text(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.DictionaryType) and kind.value_type in (pa.string(), pa.large_string(), pa.string_view())


def plainly_coded(cells: pa.DictionaryArray) -> pa.DictionaryArray:
    """Arrow's own cast would spell the text out."""
    return pa.DictionaryArray.from_arrays(cells.indices.cast(pa.int32()), cells.dictionary.cast(pa.large_string()))


def as_categories(column: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """A dictionary of text in one chunk; None for other columns, and if few words repeat."""
    if not is_coded_text(column.type):
        return None
    chunks = column.chunks
    if not chunks or any(len(one.dictionary) * REPEATS > len(column) or one.dictionary.null_count for one in chunks):
        return None
    chunks = pa.chunked_array(map(plainly_coded, chunks), CODED).unify_dictionaries().chunks
    if len(words := chunks[0].dictionary) * REPEATS > len(column):
        return None
    # This copies even a single chunk, whose codes may be those of a frame that changes later.
    codes = pa.concat_arrays([chunk.indices for chunk in chunks])
    return pa.chunked_array([pa.DictionaryArray.from_arrays(codes, words, safe=False)])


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


def is_enum(field: pa.Field) -> bool:
    return _POLARS_LEVELS in (field.metadata or {})


def declared_orders(field: pa.Field, column: pa.ChunkedArray) -> list[list[Any]]:
    """The levels of an ordered category, once for each part of the column."""
    if levels := (field.metadata or {}).get(_POLARS_LEVELS):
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
