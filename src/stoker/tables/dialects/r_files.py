"""The habits of R's `write.table` and `write.csv`: row names without a heading, a bare NA, and escaped quotes."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stoker.tables.layout.forms import Row, is_numeral, is_word, numeric_columns
from stoker.tables.sheet import Sheet
from stoker.tables.text import Content

_QUOTED = re.compile(r'"[^"]*("|$)')
_ESCAPING_CELL = re.compile(rb'(?<![^\s,;|])"(?:[^"\\]++|\\.)*+"(?![^\s,;|])', re.DOTALL)
_BARE_WORD = re.compile(r"\b(?!(NA|NaN|Inf|TRUE|FALSE)\b)[^\W\d]")


def quotes_all_text(head: list[str]) -> bool:
    """Whether these first lines have a quoted header, and no word outside quotes but NA and its like."""
    if not (head and head[0].startswith('"')):
        return False
    bare = _QUOTED.sub("", "".join(head))
    return not (bare.encode().translate(None, b"0123456789-.,;\t\r\n") and _BARE_WORD.search(bare))


def has_row_names(rows: list[Row], lines: list[str], separator: str) -> bool:
    """Whether the header lacks a name for a first column of different cells. `lines` are the rows as written."""
    header, *body = rows or [[]]
    if not body or any(len(row) != len(header) + 1 for row in body) or not all(map(is_word, header)):
        return False
    if len({row[0] for row in body}) < len(body) or not any(row[-1] for row in body):
        return False
    numeric = [column for column in numeric_columns(body) if column]
    # The first row may be a title, and the second the header.
    if any(is_word(body[0][column]) for column in numeric):
        return False
    if quotes_all_text(lines) and lines[1].startswith('"'):
        return bool(numeric) or body[0][0] == "1"
    if separator == " ":
        # The rows may be phrases, or lists of numbers.
        return len(numeric) > 1 and all(row[0] == str(n) or is_word(row[0]) for n, row in enumerate(body, 1))
    # Among commas, the extra cell may be half of a name or of a number.
    return separator == "\t" and len(header) > 1 and bool(numeric)


def blank_bare_na(sheet: Sheet, text: Content) -> None:
    """Where all text is in quotes, NA without them is a missing value, and "NA" is Namibia."""
    lines = None
    for number, column in enumerate(sheet.cells.columns):
        if not len(column) or is_numeral(column[0].as_py()):
            continue
        bare = np.array(pc.equal(column, "NA"), bool)
        if not bare.any():
            continue
        if lines is None:
            lines = text[:].splitlines() if text.find(b'"NA"') >= 0 else []
        if lines:
            bare[bare] = [b'"NA"' not in lines[line - 1] for line in sheet.line_numbers()[bare]]
        blanked = pc.if_else(pa.array(bare), "", column)
        sheet.cells = sheet.cells.set_column(number, sheet.cells.field(number), blanked)


def with_doubled_quotes(text: Content) -> bytes | None:
    r"""The text with "" for each \" in a quoted cell, as R and Spark write a quote. None if it has none.

    Spark doubles backslashes too, and R does not, so a text with two in a row is left alone.
    """
    if text.find(b'\\"') < 0 or text.find(b"\\\\") >= 0:
        return None
    doubled = _ESCAPING_CELL.sub(lambda found: found[0].replace(b'\\"', b'""'), text[:])
    return None if doubled == text[:] else doubled
