"""Whether an empty row of delimited text is a sample whose values are all missing, or only space."""

import re

import numpy as np

from stoker.core.errors import Refusal
from stoker.core.values import Array, Indices
from stoker.tables.layout.forms import FILE_NAME, SAMPLED_ROWS, is_numeral, most
from stoker.tables.options import TEXT_SUFFIXES, Options
from stoker.tables.sheet import Sheet
from stoker.tables.text import Content

_JUDGED_BYTES = 1 << 16
_PADDED = re.compile(r".*\.[0-9]+0")
#: Spreadsheets write TRUE, and keep 15 digits.
_FROM_PROGRAM = re.compile(r"[Tt]rue|[Ff]alse|-?(?=[0-9.]{17})[1-9][0-9]*\.[0-9]*[1-9]|-?0\.0*[1-9][0-9]{14,}[1-9]")


def empty_samples(text: Content, separator: str, options: Options, sheet: Sheet, rows: Indices, inner: Array) -> Array:
    """Which of the empty `rows` are samples. `inner` marks those that have a filled row below them."""
    keep, lone = options.empty_rows == "keep", sheet.cells.num_columns == 1
    has_cells = bool(inner.any()) or text[-_JUDGED_BYTES:].rstrip(b"\r\n").endswith(separator.encode())
    only_separators = re.compile(rb"\n(%b)+[\r\n]" % re.escape(separator.encode()))
    if has_cells and any(map(only_separators.search, (text[:_JUDGED_BYTES], text[-_JUDGED_BYTES:]))):
        sheet.choices.options["empty_rows"] = "drop"
    framed: bool | None = keep or lone or _are_served(text, options, sheet, inner)
    framed = framed or (has_cells and _is_data_frame(text, separator, sheet, int((~inner).sum())))
    if framed is False:
        return np.zeros(len(rows), bool)
    assert sheet.lines is not None
    every = text[:].splitlines()
    lines = [every[sheet.lines[row] - 1].strip(b" ") for row in rows.tolist()]
    if not lone:
        with_cells = np.array([separator.encode() in line for line in lines])
        # No frame has a bare line among its rows.
        samples = np.asarray(with_cells & (keep or with_cells[inner].all()))
        if framed is None and samples.any():
            raise Refusal(
                f"{sheet.path}, line {sheet.lines[rows[samples][0]]} has only empty cells, which may be a sample with "
                'missing values or only space. Give read_table empty_rows="keep" for a sample, or empty_rows="drop".'
            )
        return samples
    quoted = np.array([line == b'""' for line in lines])
    gaps = rows[inner & ~quoted]
    # Python's csv module, misused on Windows, leaves every other line empty.
    spaced = len(gaps) > 1 and (np.diff(gaps) == 2).all() and 2 * len(rows) >= len(sheet.cells) - 1
    if not keep and len(gaps) and not spaced and _may_have_gaps(text, sheet):
        raise Refusal(
            f"{sheet.path}, line {sheet.lines[gaps[0]]} is empty, which in a single column may be a missing value or "
            'only space. Give read_table empty_rows="keep" for a missing value, or empty_rows="drop".'
        )
    return quoted | keep


def _are_served(text: Content, options: Options, sheet: Sheet, inner: Array) -> bool:
    """A model's inputs may all be missing in a row, where training's rows had a label besides."""
    # Excel ends its lines as Windows does, and a spreadsheet saves all the rows that were once used.
    by_hand = b"\r" in text[:_JUDGED_BYTES] or (~inner).sum() > 1
    return options.trained is not None and (len(inner) == len(sheet.cells) or not by_hand)


def _may_have_gaps(text: Content, sheet: Sheet) -> bool:
    return _are_numerals(_first_cells(sheet)[0]) or _may_be_from_polars(text, sheet)


def _may_be_from_polars(text: Content, sheet: Sheet) -> bool:
    """Whether a lone column of text is written just as Polars writes one, which gives a null an empty line."""
    head = text[:_JUDGED_BYTES]
    by_hand = sheet.notes or b"\r" in head or re.search(rb"\n[ \t]+\n", head) or text[-1:] != b"\n"
    # Files are matched by their names, so a gap among them moves nothing.
    names_files = any(map(FILE_NAME.fullmatch, _first_cells(sheet)[0][:1]))
    return any(suffix in sheet.path.lower()[-8:] for suffix in TEXT_SUFFIXES) and not (by_hand or names_files)


def _is_data_frame(text: Content, separator: str, sheet: Sheet, last_rows: int) -> bool | None:
    """Whether a frame wrote the file, which ends in `last_rows` empty ones. None if a spreadsheet may have, too."""
    if sheet.notes:
        return False
    head, first = text[:_JUDGED_BYTES], _first_cells(sheet)
    numeric = list(filter(_are_numerals, first))
    floats = [cells for cells in numeric if not any(cell.lstrip("-").isdigit() for cell in cells)]
    if any(_PADDED.fullmatch(cell) for cells in floats for cell in cells):
        # Zeros pad a number to the places that a spreadsheet shows.
        return False
    if any(_FROM_PROGRAM.fullmatch(cell) for cells in first for cell in cells):
        return True
    # A spreadsheet writes 2.0 only in a column that it shows to one place.
    whole = [cells for cells in floats if any(cell.endswith(".0") for cell in cells)]
    if any(cell[-2:-1] != "." for cells in whole for cell in cells):
        return True
    if re.search(rb'(?m)(^|%b)""($|%b)' % ((re.escape(separator.encode()),) * 2), head) and b"\r" not in head:
        return True
    # A spreadsheet saves the rows that were once used, and a frame ends its last line.
    if last_rows > 1 or text[-1:] != b"\n":
        return False
    # Beside a missing value, pandas turns every whole number into 2.0.
    only_floats = bool(floats) and len(floats) == len(numeric)
    if only_floats and any(all(cell.endswith(".0") for cell in cells) for cells in whole):
        return True
    # Excel ends its lines as Windows does, on every system.
    return None if (whole or (only_floats and not last_rows)) and b"\r" not in head else False


def _first_cells(sheet: Sheet) -> list[list[str]]:
    return [[cell for cell in column[:SAMPLED_ROWS].to_pylist() if cell.strip()] for column in sheet.cells.columns]


def _are_numerals(cells: list[str]) -> bool:
    return most(map(is_numeral, map(str.strip, cells)))
