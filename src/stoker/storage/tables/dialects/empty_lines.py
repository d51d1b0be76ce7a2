"""Whether an empty row of delimited text is a sample whose values are all missing, or only space."""

import numpy as np

from stoker.core.errors import Refusal
from stoker.core.values import Array, Indices
from stoker.storage.tables.layout.forms import is_numeral
from stoker.storage.tables.options import Options
from stoker.storage.tables.sheet import Sheet
from stoker.storage.tables.text import Content

_JUDGED_ROWS = 200


def empty_samples(text: Content, separator: str, options: Options, sheet: Sheet, rows: Indices, inner: Array) -> Array:
    """Which of the empty `rows` are samples. `inner` marks those that have a filled row below them."""
    keep, lone = options.empty_rows == "keep", sheet.cells.num_columns == 1
    if not (keep or lone or (inner.any() and _is_data_frame(text, sheet))):
        return np.zeros(len(rows), bool)
    assert sheet.lines is not None
    every = text[:].splitlines()
    lines = [every[sheet.lines[row] - 1].strip(b" ") for row in rows.tolist()]
    if not lone:
        return np.array([separator.encode() in line for line in lines])
    quoted = np.array([line == b'""' for line in lines])
    gaps = rows[inner & ~quoted]
    # Python's csv module, misused on Windows, leaves every other line empty.
    spaced = len(gaps) > 1 and (np.diff(gaps) == 2).all() and 2 * len(rows) >= len(sheet.cells) - 1
    if not keep and len(gaps) and not spaced and any(_numerals(sheet)):
        raise Refusal(
            f"{sheet.path}, line {sheet.lines[gaps[0]]} is empty, which in a single column of numbers may be a "
            'missing value or only space. Give read_table empty_rows="keep" for NaN, or empty_rows="drop".'
        )
    return quoted | keep


def _is_data_frame(text: Content, sheet: Sheet) -> bool:
    """Whether a program wrote this from columns of floats. Spreadsheets part their rows with the same empty cells.

    They end lines with a carriage return, and write 2 where pandas writes 2.0.
    """
    if sheet.notes or b"\r" in text[:65536]:
        return False
    numeric = _numerals(sheet)
    cells = [cell for column in numeric for cell in column]
    floats = bool(cells) and not any(cell.lstrip("-").isdigit() for cell in cells)
    return floats and (all(numeric) or any(cell.endswith(".0") for cell in cells))


def _numerals(sheet: Sheet) -> list[list[str]]:
    """The first cells of each column that holds mostly numbers, and nothing for the others."""
    columns = [[cell for cell in column[:_JUDGED_ROWS].to_pylist() if cell.strip()] for column in sheet.cells.columns]
    return [cells if 2 * sum(is_numeral(cell.strip()) for cell in cells) > len(cells) else [] for cells in columns]
