"""Finding what parts the cells of delimited text."""

import csv
import re
import string
from collections import Counter
from collections.abc import Iterable
from itertools import repeat
from typing import Any

from stoker.core.errors import Refusal
from stoker.tables.dialects.r_files import has_row_names
from stoker.tables.layout.forms import Row, column_of, is_like, is_usual_name, is_word, numeric_columns

# Where two fit equally the earlier wins, since the commas are then decimal commas.
_SEPARATORS = "\t;|,"
_PERFECT = 2
_UNSPACED = bytes(range(ord("!"), 127)) + b"\r\n"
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


def sampled_rows(lines: list[str], separator: str, quote: str | None) -> list[tuple[Row, int]]:
    """The rows of these lines, each with the number of lines up to its end."""
    written = "".join(lines)
    if not (quote and quote in written) and not (" " in written and _is_padded(written, separator)):
        bare = map(str.rstrip, lines, repeat("\r\n")) if separator != " " else map(str.strip, lines)
        return [(line.split(separator) if line else [], number) for number, line in enumerate(bare, 1)]
    reader = csv_rows(lines, separator, quote)
    return [(row, reader.line_num) for row in reader]


def stripped(rows: list[Row], written: str, separator: str, quote: str | None) -> list[Row]:
    """Without the spaces around the cells. The text that they were split from mostly shows that there are none."""
    if (quote and quote in written) or written.encode().translate(None, _UNSPACED + separator.encode()):
        return [list(map(str.strip, row)) for row in rows]
    return rows


def _is_padded(written: str, separator: str) -> bool:
    return separator == " " or written[0] == " " or any(f"{end} " in written for end in (separator, "\n", "\r"))


def guess_separator(path: str, head: list[str], quote: str | None, version_1: bool) -> str:
    """The separator that splits the most rows alike. For a single column, one that no text holds."""

    def rows(separator: str) -> list[Row]:
        return [row for row in csv_rows(head, separator, quote) if row and (row[0].strip() or "".join(row).strip())]

    if quote and head and _SPACED_NAMES.fullmatch(head[0]) and not version_1:
        return " "
    written = "".join(head)
    held = [separator for separator in _SEPARATORS if separator in written]
    # One that splits the first line has no rival to be measured against.
    if (
        len(held) == 1
        and len(next(csv_rows(head, held[0], quote))) > 1
        and head[0].strip(f"{held[0]}{quote or ''}{string.whitespace}")[:1].isalnum()
    ):
        return held[0]
    fits = dict[str, float]()
    for separator in held:
        if _PERFECT not in fits.values():
            fits[separator] = _fit(rows(separator), separator)
    if any(fits.values()):
        best = max(fits, key=fits.__getitem__)
        if best in ";|" and not version_1:
            _refuse_lone_column(path, head, best, quote)
        return best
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
    usual, count = next(pair for pair in Counter(widths).most_common() if pair[0] > 1)
    if widths[0] > 1:
        return count / len(rows) + (min(widths) > 1)
    # The first line is a title, or the name of the only column.
    decimals = all(re.fullmatch(r"[-+]?[0-9.]+(,[0-9]+)?\s*", separator.join(row)) for row in rows[1:])
    steady = count > 1 and count >= 0.8 * (len(rows) - widths.index(usual))
    return count / len(rows) if steady and not decimals else 0


def _refuse_lone_column(path: str, head: list[str], separator: str, quote: str | None) -> None:
    """Refuse where the first line may be the name of the only column, and not the title of a table.

    A writer of commas leaves the semicolons and bars in a cell without quotes.
    """
    if len(next(csv_rows(head, separator, quote))) != 1:
        return
    rows, by_commas = list(csv_rows(head, separator, quote)), csv_rows(head, ",", quote)
    # A title is often set apart, and a cell that holds a comma would have been quoted whole.
    if not (name := rows[0][0].strip()) or not rows[1] or any(len(row) > 1 for row in by_commas):
        return
    top, *body = ([cell.strip() for cell in row] for row in rows if len(row) > 1)
    if not _names_columns(top, body):
        raise Refusal(
            f"{path} may be the single column {name!r}, with cells such as {separator.join(top)[:80]!r}, or a table "
            f'below that title. Give read_table separator="," for one column, or separator="{separator}" for a table.'
        )


def _names_columns(top: Row, body: list[Row]) -> bool:
    """Whether anything sets the first row apart from the others."""
    if any(is_word(top[n]) for n in numeric_columns(body, len(top))):
        return True
    values = {cell for row in body if row != top for cell in row if cell}
    if values.intersection(top):
        return False
    if any(map(is_usual_name, top)):
        return True
    columns = [column_of(body, n) for n in range(len(top))]
    # A list draws on the same tags at every place, where each column of a table has values of its own.
    if top in body or sum(len(set(cells)) for cells in columns) != len(values):
        return False
    other_case = {cell[0].isupper() for cell in top if cell}.isdisjoint(cell[0].isupper() for cell in values)
    return other_case or any(map(_stands_out, top, columns))


def _stands_out(name: str, cells: Row) -> bool:
    """Whether the cells below a word share a form that it lacks, such as a date's, or have a few values only."""
    if len(cells) < 2 or not is_word(name):
        return False
    return (is_like(cells[0], cells[1:]) and not is_like(name, cells)) or 4 * len(set(cells)) <= len(cells)
