"""Where each prediction's input lies."""

import numpy as np

from stoker.core.redaction import redacted
from stoker.core.values import Array, object_array
from stoker.dataset.dataset import Dataset
from stoker.dataset.nodes.leaf import Leaf
from stoker.dataset.nodes.rows import maker_of_rows
from stoker.dataset.sources.tabular import Tabular
from stoker.train.serving.series import windows_of


def sources_of(data: Dataset) -> Array:
    """Each sample's file, or its line in a table."""
    node, rows = data.tree.root, np.arange(len(data))
    if windows := windows_of(data):
        node, rows = windows.parents[0], windows.rows_of(rows, 0, 1).ravel()
    node = maker_of_rows(node)
    if not (isinstance(node, Leaf) and isinstance(node.source, Tabular)):
        return object_array([redacted(data.tree.locate(row) or f"row {row}") for row in range(len(data))])
    # A table has too many rows to ask for each.
    origin, names = node.source.table.origin, []
    for start, end, lines in zip(origin.starts, [*origin.starts[1:], node.length], origin.lines, strict=False):
        if end > start:
            file = origin.locate(start).rpartition(" ")[0]
            names += [f"{file} {line}" for line in (range(end - start) if lines is None else lines[: end - start])]
    return np.array(names, object)[rows]
