"""The classes of a whole table and of its sibling splits, so that every part numbers its labels alike."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from stoker.core.classes import class_order, following, places_in
from stoker.core.errors import DataError, Refusal, some
from stoker.core.values import Array
from stoker.dataset.joining.label_cells import Split, label_cells, labels_in, same_fractions
from stoker.dataset.nodes.columns import Beside, Renamed, Selected
from stoker.dataset.nodes.leaf import Leaf
from stoker.dataset.nodes.node import Node
from stoker.dataset.nodes.rows import Rows
from stoker.dataset.sources.tabular import Tabular
from stoker.storage.files.finding import UnwantedError
from stoker.storage.files.sibling_splits import earlier_classes, glob_of, training_spellings
from stoker.storage.remote.failures import NotFoundError, OutageError, if_readable
from stoker.tables.options import TABLES, TEXT_SUFFIXES, Options
from stoker.tables.table import Table

_NUMBER = re.compile(r"[-+]?[0-9.]+")
#: From a table's path and its labels, the classes of a training split that is no table.
Elsewhere = Callable[[str, set[str]], list[str]]


def table_classes(
    table: Node, columns: Sequence[str], own: set[str], split: Split, elsewhere: Elsewhere | None = None
) -> tuple[list[str], bool]:
    """Classes among which `own` have the numbers that they have in every other split, and whether they are folders.

    A part of a table has the classes of the whole, except those that it was chosen to be without.
    """
    whole, columns, unwanted = _whole_table(table, list(columns), split)
    names = own if whole is table else labels_in(label_cells(whole, columns), split) - unwanted
    source = whole.source if isinstance(whole, Leaf) else None
    if not isinstance(source, Tabular) or source.table.folder is None:
        return class_order(names), False
    path = glob_of(source.table.origin.paths, source.table.folder)
    siblings: dict[str, list[str]] = {}

    def classes_at(sibling: str) -> list[str]:
        return siblings.setdefault(sibling, _classes_at(source.table, columns, split, sibling))

    known = _classes_in_same_file(source.table, columns, split) or earlier_classes(path, names, classes_at, True)
    # Without a training table, val.csv stands in for one, and may itself be numbered as folders are.
    first = next(filter(siblings.get, siblings), None) if known else path
    every = names.union(known)
    folders = elsewhere(first, every) if elsewhere and first else []
    if are_folders := _name_folders(every, folders, path):
        known = following(folders, known) if places_in(folders, known) else folders
    elif known and all(name.isdecimal() for name in every):
        return class_order(every), False
    classes = following(known, names)
    if places_in(classes, own) != places_in([name for name in classes if name not in unwanted], own):
        raise Refusal(
            f"this part of {path} leaves out {some(sorted(unwanted))}, which its training sibling may or may not "
            "leave out too. Pass the classes that you train on, as in classes=train.classes."
        )
    return [name for name in classes if name not in unwanted], are_folders


def _name_folders(labels: set[str], folders: list[str], path: str) -> bool:
    """Whether a table's labels are the names of these class folders. Numbers may also be their places, or neither."""
    places = places_in(folders, labels)
    if not places or not all(map(_NUMBER.fullmatch, labels)):
        return bool(places)
    are_places = all(label.isdecimal() and int(label) < len(folders) for label in labels)
    if not are_places or all(places.get(label) == int(label) for label in labels):
        return 2 * len(places) > len(labels)
    if len(places) < len(labels):
        return False
    by_name, by_place = list(folders), list(map(str, range(len(folders))))
    for label, place in places.items():
        by_name[place] = by_place[int(label)] = label
    raise Refusal(
        f"the labels of {path}, {some(class_order(labels))}, may be the names of the training split's class folders, "
        f"or their places, counted from 0. If they are names, pass classes={by_name!r}. "
        f"If they are places, pass classes={by_place!r}."
    )


