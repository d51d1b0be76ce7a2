"""A table's column of labels as `label`: names are numbered, and numbers are kept."""

import re
from collections.abc import Collection, Sequence
from functools import partial

import numpy as np

from stoker.columns.kinds import Plain
from stoker.core.arguments import nearest
from stoker.core.classes import check_spellings, following, places_in
from stoker.core.errors import DataError, Refusal, some
from stoker.core.values import Array
from stoker.dataset.joining.label_cells import Split, label_cells, labels_in
from stoker.dataset.joining.multi_labels import MultiHot, check_one_label, flag_columns, split_cell
from stoker.dataset.joining.names import composed
from stoker.dataset.joining.row_names import stored_column, where
from stoker.dataset.joining.table_classes import Elsewhere, check_no_lost_zeros, table_classes
from stoker.dataset.joining.unmatched import first_few
from stoker.dataset.nodes.columns import Beside
from stoker.dataset.nodes.leaf import Leaf
from stoker.dataset.nodes.node import Node
from stoker.dataset.sources.arrays import Arrays
from stoker.dataset.sources.tabular import Stray

_WHOLE = re.compile(r"([-+]?[0-9]{1,20})(\.0*)?")
_FRACTION = re.compile(r"-?([0-9.]+(e[-+]?[0-9]+)?|inf)")
# As R, Excel, pandas and databases write a missing value.
_MISSING = frozenset(["NA", "#N/A", "NaN", "<NA>", "\\N"])
# A class for every number up to a larger id would only fill the memory.
_MOST_CLASSES = 100_000


def with_labels(
    table: Node,
    labels: str | Sequence[str],
    classes: Sequence[object] | None,
    separator: str | None = None,
    elsewhere: Elsewhere | None = None,
) -> Node:
    """Add `label`, from one column or from several."""
    columns = [labels] if isinstance(labels, str) else list(labels)
    if "label" in table.schema and "label" not in columns:
        raise DataError(f"the numbers of {labels!r} would replace the table's column 'label'. Rename that first.")
    given = None if classes is None else class_names(classes)
    if not isinstance(labels, str) and separator is None and (flags := flag_columns(table, columns)) is not None:
        return Beside(table, _from_flags(flags, columns, given))
    if isinstance(labels, str) and separator is None:
        values = stored_column(table, labels) if labels in table.schema else np.array([], str)
        if given is None and values.ndim > 1 and values.dtype.kind in "biuf":
            return Beside(table, label_column(values, None))
        if not _holds_lists(values, labels, given):
            return Beside(table, _one_label(table, labels, values, given, elsewhere))
    return Beside(table, _several_labels(table, columns, given, separator))


def label_column(values: Array, classes: Sequence[str] | None) -> Node:
    kind = Plain(values.shape[1:], values.dtype, classes=None if classes is None else tuple(classes))
    return Leaf(Arrays({"label": values}, {"label": kind}))


def class_names(classes: Sequence[object]) -> list[str]:
    names = [str(name) for name in classes]
    if isinstance(classes, str | set | frozenset) or len(set(names)) < len(names):
        raise ValueError(f"classes must be a list of different names; got {classes!r}.")
    return names


def _one_label(table: Node, column: str, values: Array, given: list[str] | None, elsewhere: Elsewhere | None) -> Node:
    cells = label_cells(table, [column])
    own = set(cells)
    if blank := {cell for cell in own if not cell.strip() and cell not in (given or ())}:
        listed = first_few(np.flatnonzero([cell in blank for cell in cells]), partial(where, table), "; ")
        raise DataError(f"column {column!r} has no label at {listed}. Fill those rows, or leave them out with subset.")
    if given is None and values.dtype.kind in "iu" and (named := table.schema[column].classes):
        return label_column(values, named)
    if given is not None:
        check_no_lost_zeros(table, column, values, given)
        numbers = _given_numbers(table, [column], cells, given, _alone)
        return label_column(np.array([numbers[cell] for cell in cells], np.int64), given)

    _check_no_stray(values)
    known, are_folders = table_classes(table, [column], own, _alone, elsewhere)
    check_no_lost_zeros(table, column, values, known)
    every = own.union(known)
    if values.dtype == bool and every <= {"False", "True"}:
        return label_column(values.astype(np.int64), ["False", "True"])
    if not are_folders and (ids := _ids(every)) is not None:
        return label_column(_id_array([ids[cell] for cell in cells], column), classes_of_ids(ids.values()))
    if not are_folders and values.dtype.kind in "iuf" and all(map(_FRACTION.fullmatch, every)):
        return label_column(values if values.dtype.kind == "f" else np.array(cells, np.float64), None)
    _check_none_marked_missing(table, column, cells, every)
    check_one_label(cells, f"column {column!r}")
    check_spellings(own, f"column {column!r}")
    names = following(known, own)
    numbers = places_in(names, own)
    return label_column(np.array([numbers[cell] for cell in cells], np.int64), names)


