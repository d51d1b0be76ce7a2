"""Excel and OpenDocument workbooks. The layout is found as a CSV file's is, and each cell keeps its type."""

import contextlib
import datetime
import io
import re
import zipfile
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from stoker.core.errors import DataError, Refusal, some
from stoker.core.values import Array
from stoker.storage.files.inflating import check_growth
from stoker.storage.files.split_names import role_of
from stoker.tables.column_types.mixed import EMPTY, NUMBER, TEXT, UNCALCULATED, mixed_of, spelt_cells
from stoker.tables.formats.workbook_xml import Span, merged_in_ods, uncalculated_formulas
from stoker.tables.layout.finding import Layout, find_layout, sheet_of
from stoker.tables.layout.forms import SAMPLED_ROWS
from stoker.tables.options import Options
from stoker.tables.sheet import Sheet

_NAMES_A_NOTE = re.compile(
    r"read ?me|notes?|about|info(rmation)?|description|instructions?|cover|legend", re.IGNORECASE
)
_MOST_CELLS = 100_000_000
#: A sum over one column, named by its letters or, below an Excel table, by its name.
_OF_ONE_COLUMN = re.compile(
    r"(?:SUM|AVERAGE|SUBTOTAL)\((?:[0-9]+,)?\$?([A-Z]+)\$?[0-9]+:\$?\1\$?[0-9]+\)|SUBTOTAL\([0-9]+,\w*\[.*\]\)"
)


def read_workbook(path: str, content: bytes, options: Options) -> Sheet:
    import python_calamine

    with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(io.BytesIO(content)) as archive:
        check_growth(path, len(content), sum(member.file_size for member in archive.infolist()))
    try:
        book = python_calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
        name, notes = _chosen(path, book, options)
        page = book.get_sheet_by_name(name)
        rows = page.to_python(skip_empty_area=False)
    except python_calamine.CalamineError as error:
        raise DataError(f"cannot read {path} as a workbook: {error}.") from error
    if options.version_1:
        grid = _Grid(path, rows, [])
        grid.spellings = pa.array([_version_1_text(cell, options.decimal) for row in rows for cell in row], pa.string())
        grid.texts = np.arange(grid.texts.size).reshape(grid.texts.shape)
        return grid.laid_out(grid.layout(options), options)
    merged = page.merged_cell_ranges
    grid = _Grid(path, rows, merged_in_ods(content, name, rows) if merged is None else merged)
    notes += grid.mark_formulas(uncalculated_formulas(content, name))
    sheet = grid.sheet(replace(options, decimal="."))
    sheet.notes = [*notes, *sheet.notes]
    sheet.choices.options["sheet"] = name
    return sheet


