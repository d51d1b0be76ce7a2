"""A hidden column that notes where each image came from, and how the steps have moved it.

It is put under a copy of the dataset's nodes. The user's code, and steps that give no records, never see it: it starts
anew above them, and says why the way back is lost.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from stoker.columns.kinds import Image, Kind
from stoker.columns.objects.affine import matrices
from stoker.columns.records import Record
from stoker.columns.schema import Schema
from stoker.columns.traits import traits_of
from stoker.core.errors import DataError
from stoker.core.protocols import describe
from stoker.core.values import Array, Batch, Indices
from stoker.dataset.cache.cached import Cached
from stoker.dataset.nodes.chains import Relay
from stoker.dataset.nodes.columns import Beside, Renamed, Selected
from stoker.dataset.nodes.leaf import Leaf
from stoker.dataset.nodes.mapping import Map
from stoker.dataset.nodes.node import Draw, Node, Read, Wanted
from stoker.dataset.nodes.rows import Rows
from stoker.dataset.nodes.stepped import Stepped
from stoker.dataset.nodes.union import Union
from stoker.dataset.tracking.origins import has_steps
from stoker.integrations.deep_calls import at_any_depth

ORIGIN = "(origin)"
#: A sample's origin is 16 floats. The matrix takes the original's (x, y, 1) to the image's. Sizes are 0 until a record
#: tells them. `ROW` is the sample's row in the node where its trail starts, and `INDEX` its row in the dataset.
MATRIX, ORIGINAL, SIZE, TRAIL, ROW, INDEX = slice(0, 9), slice(9, 11), slice(11, 13), 13, 14, 15
#: In place of a trail's number: the sample is padding or a substitute, or its size changed without a record.
NOT_REAL, RESIZED = -1, -2


class Trail(NamedTuple):
    """Where the column starts for some of the rows."""

    node: Node
    image: str
    #: What may have moved the pixels before that.
    lost: str | None


@dataclass(frozen=True, repr=False)
class _Origin(Kind):
    def follow_batch(self, values: Any, record: Record) -> Any:
        origins = sized(values, record.before[-2:].T)
        origins[:, MATRIX] = (matrices(record) @ origins[:, MATRIX].reshape(-1, 3, 3)).reshape(-1, 9)
        origins[:, SIZE] = record.after[-2:].T
        return origins


def sized(values: Any, sizes: Array) -> Array:
    """A copy of origins, for images that turn out to have these sizes."""
    origins = np.array(values)
    is_new = origins[:, SIZE.start] == 0
    origins[is_new, ORIGINAL] = origins[is_new, SIZE] = sizes[is_new]
    origins[(origins[:, SIZE] != sizes).any(axis=1), TRAIL] = RESIZED
    return origins


class _Start(Node):
    def __init__(self, parent: Node, image: str, trail: int) -> None:
        super().__init__(parent.length, Schema({**parent.schema, ORIGIN: _Origin(of=image)}, parent.schema), parent)
        self._first = np.array([[*np.eye(3).flat, 0, 0, 0, 0, trail, 0, 0]])

    def reader(self, wanted: Wanted) -> Read:
        read_parent = self.parents[0].reader(wanted and wanted - {ORIGIN})

        def read(rows: Indices, draw: Draw) -> Batch:
            origins = self._first.repeat(len(rows), axis=0)
            origins[:, ROW] = rows
            return {**read_parent(rows, draw), ORIGIN: origins}

        return read if wanted is None or ORIGIN in wanted else read_parent


@at_any_depth
def traced(node: Node, image: str, trails: list[Trail]) -> Node:
    """The same samples and draws, with the column `ORIGIN` for an image. Its trails are added to the list."""
    lost = _obstacle(node, image)
    if lost is None and node.parents and not isinstance(node, Cached):
        below, there = node.column_below(image)
        if isinstance(below.schema.get(there), Image):
            return _rebuilt(node, image, trails)
        lost = next(filter(None, (_obstacle(each, there) for each in below.walk())), None)
    trails.append(Trail(node, image, lost))
    return _Start(node, image, len(trails) - 1)


def _rebuilt(node: Node, image: str, trails: list[Trail]) -> Node:
    if isinstance(node, Union):
        return Union([traced(part, image, trails) for part in node.parents])
    below, there = node.column_below(image)
    parent = traced(below, there, trails)
    match node:
        case Stepped():
            try:
                stepped = Stepped(parent, node.step)
            except DataError:
                # It takes no column that it does not know.
                trails.append(Trail(node, image, describe(node.step)))
                return _Start(node, image, len(trails) - 1)
            stepped.foreseen, stepped.code = node.foreseen, node.code
            return stepped
        case Rows():
            return Rows(parent, node.rows)
        case Beside():
            first, second = node.parents
            return Beside(first, parent) if image in second.schema else Beside(parent, second)
        case Relay():
            return Relay(parent)
        case Renamed():
            return Renamed(parent, node.new_names)
    return Selected(parent, (*node.schema, ORIGIN))


def _obstacle(node: Node, image: str) -> str | None:
    """The name of a node that may move an image's pixels, and gives no record of it."""
    if isinstance(node, Leaf | Rows | Beside | Renamed | Selected | Union):
        return None
    if isinstance(node, Cached):
        return "cache() after a transform" if has_steps(node) else None
    if not isinstance(node, Stepped):
        return type(node).__name__.lower()
    action = node.bound().action
    if isinstance(node.step, Map) and action.reads is not None and image not in action.reads:
        return None
    if action.reads is not None and action.writes is not None and image not in (*action.writes, *action.removes):
        return None
    is_new = node.asks_for_rows or image not in node.parents[0].schema
    return describe(node.step) if is_new or not _gives_records(node.step) else None


def _gives_records(step: Any) -> bool:
    traits = traits_of(step)
    is_built_in = type(step).bind.__module__.startswith("stoker.") and not isinstance(step, Map)
    return is_built_in and not (traits.code or traits.mixes) and all(map(_gives_records, traits.parts))
