"""Headers of several rows: levels of names as pandas writes them, and rows of units."""

import re
from collections.abc import Iterable
from itertools import accumulate, groupby, takewhile, zip_longest

from stoker.core.errors import Refusal, some
from stoker.tables.layout.first_row import numbers_are_names
from stoker.tables.layout.forms import (
    Row,
    column_of,
    has_value,
    is_like,
    is_number,
    is_numeral,
    is_usual_name,
    is_word,
    numeric_columns,
)
from stoker.tables.options import Options

_MOST_ROWS = 6
_UNIT = re.compile(
    r"[^.!?]{0,12}[%‰°º℃℉µμΩ²³$€£¥₹^][^.!?]{0,8}|"
    r"[nucmdhkMG]?(m[23]?|g|s|l|L|Pa|Wh?|V|A|Hz|J|N|K|B|mol|bar|cal|t)|[CFh]|"
    r"(?i:(in )?(units?|deg ?[cf]?|degrees?|celsius|kelvin|sec|seconds?|mins?|minutes?|hrs?|hours?|days?|years?|yrs?|"
    r"pp[mb]|psi|rpm|bpm|mph|mmhg|db|ft|in|lbs?|oz|pcs|pct|percent|count|usd|eur|gbp|chf|jpy|px|"
    r"str|string|text|int|integer|float|double|numeric|number|continuous))"
)
#: Units are written so, but so are `(missing)` and `n/d`.
_LIKE_UNIT = re.compile(rf"[\[(][^,'\"]*[\])]|\w{{1,6}}( ?/ ?\w{{1,6}})+|{_UNIT.pattern}")
#: A value with its sign or unit, as accounts write their first row: $12, (4.5), <5%. `$000` and `(1000)` are units.
_FIGURE = re.compile(r"(?!\W*1?([,. ]?000)+\W*$)\W*[0-9][0-9., ]*(\W*|°[CF])")


def level_count(rows: list[Row]) -> int:
    """How many of these rows are a header of several levels as pandas writes it, beside an index; else 0."""
    for count in range(2, min(_MOST_ROWS, len(rows) - 1)):
        # The index's names stand alone in the header's last row.
        lead = len(list(takewhile(bool, rows[count])))
        alone = 0 < lead < len(rows[count]) and not any(rows[count][lead:])
        if alone and not any(map(is_number, rows[count])) and _are_levels(rows[:count], rows[count + 1 :], lead):
            return count + 1
    levels = list(takewhile(lambda row: not row[0], rows[:_MOST_ROWS]))
    body = rows[len(levels) :]
    lead = len(list(takewhile(lambda cell: not cell, rows[0])))
    indexed = len(levels) > 1 and body and all(row[0] for row in body) and all(all(row[lead:]) for row in levels)
    return len(levels) if indexed and _repeats(rows[0]) and not _repeats(_stacked(levels)) else 0


def header_count(path: str, rows: list[Row], options: Options) -> int:
    """How many rows the header has, given that the first names the columns."""
    count = 1
    while count < min(_MOST_ROWS, len(rows) - 1):
        row, body = ["" if cell in options.missing_values else cell for cell in rows[count]], rows[count + 1 :]
        unsettled = _repeats(_stacked(rows[:count]) if count > 1 else rows[0])
        if row == rows[0]:
            break
        if any(map(is_numeral, row)):
            belongs: bool | None = unsettled and numbers_are_names(list(dict.fromkeys(row)), body) is True
        else:
            belongs = _describes_columns(row, body, unsettled)
            if not belongs and count == 1 and (grouped := _is_below_groups(rows[0], row, body)) is not False:
                belongs = grouped
        if belongs is None:
            raise Refusal(
                f"{path} has words below its header, which are unlike the other rows: "
                f"{some(map(repr, rows[count]))[:200]}. Give read_table header_rows={count + 1} if they are units or "
                f"further names, or header_rows={count} if they are a sample. If the row above is a title, give it "
                "skip_rows, with the number of lines to pass over."
            )
        if not belongs:
            break
        count += 1
    return count


def joined_names(rows: list[Row]) -> Row:
    """One name a column: from one row if that tells them apart, else from all, as `upper.lower`.

    >>> joined_names([["", "price", "price"], ["", "min", "max"], ["city", "", ""]])
    ['city', 'price.min', 'price.max']
    """
    lead = len(list(takewhile(bool, rows[-1])))
    if len(rows) > 2 and lead < len(rows[-1]) and not any(rows[-1][lead:]):
        # In a worksheet, an upper name is merged over its columns and stands in the first.
        levels = [*(_carried(row[lead:]) for row in rows[:-2]), rows[-2][lead:]]
        return rows[-1][:lead] + (_stacked(levels) if _repeats(levels[0]) or not all(levels[0]) else levels[0])
    columns = list(zip_longest(*rows))
    if _are_names(rows[-1]) and _usual_names(rows[-1]) > max(1, _usual_names(rows[0])):
        return rows[-1]
    if not _repeats(rows[0]) and all(cells[0] for cells in columns[1:] if any(cells)):
        return rows[0]
    # The upper rows are titles or groups, merged over several columns.
    grouped = rows[0][0] and all(rows[-1]) and not _repeats(rows[-1]) and not look_like_units(rows[-1])
    return rows[-1] if grouped and not any(map(is_number, rows[-1])) else _stacked(rows)


