"""Plain columns with an item for each object, which have to lose it when the object goes."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from stoker.columns.action import Step
from stoker.columns.kinds import Kind
from stoker.columns.objects.conforming import items_of
from stoker.columns.objects.groups import groups_of
from stoker.columns.objects.kinds import Objects, PerObject
from stoker.columns.objects.uncast import cast_call, is_undeclared
from stoker.core.errors import DataError, Refusal
from stoker.core.protocols import describe
from stoker.core.values import evenly_spread, is_missing
from stoker.dataset.nodes.casting import Declare
from stoker.dataset.nodes.columns import Beside
from stoker.dataset.nodes.node import Node
from stoker.dataset.nodes.object_casting import DeclareObjects
from stoker.dataset.nodes.rows import Rows
from stoker.dataset.nodes.stepped import Stepped
from stoker.dataset.sample import scanned

_ROWS_SEEN = 12


def ready_for(step: Step, node: Node) -> Node:
    """The dataset, with its loose lists cast to `PerObject` if the step may drop objects.

    Lists count if their lengths vary just as the number of objects does, in some rows. A later row that shows
    otherwise is refused when it is read.
    """
    schema = node.schema
    if isinstance(step, Declare) or not schema.named(Objects) or not type(step).__module__.startswith("stoker."):
        return node
    loose = [name for name, kind in schema.items() if is_undeclared(kind) and (kind.shape != () or kind.dtype == "str")]
    action = step.bind(schema) if loose or schema.open else None
    moved = action.writes if action and (action.guides or action.random) else None
    anchors = [group.anchor for group in groups_of(schema) if group.anchor in moved] if moved else []
    # Only running the user's code shows which columns it adds.
    rows = _some_rows(node, () if schema.open else loose) if anchors else {}
    lists = {name: cells for name, cells in rows.items() if is_undeclared(schema.kind(name)) and _lengths(cells)}
    if lists and not schema.open:
        rows = _some_rows(node, anchors)
    for name, cells in lists.items():
        lengths = _lengths(cells)
        owners = [anchor for anchor in anchors if list(map(len, rows.get(anchor, ()))) == lengths]
        # The column that a join was on only repeats the file's name.
        is_sure = len(set(lengths or ())) > 1 or any(join.on == name for join in node.all_of(Beside))
        if is_sure and len(owners) == 1 and not any(isinstance(cell, str) for cell in cells):
            node = Stepped(node, DeclareObjects(name, _typed(PerObject(of=owners[0]), cells)))
        elif owners:
            raise Refusal(
                f"{describe(step)} may drop objects from {owners[0]!r}, and {name!r} seems to have an item for each. "
                f"If it has, declare it with {cast_call(name, 'PerObject()')}. If not, say so with "
                f"{cast_call(name, 'Plain()')}, or drop it with select."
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
    return _typed(kind, _some_rows(node, [name]).get(name, []))


def _typed(kind: PerObject, cells: list[Any]) -> PerObject:
    items = [item for cell in cells for item in items_of(cell) if not is_missing(item)]
    if items and all(isinstance(item, str) for item in items):
        return replace(kind, dtype="str")
    with suppress(ValueError):
        if np.array(items).dtype != object:
            return kind
    return replace(kind, dtype="object")


def _some_rows(node: Node, names: Any) -> dict[str, list[Any]]:
    found: dict[str, list[Any]] = {}
    for row in evenly_spread(node.length, _ROWS_SEEN):
        # A row that fails is reported when a batch needs it.
        with suppress(DataError):
            for name, values in next(scanned(Rows(node, row[None]), tuple(names))).items():
                found.setdefault(name, []).append(values[0])
    return found


def _lengths(cells: list[Any]) -> list[int] | None:
    """None unless they are lists, with some items. A single value is the image's own."""
    lists = list(map(items_of, cells))
    are_single = any(len(items) == 1 and items[0] is cell for items, cell in zip(lists, cells, strict=True))
    return None if are_single or not any(map(len, lists)) else list(map(len, lists))
