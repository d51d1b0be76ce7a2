"""The classes of a training table, for the held-out class folders that lie beside it."""

from functools import partial

from stoker.core.classes import class_order, following, places_in
from stoker.core.errors import DataError, Refusal, some
from stoker.dataset.dataset import table_node
from stoker.dataset.joining.label_cells import label_cells
from stoker.dataset.joining.labels import classes_of_ids
from stoker.readers.images.metadata import LABEL_COLUMN, TABLE_SUFFIXES
from stoker.storage.file_types import is_hidden
from stoker.storage.files.finding import place_at
from stoker.storage.files.sibling_splits import earlier_classes
from stoker.storage.remote.failures import OutageError

_SUFFIXES = (*TABLE_SUFFIXES, ".xlsx")
# A folder with more has one for each picture.
_MOST_TABLES = 4


def table_classes_beside(root: str, own: set[str]) -> list[str]:
    """As train.csv or train/labels.csv is beside val/cat. There are none unless a column names those folders."""
    folder, chained, rest = root.partition("::")
    # With a suffix, the folder's name is like a table's.
    beside = earlier_classes(f"{folder}.csv{chained}{rest}", own, partial(_classes_in, own), is_file=True)
    return beside or earlier_classes(root, own, partial(_classes_inside, own))


def _classes_inside(own: set[str], folder: str) -> list[str]:
    place = place_at(folder)
    tables = sorted(name for name in place.entries("") or () if name.endswith(_SUFFIXES) and not is_hidden(name))
    found = (_classes_in(own, place.locate(name)) for name in tables if len(tables) <= _MOST_TABLES)
    return next(filter(None, found), [])


def _classes_in(own: set[str], path: str) -> list[str]:
    columns = {name: classes for name, cells in _cells(path, own).items() if (classes := _numbered(cells, own))}
    shared = {name: len(places_in(classes, own)) for name, classes in columns.items()}
    best = {name: classes for name, classes in columns.items() if 0 < shared[name] == max(shared.values())}
    best = {name: classes for name, classes in best.items() if LABEL_COLUMN.fullmatch(name)} or best
    if len({tuple(places_in(following(classes, own), own).values()) for classes in best.values()}) > 1:
        raise Refusal(
            f"these class folders lie beside {path}, whose columns {some(map(repr, best))} number their classes "
            "differently. Pass the classes of the one that you train on, as in classes=train.classes."
        )
    return next(iter(best.values()), [])


def _cells(path: str, own: set[str]) -> dict[str, set[str]]:
    """The different cells of each column that may hold labels. Any column of numbers has some numbered folder's."""
    if not path.partition("::")[0].lower().endswith(_SUFFIXES):
        return {}
    try:
        table = table_node(path)
    except OutageError:
        raise
    except DataError:
        # Nobody asked for this table, and it may be a log.
        return {}
    are_ids = all(map(str.isdecimal, own))
    names = [name for name in table.schema if not are_ids or LABEL_COLUMN.fullmatch(name)]
    return {name: set(label_cells(table, [name])) - {""} for name in names if table.schema[name].shape == ()}


def _numbered(cells: set[str], own: set[str]) -> list[str] | None:
    """A table's whole numbers are their own numbers."""
    if cells and all(map(str.isdecimal, cells | own)):
        return classes_of_ids([int(name) for name in cells | own])
    return None if all(map(str.isdecimal, cells)) else class_order(cells)
