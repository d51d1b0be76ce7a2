"""Reading a table: its sheets are put end to end, and then each column gets one type."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stoker.core.arguments import no_column
from stoker.core.errors import DataError
from stoker.tables.choices import Spelling
from stoker.tables.column_types.cells import Typist
from stoker.tables.column_types.columns import (
    are_plain_numbers,
    as_objects,
    as_type,
    counts_days,
    flat,
    in_local_time,
    is_text,
)
from stoker.tables.column_types.dates import dates
from stoker.tables.column_types.encodings import as_categories, decoded
from stoker.tables.column_types.mixed import MIXED, in_one_type
from stoker.tables.numbers import decimal_mark
from stoker.tables.opening import sheets_of
from stoker.tables.options import Options
from stoker.tables.parts.joining_files import category_orders, end_to_end
from stoker.tables.sheet import Sheet
from stoker.tables.table import Categories, Column, Origin, Table, Text
from stoker.tables.text_cells import without

_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]*)?(e[-+]?[0-9]{1,3})?|-?inf")


def parse_table(source: Any, options: Options, local_copy: bool = False) -> Table:
    sheets, files = sheets_of(source, options, local_copy)
    return typed_table(sheets, None if files is None else files.root, options)


def typed_table(
    sheets: list[Sheet], folder: str | None, options: Options, known: Mapping[str, Spelling] | None = None
) -> Table:
    """`known` has how some columns are spelt, for the cells that leave it open."""
    starts = np.cumsum([0, *(len(sheet.cells) for sheet in sheets[:-1])])
    origin = Origin([sheet.location or sheet.path for sheet in sheets], starts, [sheet.lines for sheet in sheets])
    cells, types = end_to_end(sheets, options.columns), options.types or {}
    header = cells.schema.names
    held = dict(zip(header, cells.columns, strict=True))
    for name in [*(options.columns or ()), *types]:
        if name not in held:
            raise DataError(f"in {sheets[0].path}, {no_column(name, header)}")
    marked = sheets[0].untyped or options.version_1
    untyped = {f.name: held[f.name] for f in cells.schema if _is_untyped(f, sheets[0])} if marked else {}
    has_marks = any(sheet.has_marks for sheet in sheets)
    decimal = options.decimal or (decimal_mark(list(untyped.values())) if has_marks else None)
    choices = replace(sheets[0].choices, decimal=decimal)
    spellings = defaultdict(Spelling, {name: replace(spelling) for name, spelling in (known or {}).items()})
    typist = Typist(options, origin.locate, choices.separator, decimal, spellings)
    names = list(options.columns or header)
    quick = typist.plain_columns({name: untyped[name] for name in names if name in untyped})
    # A frame may change later, and a few columns should not keep a whole file in memory.
    copy = folder is None or len(names) < len(header)
    columns = {
        name: quick[name] if name in quick else _column(name, held[name], name in untyped, typist, copy)
        for name in names
    }
    notes = [note for sheet in sheets for note in sheet.notes] + typist.notes
    for name, words in typist.strays.items():
        row, word = next(iter(words.items()))
        notes.append(
            f"Column {name!r} holds numbers apart from {len(words):,} cells, such as {word!r} at {origin.locate(row)}."
        )
    orders = category_orders(sheets, [name for name in names if name not in types or types[name].kind in "UT"])
    orders |= {name: tuple(tuple(map(str, order)) for order in orders[name]) for name in types if name in orders}
    return Table(columns, origin, folder, notes, typist.strays, options, header, orders, choices, spellings)


def _is_untyped(field: pa.Field, first: Sheet) -> bool:
    marks = field.metadata or {}
    return (first.untyped or b"untyped" in marks) and b"typed" not in marks and field.type != MIXED


def _column(name: str, cells: pa.ChunkedArray, untyped: bool, typist: Typist, copy: bool) -> Column:
    options = typist.options
    wanted = (options.types or {}).get(name)
    if wanted is None and not options.missing_values and are_plain_numbers(cells):
        return flat(cells, copy=copy)
    if not untyped and (wanted is None or wanted.kind in "UT") and (coded := as_categories(cells)) is not None:
        return Categories(_blanked(coded, options.missing_values) if options.missing_values else coded)
    cells = decoded(cells)
    if cells.type == MIXED:
        cells = in_one_type(name, cells, typist)
    elif untyped or (wanted is not None and wanted.kind in "biuf" and is_text(cells.type)):
        cells = typist.typed(name, cells.cast(pa.string()).fill_null(""))
    if options.missing_values:
        cells = _blanked(cells, options.missing_values)
    if wanted is None:
        return as_objects(cells) or flat(cells, options.version_1, copy)
    column = flat(_ready_for(wanted, cells, options), options.version_1)
    if wanted.kind == "M" and isinstance(column, Text):
        return dates(name, column.array, wanted, typist.locate, typist.spellings[name], options.version_1)
    return as_type(name, column, wanted, typist.locate)


def _ready_for(wanted: np.dtype[Any], cells: pa.ChunkedArray, options: Options) -> pa.ChunkedArray:
    """What has to happen in Arrow, which knows the zone and every digit, before the type can change in NumPy."""
    kind = cells.type
    exact = pa.types.is_integer(kind) or pa.types.is_decimal(kind)
    if wanted.kind == "M":
        days = counts_days(wanted)
        cells = in_local_time(cells) if days and not options.version_1 else cells
        # 20240131 and 45322 are not counts of days since 1970.
        number = exact or (pa.types.is_floating(kind) and not options.version_1)
        return cells.cast(pa.string()) if number and (days or wanted.metadata) else cells
    if wanted.kind == "f" and pa.types.is_integer(kind) and cells.null_count:
        return cells.cast(pa.float64(), safe=False)
    if options.version_1 or not (exact or pa.types.is_boolean(kind)):
        return cells
    if wanted.kind in "UT":
        return cells.cast(pa.string())
    return cells.cast(pa.string()).cast(pa.float64()) if wanted.kind == "f" and pa.types.is_decimal(kind) else cells


def _blanked(column: pa.ChunkedArray, missing: Sequence[str]) -> pa.ChunkedArray:
    """Null where the user's marks for a missing value stand. Numbers match however they were written."""
    kind = column.type
    if is_text(kind):
        return without(column, missing)
    if pa.types.is_dictionary(kind):
        words, codes = column.chunk(0).dictionary, column.chunk(0).indices
        blank = pc.is_in(words, pa.array(missing, words.type)).take(codes)
        return pa.chunked_array([pa.DictionaryArray.from_arrays(pc.if_else(blank, None, codes), words)])
    marks = [Decimal(mark) for mark in missing if _NUMBER.fullmatch(mark)]
    if pa.types.is_floating(kind):
        with np.errstate(over="ignore"):
            values = np.asarray(column.to_numpy(zero_copy_only=False))
            return pc.if_else(np.isin(values, np.array(list(map(float, marks)), values.dtype)), None, column)
    if not (pa.types.is_integer(kind) or pa.types.is_decimal(kind)):
        return column
    # Compared as floats, large ids beside a mark would match it.
    held = []
    for mark in filter(Decimal.is_finite, marks):
        with contextlib.suppress(pa.ArrowException, OverflowError):
            held.append(pa.scalar(int(mark) if pa.types.is_integer(kind) else mark, kind).as_py())
    held = [value for value in held if value in marks]
    return pc.if_else(pc.is_in(column, pa.array(held, kind)), None, column)
