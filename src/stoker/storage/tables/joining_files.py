"""Putting the files of a table end to end."""

from typing import Any

import pyarrow as pa

from stoker.core.errors import DataError, some
from stoker.storage.tables.encodings import declared_orders, decoded, one_order
from stoker.storage.tables.mixed import MIXED, as_mixed
from stoker.storage.tables.sheet import Sheet

#: pandas stores the row numbers of a frame only where they are uneven, so only some parts have them.
_ROW_NUMBERS = "__index_level_0__"


def end_to_end(sheets: list[Sheet]) -> pa.Table:
    first = sheets[0]
    for sheet in sheets[1:]:
        odd = sorted((set(sheet.cells.column_names) ^ set(first.cells.column_names)) - {_ROW_NUMBERS})
        if odd or sheet.untyped != first.untyped:
            difference = f"their columns ({some(map(repr, odd))})" if odd else "their format"
            raise DataError(f"{first.path} and {sheet.path} differ in {difference}. Read each by itself.")
    if not any(len(sheet.cells) for sheet in sheets):
        header = f", only the column names {some(first.cells.column_names)}" if first.cells.num_columns else ""
        raise DataError(f"{first.path} has no rows{header}.")
    if len(sheets) == 1:
        return first.cells
    numbered = all(_ROW_NUMBERS in sheet.cells.column_names for sheet in sheets)
    names = [name for name in first.cells.column_names if name != _ROW_NUMBERS or numbered]
    columns = [_joined(name, [sheet for sheet in sheets if len(sheet.cells)]) for name in names]
    marked = {field.name: field.metadata for sheet in sheets for field in sheet.cells.schema if field.metadata}
    fields = [pa.field(name, c.type, metadata=marked.get(name)) for name, c in zip(names, columns, strict=True)]
    return pa.Table.from_arrays(columns, schema=pa.schema(fields))


def _joined(name: str, sheets: list[Sheet]) -> pa.ChunkedArray:
    parts = [decoded(sheet.cells[name]) for sheet in sheets]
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


def category_orders(sheets: list[Sheet], names: list[str]) -> dict[str, tuple[Any, ...]]:
    """The levels of each column that its files declare as ordered, and do not order differently."""
    declared: dict[str, list[list[Any]]] = {}
    for sheet in sheets:
        for number, field in enumerate(sheet.cells.schema):
            if pa.types.is_dictionary(field.type) and field.name in names:
                declared.setdefault(field.name, []).extend(declared_orders(field, sheet.cells.column(number)))
    return {name: order for name, orders in declared.items() if (order := one_order(orders))}
