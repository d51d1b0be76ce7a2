"""Leaving out the rows below a header that are no samples. Each leaves a note, which `stoker inspect` prints."""

import re
from collections.abc import Callable, Sequence
from itertools import pairwise, takewhile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stoker.core.errors import Refusal, some
from stoker.core.redaction import redacted
from stoker.core.values import Array, Indices
from stoker.tables.column_types.cell_bytes import may_be_blank, may_spell
from stoker.tables.layout.forms import SAMPLED_ROWS, Row, is_numeral, is_word
from stoker.tables.layout.summaries import summary_rows
from stoker.tables.options import Options
from stoker.tables.sheet import Sheet
from stoker.tables.text_cells import filled_cells

#: Given a sheet, its empty rows and which of those stand above a filled one, says which are samples.
EmptySamples = Callable[[Sheet, Indices, Array], Array]

_REMARK = re.compile(
    r"(#|\*+|©) .*|(sources?|notes?|quelle)( [0-9]+)? ?:.+|(generated|exported)(:| (on|at|by|from|with) | [0-9]).*|"
    r"\(\d+ rows?.*\)",
    re.IGNORECASE,
)
_DIGITS = re.compile("[0-9]+")
_LAST_ROWS = 20
#: So many cells are looked at sooner than one of Arrow's functions is called.
_FEW_ROWS = 32
#: Copying so many rows costs more than a further slice of the table does.
_ROWS_A_SLICE = 4096


def leave_out_rows(sheet: Sheet, header: list[Row], options: Options, empty_samples: EmptySamples | None) -> None:
    """Drop empty rows, repeats of the `header`'s rows, summaries, and remarks below the table."""
    doubt = None
    try:
        _drop_empty(sheet, options, empty_samples)
    except Refusal as refusal:
        if sheet.cells.num_columns == 1:
            raise
        doubt = refusal
        _drop_empty(sheet, options, None)
    if options.version_1 or not len(sheet.cells):
        return
    if header and any(map(is_word, header[0])) and len(repeats := _rows_equal(sheet.cells, header[0])):
        further = [_rows_equal(sheet.cells, row) for row in header[1:]]
        drop_rows(sheet, np.unique(np.concatenate([repeats, *further])), "the repeated header")
    count, last = len(sheet.cells), sheet.cells[-_LAST_ROWS:]
    if options.trained and options.trained.footer:
        below = takewhile(options.trained.footer.__contains__, reversed(_starts(last)))
        drop_rows(sheet, range(count - len(list(below)), count), "the footer")
    if options.footer_rows is not None:
        drop_rows(sheet, range(max(0, count - options.footer_rows), count), "the footer")
    else:
        drop_rows(sheet, _remarks(sheet), "the text below the table")
        totals = summary_rows(sheet.cells, options.decimal, lambda row: f"{sheet.path}, line {_lines(sheet, [row])[0]}")
        drop_rows(sheet, totals, "the summary", " To keep it, pass footer_rows=0.")
    if len(sheet.cells) < count:
        kept = _starts(sheet.cells[-SAMPLED_ROWS:])
        sheet.choices.footer = sorted(filter(is_word, set(_starts(last)).difference(kept)))
    # Whoever adds totals or remarks also sets them apart.
    if len(sheet.cells) < count and sheet.cells.num_columns > 1 and options.empty_rows is None:
        _drop_empty(sheet, options, None)
    elif doubt:
        raise doubt


def _lines(sheet: Sheet, rows: Sequence[int] | Indices) -> list[int]:
    assert sheet.lines is not None
    return [int(sheet.lines[row]) for row in rows]


def drop_rows(sheet: Sheet, rows: Sequence[int] | Indices, what: str | None, advice: str = "") -> None:
    if not len(rows):
        return
    assert sheet.lines is not None
    if what:
        first = " ".join(filter(None, _row(sheet.cells, int(rows[0]))))[:80]
        sheet.notes.append(f"Left out {what} on line {some(_lines(sheet, rows))} of {sheet.path}: {first!r}.{advice}")
    count = len(sheet.cells) - len(rows)
    if rows[0] == count:
        sheet.cells, sheet.lines = sheet.cells.slice(0, count), sheet.lines[:count]
    else:
        kept = np.ones(len(sheet.cells), bool)
        kept[np.asarray(rows)] = False
        sheet.lines = sheet.line_numbers()[kept]
        if len(rows) * _ROWS_A_SLICE > count:
            sheet.cells = sheet.cells.filter(kept)
        else:
            bounds = pairwise([-1, *map(int, rows), len(kept)])
            sheet.cells = pa.concat_tables(sheet.cells[start + 1 : end] for start, end in bounds if start + 1 < end)


