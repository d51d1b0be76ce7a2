"""Splitting delimited text into columns of cells. Arrow does it, unless the quotes are so odd that parsers differ."""

import codecs
import csv
import io
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from stoker.core.errors import DataError
from stoker.core.values import Array, Indices
from stoker.tables.column_types.cell_bytes import starts_with_space
from stoker.tables.dialects.quoting import Quoting, has_lone_return, quoting_of, without_padding
from stoker.tables.dialects.separators import csv_rows
from stoker.tables.dialects.stray_quotes import are_stray, may_be_stray
from stoker.tables.layout.forms import Row
from stoker.tables.text import Content

_LEAST_BLOCK_BYTES, _BLOCK_BYTES = 1 << 18, 4 << 20
#: Arrow has work to do for each column of each block, so wide tables get larger blocks.
_BLOCK_BYTES_A_COLUMN = 2048
_BLOCK_SIZES = 64
_LAST_LINE_BYTES = 1024


@dataclass
class Split:
    columns: list[pa.ChunkedArray]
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

    def split(self, padded: bool, spanning: bool, trims: bool, doubts_quotes: bool) -> Split | None:
        """The rows, at the table's width.

        Args:
            padded: Whether spaces stand between separators and quotes.
            spanning: Whether the first rows suggest that some span lines.
            trims: Whether to drop the spaces that lead a cell, unless each line is a whole row as it is.
            doubts_quotes: Whether to return None where the quotes seem to be ordinary characters.
        """
        content = np.frombuffer(self.body, np.uint8)
        if len(content) and f"{self.separator}{self.quote}".isascii():
            quote = self.quote if self.quote and self._holds(self.quote.encode()) else None
            with ThreadPoolExecutor(1) as pool:
                # Where Arrow's lines are likely to be the rows, the quotes are checked while it works.
                scan = partial(quoting_of, content, self.separator, quote) if quote else lambda: None
                beside = quote and not (padded or spanning) and len(content) > _LEAST_BLOCK_BYTES
                outcome = pool.submit(scan).result if beside else cache(scan)
                by_lines = not padded and (beside or not quote or _may_be_lines(outcome()))
                table = self._line_by_line(content) if by_lines else None
                quoting = outcome()
            # Arrow lets a quote that stays open swallow the lines after it.
            if table is not None and (not quote or (quoting and quoting.lines == len(table))):
                return Split(table.columns, range(self.skipped + 1, self.skipped + 1 + len(table)))
            if split := self._by_rows(content, quote, quoting, trims, doubts_quotes):
                return split
        rows = list(self._numbered(trims))
        if doubts_quotes and are_stray(self.path, rows, self.text, self.separator, len(self.header)):
            return None
        return self._evened(rows)

    def _holds(self, mark: bytes) -> bool:
        return self.text.find(mark, len(self.text) - len(self.body)) >= 0

    def _ends_lines_plainly(self) -> bool:
        """Whether trimming the lines, as is done among spaces, would only take spaces from their starts."""
        unusual = self.body.tobytes().translate(None, bytes(range(ord(" "), 127)) + b"\r\n")
        return not (unusual or self._holds(b" \n") or self._holds(b" \r") or self.body[-1] == ord(" "))

    def _line_by_line(self, content: Array) -> pa.Table | None:
        # A remark below the table would spoil the work only at its end.
        _, found, last = content[-_LAST_LINE_BYTES:].tobytes().rstrip(b"\r\n").rpartition(b"\n")
        is_short = found and last.count(self.separator.encode()) < len(self.header) - 1
        return None if is_short else self._parsed(content, None)

    def _by_rows(
        self, written: Array, quote: str | None, quoting: Quoting | None, trims: bool, doubts_quotes: bool
    ) -> Split | None:
        """Rows that may span lines, be padded or be uneven. None unless Arrow is sure to agree with the csv module."""
        if self._holds(b"\0") or (self._holds(b"\r") and has_lone_return(written)):
            return None
        if self.separator == " " and (quote or not self._ends_lines_plainly()):
            return None
        content, table = written, None
        if quoting and quoting.strict and len(quoting.places):
            table = self._parsed(written, quoting)
        # The cells show more quickly than long texts do whether any is padded.
        if trims and self._holds(b" ") and (table is None or any(map(starts_with_space, table.columns))):
            content = without_padding(written, self.separator, quote)
        # A last line of nothing but spaces is a row too.
        if not len(content) or (written[-1] != content[-1] == ord("\n")) or bytes(content[:3]) == codecs.BOM_UTF8:
            return None
        if content is not written or not quote:
            quoting = quoting_of(content, self.separator, quote)
        if not (quoting and quoting.strict):
            return None
        if doubts_quotes and may_be_stray(content, quoting.places, self.separator, len(self.header)):
            return None
        uneven: list[Any] = []
        table = self._parsed(content, quoting) if content is not written else table
        table = self._parsed(content, quoting, uneven) if table is None else table
        count = quoting.lines - len(quoting.places)
        if table is None or len(table) + len(uneven) != count:
            return None
        lines = np.arange(self.skipped + 1, self.skipped + 1 + count)
        if len(quoting.rows):
            lines[1:] += np.bincount(quoting.rows, minlength=count)[:-1].cumsum()
        return self._with_uneven(table, lines, uneven) if uneven else Split(table.columns, lines)

    def _with_uneven(self, table: pa.Table, lines: Indices, uneven: list[Any]) -> Split:
        """With the rows that Arrow passed over, in their places."""
        numbers = np.array([row.number - 1 for row in uneven])
        rows = csv_rows((row.text for row in uneven), self.separator, self.quote, trims=False)
        others = self._evened(list(zip(lines[numbers].tolist(), rows, strict=True)))
        whole = pa.concat_tables([table, pa.table(others.columns, table.column_names)])
        if numbers[0] < len(table):
            order = np.insert(np.arange(len(table)), numbers - np.arange(len(numbers)), range(len(table), len(whole)))
            whole = whole.take(order)
        return Split(whole.columns, lines, others.uneven)

    def _parsed(self, content: Array, quoting: Quoting | None, uneven: list[Any] | None = None) -> pa.Table | None:
        """Given `quoting`, cells may hold its line breaks. Given `uneven`, rows of another width go there."""
        names = [str(number) for number in range(len(self.header))]
        share = min(max(len(content) // pa.cpu_count() + 1, _LEAST_BLOCK_BYTES), _BLOCK_BYTES)
        least = min(max(share, _BLOCK_BYTES_A_COLUMN * len(names)), 1 << 30)
        breaks = quoting.places if quoting else np.empty(0, np.int64)
        # Arrow drops the \n of a \r\n that a block's end divides, even within a cell.
        divisible = breaks[content[breaks - 1] == ord("\r")]
        size = next((size for size in range(least, least + _BLOCK_SIZES) if (divisible % size).all()), None)

        def set_aside(row: Any) -> str:
            assert uneven is not None
            uneven.append(row)
            return "skip"

        parse = pyarrow.csv.ParseOptions(
            delimiter=self.separator,
            quote_char=self.quote or False,
            newlines_in_values=bool(len(breaks)),
            ignore_empty_lines=False,
            invalid_row_handler=None if uneven is None else set_aside,
        )
        # With threads, Arrow does not know the number of a row.
        threads = uneven is None and len(content) > least
        read = pyarrow.csv.ReadOptions(column_names=names, block_size=size, use_threads=threads)
        convert = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False)
        try:
            return pyarrow.csv.read_csv(pa.py_buffer(content), read, parse, convert) if size else None
        except ValueError:
            return None

    def _evened(self, numbered: list[tuple[int, Row]]) -> Split:
        width = len(self.header)
        rows, lines, uneven = [], [], {}
        for line, row in numbered:
            if len(row) != width:
                lacking = any(self.header[len(row) :]) or (len(row) < width and not any(self.header))
                if "".join(row[width:]).strip() or (lacking and "".join(row).strip()):
                    uneven[line] = row
                row = row[:width] + [""] * (width - len(row))
            rows.append(row)
            lines.append(line)
        columns = [pa.chunked_array([pa.array([row[n] for row in rows], pa.string())]) for n in range(width)]
        return Split(columns, np.array(lines, np.int64), uneven)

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


def _may_be_lines(quoting: Quoting | None) -> bool:
    """Where quotes also stand within cells, an odd number of them in a line means nothing."""
    return quoting is not None and not (quoting.strict and len(quoting.places))
