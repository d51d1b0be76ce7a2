"""Putting the files of a table end to end."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import pyarrow as pa

from stoker.core.errors import DataError, some
from stoker.tables.column_types.columns import is_text
from stoker.tables.column_types.encodings import CODED, declared_orders, decoded, is_coded_text, is_enum, plainly_coded
from stoker.tables.column_types.mixed import MIXED, as_mixed
from stoker.tables.sheet import Sheet

#: pandas stores the row numbers of a frame only where they are uneven, so only some parts have them.
_ROW_NUMBERS = "__index_level_0__"


def end_to_end(sheets: list[Sheet], wanted: Sequence[str] | None) -> pa.Table:
    first = sheets[0]
    schema = first.cells.schema
    alike = all(sheet.untyped == first.untyped and sheet.cells.schema.equals(schema) for sheet in sheets[1:])
    names = schema.names if alike and (len(sheets) == 1 or "." not in "".join(schema.names)) else None
    names = _shared_columns(sheets, wanted) if names is None else names
    if not any(len(sheet.cells) for sheet in sheets):
        header = f", only the column names {some(first.cells.column_names)}" if first.cells.num_columns else ""
        raise DataError(f"{first.path} has no rows{header}.")
    if len(sheets) == 1:
        return first.cells
    filled = [sheet for sheet in sheets if len(sheet.cells)]
    if alike:
        whole = pa.concat_tables([sheet.cells for sheet in filled])
        columns = whole.select(names).columns
    else:
        held = [dict(zip(sheet.cells.column_names, sheet.cells.columns, strict=True)) for sheet in filled]
        columns = [_joined(name, filled, [own.get(name) for own in held]) for name in names]
    marked = {field.name: field.metadata for own in _schemas(sheets) for field in own if field.metadata}
    fields = [pa.field(name, c.type, metadata=marked.get(name)) for name, c in zip(names, columns, strict=True)]
    return pa.Table.from_arrays(columns, schema=pa.schema(fields))


def _schemas(sheets: list[Sheet]) -> list[pa.Schema]:
    """Without those that repeat the one before."""
    schemas = [sheet.cells.schema for sheet in sheets]
    return [schemas[0], *(one for last, one in pairwise(schemas) if not one.equals(last, check_metadata=True))]


def _shared_columns(sheets: list[Sheet], wanted: Sequence[str] | None) -> list[str]:
    """The columns of the whole. Files may differ in the fields of a record, and in columns that are not wanted."""
    first, held = sheets[0], [set(sheet.cells.column_names) for sheet in sheets]
    every = list(dict.fromkeys(name for sheet in sheets for name in sheet.cells.column_names))
    # A record that is null throughout a file has no fields there.
    parents = {name[:place] for name in every for place, mark in enumerate(name) if mark == "."}
    hollow = {name for name in parents.intersection(every) if not first.untyped and _has_no_values(name, sheets)}
    records = set.intersection(*({n.partition(".")[0] for n in names if "." in n or n in hollow} for names in held))
    fields = {name for name in every if name.partition(".")[0] in records and not first.untyped}
    for sheet, names in zip(sheets, held, strict=True):
        odd = sorted((names ^ held[0]) & set(wanted or every) - fields - {_ROW_NUMBERS})
        if sheet.untyped != first.untyped:
            raise DataError(f"{first.path} and {sheet.path} differ in their format. Read each by itself.")
        if odd:
            raise DataError(
                f"{first.path} and {sheet.path} differ in their columns ({some(map(repr, odd))}). "
                "Read each by itself, or name the columns that all have with columns=."
            )
    shared = (fields - hollow) | set.intersection(*held)
    return [name for name in every if name in shared]


def _has_no_values(name: str, sheets: list[Sheet]) -> bool:
    return all(sheet.cells[name].null_count == len(sheet.cells) for sheet in sheets if name in sheet.cells.schema.names)


def _joined(name: str, sheets: list[Sheet], parts: list[Any]) -> pa.ChunkedArray:
    """`parts` has None for a file that lacks the column."""
    parts = [pa.nulls(len(sheet.cells)) if part is None else part for part, sheet in zip(parts, sheets, strict=True)]
    coded = [is_coded_text(part.type) for part in parts]
    if any(coded) and all(is_coded_text(part.type) or is_text(part.type) or part.type == pa.null() for part in parts):
        return pa.chunked_array([chunk for part in parts for chunk in _coded(part).chunks])
    parts = list(map(decoded, parts))
    if len({part.type for part in parts}) > 1 and any(part.null_count < len(part) for part in parts):
        # A part without values says nothing of the type.
        parts = [part if part.null_count < len(part) else pa.nulls(len(part)) for part in parts]
    if any(part.type == MIXED for part in parts):
        parts = [as_mixed(part, sheet.untyped) for part, sheet in zip(parts, sheets, strict=True)]
    try:
        return _concatenated(parts)
    except pa.ArrowException as error:
        paths = {part.type: sheet.path for part, sheet in zip(parts, sheets, strict=True) if part.type != pa.null()}
        types = some((f"{kind} in {path}" for kind, path in paths.items()), 3)
        raise DataError(
            f"the files differ in their types: column {name!r} is {types}, and no type holds them all. "
            "Read each with types={...}, and join them with concat."
        ) from error


def _coded(part: pa.Array | pa.ChunkedArray) -> pa.ChunkedArray:
    part = part if isinstance(part, pa.ChunkedArray) else pa.chunked_array([part])
    part = part if is_coded_text(part.type) else part.cast(pa.large_string()).dictionary_encode()
    return pa.chunked_array(map(plainly_coded, part.chunks), CODED)


def _concatenated(parts: list[Any]) -> pa.ChunkedArray:
    try:
        return pa.concat_tables([pa.table([part], ["_"]) for part in parts], promote_options="permissive")["_"]
    except pa.ArrowInvalid:
        if not any(pa.types.is_timestamp(part.type) and part.type.unit == "ns" for part in parts):
            raise
    # One file's years are beyond nanoseconds.
    times = [pa.timestamp("us", part.type.tz) if pa.types.is_timestamp(part.type) else part.type for part in parts]
    return _concatenated([part.cast(kind, safe=False) for part, kind in zip(parts, times, strict=True)])


def _is_ordered(field: pa.Field) -> bool:
    return isinstance(field.type, pa.DictionaryType) and bool(field.type.ordered or is_enum(field))


def category_orders(sheets: list[Sheet], names: list[str]) -> dict[str, tuple[tuple[Any, ...], ...]]:
    """The different orders that the files declare for each column. One without levels is an order that was lost."""
    declared: dict[str, list[list[Any]]] = {}
    coded = [schema for schema in _schemas(sheets) if pa.DictionaryType in map(type, schema.types)]
    ordered = any(_is_ordered(field) for schema in coded for field in schema)
    for sheet in sheets:
        for number, field in enumerate(sheet.cells.schema if ordered or sheet.lost_orders else ()):
            if field.name in sheet.lost_orders and (is_text(field.type) or pa.types.is_dictionary(field.type)):
                declared.setdefault(field.name, []).append([])
            elif _is_ordered(field):
                declared.setdefault(field.name, []).extend(filter(None, declared_orders(field, sheet.cells[number])))
    return {name: tuple(dict.fromkeys(map(tuple, declared[name]))) for name in names if declared.get(name)}
