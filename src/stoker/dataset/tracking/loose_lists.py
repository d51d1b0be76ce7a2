"""Plain columns with an item for each object, which have to lose it when the object goes."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from stoker.columns.action import Step
from stoker.columns.kinds import Kind
from stoker.columns.objects.conforming import items_of
from stoker.columns.objects.groups import groups_of
from stoker.columns.objects.kinds import Objects, PerObject
from stoker.columns.objects.uncast import cast_call, is_like_boxes, kind_seen, may_be_per_object
from stoker.columns.pairs.apart import bound_to
from stoker.core.errors import DataError, Refusal
from stoker.core.protocols import describe
from stoker.core.values import Batch, evenly_spread, is_missing
from stoker.dataset.nodes.casting import Declare
from stoker.dataset.nodes.columns import Beside
from stoker.dataset.nodes.node import Node
from stoker.dataset.nodes.object_casting import DeclareObjects
from stoker.dataset.nodes.rows import Rows
from stoker.dataset.nodes.stepped import Stepped
from stoker.dataset.sample import scanned

#: More rows are read only where fewer leave a doubt, as when most images have no object, or one.
_FEW_ROWS, _MORE_ROWS = 12, 200
_PLACES = re.compile(r"(.*[/.]|gt_)?((key_?)?points|kpts|landmarks|joints|masks|polygons|segmentations?|rles?)", re.I)


def ready_for(step: Step, node: Node, count: int = _FEW_ROWS) -> Node:
    """The dataset, with its loose lists cast to `PerObject` if the step may drop objects.

    Lists count if their lengths vary just as the number of objects does, in `count` rows. A later row that shows
    otherwise is refused when it is read.
    """
    schema = node.schema
    if isinstance(step, Declare) or not schema.named(Objects) or not type(step).__module__.startswith("stoker."):
        return node
    loose = [n for n, kind in schema.items() if may_be_per_object(kind) and (kind.shape != () or kind.dtype == "str")]
    action = bound_to(step, schema) if loose or schema.open else None
    moved = action.writes if action and (action.guides or action.random) else None
    anchors = [group.anchor for group in groups_of(schema) if group.anchor in moved] if moved else []
    # Only running the user's code shows which columns it adds.
    rows = _some_rows(node, () if schema.open else loose, count) if anchors else []
    names = [name for name in (rows[0] if rows else ()) if may_be_per_object(schema.kind(name))]
    names = [name for name in names if _are_lists([row[name] for row in rows])]
    if names and not schema.open:
        rows = _some_rows(node, [*names, *anchors], count)
    for name in names:
        cells = [row[name] for row in rows]
        pairs = {anchor: [(len(row[anchor]), len(items_of(row[name]))) for row in rows] for anchor in anchors}
        # A table may have rows for an image without objects.
        if not (owners := [anchor for anchor in anchors if all(due in (0, has) for due, has in pairs[anchor])]):
            continue
        is_placed = _PLACES.fullmatch(name) or is_like_boxes(name, kind_seen(cells))
        # The column that a join was on only repeats the file's name.
        varies = len({due for due, has in pairs[owners[0]] if due == has}) > 1
        is_sure = (varies or any(join.on == name for join in node.all_of(Beside))) and len(owners) == 1
        if is_sure and not is_placed and not any(isinstance(cell, str) for cell in cells):
            node = Stepped(node, DeclareObjects(name, _typed(PerObject(of=owners[0]), cells)))
        elif not is_sure and count < min(_MORE_ROWS, node.length):
            return ready_for(step, node, _MORE_ROWS)
        elif any(due for due, _ in pairs[owners[0]]) or node.length > count:
            kind = "PerObject(classes=[...])" if _typed(PerObject(), cells).dtype == "str" else "PerObject()"
            cast = "cast, as Boxes, Keypoints or ObjectMasks" if is_placed else cast_call(name, kind)
            raise Refusal(
                f"{describe(step)} may change the objects in {owners[0]!r}, and {name!r} seems to have an item for "
                f"each. If it has, declare it with {cast}. If not, say so with {cast_call(name, 'Plain()')}, "
                "or drop it with select."
            )
    return node


def with_type_seen(node: Node, name: str, kind: Kind) -> Kind:
    """The kind to cast a column to. Whether objects have text decides how they are batched, so it must be known."""
    old = node.schema.kind(name)
    is_known = (
        old.dtype and (old.dtype, old.shape) != ("str", ()) and (isinstance(old, Objects) or not node.schema.stale)
    )
    if not isinstance(kind, PerObject) or kind.dtype or kind.classes or is_known:
        return kind
    return _typed(kind, [row[name] for row in _some_rows(node, [name], _FEW_ROWS)])


def _typed(kind: PerObject, cells: list[Any]) -> PerObject:
    items = [item for cell in cells for item in items_of(cell) if not is_missing(item)]
    if items and all(isinstance(item, str) for item in items):
        return replace(kind, dtype="str")
    with suppress(ValueError):
        if np.array(items).dtype != object:
            return kind
    return replace(kind, dtype="object")


def _some_rows(node: Node, names: Sequence[str], count: int) -> list[Batch]:
    found = []
    for row in evenly_spread(node.length, count):
        # A row that fails is reported when a batch needs it.
        with suppress(DataError):
            batch = next(scanned(Rows(node, row[None]), tuple(names)))
            found.append({name: values[0] for name, values in batch.items()})
    return found


def _are_lists(cells: list[Any]) -> bool:
    """A single value is the image's own."""
    given = [cell for cell in cells if not is_missing(cell) and not (isinstance(cell, str) and not cell.strip())]
    return not any(len(items := items_of(cell)) == 1 and items[0] is cell for cell in given)