class _Grid:
    """The spelling and the sort of each cell of a worksheet, and the cells that are merged.

    `texts` holds places among the `spellings`, since a Python string for each number would cost more than reading it.
    """

    def __init__(self, path: str, rows: list[list[Any]], merged: list[Span]) -> None:
        self.path = path
        shape = len(rows), max(map(len, rows), default=0)
        cells = np.fromiter(chain.from_iterable(rows), object, shape[0] * shape[1])
        self.spellings, self.texts, self.sorts = spelt_cells(cells.reshape(shape))
        self.merged = [span for span in merged if span[0][0] < shape[0] and span[0][1] < shape[1]]
        # Cells that are merged down past the last value are rows too.
        ends = [bottom + 1 for (top, left), (bottom, _) in self.merged if self.sorts[top, left]]
        self._grow(max((end for end in ends if end <= shape[0] + SAMPLED_ROWS), default=0), 0)

    def mark_formulas(self, formulas: dict[tuple[int, int], tuple[str, str]]) -> list[str]:
        """A last row that sums its own columns is a summary, whatever the sums are."""
        if not formulas:
            return []
        self._grow(*(max(places) + 1 for places in zip(*formulas, strict=True)))
        notes, zero = [], len(self.spellings)
        self.spellings = pa.concat_arrays([self.spellings, pa.array(["0"])])
        for (row, column), (letters, formula) in sorted(formulas.items(), reverse=True):
            summed = _OF_ONE_COLUMN.fullmatch(formula)
            if summed and summed[1] in (letters, None) and not self.sorts[row + 1 :].any():
                self.texts, self.sorts = self.texts[:row], self.sorts[:row]
                notes = [f"Left out the summary of {self.path}, from line {row + 1} on."]
            elif row < len(self.sorts):
                self.texts[row, column], self.sorts[row, column] = zero, UNCALCULATED
        self.merged = [span for span in self.merged if span[0][0] < len(self.sorts)]
        return notes

    def sheet(self, options: Options) -> Sheet:
        # Merged across, a title would look like a header, and "Total" like a word among numbers.
        for (top, left), (bottom, right) in self.merged:
            self._spread(top, left, bottom, right if self._groups_columns(top, left, bottom, right) else left)
        options = self._settled(options)
        layout = self.layout(options)
        headings = self._without_headings(layout.start)
        sheet = self.laid_out(layout, options)
        for (top, left), (bottom, right) in self.merged:
            self._spread(top, left, bottom, right)
        kept = np.ix_(np.asarray(sheet.lines, np.int64) - 1, np.array(sheet.places, np.int64))
        cells = mixed_of(self._spelt(self.texts[kept].T), self.sorts[kept].T.ravel())
        columns = _cut(cells, sheet.cells.num_columns)
        sheet.cells = pa.table(columns, sheet.cells.column_names)
        if headings:
            sheet.notes.append(f"Left out the text that is merged across {self.path} on line {some(headings)}.")
        return sheet

    def layout(self, options: Options) -> Layout:
        top = self.texts[: (options.skip_rows or 0) + SAMPLED_ROWS]
        rows = self._spelt(top).to_numpy(zero_copy_only=False).reshape(top.shape).tolist()
        return find_layout(self.path, [list(map(str.strip, row)) for row in rows], options)

    def laid_out(self, layout: Layout, options: Options) -> Sheet:
        columns = _cut(pa.chunked_array([self._spelt(self.texts[layout.start :].T)]), self.texts.shape[1])
        return sheet_of(self.path, layout, columns, range(layout.start + 1, len(self.texts) + 1), options)

    def _spelt(self, texts: Array) -> pa.Array:
        return self.spellings.take(texts.ravel())

    def _settled(self, options: Options) -> Options:
        """With what the cells' types show, and their spellings do not."""
        sorts = self.sorts[options.skip_rows or 0 :]
        sorts = sorts[sorts.any(axis=1)][:SAMPLED_ROWS, sorts.any(axis=0)]
        if options.empty_rows is None and sorts.shape[1] == 1:
            options = replace(options, empty_rows="keep")
        # Text over numbers names them, even if it is 450, 500, 550.
        numbers = (sorts[1:] == NUMBER).all(axis=0)
        if options.header is options.header_rows is None and len(sorts) > 1 and (sorts[0] == TEXT).all():
            return replace(options, header=True) if numbers.sum() > 1 else options
        return options

    def _grow(self, height: int, width: int) -> None:
        if max(height, len(self.sorts)) * max(width, self.sorts.shape[1]) > _MOST_CELLS:
            raise DataError(f"{self.path} spans more than the limit of {_MOST_CELLS:,} cells.")
        padding = [(0, max(0, wanted - size)) for wanted, size in zip((height, width), self.sorts.shape, strict=True)]
        if np.any(padding):
            self.texts, self.sorts = np.pad(self.texts, padding), np.pad(self.sorts, padding)

    def _spread(self, top: int, left: int, bottom: int, right: int) -> None:
        for cells in (self.texts, self.sorts):
            cells[top : bottom + 1, left : right + 1] = cells[top, left]

    def _groups_columns(self, top: int, left: int, bottom: int, right: int) -> bool:
        """Whether it is the upper level of a header whose lower names repeat, and so need it."""
        if left == right or top >= SAMPLED_ROWS or bottom + 1 >= len(self.sorts):
            return False
        below = self._spelt(self.texts[bottom + 1]).to_pylist()
        own = below[left : right + 1]
        named = (self.sorts[bottom + 1, left : right + 1] == TEXT).all()
        return bool(named) and any(below.count(name) > own.count(name) for name in own)

    def _without_headings(self, start: int) -> list[int]:
        """Empty the rows that are one text across three or more columns, and all of them. Gives their lines."""
        used = np.flatnonzero(self.sorts[max(0, start - 1) :].any(axis=0))
        lines = []
        for (top, left), (bottom, right) in self.merged if len(used) > 2 else ():
            if top >= start and left <= used[0] and right >= used[-1] and self.sorts[top, left] == TEXT:
                self.texts[top : bottom + 1], self.sorts[top : bottom + 1] = 0, EMPTY
                lines.append(top + 1)
        return sorted(lines)


def _cut(cells: Any, count: int) -> list[Any]:
    size = len(cells) // max(1, count)
    return [cells.slice(number * size, size) for number in range(count)]


def _chosen(path: str, book: Any, options: Options) -> tuple[str, list[str]]:
    """The sheet's name, and a note on those that were passed over."""
    names: list[str] = book.sheet_names
    if (sheet := options.sheet) is not None:
        if sheet not in (*names, *range(len(names))):
            raise DataError(f"{path} has no sheet {sheet!r}; its sheets are {some(map(repr, names))}.")
        return sheet if isinstance(sheet, str) else names[sheet], []
    if not names:
        raise DataError(f"{path} has no sheets.")
    pages = {name: page for name in names if len(names) > 1 and (page := book.get_sheet_by_name(name)).width}
    hidden = {about.name for about in book.sheets_metadata if about.visible != type(about.visible).Visible}
    shown = {name: page for name, page in pages.items() if options.version_1 or name not in hidden} or pages
    height = max((page.height for page in shown.values() if page.width > 1), default=0)
    tables = [
        name
        for name, page in shown.items()
        if page.width > 1 or not height or not (options.version_1 or _is_note(name, page, height))
    ]
    if len(tables) > 1:
        raise Refusal(f"{path} has several sheets: {some(map(repr, tables))}. Choose one with sheet=.")
    chosen = (tables or names)[0]
    others = some(repr(name) for name in pages if name != chosen)
    return chosen, [f"Read the sheet {chosen!r} of {path}, and not {others}."] if others else []


def _is_note(name: str, page: Any, height: int) -> bool:
    """Whether a sheet of one column speaks to the reader of a wider one, which has this height."""
    if _NAMES_A_NOTE.fullmatch(name.strip()):
        return True
    return page.height <= height and not role_of(name) and all(isinstance(row[0], str) for row in page.to_python())


def _version_1_text(cell: Any, decimal: str | None) -> str:
    if isinstance(cell, float):
        text = str(int(cell)) if cell.is_integer() and abs(cell) < 1e15 else repr(cell)
        return text.replace(".", decimal or ".")
    return cell.isoformat(" ") if isinstance(cell, datetime.datetime) else str(cell)
