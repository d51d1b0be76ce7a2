"""Splitting delimited text into columns of cells. Where its quotes are so odd that parsers differ, Python's decides."""

import codecs
import csv
import io
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from stoker.core.errors import DataError
from stoker.core.values import Array, Indices
from stoker.tables.column_types.cell_bytes import starts_with_space
from stoker.tables.dialects.grid import Grid, grid_of
from stoker.tables.dialects.quoting import closed_lines, without_padding
from stoker.tables.dialects.separators import csv_rows
from stoker.tables.dialects.stray_quotes import are_stray, may_be_stray
from stoker.tables.layout.forms import Row
from stoker.tables.text import Content
from stoker.tables.text_cells import Cells

_BLOCK_BYTES = 4 << 20


@dataclass
class Split:
    columns: list[Cells]
    #: The line on which each row starts.
    lines: Indices | range
    #: By their lines, the rows that gained or lost a cell that matters when they were given the table's width.
    uneven: dict[int, Row] = field(default_factory=dict)

    @property
    def spans_lines(self) -> bool:
        return bool(len(self.lines) and self.lines[-1] - self.lines[0] >= len(self.lines))


@dataclass(frozen=True)
class Splitter:
    path: str
    text: Content
    #: The text below the header, and how many lines stand above it.
    body: memoryview
    skipped: int
    header: Row
    separator: str
    quote: str | None

    def split(self, padded: bool, trims: bool, doubts_quotes: bool) -> Split | None:
        """The rows, at the table's width.

        Args:
            padded: Whether spaces stand between separators and quotes.
            trims: Whether to drop the spaces that lead a cell, unless each line is a whole row as it is.
            doubts_quotes: Whether to return None where the quotes seem to be ordinary characters.
        """
        content = np.frombuffer(self.body, np.uint8)
        if len(content) and f"{self.separator}{self.quote}".isascii():
            quote = self.quote if self.quoted else None
            grid = None if padded or bytes(self.body[:3]) == codecs.BOM_UTF8 else self._grid(content, quote)
            if grid and not (grid.uneven or len(grid.rows)):
                return self._with_lines(grid)
            if not (grid or padded) and (split := self._line_by_line(content, quote)):
                return split
            if split := self._by_rows(content, quote, grid, trims, doubts_quotes):
                return split
        rows = list(self._numbered(trims))
        if doubts_quotes and are_stray(self.path, rows, self.text, self.separator, len(self.header)):
            return None
        return self._evened(rows)

    @property
    def quoted(self) -> bool:
        return bool(self.quote and self.holds(self.quote.encode()))

    def holds(self, mark: bytes) -> bool:
        return self.text.find(mark, len(self.text) - len(self.body)) >= 0

    def _ends_lines_plainly(self) -> bool:
        """Whether trimming the lines, as is done among spaces, would only take spaces from their starts."""
        unusual = self.body.tobytes().translate(None, bytes(range(ord(" "), 127)) + b"\r\n")
        return not (unusual or self.holds(b" \n") or self.holds(b" \r") or self.body[-1] == ord(" "))

    def _grid(self, content: Array, quote: str | None) -> Grid | None:
        return grid_of(content, self.separator, quote, len(self.header), self.holds(b"\r"))

    def _line_by_line(self, content: Array, quote: str | None) -> Split | None:
        """Arrow's reading of odd quotes and line ends, if it makes a whole row of each line."""
        import pyarrow.csv

        # Arrow lets a quote that stays open swallow the lines after it.
        if quote and not (lines := closed_lines(content, self.separator, quote)):
            return None
        names = [str(number) for number in range(len(self.header))]
        read = pyarrow.csv.ReadOptions(column_names=names, block_size=_BLOCK_BYTES)
        parse = pyarrow.csv.ParseOptions(delimiter=self.separator, quote_char=quote or False, ignore_empty_lines=False)
        convert = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False)
        try:
            table = pyarrow.csv.read_csv(pa.py_buffer(content), read, parse, convert)
        except ValueError:
            return None
        return None if quote and lines != len(table) else Split(table.columns, self._lines(len(table)))

    def _by_rows(
        self, written: Array, quote: str | None, grid: Grid | None, trims: bool, doubts_quotes: bool
    ) -> Split | None:
        """Rows that may span lines, be padded or be uneven. None unless the csv module is sure to agree."""
        if self.separator == " " and (quote or not self._ends_lines_plainly()):
            return None
        content = written
        if trims and self.holds(b" ") and (grid is None or self._may_be_padded(grid)):
            content = without_padding(written, self.separator, quote)
        # A last line of nothing but spaces is a row too.
        if not len(content) or written[-1] != content[-1] == ord("\n"):
            return None
        if grid is None or content is not written:
            grid = self._grid(content, quote)
        if grid is None or (doubts_quotes and may_be_stray(content, grid.places, self.separator, len(self.header))):
            return None
        return self._with_lines(grid)

    def _may_be_padded(self, grid: Grid) -> bool:
        """The cells show it more quickly than long texts do."""
        padding = f"{self.separator} "
        return any(padding in row for row in grid.uneven.values()) or any(map(starts_with_space, grid.columns))

    def _lines(self, count: int) -> range:
        return range(self.skipped + 1, self.skipped + 1 + count)

    def _with_lines(self, grid: Grid) -> Split:
        count = len(grid.columns[0])
        lines: Indices | range = self._lines(count)
        if len(grid.rows):
            lines = np.arange(lines[0], lines[0] + count) + np.bincount(grid.rows + 1, minlength=count)[:count].cumsum()
        rows = csv_rows(grid.uneven.values(), self.separator, self.quote, trims=False)
        return Split(grid.columns, lines, self._uneven(zip((int(lines[n]) for n in grid.uneven), rows, strict=True)))

    def _uneven(self, numbered: Iterable[tuple[int, Row]]) -> dict[int, Row]:
        width, uneven = len(self.header), {}
        for line, row in numbered:
            if len(row) != width:
                lacking = any(self.header[len(row) :]) or (len(row) < width and not any(self.header))
                if "".join(row[width:]).strip() or (lacking and "".join(row).strip()):
                    uneven[line] = row
        return uneven

    def _evened(self, numbered: list[tuple[int, Row]]) -> Split:
        width = len(self.header)
        rows = [row if len(row) >= width else row + [""] * (width - len(row)) for _, row in numbered]
        columns = [pa.array([row[n] for row in rows], pa.string()) for n in range(width)]
        return Split(columns, np.array([line for line, _ in numbered], np.int64), self._uneven(numbered))

    def _numbered(self, trims: bool) -> Iterator[tuple[int, Row]]:
        reader = csv_rows(io.StringIO(str(self.body, "utf-8"), newline=""), self.separator, self.quote, True, trims)
        line = self.skipped + 1
        try:
            for row in reader:
                yield line, row
                line = self.skipped + reader.line_num + 1
        except csv.Error as error:
            raise DataError(
                f"{self.path}, line {line} opens a quote that does not close at the end of a cell. "
                "If quotes are ordinary characters in this file, pass quote=None."
            ) from error