def look_like_units(cells: Iterable[str]) -> bool:
    return all(map(_LIKE_UNIT.fullmatch, cells))


def _is_below_groups(top: Row, row: Row, body: list[Row]) -> bool | None:
    """Whether the first row only names groups of the columns that this one names. None if it may be a sample."""
    if not _are_names(row) or any(cell in column_of(body, n) for n, cell in enumerate(row)):
        return False
    usual = _usual_names(row)
    # In a list of fields or a glossary, such words are the samples.
    if any(_usual_names(other) >= max(1, usual) for other in body):
        return False
    spans = [len(list(cells)) for name, cells in groupby(_carried(top)) if name]
    merged = sum(span > 1 for span in spans)
    if usual > max(1, _usual_names(top)):
        return True if merged or usual == len(row) or numeric_columns(body) else None
    if any(is_usual_name(row[n]) for n in numeric_columns(body, len(row))):
        return None
    return None if merged and (usual or (merged > 1 and not _usual_names(top))) else False


def _are_names(row: Row) -> bool:
    different = len({cell.casefold() for cell in row}) == len(row) > 1
    return different and all(map(is_word, row)) and not look_like_units(row)


def _usual_names(row: Row) -> int:
    return sum(map(is_usual_name, set(row)))


def _carried(row: Row) -> Row:
    def filled(left: str, cell: str) -> str:
        return cell or left

    return list(accumulate(row, filled))


def _stacked(rows: list[Row]) -> Row:
    return [".".join(dict.fromkeys(filter(None, parts))) for parts in zip_longest(*rows, fillvalue="")]


def _repeats(row: Row) -> bool:
    names = list(filter(None, row))
    return len(set(names)) < len(names)


def _are_levels(levels: list[Row], body: list[Row], lead: int) -> bool:
    """Whether these rows are names, and not a header and the samples that precede one without values."""
    if not all(len(row) > lead and any(row[lead:]) for row in levels):
        return False
    if not any(cell for row in levels for cell in row[:lead]):
        return True
    numeric = [column for column in numeric_columns(body) if column >= lead]

    def is_level(row: Row) -> bool:
        if any(map(is_number, row)):
            return _repeats(levels[0]) and numbers_are_names(list(dict.fromkeys(row)), body) is not False
        return any(has_value(row[n]) for n in numeric if n < len(row)) if numeric else _repeats(levels[0][lead:])

    return all(map(is_level, levels[1:]))


def _describes_columns(row: Row, body: list[Row], unsettled: bool) -> bool | None:
    """Whether a row without numbers holds units or further names. None if it may be a sample with stray words."""
    # A dash is the unit of a plain number, and Markdown and SQL clients underline the header with them.
    dashes = any(row) and all(re.fullmatch(":?[-\u2013]*:?", cell) for cell in row)
    if dashes and row not in body and numeric_columns(body):
        return True
    numeric = {n for n in numeric_columns(body, len(row)) if any(map(is_numeral, set(column_of(body, n))))}
    words = {n: row[n] for n in sorted(numeric) if has_value(row[n])}
    if not words:
        return False
    texts = {n: column_of(body, n) for n in range(len(row)) if n not in numeric}
    others = {n: row[n] for n in texts if has_value(row[n])}
    # Files that were put end to end repeat their whole header.
    rest = [other for other in body if other != row]
    if any(word in column_of(rest, n) or _FIGURE.fullmatch(word) for n, word in words.items()):
        return False
    if any(is_like(cell, texts[n]) or cell in column_of(rest, n) for n, cell in others.items()):
        return False
    # Every sample has a name or a date, and this row has none.
    nameless = not others and any(len(cells) >= len(body) - 2 and cells for cells in texts.values())
    if nameless or unsettled:
        return True
    # A word above dates or file names is as odd as one above numbers.
    odd = any(texts[n] and is_like(texts[n][0], texts[n]) for n in others)
    # Beside what may be a sample's name, only a known unit is one.
    named = not odd and not look_like_units(others.values())
    units = [word for word in words.values() if (_is_unit(word) if named else _LIKE_UNIT.fullmatch(word))]
    if len(words) == 1:
        # Alone, L may be a size and A a grade.
        if units and not re.fullmatch("[A-Z]", units[0]) and look_like_units(others.values()):
            return True
        return (bool(units) or None) if odd else False
    if 2 * len(units) >= len(words):
        return True
    return None if len(set(words.values())) > 1 else False


def _is_unit(cell: str) -> bool:
    """A capital alone may be a grade, or stand for absent.

    >>> [_is_unit(cell) for cell in ("[mg/dL]", "(missing)", "n/d", "A")]
    [True, False, False, False]
    """
    parts = cell.strip("[]()").split("/")
    return not re.fullmatch("[A-Z]", cell) and all(_UNIT.fullmatch(part.strip()) for part in parts)
