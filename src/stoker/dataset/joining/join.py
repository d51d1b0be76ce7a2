"""Adding a table's columns to files, by name."""

import operator

import numpy as np

from stoker.core.arguments import one_of
from stoker.core.classes import grouped
from stoker.core.errors import DataError, Refusal, some, warn
from stoker.core.values import Array, Indices
from stoker.dataset.joining.join_columns import gathered, with_gaps
from stoker.dataset.joining.names import AMBIGUOUS, MISSING, Matches, match, stem
from stoker.dataset.joining.row_names import all_spelt, check_numbers_as_names, row_names, stored_column, where
from stoker.dataset.joining.unmatched import first_few, settled
from stoker.dataset.nodes.columns import Beside, Selected, check_not_attached
from stoker.dataset.nodes.node import Node
from stoker.dataset.nodes.rows import Rows
from stoker.dataset.splits.leaks import check_no_further_rows
from stoker.dataset.tracking.following import followed
from stoker.dataset.tracking.origins import has_steps


def joined(node: Node, table: Node, on: str, missing: str, gather: bool) -> Node:
    one_of("missing", missing, ("raise", "drop", "keep"))
    if "path" not in node.schema:
        raise DataError(
            f"join matches a table to the column 'path', but the columns are {some(node.schema)}. "
            'Use rename(name="path") for another column of names, or with_columns for values that are in order. '
            "For pictures in the order of a table, use read_images(table, root=..., path=...)."
        )
    names, fields = row_names(table, on)
    added = _added_columns(node, table, fields)
    paths, firsts, file_of_row = _distinct_files(node)
    check_numbers_as_names(table, fields, lambda: paths)
    found = match(names, paths, lambda: _full_paths(node, paths, firsts))
    if "" in paths:
        # A missing name is equal to no other, missing or not.
        nameless = [row for row, name in enumerate(names) if not name]
        found.files[nameless] = MISSING
        for row in nameless:
            found.rivals.pop(row, None)
    rows = np.flatnonzero(found.files >= 0)
    counts = np.bincount(found.files[rows], minlength=len(paths))
    if counts.max(initial=0) > 1:
        rows = grouped(rows, found.files.clip(0))
    else:
        rows[(counts.cumsum() - 1)[found.files[rows]]] = rows.copy()
    spare = np.flatnonzero(found.files == MISSING)

    def describe(row: int) -> str:
        return f"{names[row]!r} ({where(table, row)})"

    unused = f"{len(spare):,} rows of the table name no file: {first_few(spare, describe)}." if len(spare) else None
    failure = f"cannot join the table to the files by {on!r}."
    by_file = _by_file(found, rows, counts, gather)
    if not gather and (counts > 1).any():
        failure += " To get a list where a file has several rows, pass gather=True."
    try:
        settled(
            by_file,
            "drop" if missing == "keep" else missing,
            failure,
            ("files", "row"),
            lambda file: paths[file] or "one without a path",
            describe,
            besides_dropping=' Or keep them, with missing="keep".',
        )
    except DataError as error:
        raise DataError(f"{error}\n  Missing: {unused}" if unused else str(error)) from None
    if unused and missing == "raise" and not node.all_of(Rows):
        warn(f'{unused} Pass missing="drop" if that is expected.')

    if unused:
        check_no_further_rows(table, "join")
    if missing == "keep":
        _check_none_nearly_named(
            [names[row] for row in spare.tolist() if names[row]], [paths[n] for n in np.flatnonzero(counts == 0)]
        )
    elif not counts.all():
        check_no_further_rows(node, "join")
        kept = np.flatnonzero(counts[file_of_row])
        node = Rows(node, kept, f"Left out {node.length - len(kept):,} samples that have no row in the table.")
        file_of_row = file_of_row[kept]
    chosen = by_file.files[file_of_row]
    if gather:
        columns = gathered(_values(table, added, rows, "gather=True"), counts, table.schema)
        return Beside(node, Rows(columns, file_of_row, unused), on)
    if (chosen >= 0).all():
        return Beside(node, Rows(Selected(table, added), chosen, unused), on)
    columns = with_gaps(_values(table, added, rows, 'missing="keep"'), table.schema)
    return Beside(node, Rows(columns, np.where(counts, np.cumsum(counts) - 1, len(rows))[file_of_row], unused), on)


def _values(table: Node, names: tuple[str, ...], rows: Indices, option: str) -> dict[str, Array]:
    """Some rows of the table's columns, after its steps, for an `option` that makes new columns of them."""
    for name in names:
        check_not_attached(name, table.schema[name], f"join with {option}", "Join first, and cast it afterwards.")
    if not has_steps(table):
        return {name: stored_column(table, name)[rows] for name in names}
    if table.random_steps:
        raise Refusal(f"join with {option} would lose the table's random steps. Join first, and add them afterwards.")
    return {name: followed(table, name).values[rows] for name in names}


def _check_none_nearly_named(spare: list[str], alone: list[str]) -> None:
    """A file whose rows give it another suffix would pass for one that has none."""
    if not spare or not alone:
        return
    files = match([f"{stem(name)}.x" for name in spare], [f"{stem(path)}.x" for path in alone]).files
    if (files >= 0).any():
        row = int((files >= 0).argmax())
        raise Refusal(
            f"{alone[files[row]]} has no row, but the table names {spare[row]!r}, which is no file. If they are one, "
            "take the suffixes off the table's names. If not, leave such rows out with subset."
        )


def _added_columns(node: Node, table: Node, fields: list[str]) -> tuple[str, ...]:
    clashing = [name for name in table.schema if name in node.schema and name not in fields]
    if clashing:
        raise DataError(
            f"the files and the table both have {some(map(repr, clashing))}. Use rename or select on one of them first."
        )
    added = tuple(name for name in table.schema if name not in node.schema)
    if not added:
        raise DataError(f"the table has no columns to add: it has only {some(table.schema)}.")
    return added


def _distinct_files(node: Node) -> tuple[list[str], Indices, Indices]:
    """Each file's path and one of its rows, and the file of each row."""
    paths = all_spelt(stored_column(node, "path"))
    rows = np.arange(len(paths))
    # A folder is listed in order, which is quicker to see than to hash.
    if all(map(operator.lt, paths, paths[1:])) or len(set(paths)) == len(paths):
        return paths, rows, rows
    # Rows with one path are pieces of one file, or after concat, files in different folders.
    numbers: dict[str, int] = {}
    files = np.array([numbers.setdefault(path, len(numbers)) for path in _full_paths(node, paths, rows)])
    firsts = np.unique(files, return_index=True)[1]
    return [paths[row] for row in firsts.tolist()], firsts, files


def _full_paths(node: Node, paths: list[str], rows: Indices) -> list[str]:
    places = (node.locate(row) or "" for row in rows.tolist())
    return [place if place.endswith(path) else path for place, path in zip(places, paths, strict=True)]


def _by_file(found: Matches, rows: Indices, counts: Indices, gather: bool) -> Matches:
    """The same matches, seen from the files."""
    starts = np.cumsum(counts) - counts
    chosen = np.full(len(counts), MISSING)
    chosen[counts > 0] = rows[starts[counts > 0]]
    several = () if gather else np.flatnonzero(counts > 1).tolist()
    rivals = {file: rows[starts[file] : starts[file] + counts[file]].tolist() for file in several}
    # Rows that are torn between the same files share one list, which is gone through once.
    for row, files in {id(files): (row, files) for row, files in found.rivals.items()}.values():
        rivals.update({file: [row] for file in files if not counts[file]})
    chosen[list(rivals)] = AMBIGUOUS
    return Matches(chosen, rivals)
