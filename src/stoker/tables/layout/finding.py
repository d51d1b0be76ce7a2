"""Finding the header and the samples among the rows of a CSV file or a worksheet."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise, takewhile

import pyarrow as pa

from stoker.core.errors import DataError
from stoker.core.redaction import redacted
from stoker.core.values import Indices
from stoker.tables.choices import Choices
from stoker.tables.layout.first_row import is_header, numbers_are_names
from stoker.tables.layout.forms import FILE_NAME, Row, has_value, is_number, numeric_columns
from stoker.tables.layout.header_rows import header_count, joined_names, level_count
from stoker.tables.layout.left_out import EmptySamples, leave_out_rows
from stoker.tables.layout.preamble import MOST_ROWS_ABOVE, header_below_preamble
from stoker.tables.options import Options
from stoker.tables.sheet import Sheet, column_names
from stoker.tables.text_cells import Cells, filled_cells
from stoker.tables.version_1 import was_header


@dataclass(frozen=True)
class Layout:
    header: Row
    #: How many rows come before the data.
    start: int
    notes: list[str]
    #: The rows that the header was made from, as they stand in the file.
    written: list[Row] = field(default_factory=list)
    #: Without a header, the last row that was passed over, if any was.
    above: list[Row] = field(default_factory=list)


def find_layout(path: str, rows: list[Row], options: Options, comments: Sequence[Row] = ()) -> Layout:
    """Judge by the first rows, stripped, the empty ones included. The last of the `comments` may name the columns."""
    filled = [number for number in range(options.skip_rows or 0, len(rows)) if any(rows[number])]
    if not filled:
        raise DataError(f"{path} is empty{' below the skipped rows' if options.skip_rows else ''}.")
    if options.trained and options.trained.header and (known := _as_trained(rows, filled, options.trained)):
        return known
    guessing = options.skip_rows is None and options.header is not False
    levelled = not options.version_1 and level_count([rows[number] for number in filled])
    top = _top(rows, filled, options.version_1) if guessing and not levelled else filled[0]
    numbers = filled[filled.index(top) :]
    table = [rows[number] for number in numbers]
    if guessing and not options.version_1:
        top = header_below_preamble(path, table, numbers, options, bool(levelled))
        table, numbers = table[numbers.index(top) :], numbers[numbers.index(top) :]
    commented = options.header is not False and bool(comments) and len(comments[-1]) == len(table[0])
    count = _header_size(path, table, options, commented)
    if not count and guessing:
        # Without a header below it, a row with empty cells is no title.
        top = next(n for n in filled if n == top or len(rows[n]) > 1 or FILE_NAME.fullmatch(rows[n][0]))
    unnamed = not count or (options.header and any(map(is_number, rows[top])))
    commented = bool(unnamed and commented and len(comments[-1]) == len(rows[top]))
    passed = [*comments[: len(comments) - commented], *(rows[number] for number in filled if number < top)]
    notes = [f"Passed over the text above the table in {path}: {_shown(passed)}."] if passed else []
    if commented:
        return Layout([cell.strip() for cell in comments[-1]], top, notes)
    if count > 1:
        notes.append(f"The header of {path} has {count} rows. These are not samples: {_shown(table[1:count])}.")
        return Layout(joined_names(table[:count]), numbers[count - 1] + 1, notes, table[:count])
    if count:
        return Layout(table[0], top + 1, notes, table[:1])
    if options.header is None:
        notes.append(f"{path} seems to have no header. If its first row names the columns, pass header=True.")
    width = max(len(row) for row in [rows[top], *table[1:2]])
    return Layout([""] * width, top, notes, above=[*filter(any, rows[:top])][-1:])


def sheet_of(
    path: str,
    layout: Layout,
    cells: list[Cells],
    lines: Indices | range,
    options: Options,
    empty_samples: EmptySamples | None = None,
) -> Sheet:
    """Name the columns, and leave out the rows that are no samples and the empty columns that have no name."""
    header = layout.header + [""] * (len(cells) - len(layout.header))
    known = set(options.trained.unnamed if options.trained else ())
    used = [n for n, one in enumerate(cells) if header[n] or n in known or _is_filled(one)]
    if options.names is not None and len(options.names) == len(cells):
        used = list(range(len(cells)))
    if not used:
        raise DataError(f"{path} is empty.")
    names = [header[n] for n in used]
    table = pa.table([cells[n] for n in used], column_names(path, names, options))
    choices = Choices(header=layout.written or layout.above, named=any(names))
    choices.unnamed = [n for n in used if not header[n]]
    choices.replaced = column_names(path, names, Options()) if options.names and choices.named else []
    sheet = Sheet(path, table, True, lines, list(layout.notes), used, choices=choices)
    written = [[row[n] if n < len(row) else "" for n in used] for row in layout.written]
    leave_out_rows(sheet, written, options, empty_samples)
    return sheet


def _is_filled(cells: Cells) -> bool:
    return bool(filled_cells(cells[:1]).any() or filled_cells(cells).any())


def _as_trained(rows: list[Row], filled: list[int], trained: Choices) -> Layout | None:
    """The layout below the row that is most like training's header. Columns may have come or gone."""
    top = max(filled, key=lambda number: _likeness(rows[number], trained.header[0]))
    numbers = filled[filled.index(top) :]
    table = [rows[number] for number in numbers]
    if not trained.named:
        is_above = len(table) > 1 and list(map(redacted, table[0])) == trained.header[0]
        return Layout([""] * max(map(len, table[1:3])), numbers[1], []) if is_above else None
    written = [row for row, _ in takewhile(lambda pair: _likeness(*pair), zip(table, trained.header, strict=False))]
    if not written:
        return None
    return Layout(joined_names(written) if len(written) > 1 else written[0], numbers[len(written) - 1] + 1, [], written)


