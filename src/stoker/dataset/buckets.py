"""Sorting images into buckets of one size each, by their aspect ratios."""

from dataclasses import dataclass

import numpy as np

from stoker.columns.action import Action
from stoker.columns.kinds import Image, Plain
from stoker.columns.pending import Pending
from stoker.columns.schema import Schema
from stoker.core.errors import DataError
from stoker.core.keys import Keys
from stoker.core.values import Array, Batch, evenly_spread
from stoker.dataset.nodes.columns import Beside
from stoker.dataset.nodes.leaf import Leaf
from stoker.dataset.nodes.node import Node
from stoker.dataset.nodes.rows import Rows
from stoker.dataset.nodes.stepped import Stepped
from stoker.dataset.sample import scanned
from stoker.dataset.sources.arrays import Arrays
from stoker.transforms.geometry.aspect import CropToAspect, nearest_sizes

_COMPARED_ROWS = 16


def with_buckets(node: Node, step: CropToAspect) -> Node:
    """Add the column `bucket`: which of its sizes the step will give each image."""
    images = node.schema.named(Image)
    if "image" not in images and len(images) != 1:
        raise DataError(f"bucket needs a column `image`, or just one column of images; the columns are {node.schema}.")
    if "bucket" in node.schema:
        raise DataError(
            "the dataset has a column 'bucket' already. Rename it, or start from the dataset as it was read."
        )
    name = "image" if "image" in images else images[0]
    sizes = _stated_sizes(node)
    if sizes is not None:
        # An earlier crop, or a table that was written for other files, makes the stated sizes useless.
        rows = np.flatnonzero(sizes.all(axis=0))
        rows = rows[evenly_spread(len(rows), _COMPARED_ROWS)]
        stated, found = (
            nearest_sizes(each, step.sizes) for each in (sizes[:, rows], _measured(Rows(node, rows), name))
        )
        sizes = sizes if np.array_equal(stated, found) else None
    buckets = nearest_sizes(_measured(node, name) if sizes is None else sizes, step.sizes)
    return Beside(node, Leaf(Arrays({"bucket": buckets})))


def _stated_sizes(node: Node) -> Array | None:
    sides = [node.stored(side) if side in node.schema else None for side in ("height", "width")]
    are_whole = all(side is not None and side.ndim == 1 and side.dtype.kind in "iu" for side in sides)
    return np.array(sides) if are_whole else None


def _measured(node: Node, name: str) -> Array:
    batches = scanned(Stepped(node, _Measuring(name)), ("size",))
    return np.concatenate([np.empty((0, 2), np.int64), *(batch["size"] for batch in batches)]).T


@dataclass(frozen=True)
class _Measuring:
    """Finds the sizes of a column of images, and decodes none of them."""

    column: str
    __name__ = "bucket"

    def bind(self, schema: Schema) -> Action:
        def run(batch: Batch, keys: Keys) -> Batch:
            return {"size": Pending.around(batch[self.column], False, 2).sizes().T}

        return Action(run, (self.column,), {"size": Plain((2,), "int64")}, deferred=True)
