"""Reading a table at serving, with the types and spellings that training had, whatever its few rows suggest."""

import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stoker.columns.kinds import Kind, Plain, Sequence
from stoker.core.errors import DataError, Refusal
from stoker.dataset.dataset import Dataset
from stoker.dataset.nodes.columns import Beside
from stoker.dataset.nodes.leaf import Leaf
from stoker.dataset.nodes.node import Node
from stoker.dataset.sources.tabular import Tabular
from stoker.tables.choices import Spelling
from stoker.tables.column_types.cells import list_in
from stoker.tables.column_types.columns import is_text
from stoker.tables.column_types.encodings import decoded
from stoker.tables.column_types.mixed import MIXED, trimmed
from stoker.tables.numbers import NO_NUMBER, decimal_mark
from stoker.tables.parsing import typed_table
from stoker.tables.sheet import Sheet
from stoker.train.serving.raw_layout import choices_of, options_of, sheets_with
from stoker.train.serving.recipe import Column, Recipe


def read_raw_table(source: Any, recipe: Recipe, names: list[str]) -> Dataset:
    """These columns of a file or a data frame, found by name in any order, and read as training read them."""
    try:
        sheets, folder = sheets_with(source, recipe, names)
        known = _spellings(sheets, recipe) if recipe.version > 2 else {}
        # Training may have joined tables that mark their missing values differently.
        groups, usual = defaultdict(list), options_of(recipe).missing_values
        for name in names:
            marks = recipe.columns[name].missing_values if name in recipe.columns else None
            groups[tuple(usual if marks is None else marks)].append(name)
        parts = [_typed(sheets, folder, recipe, group, marks, known) for marks, group in groups.items()]
    except Refusal as refusal:
        raise Refusal(f"{refusal}\n  A bundle also takes the dataset that read_table gives.") from None
    return Dataset(reduce(Beside, parts))


def _typed(
    sheets: list[Sheet],
    folder: str | None,
    recipe: Recipe,
    names: list[str],
    missing_values: tuple[str, ...],
    known: dict[str, Spelling],
) -> Node:
    trained = options_of(recipe)
    kinds = {name: recipe.columns[name].kind for name in names if name in recipe.columns}
    single = {name: kind.dtype for name, kind in kinds.items() if kind.shape == () and not kind.classes}
    types = {name: (trained.types or {}).get(name, dtype) for name, dtype in single.items() if dtype != "bytes"}
    texts = {name: recipe.columns[name] for name in types if single[name] == "str"}
    for sheet in sheets:
        for name, column in texts.items():
            _mend_text(sheet, name, column)
        for name, kind in kinds.items():
            if recipe.version > 2 and holds_lists(kind):
                _mend_lists(sheet, name, kind.shape or ())
            elif recipe.columns[name].grouped and "int" in str(kind.dtype):
                _check_whole(sheet, name)
    options = replace(trained, columns=names, missing_values=missing_values, decimal=None if known else trained.decimal)
    options = replace(options, strip=not any(column.spaces for column in texts.values()))
    try:
        table = typed_table(sheets, folder, replace(options, types=types), known)
    except DataError:
        # Training's column was of whole numbers only because no cell was missing.
        types |= {name: "float64" for name, dtype in single.items() if re.fullmatch("u?int.*|bool", dtype)}
        table = typed_table(sheets, folder, replace(options, types=types), known)
    return Leaf(Tabular(table))


def _spellings(sheets: list[Sheet], recipe: Recipe) -> dict[str, Spelling]:
    """Training's, apart from the decimal marks if another hand has written this input."""
    first = sheets[0]
    columns = {name: column for name, column in recipe.columns.items() if name in first.cells.schema.names}
    known = {name: Spelling(column.decimal, column.unit or "", column.dates) for name, column in columns.items()}
    marks = {name: column.decimal for name, column in columns.items() if column.decimal}
    shown = {name: _shown_mark(first.cells[name]) for name in marks}
    contradicted = any(shown[name] not in (None, mark) for name, mark in marks.items())
    separators = {first.choices.separator, choices_of(recipe).separator}
    # A single column has no separator to tell by.
    doubtful = len(separators - {None, "\x1f"}) > 1 and not any(shown.values())
    for name, mark in marks.items():
        if contradicted:
            known[name].decimal = None
        elif doubtful and (mark == "," or first.choices.separator == ";"):
            known[name].decimal = ""
    return known


def _shown_mark(cells: pa.ChunkedArray) -> str | None:
    cells = decoded(cells)
    return decimal_mark([cells.cast(pa.string())]) if is_text(cells.type) else None


def holds_lists(kind: Kind) -> bool:
    return bool(isinstance(kind, Plain | Sequence) and kind.shape and np.dtype(kind.dtype or object).kind in "biuf")


def _mend_lists(sheet: Sheet, name: str, shape: tuple[int | None, ...]) -> None:
    """A missing sequence is empty and a missing vector is NaN, though a few rows do not show which this is."""
    cells = decoded(sheet.cells[name])
    cells = cells.flatten()[0] if cells.type == MIXED else cells
    if not (is_text(cells.type) or cells.null_count):
        return
    missing = [] if None in shape else np.full(shape, np.nan).tolist()  # type: ignore[type-var]

    def value(cell: Any) -> Any:
        if isinstance(cell, str):
            return missing if cell.strip().lower() in NO_NUMBER else list_in(cell.strip())
        return missing if cell is None else cell

    # What is no list is named by the check of the column's kind.
    with suppress(ValueError, SyntaxError, TypeError, OverflowError, RecursionError, MemoryError):
        lists = pa.array(list(map(value, cells.to_pylist())))
        field = pa.field(name, lists.type, metadata={"typed": "1"})
        sheet.cells = sheet.cells.set_column(sheet.cells.column_names.index(name), field, lists)


def _check_whole(sheet: Sheet, name: str) -> None:
    """pandas reads 1.200 as a fraction."""
    cells = sheet.cells[name]
    values = cells.to_numpy() if pa.types.is_floating(cells.type) else np.zeros(0)
    if len(fractions := values[abs(np.modf(values)[0]) > 0]):
        raise DataError(
            f"column {name!r} had whole numbers in training, with points between the thousands, and {sheet.path} has "
            f'{fractions[0]}. Pass the file itself, or read it with pandas\' thousands="." and decimal=",".'
        )


def _mend_text(sheet: Sheet, name: str, column: Column) -> None:
    """Spell a column of text as training did, or raise if that can no longer be done."""
    cells = decoded(sheet.cells[name])
    if cells.type == MIXED and not column.spaces:
        sheet.cells = sheet.cells.set_column(sheet.cells.column_names.index(name), name, trimmed(cells))
    kind = cells.type
    numbers = pa.types.is_integer(kind) or pa.types.is_floating(kind)
    if cells.null_count < len(cells) and ((numbers and column.numerals) or pa.types.is_boolean(kind)):
        raise DataError(
            f"column {name!r} was text in training, and {sheet.path} has it as {kind}, such as "
            f"{cells.drop_null()[0].as_py()!r}, which has lost its spelling (007 is not 7). "
            f"Pass the file itself, or read it as text, as with pandas' dtype={{{name!r}: str}}."
        )
    if not column.spaces and kind in (pa.string(), pa.large_string()):
        place = sheet.cells.column_names.index(name)
        field = sheet.cells.field(place).with_type(kind)
        sheet.cells = sheet.cells.set_column(place, field, pc.utf8_trim_whitespace(cells))
