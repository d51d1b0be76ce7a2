"""CSV files: their dialect and layout are found from the first lines, and then all their rows are split."""

import csv
import re
from bisect import bisect_right
from dataclasses import replace
from functools import partial
from itertools import accumulate, takewhile

from stoker.core.errors import DataError
from stoker.tables.choices import Choices
from stoker.tables.dialects.empty_lines import empty_samples
from stoker.tables.dialects.escaped_separators import with_quoted_separators
from stoker.tables.dialects.r_files import blank_bare_na, has_row_names, quotes_all_text, with_doubled_quotes
from stoker.tables.dialects.separators import csv_rows, guess_separator, sampled_rows, stripped
from stoker.tables.dialects.splitting import Splitter
from stoker.tables.dialects.uneven_rows import check_uneven_rows, refuse_long_rows
from stoker.tables.layout.finding import find_layout, sheet_of
from stoker.tables.layout.forms import SAMPLED_ROWS, Row
from stoker.tables.options import Options
from stoker.tables.sheet import Sheet
from stoker.tables.text import Content

_FIRST_BYTES = 1 << 15
_SAMPLED_BYTES = 1 << 20
_LONGEST_CELL = (1 << 31) - 1
_EXCEL_HINT = re.compile(rb'"?sep=(.)"?(?=[\r\n])')
_COMMENT = re.compile(r"#[ #\r\n]")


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
    sample = sampled_rows(["\n"] * comments + head[comments:], separator, quote)
    filled = [row for row, _ in sample[options.skip_rows :] if row]
    row_names = options.header is not False and not options.version_1 and has_row_names(filled, lines, separator)
    if row_names or (trained.row_names and {len(row) - len(filled[0]) for row in filled[1:]} == {1}):
        filled[0].insert(0, "")
    written = "".join(head)
    rows = stripped([row for row, _ in sample], written, separator, quote)
    layout = find_layout(path, rows, options, _split_comments(head[:comments], separator))
    skipped = sample[layout.start - 1][1] if layout.start else 0
    while skipped and not layout.written and head[skipped - 1].strip() == '""' and not options.skip_rows:
        skipped -= 1
    body = memoryview(text)[len("".join(head[:skipped]).encode()) :]
    padded = separator == " " or (' "' in written and bool(re.search(rf'{re.escape(separator)} +"(?!")', written)))
    splitter = Splitter(path, text, body, skipped, layout.header, separator, quote)
    trims = padded or options.strip or options.version_1
    split = splitter.split(padded, trims, options.quote == "auto")
    if split is None:
        return _read(path, text, replace(options, separator=separator, quote=None))
    uneven = split.uneven
    if not (options.footer_rows or trained.footer):
        refuse_long_rows(path, uneven, len(layout.header), separator)
    sheet = sheet_of(
        path, layout, split.columns, split.lines, options, partial(empty_samples, text, separator, options)
    )
    sheet.has_marks = splitter.holds(b".") or (splitter.holds(b",") and (separator != "," or splitter.quoted))
    choices = sheet.choices
    choices.options |= {"separator": separator, "quote": quote if split.spans_lines else options.quote}
    choices.row_names = row_names
    if quote == '"' and not options.version_1 and lines[0].startswith(quote):
        choices.bare_na = quotes_all_text(lines)
    if choices.bare_na and trained.bare_na is not False:
        blank_bare_na(sheet, text)
    if uneven:
        check_uneven_rows(sheet, uneven, len(layout.header), text[-1:] in b"\r\n", options)
    return sheet


def _head(text: Content, skipped: int) -> list[str]:
    """The first lines. Where they are long there are fewer."""
    wanted, size = skipped + SAMPLED_ROWS, _FIRST_BYTES
    while True:
        lines = text[:size].splitlines(keepends=True)[: wanted + 1]
        ends = list(accumulate(map(len, lines)))
        count = min(wanted, max(bisect_right(ends, _SAMPLED_BYTES), skipped + 8) + 1)
        if len(lines) > count or size >= len(text):
            return list(map(bytes.decode, lines[:count]))
        size *= 4


def _count_comments(head: list[str]) -> int:
    """The lines such as `# note` at the top. If more stand among the rows, all are taken for rows."""
    count = len(list(takewhile(_COMMENT.match, head)))
    return 0 if count in (0, len(head)) or any(map(_COMMENT.match, head[count:-1])) else count


def _split_comments(lines: list[str], separator: str) -> list[Row]:
    # Among spaces the mark would count as a column.
    return list(csv_rows([line.lstrip("#") if separator == " " else line for line in lines], separator, None))
