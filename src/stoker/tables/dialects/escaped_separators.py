"""Files that write a backslash before a separator within a cell, as the exports of MySQL and Hive do."""

import csv
import io
import re

from stoker.tables.text import Content

_ESCAPED = re.compile(rb"\\([,;|\t])")


def with_quoted_separators(text: Content, strip: bool, separator: str | None = None) -> bytes | None:
    r"""The text as standard CSV. None unless escapes explain every backslash and give rows of one width.

    >>> with_quoted_separators(b"n,who\n1,Lee\\, Bo\n", strip=True)
    b'n,who\n1,"Lee, Bo"\n'
    """
    if separator is None:
        if not (first := _ESCAPED.search(text)):
            return None
        separator = first[1].decode()
    content = str(text, "utf-8")
    escaped = re.findall(r"(?s)\\(.?)", content)
    if not {*escaped} <= {separator, '"', "\\"}:
        return None
    lines = io.StringIO(content, newline="")
    try:
        rows = list(csv.reader(lines, delimiter=separator, escapechar="\\", skipinitialspace=strip, strict=True))
    except csv.Error:
        return None
    widths = {len(row) for row in rows if row}
    # A writer that escapes leaves no separator bare within a cell, so there `\,` is LaTeX or the like.
    within = sum(cell.count(separator) for row in rows for cell in row)
    if len(widths) > 1 or widths == {1} or within != escaped.count(separator):
        return None
    standard = io.StringIO(newline="")
    csv.writer(standard, delimiter=separator, lineterminator="\n").writerows(rows)
    return standard.getvalue().encode()
