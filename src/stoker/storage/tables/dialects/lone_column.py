"""A single column whose cells hold semicolons or bars, which a writer of commas leaves without quotes."""

from stoker.core.errors import Refusal
from stoker.storage.tables.layout.forms import Row, is_usual_name, is_word, numeric_columns


def refuse_lone_column(path: str, rows: list[Row], separator: str) -> None:
    """Refuse where the first line may be the name of the only column, and not the title of a table.

    Args:
        path: The file's name, for the message.
        rows: The first rows, split by `separator`.
        separator: The one that fits them best.
    """
    if len(rows[0]) != 1 or len(rows[0][0].split()) != 1 or not is_word(name := rows[0][0].strip()):
        return
    # A title is often set apart, and a cell that holds a comma would have been quoted whole.
    if not rows[1] or any("," in cell for row in rows if len(row) > 1 for cell in row):
        return
    top, *body = ([cell.strip() for cell in row] for row in rows if len(row) > 1)
    if any(map(is_usual_name, top)) or any(is_word(top[n]) for n in numeric_columns(body) if n < len(top)):
        return
    raise Refusal(
        f"{path} may be the single column {name!r}, with cells such as {separator.join(top)[:80]!r}, or a table "
        f'below that title. Give read_table separator="," for one column, or separator="{separator}" for a table.'
    )
