"""Putting the files of a table end to end."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from stoker.core.errors import DataError, some
from stoker.tables.column_types.columns import is_text
from stoker.tables.column_types.encodings import declared_orders, decoded
from stoker.tables.column_types.mixed import MIXED, as_mixed
from stoker.tables.sheet import Sheet

#: pandas stores the row numbers of a frame only where they are uneven, so only some parts have them.
_ROW_NUMBERS = "__index_level_0__"


def end_to_end(sheets: list[Sheet], wanted: Sequence[str] | None) -> pa.Table:
    first = sheets[0]
    names = _shared_columns(sheets, wanted)
    if not any(len(sheet.cells) for sheet in sheets):
        header = f", only the column names {some(first.cells.column_names)}" if first.cells.num_columns else ""
        raise DataError(f"{first.path} has no rows{header}.")
    if len(sheets) == 1:
        return first.cells
    filled = [sheet for sheet in sheets if len(sheet.cells)]
    columns = [_joined(name, filled) for name in names]
    marked = {field.name: field.metadata for sheet in sheets for field in sheet.cells.schema if field.metadata}
    fields = [pa.field(name, c.type, metadata=marked.get(name)) for name, c in zip(names, columns, strict=True)]
    return pa.Table.from_arrays(columns, schema=pa.schema(fields))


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


def _joined(name: str, sheets: list[Sheet]) -> pa.ChunkedArray:
    parts = [
        decoded(sheet.cells[name]) if name in sheet.cells.schema.names else pa.nulls(len(sheet.cells))
        for sheet in sheets
    ]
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


def _concatenated(parts: list[Any]) -> pa.ChunkedArray:
    try:
        return pa.concat_tables([pa.table([part], ["_"]) for part in parts], promote_options="permissive")["_"]
    except pa.ArrowInvalid:
        if not any(pa.types.is_timestamp(part.type) and part.type.unit == "ns" for part in parts):
            raise
    # One file's years are beyond nanoseconds.
    times = [pa.timestamp("us", part.type.tz) if pa.types.is_timestamp(part.type) else part.type for part in parts]
    return _concatenated([part.cast(kind, safe=False) for part, kind in zip(parts, times, strict=True)])


def category_orders(sheets: list[Sheet], names: list[str]) -> dict[str, tuple[tuple[Any, ...], ...]]:
    """The different orders that the files declare for each column. One without levels is an order that was lost."""
    declared: dict[str, list[list[Any]]] = {}
    for sheet in sheets:
        for number, field in enumerate(sheet.cells.schema):
            if field.name in sheet.lost_orders and (is_text(field.type) or pa.types.is_dictionary(field.type)):
                declared.setdefault(field.name, []).append([])
            elif pa.types.is_dictionary(field.type):
                declared.setdefault(field.name, []).extend(filter(None, declared_orders(field, sheet.cells[number])))
    return {name: tuple(dict.fromkeys(map(tuple, declared[name]))) for name in names if declared.get(name)}
