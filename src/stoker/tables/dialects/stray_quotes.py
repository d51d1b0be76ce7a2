"""Quotes that are part of the text, in a file whose writer quotes nothing.

One at the start of a cell and another at the end of a later one look like a single cell of several lines.
"""

from stoker.core.errors import Refusal
from stoker.core.values import Array, Indices
from stoker.tables.layout.forms import Row, is_number, is_word, numeric_columns
from stoker.tables.text import Content

_JUDGED_BREAKS = 1000
_REACH = 1 << 15


def may_be_stray(content: Array, breaks: Indices, separator: str, width: int) -> bool:
    """False where the lines around the first of the `breaks` within quotes rule out what `are_stray` looks for."""
    for place in breaks[:_JUDGED_BREAKS].tolist():
        before, after = content[max(0, place - _REACH) : place].tobytes(), content[place + 1 : place + _REACH].tobytes()
        lines = [before.rpartition(b"\n")[2]] if place <= _REACH or b"\n" in before else []
        lines += [after.partition(b"\n")[0]] if place + _REACH >= len(content) or b"\n" in after else []
        if any(line.strip(b"\r") and line.count(separator.encode()) != width - 1 for line in lines):
            return False
    return bool(len(breaks))


def are_stray(path: str, rows: list[tuple[int, Row]], text: Content, separator: str, width: int) -> bool:
    """Whether the cells that span lines have swallowed rows. A `Refusal` if they may have.

    Args:
        path: The file's name, for the message.
        rows: The rows as read with quotes, each with its line.
        text: The whole file.
        separator: What parts the cells.
        width: The number of columns.
    """
    spanning = [n for n, (_, row) in enumerate(rows) if any("\n" in cell or "\r" in cell for cell in row)]
    if not spanning or separator == " ":
        return False
    lines = text[:].splitlines()
    ends = [line for line, _ in rows[1:]] + [len(lines) + 1]
    swallowed = []
    for n in spanning:
        split = [line.decode().split(separator) for line in lines[rows[n][0] - 1 : ends[n] - 1] if line]
        # A single cell that is truly of several lines shows that the writer quotes.
        if any(len(row) != width for row in split):
            return False
        swallowed += [[cell.strip() for cell in row] for row in split]
    numeric = numeric_columns([[cell.strip() for cell in row] for _, row in rows[:50]], width)
    cells = [row[column] for row in swallowed for column in numeric]
    gapless = [n for n in numeric if all(row[n : n + 1] != [""] for _, row in rows)]
    if any(map(is_word, cells)) or not all(row[n] for row in swallowed for n in gapless):
        return False
    fitting = bool(cells) and all(map(is_number, cells))
    if separator == "\t" and fitting and text.find(b'""') < 0:
        return True
    # Sentences hold commas, and seldom tabs.
    if fitting or separator == "\t" or (width == 1 and ".tsv" in path.lower()):
        first = spanning[0]
        raise Refusal(
            f"{path}, lines {rows[first][0]} to {ends[first] - 1} may be one row with line breaks between its quotes, "
            "or a row each. Give read_table quote=None for a row each, or quote='\"' for one row."
        )
    return False