def _likeness(row: Row, known: Row) -> int:
    """How many cells they share, if that is most of those that one of them has."""
    own, others = ({redacted(cell).casefold() for cell in cells if cell} for cells in (row, known))
    return len(own & others) if 2 * len(own & others) > min(len(own), len(others)) else 0


def _header_size(path: str, table: list[Row], options: Options, commented: bool) -> int:
    """How many of the table's first rows are its header."""
    if options.header_rows is not None or options.header is False:
        return min(options.header_rows or 0, len(table))
    if options.version_1:
        return int(options.header or was_header(table[0], table[1:]))
    if levels := level_count(table):
        return levels
    # NumPy writes its header as a comment, above nothing but numbers.
    if options.header is None and commented and all(map(is_number, table[0])):
        return 0
    return header_count(path, table, options) if options.header or is_header(path, table[0], table[1:]) else 0


def _shown(rows: Sequence[Row]) -> str:
    return repr(" / ".join(" ".join(filter(None, row)) for row in rows)[:200])


def _top(rows: list[Row], filled: list[int], version_1: bool) -> int:
    """The table's first row. Only narrower rows are passed over, and only if a header follows them."""
    later = [rows[number] for number in filled[len(filled) // 2 :]]
    # A first row that fills every column has nothing above it.
    if all(first := rows[filled[0]]) and len(first) >= max(map(len, later)):
        return filled[0]
    width, numeric = Counter(map(len, reversed(later))).most_common(1)[0][0], numeric_columns(later)
    counts = {number: len(rows[number]) - rows[number].count("") for number in filled}
    full = max(counts[number] for number in filled if len(rows[number]) == width)

    def is_full(number: int) -> bool:
        # A table saved with its index leaves the first name empty.
        row, count = rows[number], counts[number]
        return count >= full or (count == full - 1 and not row[0] and all(row[1:full]))

    for before, number in pairwise(filled[:MOST_ROWS_ABOVE]):
        has_words_only = not any(map(is_number, rows[before]))
        could_be_above = counts[before] == 1 or (numeric and (has_words_only or 2 * counts[before] <= full + 1))
        if is_full(before) or not (could_be_above or len(rows[before]) < width):
            break
        if is_full(number) and _names_over(rows[number], numeric):
            return number
        if is_full(number) and not version_1:
            # Years name columns too. Below an empty row so may other numbers, which `is_header` then asks about.
            counted = numbers_are_names(rows[number], [rows[below] for below in filled if below > number])
            if counted or (counted is None and number > before + 1):
                return number
    return next((number for number in filled if len(rows[number]) > 1), filled[0]) if width > 1 else filled[0]


def _names_over(row: Row, numeric: list[int]) -> bool:
    """Whether the row has a word, and no number, where the others have numbers."""
    cells = [row[column] for column in numeric if column < len(row)]
    return (any(map(has_value, cells)) or not numeric) and not any(map(is_number, cells))
