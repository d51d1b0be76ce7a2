"""A copy of a dataset's nodes, with the column `ORIGIN` under them.

It starts anew above a node that gives no record of how it moves pixels, and says why the way back is lost.
"""

from collections.abc import Callable
from contextlib import suppress
from itertools import starmap
from typing import Any, NamedTuple

import numpy as np

from stoker.columns.kinds import Image
from stoker.columns.objects.kinds import Boxes
from stoker.columns.schema import Schema
from stoker.columns.traits import traits_of
from stoker.core.errors import DataError
from stoker.core.protocols import describe
from stoker.core.values import Batch, Indices
from stoker.dataset.cache.cached import Cached
from stoker.dataset.nodes.casting import Declare
from stoker.dataset.nodes.chains import Relay
from stoker.dataset.nodes.columns import Beside, Renamed, Selected
from stoker.dataset.nodes.mapping import Map
from stoker.dataset.nodes.node import Draw, Node, Read, Wanted
from stoker.dataset.nodes.patches import Patches
from stoker.dataset.nodes.rows import Rows
from stoker.dataset.nodes.stepped import Stepped
from stoker.dataset.nodes.union import Union
from stoker.dataset.tracking.origins import has_steps
from stoker.integrations.deep_calls import at_any_depth
from stoker.loading.detection.origins import ORIGIN, ROW, Origin
from stoker.loading.detection.watching import watched


class Trail(NamedTuple):
    """Where the column starts for some of the rows."""

    node: Node
    image: str
    #: What may have moved the pixels before that.
    lost: str | None


class _Start(Node):
    def __init__(self, parent: Node, image: str, trail: int) -> None:
        super().__init__(parent.length, Schema({**parent.schema, ORIGIN: Origin(of=image)}, parent.schema), parent)
        self._first = np.array([[*np.eye(3).flat, 0, 0, 0, 0, trail, 0, 0, 0]])

    def reader(self, wanted: Wanted) -> Read:
        read_parent = self.parents[0].reader(wanted and wanted - {ORIGIN})

        def read(rows: Indices, draw: Draw) -> Batch:
            origins = self._first.repeat(len(rows), axis=0)
            origins[:, ROW] = rows
            return {**read_parent(rows, draw), ORIGIN: origins}

        return read if wanted is None or ORIGIN in wanted else read_parent


@at_any_depth
def traced(node: Node, image: str, trails: list[Trail], still: bool = False) -> Node:
    """The same samples and draws, with the column `ORIGIN` for an image. Its trails are added to the list.

    If `still`, the transforms of images and boxes are left out.
    """
    below, there = node.column_below(image) if has_steps(node) else (node, "")
    if isinstance(below.schema.get(there), Image):
        # A step may take no column that it does not know.
        with suppress(DataError):
            if (rebuilt := _rebuilt(node, image, lambda part: traced(part, there, trails, still), still)) is not None:
                return rebuilt
    trails.append(Trail(node, image, _mover(node, image)))
    return _Start(node, image, len(trails) - 1)


def _rebuilt(node: Any, image: str, trace: Callable[[Node], Node], still: bool) -> Node | None:
    # Subclasses do more than their bases, as patches cut the images and a pair turns with its photo.
    kind, below = type(node), node.column_below(image)[0]
    if kind is Stepped:
        # What a map does is not known, and it may make the labels.
        is_known = node.bound().action.writes is not None
        if still and is_known and any(_writes(node, name) for name in below.schema.named(Image, Boxes)):
            return trace(below)
        is_plain = not _writes(node, image) or (not node.asks_for_rows and _gives_records(node.step))
        if (step := watched(node.step, below.schema, image) or (node.step if is_plain else None)) is None:
            return None
        stepped = Stepped(trace(below), step)
        stepped.foreseen, stepped.code = node.foreseen, node.code
        return stepped
    makers: dict[type, Callable[[], Node]] = {
        Union: lambda: Union(list(map(trace, node.parents))),
        Beside: lambda: kind(*[trace(part) if part is below else part for part in node.parents]),
        Rows: lambda: Rows(trace(below), node.rows),
        Relay: lambda: Relay(trace(below)),
        Renamed: lambda: Renamed(trace(below), node.new_names),
        Selected: lambda: Selected(trace(below), (*node.schema, ORIGIN)),
    }
    return makers[kind]() if kind in makers else None


@at_any_depth
def _mover(node: Node, image: str) -> str | None:
    """The name of the last thing that may have moved an image's pixels."""
    if isinstance(node, Patches):
        return "patches"
    if isinstance(node, Stepped) and _writes(node, image):
        return describe(node.step)
    if not node.parents or image not in node.schema:
        return None
    below = [(part, image) for part in node.parents] if isinstance(node, Union) else [node.column_below(image)]
    found = next(filter(None, starmap(_mover, below)), None)
    return found and (f"cache() after {found}" if isinstance(node, Cached) else found)


def _writes(node: Stepped, name: str) -> bool:
    """Whether a step may change a column. A cast only says what it is."""
    action = node.bound().action
    if action.writes is None:
        return not isinstance(node.step, Map) or action.reads is None or name in action.reads
    return name in (*action.writes, *action.removes) and not isinstance(node.step, Declare)


def _gives_records(step: Any) -> bool:
    traits = traits_of(step)
    is_built_in = type(step).bind.__module__.startswith("stoker.") and not isinstance(step, Map)
    return is_built_in and not (traits.code or traits.mixes) and all(map(_gives_records, traits.parts))
