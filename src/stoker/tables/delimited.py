"""CSV files. Arrow splits those that have one whole row a line, and the csv module takes the rest."""

import csv
import io
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import islice, takewhile

import numpy as np
import pyarrow as pa
import pyarrow.csv

from stoker.core.errors import DataError
from stoker.core.values import Indices
from stoker.tables.choices import Choices
from stoker.tables.dialects.empty_lines import empty_samples
from stoker.tables.dialects.escaped_separators import with_quoted_separators
from stoker.tables.dialects.r_files import blank_bare_na, has_row_names, quotes_all_text, with_doubled_quotes
from stoker.tables.dialects.separators import csv_rows, guess_separator
from stoker.tables.dialects.stray_quotes import are_stray
from stoker.tables.dialects.uneven_rows import check_uneven_rows, refuse_long_rows
from stoker.tables.layout.finding import Layout, find_layout, sheet_of
from stoker.tables.layout.forms import SAMPLED_ROWS, Row
from stoker.tables.options import Options
from stoker.tables.sheet import Sheet
from stoker.tables.text import Content

_SAMPLED_BYTES = 1 << 20
_BLOCK_BYTES = 4 << 20
_CACHED_BYTES = 1 << 19
_LONGEST_CELL = (1 << 31) - 1
_EXCEL_HINT = re.compile(rb'"?sep=(.)"?(?=[\r\n])')
_COMMENT = re.compile(r"#[ #\r\n]")
_LINE = re.compile(rb"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")

Cells = tuple[list[pa.ChunkedArray], Indices | range]


def read_delimited(path: str, text: Content, options: Options) -> Sheet:
    if options.trained and options.trained.escapes:
        text = with_quoted_separators(text, options.strip, options.separator) or text
    try:
        return _read(path, text, options)
    except DataError:
        # Only a file that cannot be read otherwise has escapes: in `"C:\"` the backslash is a character.
        if options.quote_mark != '"':
            raise
        unescaped = None if options.version_1 else with_quoted_separators(text, options.strip)
        if (standard := unescaped or with_doubled_quotes(text)) is None:
            raise
    sheet = _read(path, standard, options)
    sheet.choices.escapes = unescaped is not None
    return sheet


def _read(path: str, text: Content, options: Options) -> Sheet:
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    separator, quote, trained = options.separator, options.quote_mark, options.trained or Choices()
    if hint := _EXCEL_HINT.match(text):
        separator, text = separator or hint[1].decode(), text[hint.end() :]
    head = _head(text, options.skip_rows or 0)
    if head and head[0].startswith("```"):
        raise DataError(f"{path} starts with a Markdown code fence. Remove the lines with ```.")
    comments = _count_comments(head) if options.skip_rows is None else 0
    lines = head[options.skip_rows or comments :]
    separator = separator or guess_separator(path, lines, quote, options.version_1)
    reader = csv_rows(["\n"] * comments + head[comments:], separator, quote)
    sample = [(row, reader.line_num) for row in reader]
    filled = [row for row, _ in sample[options.skip_rows :] if row]
    row_names = options.header is not False and not options.version_1 and has_row_names(filled, lines, separator)
    if row_names or (trained.row_names and {len(row) - len(filled[0]) for row in filled[1:]} == {1}):
        filled[0].insert(0, "")
    layout = find_layout(path, [row for row, _ in sample], options, _split_comments(head[:comments], separator))
    skipped = sample[layout.start - 1][1] if layout.start else 0
    while skipped and not layout.written and head[skipped - 1].strip() == '""' and not options.skip_rows:
        skipped -= 1
    body = memoryview(text)[len("".join(head[:skipped]).encode()) :]
    padded = separator == " " or re.search(rf'{re.escape(separator)} +"(?!")', "".join(head)) is not None
    cells = None if padded else _split_quickly(text, body, skipped, len(layout.header), separator, quote)
    uneven: dict[int, Row] = {}
    spans_lines = False
    if cells is None:
        trims = padded or options.strip or options.version_1
        rows = list(_numbered(path, body, skipped, separator, quote, trims))
        if options.quote == "auto" and are_stray(path, rows, text, separator, len(layout.header)):
            return _read(path, text, replace(options, separator=separator, quote=None))
        spans_lines = bool(rows) and rows[-1][0] - rows[0][0] >= len(rows)
        cells, uneven = _evened(rows, layout)
        if not (options.footer_rows or trained.footer):
            refuse_long_rows(path, uneven, len(layout.header), separator)
    sheet = sheet_of(path, layout, *cells, options, partial(empty_samples, text, separator, options))
    choices = sheet.choices
    choices.options |= {"separator": separator, "quote": quote if spans_lines else options.quote}
    choices.row_names = row_names
    if quote == '"' and not options.version_1 and lines[0].startswith(quote):
        choices.bare_na = quotes_all_text(lines)
    if choices.bare_na and trained.bare_na is not False:
        blank_bare_na(sheet, text)
    if uneven:
        check_uneven_rows(sheet, uneven, len(layout.header), text[-1:] in b"\r\n", options)
    return sheet


