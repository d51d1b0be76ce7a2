"""Rows of delimited text that have more or fewer cells than the table has columns."""

import numpy as np

from stoker.core.errors import DataError, Refusal, some
from stoker.tables.layout.forms import SAMPLED_ROWS, Row, is_number, is_word, numeric_columns
from stoker.tables.layout.left_out import drop_rows
from stoker.tables.options import Options
from stoker.tables.sheet import Sheet
from stoker.tables.text_cells import filled_cells, stripped_rows


def refuse_long_rows(path: str, uneven: dict[int, Row], width: int, separator: str) -> None:
    for line, row in uneven.items():
        if len(row) > width:
            raise DataError(
                f"{path}, line {line} has {len(row)} cells ({some(row)[:200]}), but the table has {width} columns. "
                f"Put quotes around values that hold {separator!r}, or pass separator=, skip_rows= or footer_rows=."
            )


def check_uneven_rows(sheet: Sheet, uneven: dict[int, Row], width: int, ended: bool, options: Options) -> None:
    """Let short rows stay where it is their last cells that they lack. Any other lost cell shifts the rest.

    Args:
        sheet: The table, with the short rows filled up.
        uneven: The rows as written, by their lines. Some may have been left out since.
        width: The number of columns in the file.
        ended: Whether the file's last line has its line end.
        options: The arguments of `read_table`.
    """
    if not options.version_1:
        comments = [line for line, row in uneven.items() if row[0].startswith("# ")]
        drop_rows(sheet, np.flatnonzero(np.isin(sheet.line_numbers(), comments)), "the comment")
    lines = sheet.line_numbers()
    is_short = np.isin(lines, list(uneven))
    short = {line: uneven[line] for line in lines[is_short].tolist()}
    refuse_long_rows(sheet.path, short, width, sheet.choices.separator or ",")
    if not short:
        return
    if not (options.pad_rows or options.version_1) and (line := _doubtful(sheet, short, is_short, ended)):
        raise Refusal(
            f"{sheet.path}, line {line} has {len(short[line])} of the table's {width} cells "
            f"({some(short[line])[:200]}), and it is not clear which are missing. "
            "If it is the last ones, give read_table pad_rows=True."
            + (" To leave the row out, give it footer_rows=1." if line == lines[-1] else "")
        )
    sheet.choices.options["pad_rows"] = True
    sheet.notes.append(f"{sheet.path} has fewer than {width} cells on line {some(short)}. The last ones are missing.")


def _doubtful(sheet: Sheet, short: dict[int, Row], is_short: np.ndarray, ended: bool) -> int | None:
    """The line of a short row whose cells may stand in the wrong columns, or whose last may be cut off."""
    whole = sheet.cells.filter(~is_short)
    rows = stripped_rows(whole.slice(0, SAMPLED_ROWS))
    numeric = {(sheet.places or [])[column] for column in numeric_columns(rows)}
    # Some writers leave off the empty cells at the end of every row.
    habit = len(short) > 1 and filled_cells(whole.columns[-1]).all()
    for line, row in short.items():
        cells = [cell.strip() for cell in row]
        last = len(cells) - 1
        # Had an earlier cell been lost, the last one would belong to the next column.
        anchored = (last in numeric) != (last + 1 in numeric) and (is_number if last in numeric else is_word)(cells[-1])
        shifted = any(is_word(cell) for column, cell in enumerate(cells) if column in numeric)
        cut = not ended and is_short[-1] and len(short) == 1
        heading = last == 0 and " " in cells[0] and not any(" " in other[0] for other in rows)
        if shifted or cut or heading or not (habit or anchored):
            return line
    return None