def _row(table: pa.Table, row: int) -> Row:
    return [column[row].as_py().strip() for column in table.columns]


def _starts(table: pa.Table) -> list[str]:
    """Each row's first cell. Dates and counts change from file to file, so all numbers are made alike."""
    cells = table.column(0).to_pylist()
    forms = {cell: _DIGITS.sub("0", redacted(cell.strip())) for cell in set(cells)}
    return [forms[cell] for cell in cells]


def _drop_empty(sheet: Sheet, options: Options, empty_samples: EmptySamples | None) -> None:
    table = sheet.cells
    # Any column can rule rows out, and the last is often a label, which is short and always there.
    if len(empty := may_be_blank(table.column(table.num_columns - 1))) > _FEW_ROWS:
        empty = min(empty, may_be_blank(table.column(0)), key=len)
    for number in range(table.num_columns):
        if not len(empty):
            return
        column = table.column(number)
        if len(empty) <= _FEW_ROWS:
            empty = empty[[not column[row].as_py().strip() for row in empty.tolist()]]
        else:
            # Taking from chunks joins them first, so only the stretch that holds these rows is given.
            empty = empty[~filled_cells(column[empty[0] : empty[-1] + 1].take(empty - empty[0]))]
    if not len(empty):
        return
    inner = empty != np.arange(len(table) - len(empty), len(table))
    if options.version_1 or options.empty_rows == "drop":
        kept = np.zeros(len(empty), bool)
    else:
        kept = empty_samples(sheet, empty, inner) if empty_samples else inner & (options.empty_rows == "keep")
    if (gaps := inner & ~kept).any():
        lines = some(_lines(sheet, empty[gaps]))
        sheet.notes.append(f'Left out the empty line {lines} of {sheet.path}. For a sample, pass empty_rows="keep".')
    if "empty_rows" in sheet.choices.options:
        sheet.choices.options["empty_rows"] = "keep" if kept.any() else "drop"
    drop_rows(sheet, empty[~kept], None)


def _rows_equal(table: pa.Table, names: Row) -> Indices:
    """The rows that spell these names. A column of numbers rules them out by its bytes, without a search."""
    # A file that was appended may bring its byte-order mark, so the first column is the last choice.
    named = [n for n in reversed(range(len(names))) if names[n]]
    numeric = next((n for n in named if is_numeral(table.column(n)[0].as_py().strip()) and is_word(names[n])), None)
    # In a lone column of text, the column's name may be one of its values.
    if not named or (numeric is None and len(names) == 1):
        return np.empty(0, np.int64)
    searched = min(named, key=lambda n: table.column(n).nbytes) if numeric is None else numeric
    rows = may_spell(table.column(searched), names[searched])
    for n in (searched, *range(len(names))):
        if len(rows):
            cells = pc.utf8_trim(table.column(n).take(rows), ' \t\ufeff"')
            rows = rows[np.asarray(pc.equal(cells, names[n]), bool)]
    return rows


def _remarks(sheet: Sheet) -> range:
    """The last rows, if they hold a phrase in their first cell alone, and are set apart or start as remarks do."""
    table, end = sheet.cells, len(sheet.cells)
    start = end
    while start > max(0, end - _LAST_ROWS) and _is_lone(table, start - 1):
        start -= 1
    # Where the other columns are still to be filled in, every row is like that.
    if start in (end, max(0, end - _LAST_ROWS)):
        return range(0)
    first = [cell.strip() for cell in table.column(0)[max(0, start - _LAST_ROWS) :].to_pylist()]
    above, cells = first[: start - end], first[start - end :]
    gaps = [_gap(sheet, row) for row in range(start, end)]
    usual = _gap(sheet, start - 1) if start > 1 else 0
    words = max(len(cell.split()) for cell in above)
    for place, cell in enumerate(cells):
        apart = gaps[place] > usual or all(map(is_numeral, above[:-1] or above))
        # Texts without a label look the same, so a remark must be unlike the cells above it.
        if (_REMARK.fullmatch(cell) and words < 4) or (apart and len(cell.split()) > words + 1):
            return range(start + place, end)
    return range(0)


def _is_lone(table: pa.Table, row: int) -> bool:
    return not any(table.column(n)[row].as_py().strip() for n in range(1, table.num_columns))


def _gap(sheet: Sheet, row: int) -> int:
    """How many empty lines stand above a row. The row before it may span several lines."""
    before, line = _lines(sheet, [row - 1, row])
    return max(0, line - before - 1 - sum(cell.count("\n") for cell in _row(sheet.cells, row - 1)))