def check_no_lost_zeros(table: Node, column: str, values: Array, classes: Iterable[str]) -> None:
    """Refuse a column of floats if its file, or the classes, have both 1.1 and 1.10. No program writes numbers so."""
    if values.dtype.kind != "f" or (values == np.trunc(values)).all():
        return
    whole, (stored,), _ = _whole_table(table, [column], lambda cell: [])
    twins = same_fractions(classes)
    if not twins and isinstance(whole, Leaf) and isinstance(whole.source, Tabular):
        paths, options = whole.source.table.origin.paths, whole.source.table.options
        if stored not in (options.types or {}) and any(suffix in paths[0].lower() for suffix in TEXT_SUFFIXES):
            texts = _columns_of(paths, replace(options, types={stored: str}), [stored])
            twins = same_fractions(label_cells(texts, [stored])) if texts is not None else None
    if twins:
        raise Refusal(
            f"column {column!r} was read as numbers, so the labels {twins[0]} and {twins[1]} would be one. Read the "
            f'table first: with read_table(..., types={{"{stored}": str}}) if they are two classes, or with '
            f'types={{"{stored}": float}} and without classes= if they are measurements.'
        )


def _whole_table(table: Node, columns: list[str], split: Split) -> tuple[Node, list[str], set[str]]:
    """The table that these rows were taken from, its names for the columns, and the classes that were filtered out."""
    whole, names, unwanted = table, columns, set[str]()
    while True:
        if isinstance(table, Renamed):
            columns = [table.old_names.get(name, name) for name in columns]
        elif isinstance(table, Rows):
            # Rows with a note were picked by a reader, and not by the user.
            unwanted |= set() if table.note is not None else _filtered_out(table, columns, split)
        elif not isinstance(table, Selected | Beside) or any(n in p.schema for n in columns for p in table.parents[1:]):
            return whole, names, unwanted
        table = table.parents[0]
        whole, names = table, columns


def _filtered_out(part: Rows, columns: list[str], split: Split) -> set[str]:
    """The classes of the rows that were left out, if none of them was kept: the part was then chosen by class."""
    cells = label_cells(part.parents[0], columns)
    latest_first = [part.rows, *reversed(part.left_out)]
    latest_first.append(np.delete(np.arange(len(cells)), np.concatenate(latest_first)))
    inside, *left_out = (labels_in(map(cells.__getitem__, rows.tolist()), split) for rows in latest_first)
    unwanted = set[str]()
    for outside in left_out:
        unwanted |= outside if outside.isdisjoint(inside) else set()
        inside |= outside
    return unwanted


def _classes_in_same_file(own: Table, columns: list[str], split: Split) -> list[str]:
    """The classes of the training sheet of a workbook, or of the training key of a JSON object."""
    siblings = [replace(own.options, key=name) for name in training_spellings(own.options.key or "")]
    siblings += [replace(own.options, sheet=name) for name in training_spellings(str(own.options.sheet or ""))]
    for options in siblings:
        with if_readable():
            if (sibling := _columns_of(own.origin.paths[0], options, columns)) is not None:
                return class_order(labels_in(label_cells(sibling, columns), split))
    return []


def _classes_at(own: Table, columns: list[str], split: Split, path: str) -> list[str]:
    """A sibling's classes, read as this table was. One of another format may be anything, such as a log."""
    name, own_name = (text.partition("::")[0].lower() for text in (path, own.origin.paths[0]))
    same_format = os.path.splitext(name)[1] == os.path.splitext(own_name)[1]
    if not same_format and not name.endswith(TABLES.suffixes):
        return []
    try:
        sibling = _columns_of(path, own.options, columns)
    except DataError as error:
        if isinstance(error, UnwantedError | NotFoundError) or not (same_format or isinstance(error, OutageError)):
            return []
        raise Refusal(
            f"{own.origin.paths[0]} is numbered as {path} is, but that cannot be read: {error} "
            "To number it without, pass classes=[...]."
        ) from error
    return [] if sibling is None else class_order(labels_in(label_cells(sibling, columns), split))


def _columns_of(path: str | list[str], options: Options, columns: list[str]) -> Node | None:
    """None if the table lacks them."""
    from stoker.tables.parsing import parse_table

    types = {name: kind for name, kind in (options.types or {}).items() if name in columns}
    try:
        return Leaf(Tabular(parse_table(path, replace(options, columns=columns, types=types))))
    except DataError:
        if set(columns) <= set(parse_table(path, replace(options, columns=None, types=None)).header):
            raise
        return None
