"""The arguments of `read_images` that give a sample several pictures."""

from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from stoker.core.arguments import one_of
from stoker.core.errors import DataError
from stoker.core.values import Indices
from stoker.dataset.joining.row_names import where
from stoker.dataset.joining.unmatched import files_named
from stoker.dataset.nodes.columns import Renamed
from stoker.dataset.nodes.node import Node
from stoker.dataset.nodes.rows import Rows
from stoker.readers.images.files import ImageFiles
from stoker.readers.images.format import PICTURES
from stoker.readers.images.pair_names import pair_by_name, without_pairs
from stoker.readers.images.paired import with_pair
from stoker.readers.images.table import names_and_files, without_secrets
from stoker.readers.images.undecodable import find_pictures
from stoker.readers.picture_modes import MODES
from stoker.storage.files.found import Files


class Several:
    """The first picture is read as a lone one is, with `path` and `mode`. The `further` ones are added to it."""

    def __init__(self, path: Any, paired: Any, mode: Any, local_copy: bool, missing: str) -> None:
        is_list = isinstance(path, Sequence) and not isinstance(path, str)
        paths = dict(path) if isinstance(path, Mapping) else {name: name for name in path} if is_list else None
        if paths == {} or (is_list and len(set(path)) < len(path)):
            raise ValueError(f'path is a column, or a list of different ones, such as ["a", "b"]; got {path!r}.')
        if not isinstance(paired, Mapping | bool | None):
            raise TypeError(f'paired names each column and its files, as in {{"target": folder}}; got {paired!r}.')
        self._first = next(iter(paths)) if paths and "image" not in paths else "image"
        self.path: str | None = paths.pop(self._first) if paths else path
        self._in_table, self._in_folders = paths or {}, dict(paired) if isinstance(paired, Mapping) else {}
        self.further = [*self._in_table, *self._in_folders]
        names = [self._first, *self.further]
        if not all(isinstance(name, str) for name in names) or len({*names, "image"}) <= len(self.further):
            raise ValueError(f"each picture needs a name of its own, and the first has 'image'; got {names}.")
        self._modes = dict(mode) if isinstance(mode, Mapping) else {self._first: mode}
        for name, each in self._modes.items():
            one_of("each key of mode", name, names)
            one_of("mode", each, MODES)
        self.mode: str | None = self._modes.get(self._first, "RGB")
        self._are_related, self._local_copy, self._missing = paired is not False, local_copy, missing
        self._files = cache(lambda name: find_pictures(self._in_folders[name], local_copy))
        self._found: dict[str, tuple[Files, Indices]] = {}

    def own_files(self, files: Files) -> Files:
        """Those of a source's files that are not among the further ones."""
        for name in self._in_folders:
            files = without_pairs(files, self._files(name), name)
        return files

    def complete_rows(self, table: Node, root: Any) -> Node:
        """The table's rows that have all their further files, which are noted."""
        for name, path in self._in_table.items():
            names, files = names_and_files(table, path, root, PICTURES, self._local_copy)
            every = np.arange(len(files))
            kept, chosen = files_named(names, files, every, every, self._missing, partial(where, table))
            table = _kept(without_secrets(table, path), kept, name)
            self.keep(kept)
            self._found[name] = files, chosen
        return table

    def keep(self, rows: Indices) -> None:
        """Only these of the table's rows stay."""
        self._found = {name: (files, chosen[rows]) for name, (files, chosen) in self._found.items()}

    def with_column(self, name: str, node: Node, pictures: ImageFiles, rows: Indices) -> Node:
        """Add a further picture to a node whose first are these rows of `pictures`."""
        if pictures.options.pages in ("rows", "volume"):
            raise ValueError(f'several pictures a sample do not go with pages="{pictures.options.pages}".')
        if name in self._in_table:
            node = Renamed(node, {name: f"{name}_path"}) if name in node.schema else node
            return with_pair(node, name, (pictures, rows), self._found[name], self._modes, self._are_related)
        if name in node.schema:
            raise DataError(f"there is a column {name!r} already. Give paired= another name.")
        files = self._files(name)
        kept, own = pair_by_name(pictures.files, rows, files, name, self._missing)
        return with_pair(_kept(node, kept, name), name, (pictures, rows[kept]), (files, own), self._modes)

    def named(self, node: Node) -> Node:
        """With the first picture under its own name."""
        if self._first == "image":
            return node
        moved = {self._first: f"{self._first}_path"} if self._first in node.schema else {}
        return Renamed(node, {"image": self._first, **moved})


def _kept(node: Node, rows: Indices, name: str) -> Node:
    left_out = node.length - len(rows)
    return Rows(node, rows, f"Left out {left_out:,} samples that have no {name}.") if left_out else node