def _head(text: Content, skipped: int) -> list[str]:
    lines: list[str] = []
    for line in islice(_LINE.finditer(text), skipped + SAMPLED_ROWS):
        lines.append(line[0].decode())
        if line.end() > _SAMPLED_BYTES and len(lines) > skipped + 8:
            break
    return lines


def _count_comments(head: list[str]) -> int:
    """The lines such as `# note` at the top. If more stand among the rows, all are taken for rows."""
    count = len(list(takewhile(_COMMENT.match, head)))
    return 0 if count == len(head) or any(map(_COMMENT.match, head[count:-1])) else count


def _split_comments(lines: list[str], separator: str) -> list[Row]:
    # Among spaces the mark would count as a column.
    return list(csv_rows([line.lstrip("#") if separator == " " else line for line in lines], separator, None))


def _split_quickly(
    text: Content, body: memoryview, skipped: int, width: int, separator: str, quote: str | None
) -> Cells | None:
    names = [str(number) for number in range(width)]
    with ThreadPoolExecutor(1) as pool:
        quoted = quote and text.find(quote.encode(), len(text) - len(body)) >= 0
        lines = pool.submit(_count_lines, body, separator, quote) if quote and quoted else None
        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer(body),
                pyarrow.csv.ReadOptions(column_names=names, block_size=_BLOCK_BYTES),
                pyarrow.csv.ParseOptions(delimiter=separator, quote_char=quote or False, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
            )
        except ValueError:
            return None
    # Arrow lets a quote that stays open swallow the lines after it, and drops those of `"Hi" she said`.
    if lines is not None and lines.result() != len(table):
        return None
    return table.columns, range(skipped + 1, skipped + 1 + len(table))


def _count_lines(body: memoryview, separator: str, quote: str) -> int | None:
    """How many lines there are; None unless every quote closes at the end of a cell."""
    content = np.frombuffer(body, np.uint8)
    ends_cell = np.isin(np.arange(256), list(f"{separator}{quote}\r\n".encode()))
    lines, quotes = int(content[-1] != ord("\n")), 0
    for start in range(0, len(content), _CACHED_BYTES):
        block = content[start : start + _CACHED_BYTES]
        lines += int(np.count_nonzero(block == ord("\n")))
        marks = np.flatnonzero(block == ord(quote))
        after = marks[1 - quotes % 2 :: 2] + (start + 1)
        while len(after := after[~ends_cell[content.take(after, mode="clip")] & (after < len(content))]):
            if (content[after] != ord(" ")).any():
                return None
            after += 1
        quotes += len(marks)
    return None if quotes % 2 else lines


def _evened(numbered: list[tuple[int, Row]], layout: Layout) -> tuple[Cells, dict[int, Row]]:
    """The rows at the table's width, and by their lines those that gain or lose a cell that matters."""
    width = len(layout.header)
    rows, lines, uneven = [], [], {}
    for line, row in numbered:
        if len(row) != width:
            lacking = any(layout.header[len(row) :]) or (len(row) < width and not any(layout.header))
            if "".join(row[width:]).strip() or (lacking and "".join(row).strip()):
                uneven[line] = row
            row = row[:width] + [""] * (width - len(row))
        rows.append(row)
        lines.append(line)
    columns = [pa.chunked_array([pa.array([row[n] for row in rows], pa.string())]) for n in range(width)]
    return (columns, np.array(lines, np.int64)), uneven


def _numbered(
    path: str, body: memoryview, skipped: int, separator: str, quote: str | None, trims: bool
) -> Iterator[tuple[int, Row]]:
    reader = csv_rows(io.StringIO(str(body, "utf-8"), newline=""), separator, quote, True, trims)
    line = skipped + 1
    try:
        for row in reader:
            yield line, row
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise DataError(
            f"{path}, line {line} opens a quote that does not close at the end of a cell. "
            "If quotes are ordinary characters in this file, pass quote=None."
        ) from error
