"""Reading a table at serving, with the types that training had, whatever its few rows suggest."""

import os
import re
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from stoker.core.arguments import nearest
from stoker.core.errors import DataError, some
from stoker.dataset.dataset import Dataset
from stoker.dataset.tabular import Tabular
from stoker.storage.tables.column_types.encodings import decoded
from stoker.storage.tables.column_types.mixed import MIXED, trimmed
from stoker.storage.tables.opening import sheets_of
from stoker.storage.tables.options import Options
from stoker.storage.tables.parsing import typed_table
from stoker.storage.tables.sheet import Sheet
from stoker.train.recipe import Column, Recipe

_UNNAMED = re.compile("column_[0-9]+")


def read_raw_table(source: Any, recipe: Recipe, names: list[str]) -> Dataset:
    """These columns of a file or a data frame, found by name in any order, with the defaults that training had."""
    trained = Options(**recipe.table["options"] if recipe.table else {}, version_1=recipe.version == 1)
    header = recipe.table["header"] if recipe.table else []
    plain = replace(trained, header=None, names=None, skip_rows=None, separator=None, sheet=None, key=None)
    plain = replace(plain, header_rows=None, footer_rows=None, orient=None)
    try:
        sheets, folder = _sheets(source, plain, trained, header, names)
    except DataError:
        if trained == plain or not isinstance(source, str | os.PathLike | list | tuple):
            raise
        sheets, folder = _sheets(source, replace(trained, names=None), trained, header, names)

    kinds = {name: recipe.columns[name].kind for name in names if name in recipe.columns}
    single = {name: kind.dtype for name, kind in kinds.items() if kind.shape == () and not kind.classes}
    types = {name: (trained.types or {}).get(name, dtype) for name, dtype in single.items() if dtype != "bytes"}
    texts = {name: recipe.columns[name] for name in types if single[name] == "str"}
    plain = replace(plain, strip=not any(column.spaces for column in texts.values()))
    for sheet in sheets:
        for name, column in texts.items():
            _mend_text(sheet, name, column)
    try:
        table = typed_table(sheets, folder, replace(plain, columns=names, types=types))
    except DataError:
        # Training's column was of whole numbers only because no cell was missing.
        types |= {name: "float64" for name, dtype in single.items() if re.fullmatch("u?int.*|bool", dtype)}
        table = typed_table(sheets, folder, replace(plain, columns=names, types=types))
    return Dataset(Tabular(table))


def _sheets(source: Any, options: Options, trained: Options, header: list[str], names: list[str]) -> tuple[Any, Any]:
    sheets, files = sheets_of(source, options, False)
    for sheet in sheets:
        found = sheet.cells.column_names
        if all(map(_UNNAMED.fullmatch, found)) and (trained.names or (header and all(map(_UNNAMED.fullmatch, header)))):
            found = _by_position(sheet, header, names)
        found = _respelt(sheet, found, names)
        fields = [field.with_name(name) for field, name in zip(sheet.cells.schema, found, strict=True)]
        sheet.cells = pa.Table.from_arrays(sheet.cells.columns, schema=pa.schema(fields)).select(names)
    return sheets, None if files is None else files.root


def _by_position(sheet: Sheet, header: list[str], names: list[str]) -> list[str]:
    """Names for a file that has none. Without its label column, the others have moved."""
    needed = [name for name in header if name in names]
    for choice in (header, needed):
        if len(choice) == sheet.cells.num_columns:
            return choice
    raise DataError(
        f"{sheet.path} has {sheet.cells.num_columns} columns and no header. "
        f"It needs the {len(header)} of training, or only the model's {len(needed)}: {some(needed, 30)}."
    )


def _respelt(sheet: Sheet, found: list[str], names: list[str]) -> list[str]:
    """The header, with a needed name in place of the only one that differs from it by letter case."""
    found = list(found)
    for name in names:
        alike = [other for other in found if other.casefold() == name.casefold() and other not in names]
        if name not in found and len(alike) == 1:
            found[found.index(alike[0])] = name
    if lacking := [name for name in names if name not in found]:
        spare = [name for name in found if name not in names]
        raise DataError(
            f"{sheet.path} lacks {some(map(repr, lacking), 30)}, which the model needs; "
            f"its columns are {some(found, 30)}.{nearest(lacking[0], spare)}"
        )
    return found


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
