"""Labels from a table that lies among the pictures, such as the metadata.csv of a Hugging Face dataset."""

import posixpath
import re

import numpy as np

from stoker.core.classes import class_order, places_in
from stoker.core.errors import DataError, Refusal
from stoker.core.values import Indices
from stoker.dataset.dataset import table_node
from stoker.dataset.joining.label_cells import label_cells
from stoker.dataset.joining.labels import with_labels
from stoker.dataset.joining.names import match
from stoker.dataset.joining.row_names import row_names
from stoker.dataset.nodes.columns import Selected
from stoker.dataset.nodes.node import Node
from stoker.dataset.nodes.rows import Rows
from stoker.storage.files.found import Files
from stoker.storage.places import Version
from stoker.storage.remote.failures import OutageError

# Hugging Face's may lie in any folder.
_IN_ANY_FOLDER = ("metadata.csv", "metadata.jsonl", "metadata.parquet")
TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".parquet")
_STEMS = "((train|val|valid|test)?[-_]?(meta_?data|labels?|annotations?|ground_?truth)|train|data)"
_AT_THE_ROOT = re.compile(f"{_STEMS}({'|'.join(TABLE_SUFFIXES)})", re.IGNORECASE)
_FILE_COLUMN = re.compile(r"(image|img|file)?[_ ]?(file)?[_ ]?(name|path|id)?", re.IGNORECASE)
LABEL_COLUMN = re.compile(r"(label|class|category|target)(s|[_ ]?(name|id))?", re.IGNORECASE)
_HEAD_BYTES = 1 << 16


def metadata_labels(files: Files, rows: Indices | None, folders: set[str], given: list[str] | None) -> Node | None:
    """`label` for each file, or for those in `rows`, if such a table gives other labels than their `folders` do.

    Hugging Face's columns `file_name` and `label` are followed. Any other table that disagrees is refused,
    unless there are no class folders to disagree with.
    """
    tables = _tables(files)
    if not tables or (given is not None and folders and folders <= set(given)):
        return None
    is_hugging_faces = posixpath.basename(tables[0]) in _IN_ANY_FOLDER
    if not folders and not is_hugging_faces:
        return None
    paths = [files.place.locate(name) for name in tables]
    try:
        table = table_node(paths)
    except DataError as error:
        # Nobody asked for this table, and only Hugging Face's could give the labels.
        if is_hugging_faces or isinstance(error, OutageError):
            raise
        return None
    key = _column(table, "file_name", _FILE_COLUMN)
    column = _column(table, "label", LABEL_COLUMN)
    if key is None or column is None:
        return None
    names = row_names(table, key)[0]
    if len(names) == len(folders) < len(files) and all(map(str.isdecimal, names)):
        # It numbers the classes, not the pictures.
        return None
    if tables != [posixpath.basename(tables[0])]:
        # Each table names its files from its own folder.
        sizes = [table_node(path).length for path in paths]
        starts = np.repeat([posixpath.dirname(name) for name in tables], sizes).tolist()
        names = [posixpath.join(start, name.removeprefix("./")) for start, name in zip(starts, names, strict=True)]
    pictures = files.names(np.arange(len(files)) if rows is None else rows)
    found = match(names, pictures).files
    named = np.flatnonzero(found >= 0)
    cells = label_cells(table, [column])
    pairs = {(pictures[found[row]].partition("/")[0], cells[row]) for row in named.tolist() if cells[row]}
    is_standard = is_hugging_faces and key == "file_name" and column in ("label", "labels")
    if _agree(pairs, folders, is_standard):
        return None
    counts = np.bincount(found[named], minlength=len(pictures))
    if is_standard and (counts == 1).all():
        ordered = Rows(table, named[np.argsort(found[named])], note="")
        return Selected(with_labels(ordered, column, given), ("label",))
    if not folders:
        return None
    raise Refusal(
        f"the column {column!r} of {paths[0]} gives other labels than the folders do. For the table's, use "
        f"read_images({paths[0]!r}, path={key!r}, labels={column!r}). "
        f"For the folders', pass classes={class_order(folders)!r}."
    )


def _tables(files: Files) -> list[str]:
    """Those of the first name that is there and that mention labels. A glob lists none, so its root is asked."""
    may_hold = files.pattern or any("" in files.holders.get(suffix, ()) for suffix in TABLE_SUFFIXES)
    at_root = sorted(filter(_AT_THE_ROOT.fullmatch, files.place.entries("") or ())) if may_hold else []
    for name in dict.fromkeys([*_IN_ANY_FOLDER, *at_root]):
        folders = files.holders.get(posixpath.splitext(name)[1], []) if name in _IN_ANY_FOLDER else []
        tables = [name] * (name in at_root) + [folder + name for folder in folders if folder]
        versions = zip(tables, files.place.versions(tables), strict=True)
        if found := [table for table, version in versions if version and _mentions_labels(files, table, version)]:
            return found[:1] if found[0] == name else found
    return []


def _mentions_labels(files: Files, name: str, version: Version) -> bool:
    """Spares reading a table of captions, and notes that are no table at all."""
    if name.lower().endswith(".parquet"):
        return True
    with files.place.open(name, version) as file:
        words = re.findall("[A-Za-z_]+", file.readline(_HEAD_BYTES).decode("latin-1"))
    return any(map(LABEL_COLUMN.fullmatch, words)) and any(map(_FILE_COLUMN.fullmatch, words))


def _column(table: Node, usual: str, pattern: re.Pattern[str]) -> str | None:
    names = [name for name in table.schema if name and pattern.fullmatch(name)]
    return usual if usual in names else min(names, key=lambda name: name.lower().endswith("id"), default=None)


def _agree(pairs: set[tuple[str, str]], folders: set[str], exactly: bool) -> bool:
    """Whether the labels are the folders' names or numbers, or short of `exactly`, stand for them one to one."""
    numbers = {name: str(number) for number, name in enumerate(class_order(folders))}
    if all(label == folder for folder, label in pairs) or all(label == numbers.get(folder) for folder, label in pairs):
        return True
    labels = {label for _, label in pairs}
    places = places_in(list(numbers), labels)
    # A label that names one folder does not stand for another. Ids that start elsewhere do so only by chance.
    are_other_ids = len(places) < len(labels) and all(map(str.isdecimal, labels))
    if not are_other_ids and any(label in places and str(places[label]) != numbers.get(own) for own, label in pairs):
        return False
    return not exactly and len(dict(pairs)) == len(labels) == len(pairs)
