"""A single column whose cells hold semicolons or bars, which a writer of commas leaves without quotes."""

from collections.abc import Iterable

from stoker.core.errors import Refusal
from stoker.tables.layout.forms import Row, column_of, is_like, is_usual_name, is_word, numeric_columns


def refuse_lone_column(path: str, rows: list[Row], by_commas: Iterable[Row], separator: str) -> None:
    """Refuse where the first line may be the name of the only column, and not the title of a table.

    Args:
        path: The file's name, for the message.
        rows: The first rows, split by `separator`.
        by_commas: The same rows, split by commas.
        separator: The one that fits them best.
    """
    # A title is often set apart, and a cell that holds a comma would have been quoted whole.
    if len(rows[0]) != 1 or not (name := rows[0][0].strip()) or not rows[1] or any(len(row) > 1 for row in by_commas):
        return
    top, *body = ([cell.strip() for cell in row] for row in rows if len(row) > 1)
    if not _names_columns(top, body):
        raise Refusal(
            f"{path} may be the single column {name!r}, with cells such as {separator.join(top)[:80]!r}, or a table "
            f'below that title. Give read_table separator="," for one column, or separator="{separator}" for a table.'
        )


def _names_columns(top: Row, body: list[Row]) -> bool:
    """Whether anything sets the first row apart from the others."""
    if any(is_word(top[n]) for n in numeric_columns(body) if n < len(top)):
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
