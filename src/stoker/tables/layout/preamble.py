"""Lines such as `Station,Oslo` above a table, which are as wide as it is and so look like its first rows."""

from collections.abc import Iterator
from itertools import pairwise

from stoker.core.errors import Refusal, some
from stoker.tables.layout.forms import (
    Row,
    column_of,
    is_date,
    is_like,
    is_number,
    is_usual_name,
    is_word,
    is_year,
    numeric_columns,
)
from stoker.tables.layout.header_rows import look_like_units
from stoker.tables.options import Options

MOST_ROWS_ABOVE = 40
#: How many clues make a row the header. Any one alone is also found in a sample with a stray word.
_DOUBTFUL, _CERTAIN = 2, 3


def header_below_preamble(path: str, table: list[Row], numbers: list[int], options: Options, levelled: bool) -> int:
    """The number of the row at which the table starts, or a `Refusal` where two rows may be its header.

    Args:
        path: The file's name, for the message.
        table: The filled rows, from the first that is no title.
        numbers: Where each of them stands in the file.
        options: The arguments of `read_table`.
        levelled: Whether the first rows look like the levels of one header.
    """
    clues, place = max(
        (
            (_clues(table[:place], table[place], table[place + 1 :], apart), place)
            for place, apart in _candidates(table, numbers)
            if (apart or not levelled) and not any(cell in options.missing_values for cell in table[place])
            # Rows that the user counts to the header are no preamble.
            if place >= (options.header_rows or 0)
        ),
        default=(0, 0),
    )
    if clues < _DOUBTFUL:
        return numbers[0]
    if clues < _CERTAIN or _may_be_table(table[:place], len(table) - place):
        raise Refusal(
            f"the table in {path} may start on line {numbers[0] + 1}, or on line {numbers[place] + 1} with the header "
            f"{some(map(repr, filter(None, table[place])))[:200]}. Give read_table skip_rows={numbers[place]} to pass "
            f"over the lines above that header, or skip_rows={numbers[0]} if they belong to the table."
        )
    return numbers[place]


def _candidates(table: list[Row], numbers: list[int]) -> Iterator[tuple[int, bool]]:
    """The rows of words that follow an empty row, or keys and values, and whether it is the first of these."""
    gaps = [after - before for before, after in pairwise(numbers[: MOST_ROWS_ABOVE + 2])]
    usual, pairs = min(gaps, default=1), True
    last = table[: len(gaps) + 1][-5:]
    if max(gaps, default=1) == usual and not (_is_pair(table[0]) and any(map(_has_figure, last))):
        return
    for place, gap in enumerate(gaps[:-1], 1):
        pairs, apart = pairs and _is_pair(table[place - 1]), gap > usual
        if (apart or pairs) and not _has_figure(table[place]):
            # A row of units may stand between the header and the first figures.
            if apart or any(map(_has_figure, table[place + 1 : place + 3])):
                yield place, apart
        elif not apart and pairs and _is_figure(table[place][0]):
            return


def _clues(above: list[Row], row: Row, body: list[Row], apart: bool) -> int:
    """How many things show that this row is the header, and that the rows above it are no part of the table."""
    columns = [column_of(body, n) for n in range(len(row))]
    numeric = numeric_columns(body)
    typed = [n for n, cells in enumerate(columns) if n in numeric or (cells and is_like(cells[-1], cells))]
    if row in above or not _could_name(row, columns):
        return 0

    def is_sample(other: Row) -> bool:
        cells = other + [""] * len(row)
        return all(is_number(cells[n]) if n in numeric else is_like(cells[n], columns[n]) for n in typed)

    pairs, fitting = all(map(_is_pair, above)), any(map(is_sample, above))
    keyed = pairs and all(_is_keyed(other) for other in above if sum(map(bool, other)) > 1) and _is_keyed(above[-1])
    headless = _has_figure(above[0]) and not any(map(is_year, above[0]))
    usual, first = (sum(map(is_usual_name, cells)) for cells in (row, above[0]))
    # In a list of fields or a glossary, usual names are the samples.
    named = usual > first and not any(sum(map(is_usual_name, other)) >= usual for other in body)
    if not typed:
        return apart * (1 + 2 * keyed + (named and usual > 1) * (1 + headless)) * pairs
    if fitting and (0 in typed or not pairs):
        return 0
    # Right below a row of names, units and further names belong to the header.
    last = next(filter(None, reversed(row)))
    unit = look_like_units([last]) and not is_usual_name(last)
    may_follow = not (keyed or _has_figure(above[-1]))
    if may_follow and (unit + (not apart) + (len(above) == 1)) > 1:
        return 0
    unlike = not fitting and (len(above) > 1 or headless)
    return apart + (len(typed) > 1) + named + headless + unlike + 2 * keyed - (first > max(1, usual))


def _could_name(row: Row, columns: list[Row]) -> bool:
    """Whether it has a word of its own above each column. That of an index may be empty."""
    names = [(row[n], cells) for n, cells in enumerate(columns) if row[n] or (n and cells)]
    own = all(is_word(name) and name not in cells and not is_like(name, cells) for name, cells in names)
    return own and len({name for name, _ in names}) == len(names) and sum(map(bool, columns)) > 1 and not _is_keyed(row)


def _may_be_table(above: list[Row], rows_below: int) -> bool:
    """Whether the rows may be a first table, which must not be lost unasked."""
    if any(map(_is_keyed, above)):
        return False
    headed = len(above) > 2 and not _has_figure(above[0]) and all(map(_has_figure, above[1:]))
    return headed or len(above) > rows_below or not all(map(_is_pair, above))


def _is_pair(row: Row) -> bool:
    """Whether it is a key with at most one value, in whichever column the sheet starts."""
    first = next(n for n, cell in enumerate(row) if cell)
    return not any(row[first + 2 :])


def _is_keyed(row: Row) -> bool:
    key, *values = filter(None, row)
    return key.endswith((":", "=")) and not any(value.endswith((":", "=")) for value in values)


def _is_figure(cell: str) -> bool:
    return is_number(cell) or is_date(cell)


def _has_figure(row: Row) -> bool:
    return any(map(_is_figure, row))
