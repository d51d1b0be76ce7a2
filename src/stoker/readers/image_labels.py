"""Where the labels of pictures come from: their folders, or their table."""

from collections.abc import Sequence
from dataclasses import dataclass

from stoker.core.values import Indices
from stoker.dataset.labels import with_numbered_labels
from stoker.dataset.node import Node
from stoker.readers.class_folders import with_folder_labels
from stoker.storage.files import Files


@dataclass(frozen=True)
class Labelling:
    """The arguments of `read_images` that decide `label`. `path` is its column of file names, if it reads a table."""

    labels: bool | str | Sequence[str]
    classes: Sequence[object] | None
    separator: str | None
    path: str | None

    def __post_init__(self) -> None:
        if not isinstance(self.labels, bool) and not (isinstance(self.labels, str) and self.path is not None):
            raise TypeError(
                "labels is True or False, or with path= a column of the table. "
                "To give labels of your own, use with_columns(label=...) or join."
            )

    def of_folders(self, node: Node, files: Files, rows: Indices | None) -> Node:
        """Add `label` to a node with a row for each file, or for those in `rows`."""
        return with_folder_labels(node, files, self.classes, rows) if self.labels else node

    def of_table(self, table: Node) -> Node:
        """Add `label` to the rows of a table that have a picture."""
        if isinstance(self.labels, str) or self.classes is not None:
            return with_numbered_labels(table, self.labels if isinstance(self.labels, str) else "label", self.classes)
        return table