def _several_labels(table: Node, columns: list[str], given: list[str] | None, separator: str | None) -> Node:
    what = f"column {some(map(repr, columns))}"
    for name in filter(table.schema.__contains__, columns):
        values = stored_column(table, name)
        if any(isinstance(value, float) and value % 1 > 0 for value in values.tolist()):
            raise Refusal(
                f"column {name!r} was read as numbers with fractions, which are not lists of labels. "
                f'Read the table first, with read_table(..., types={{"{name}": str}}).'
            )
    cells, split = label_cells(table, columns), partial(split_cell, separator)
    own = labels_in(cells, split)
    if given is not None:
        names, numbers = given, _given_numbers(table, columns, cells, given, split)
    else:
        known, _ = table_classes(table, columns, own, split)
        ids = _ids(own.union(known))
        if ids and (by_id := classes_of_ids(ids.values())):
            names, numbers = by_id, ids
        else:
            check_spellings(own, what)
            names = following(known, own)
            numbers = places_in(names, own)
    if not names:
        raise DataError(f"{what} has no label in any row. Name the classes with classes=[...], or leave out labels=.")
    by_cell = {cell: [numbers[label] for label in split(cell)] for cell in set(cells)}
    return Leaf(MultiHot([by_cell[cell] for cell in cells], names))


def _from_flags(flags: Array, columns: list[str], given: list[str] | None) -> Node:
    if given is not None and sorted(given) != sorted(columns):
        raise ValueError(f"the columns of labels= are the classes, so classes= can only reorder them; got {given!r}.")
    return label_column(flags[:, [columns.index(name) for name in given or columns]], given or columns)


def _alone(cell: str) -> list[str]:
    return [cell]


def _holds_lists(values: Array, column: str, given: list[str] | None) -> bool:
    lists = (
        [value for value in values if isinstance(value, list | tuple | np.ndarray)] if values.dtype == object else []
    )
    if given is None and any(len(own) and not isinstance(own[0], str | bytes) for own in lists):
        raise Refusal(
            f"column {column!r} holds lists of numbers, which may be class ids or a sequence. For a multi-hot label, "
            "list the ids, as in classes=range(10). To take the lists as they are, leave out labels=."
        )
    return bool(lists) or values.ndim > 1


def _check_no_stray(values: Array) -> None:
    """Digits beside single letters are characters. Any other word would turn the numbers into names."""
    for value in values if values.dtype == object else ():
        if isinstance(value, Stray) and not (len(value) == 1 and value.isalpha()):
            raise Refusal(f"{value.complaint} If it is a class, name every class in classes=[...].")


def _check_none_marked_missing(table: Node, column: str, cells: list[str], names: set[str]) -> None:
    """Beside other codes, such as EU, the letters NA are one more."""
    marks = _MISSING - {"NA"} if any(map(str.isupper, names - _MISSING)) else _MISSING
    if marked := names & marks & set(cells):
        row = cells.index(min(marked))
        raise Refusal(
            f"column {column!r} has {cells[row]!r} at {where(table, row)}, which may be a missing label or a class. "
            "Leave such rows out with read_table(...).filter, or name every class in classes=[...]."
        )


def _given_numbers(table: Node, columns: list[str], cells: list[str], given: list[str], split: Split) -> dict[str, int]:
    numbers = {composed(name): number for number, name in enumerate(given)}
    labels, by_value = labels_in(cells, split), {_value(name): number for name, number in numbers.items()}
    if len(by_value) == len(numbers):
        numbers |= {label: by_value[_value(label)] for label in labels if _value(label) in by_value}
    if unknown := labels - numbers.keys():
        wrong = [next((label for label in split(cell) if label in unknown), None) for cell in cells]
        rows = np.flatnonzero([label is not None for label in wrong])
        listed = first_few(rows, lambda row: f"{wrong[row]!r} ({where(table, row)})")
        raise DataError(
            f"column {some(map(repr, columns))} has labels that are not among the classes: {listed}."
            f"{nearest(wrong[rows[0]], given)} The classes are {some(given)}."
        )
    return numbers


def _value(name: str) -> str:
    """One spelling of a number or a flag, since a typed column has lost its file's.

    >>> _value("1.0"), _value("1.10"), _value("007"), _value("true")
    ('1', '1.1', '007', 'True')
    """
    if re.fullmatch(r"-?[0-9]+\.[0-9]+", name):
        return name.rstrip("0").rstrip(".")
    return name.title() if name.lower() in ("true", "false") else name


def _ids(names: Collection[str]) -> dict[str, int] | None:
    """The whole number that each name spells, if all do. Beside 7, the code 007 may be another class."""
    ids = {name: int(number[1]) for name in names if (number := _WHOLE.fullmatch(name.strip()))}
    if len(ids) < len(names):
        return None
    check_spellings({name.strip().partition(".")[0] for name in names}, "the column")
    return ids


def _id_array(ids: list[int], column: str) -> Array:
    for dtype in (np.int64, np.uint64):
        if np.iinfo(dtype).min <= min(ids, default=0) and max(ids, default=0) <= np.iinfo(dtype).max:
            return np.array(ids, dtype)
    raise Refusal(f"column {column!r} holds {max(ids, key=abs)}, which is over 64 bits. Number it with classes=[...].")


def classes_of_ids(ids: Collection[int]) -> list[str] | None:
    return list(map(str, range(max(ids) + 1))) if ids and min(ids) >= 0 and max(ids) < _MOST_CLASSES else None
