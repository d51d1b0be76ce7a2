"""Where the labels of pictures come from: their folders, or their table."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from stoker.core.arguments import settle
from stoker.core.errors import DataError
from stoker.core.values import Indices
from stoker.dataset.dataset import table_node
from stoker.dataset.joining.label_cells import same_fractions
from stoker.dataset.joining.labels import with_labels
from stoker.dataset.nodes.node import Node
from stoker.readers.images.class_folders import folder_classes_beside, with_folder_labels
from stoker.readers.images.format import PICTURES
from stoker.readers.table import read_table
from stoker.storage.files.found import Files


@dataclass(frozen=True)
class Labelling:
    """The arguments of `read_images` that decide `label`. `path` is its column of file names, if it reads a table."""

    labels: bool | str | Sequence[str]
    classes: Sequence[object] | None
    separator: str | None
    path: str | None

    def __post_init__(self) -> None:
        if not isinstance(self.labels, bool | str | set | frozenset) and hasattr(self.labels, "__len__"):
            settle(self, labels=list(self.labels))
        columns = self.labels if isinstance(self.labels, list) else [self.labels]
        are_columns = self.path is not None and bool(columns) and all(isinstance(name, str) for name in columns)
        if not isinstance(self.labels, bool) and not (are_columns and len(set(columns)) == len(columns)):
            raise TypeError(
                "labels is True or False, or with path= a column of the table or a list of different columns. "
                "To give labels of your own, use with_columns(label=...) or join."
            )
        if self.separator is not None and (not isinstance(self.separator, str) or not self.separator):
            raise ValueError(f'label_separator is text, such as " " or "|"; got {self.separator!r}.')
        if self.separator is not None and (self.path is None or self.labels is False):
            raise TypeError(
                'label_separator parts the cells of a table\'s column. Pass it with path= and labels="column".'
            )

    def table(self, source: Any, local_copy: bool) -> Node:
        """The table, in which a cell of labels such as "1,2", or "1.10" beside "1.1", is not taken for a number."""
        are_text = self.separator is not None or (self.classes is not None and same_fractions(self.classes))
        if are_text and isinstance(source, str | os.PathLike | list | tuple):
            columns = [self._columns] if isinstance(self._columns, str) else self._columns
            # A column of lists cannot be text, and needs no such care.
            with suppress(DataError):
                return table_node(read_table(source, types=dict.fromkeys(columns, str), local_copy=local_copy))
        return table_node(source, local_copy)

    def of_folders(self, node: Node, files: Files, rows: Indices | None) -> Node:
        """Add `label` to a node with a row for each file, or for those in `rows`."""
        return with_folder_labels(node, files, PICTURES, self.classes, rows) if self.labels else node

    def of_table(self, table: Node) -> Node:
        """Add `label` to the rows of a table that have a picture."""
        if isinstance(self.labels, bool) and self.classes is None and self.separator is None:
            return table
        return with_labels(table, self._columns, self.classes, self.separator, partial(folder_classes_beside, PICTURES))

    @property
    def _columns(self) -> str | Sequence[str]:
        return "label" if isinstance(self.labels, bool) else self.labels
