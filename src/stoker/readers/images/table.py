"""The pictures that a table names."""

import os
import unicodedata
from dataclasses import replace
from typing import Any

from stoker.core.digest import digest
from stoker.core.redaction import redacted_within
from stoker.dataset.joining.row_names import check_numbers_as_names, row_names, spelt, stored_column
from stoker.dataset.nodes.columns import Beside
from stoker.dataset.nodes.leaf import Leaf
from stoker.dataset.nodes.node import Node
from stoker.dataset.sources.arrays import Arrays
from stoker.dataset.sources.given_columns import packed
from stoker.dataset.sources.tabular import Tabular
from stoker.storage.file_types import FileType
from stoker.storage.files.found import Files, find_files
from stoker.storage.urls import is_url


def names_and_files(table: Node, path: str, root: Any, wanted: FileType, local_copy: bool) -> tuple[list[str], Files]:
    """The name in each row, and the files to look among.

    Without a root, names count from the table's folder, or for a data frame from the current one.
    """
    names, fields = row_names(table, path)
    names, files = _looked_for(names, table, root, wanted, local_copy)
    check_numbers_as_names(table, fields, files.names)
    return names, files


def without_secrets(table: Node, path: str) -> Node:
    """A table's URLs would bring theirs into every batch, and into the fingerprint that a saved state has to match."""
    urls = stored_column(table, path).tolist() if path in table.schema else []
    if not is_url(next(filter(None, map(spelt, urls)), "")) or (shown := redacted_within(urls)) == urls:
        return table
    column = packed(path, shown)[0]
    if isinstance(table, Leaf) and isinstance(table.source, Tabular):
        parsed = table.source.table
        return Leaf(Tabular(replace(parsed, columns={**parsed.columns, path: column})))
    return _Redacted(table, Leaf(Arrays({path: column})))


class _Redacted(Beside):
    """A dataset with another column of URLs. Its own fingerprint would change whenever they are signed anew."""

    def fingerprint(self) -> str:
        return digest(self.length, *(self.stored(name) for name in sorted(self.schema)))


def _looked_for(
    names: list[str], table: Node, root: Any, wanted: FileType, local_copy: bool
) -> tuple[list[str], Files]:
    if root is not None:
        return names, find_files(root, wanted, local_copy)
    if all(map(is_url, filter(None, names))) and any(names):
        urls = list(dict.fromkeys(filter(None, names)))
        files = find_files(urls, wanted, local_copy)
        found = dict(zip(urls, files.names(), strict=True)) if len(files) == len(urls) else {}
        return [found.get(name, name) for name in names], files
    folder = _folder(table)
    if is_url(folder):
        return names, find_files(folder, wanted, local_copy)
    paths = [_full_path(folder, name) for name in names]
    distinct = dict.fromkeys(path for name, path in zip(names, paths, strict=True) if name)
    common = os.path.commonpath([os.path.dirname(path) for path in distinct] or [folder])
    present = [path for path in distinct if os.path.isfile(path)]
    within = os.path.commonpath([common, folder]) == folder
    if not present or (within and len(present) < len(distinct)):
        return names, find_files(common if os.path.isdir(common) else folder, wanted, local_copy)
    # Where the names are paths, no folder is listed: it could be a whole disk.
    start = len(os.path.join(common, ""))
    relative = [name and path[start:].replace(os.sep, "/") for name, path in zip(names, paths, strict=True)]
    return relative, Files.named(common, [path[start:].replace(os.sep, "/") for path in present], local_copy)


def _full_path(folder: str, name: str) -> str:
    """With its accents stored as the disk has them."""
    name = os.path.expanduser(name.replace("\\", "/"))
    if not name.isascii():
        spellings = (name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name))
        name = next((spelt for spelt in spellings if os.path.isfile(os.path.join(folder, spelt))), name)
    return os.path.normpath(os.path.join(folder, name))


def _folder(table: Node) -> str:
    sources = (node.source for node in table.walk() if isinstance(node, Leaf))
    return next((s.table.folder for s in sources if isinstance(s, Tabular) and s.table.folder), os.getcwd())
