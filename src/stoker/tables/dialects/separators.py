"""Finding what parts the cells of delimited text."""

import csv
import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

from stoker.tables.dialects.r_files import has_row_names
from stoker.tables.layout.forms import Row

# Where two fit equally the earlier wins, since the commas are then decimal commas.
_SEPARATORS = "\t;|,"
_SPACED_NAMES = re.compile(r'"[^"]*"( "[^"]*")+\s*')


def csv_rows(lines: Iterable[str], separator: str, quote: str | None, strict: bool = False, trims: bool = True) -> Any:
    return csv.reader(
        (line.strip() + "\n" for line in lines) if separator == " " else lines,
        delimiter=separator,
        quotechar=quote,
        quoting=csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE,
        skipinitialspace=trims,
        strict=strict,
    )


def guess_separator(head: list[str], quote: str | None, version_1: bool) -> str:
    """The separator that splits the most rows alike. For a single column, one that no text holds."""

    def rows(separator: str) -> list[Row]:
        return [row for row in csv_rows(head, separator, quote) if "".join(row).strip()]

    if quote and head and _SPACED_NAMES.fullmatch(head[0]) and not version_1:
        return " "
    written = "".join(head)
    fits = {separator: _fit(rows(separator), separator) for separator in _SEPARATORS if separator in written}
    if any(fits.values()):
        return max(fits, key=fits.__getitem__)
    split = rows(" ")
    if not version_1 and has_row_names(split, head, " "):
        return " "
    spaced = len(split) > 1 and len({len(row) for row in split}) == 1 and len(split[0]) > 1
    return " " if spaced and any(re.fullmatch(r"[-+]?[0-9.]+(e[-+]?[0-9]+)?", cell) for cell in split[-1]) else "\x1f"


def _fit(rows: list[Row], separator: str) -> float:
    """How well a separator split these rows; 0 if it looks like part of the values of a single column."""
    widths = [len(row) for row in rows]
    if max(widths, default=1) == 1:
        return 0
    usual, count = Counter(width for width in widths if width > 1).most_common(1)[0]
    if widths[0] > 1:
        return count / len(rows) + (min(widths) > 1)
    # The first line is a title, or the name of the only column.
    decimals = all(re.fullmatch(r"[-+]?[0-9.]+(,[0-9]+)?\s*", separator.join(row)) for row in rows[1:])
    steady = count > 1 and count >= 0.8 * (len(rows) - widths.index(usual))
    return count / len(rows) if steady and not decimals else 0
