"""A dataset's objects as they are written, before a reader or a cast has clipped, dropped or refused any."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from stoker.columns.deferred import realized
from stoker.columns.objects.conforming import conformed
from stoker.columns.objects.groups import Group
from stoker.columns.objects.kinds import Boxes, Objects
from stoker.columns.objects.labels import label_column
from stoker.columns.pending import Pending
from stoker.core.values import Array, Batch, Indices
from stoker.dataset.dataset import Dataset
from stoker.dataset.joining.lookup import Lookup
from stoker.dataset.nodes.leaf import Leaf
from stoker.dataset.nodes.node import Node
from stoker.dataset.nodes.object_casting import DeclareObjects
from stoker.dataset.nodes.rows import Rows
from stoker.dataset.nodes.union import Union
from stoker.dataset.tracking.origins import has_steps
from stoker.doctor.data.checks.text import categories
from stoker.doctor.data.objects.formats import Witness
from stoker.doctor.data.objects.witnesses import witnesses
from stoker.doctor.data.opening.calls import Call
from stoker.doctor.data.part import MOST_LISTED
from stoker.doctor.data.scanning.reading import visit
from stoker.doctor.data.scanning.scan import Scan
from stoker.integrations.deep_calls import at_any_depth
from stoker.readers.annotated.annotations import members
from stoker.readers.annotated.source import Annotated


@dataclass(frozen=True, eq=False)
class Written:
    """The objects that one reader or one cast gives, with a value for each."""

    #: The row of its picture.
    rows: Indices
    #: Its four numbers, in the format of `kind`. None if the objects have no boxes.
    numbers: Array | None
    kind: Boxes
    #: The width and height of the picture that they count in, which are infinite where they are not known.
    sides: Array
    #: Its number among `names`, or -1.
    codes: Indices
    names: Sequence[Any]
    place: Callable[[int], str]
    source: Annotated | None = None
    outlines: Witness | None = None
    areas: Witness | None = None

    def places(self, objects: Indices) -> list[str]:
        return list(map(self.place, objects[:MOST_LISTED].tolist()))


class _Start(NamedTuple):
    """Where a column becomes objects: its node and name there, and some of the dataset's rows with theirs there."""

    node: Node
    name: str
    rows: Indices
    own: Indices


def written_objects(scan: Scan, data: Dataset, group: Group) -> Iterator[Written]:
    """All those of annotation files, which are in memory, and of other datasets those of the rows that were scanned."""
    rows, seen = np.arange(len(data)), scan.columns.get(group.image)
    sides = np.zeros((len(data), 2)) if seen is None else seen.sizes[:, 1::-1].astype(np.float64)
    for start in _starts(data.tree.root, group.anchor, rows, rows):
        if isinstance(source := getattr(start.node, "source", None), Annotated):
            yield _of_files(source, start, sides[start.rows], scan.part.call)
        elif (read := np.isin(start.rows, scan.rows)).any():
            yield _of_columns(scan, data, group, start._replace(rows=start.rows[read], own=start.own[read]), sides)


@at_any_depth
def _starts(node: Node, name: str, rows: Indices, own: Indices) -> list[_Start]:
    if isinstance(node, Rows):
        return _starts(node.parents[0], name, rows, node.rows[own])
    if isinstance(node, Union):
        parts = zip(*node.parts_of(own), strict=True)
        return [s for n, at in parts for s in _starts(node.parents[n], name, rows[at], own[at] - node.starts[n])]
    if node.parents and node.same_rows:
        below, there = node.column_below(name)
        is_looked_up = isinstance(node, Lookup) and below is not node.parents[0]
        # A source of the user's is cast to the kinds that it names.
        is_cast = isinstance(below, Leaf) and not isinstance(below.source, Annotated) and _cast_of(node, name)
        if isinstance(below.schema.get(there), Objects) and not is_cast and not is_looked_up:
            return _starts(below, there, rows, own)
    return [_Start(node, name, rows, own)]


def _cast_of(node: Node, name: str) -> Objects | None:
    step = getattr(node, "step", None)
    return step.kind if isinstance(step, DeclareObjects) and step.column == name else None


def _of_files(source: Annotated, start: _Start, found: Array, call: Call | None) -> Written:
    own, is_coco = source.annotations, "image_id" in source.annotations.per_picture
    objects, counts = members(own.starts, start.own)
    boxes, known = own.boxes[objects].astype(np.float64), found.all(axis=1, keepdims=True)
    low, extent = boxes[:, :2], boxes[:, 2:] - boxes[:, :2]
    if own.sizes is None:
        kind, numbers = Boxes("cxcywh", normalized=True), np.hstack([low + extent / 2, extent])
        sides = np.where(known, found, found.max(axis=0, initial=1))
    else:
        kind, numbers = (Boxes("xywh"), np.hstack([low, extent])) if is_coco else (Boxes(), boxes)
        stated = own.sizes[start.own, ::-1]
        # Where it is open which of two sizes is right, a box is outside only if it fits neither.
        holds = (stated == found[:, ::-1]).all(axis=1, keepdims=True) | bool(source.viewing.resized)
        sides = np.where(holds & (stated > 0), stated, np.maximum(stated, found))
    sides = np.where(sides > 0, sides, np.inf).repeat(counts, axis=0)
    rows, labels = start.rows.repeat(counts), own.labels[objects]
    others = witnesses(own, objects, call) if is_coco else ()
    return Written(
        rows, numbers, kind, sides, labels, own.classes, lambda at: source.place_of(objects[at]), source, *others
    )


def _of_columns(scan: Scan, data: Dataset, group: Group, start: _Start, sides: Array) -> Written:
    cast, has_boxes = _cast_of(start.node, start.name), isinstance(group.kinds[group.anchor], Boxes)
    stored = start._replace(node=start.node.parents[0]) if cast and has_boxes else start
    cells = _cells(stored, lambda values: conformed(start.name, Boxes(), values) if has_boxes else _blanks(values))
    if has_steps(start.node):
        # The user's code may have resized the pictures before it made their boxes.
        sides = np.zeros_like(sides)
        for row, size in _cells(stored._replace(name=group.image), lambda v: Pending.around(v).sizes().T).items():
            sides[row] = size[::-1]
    rows, counts = np.array(list(cells), np.int64), list(map(len, cells.values()))
    labels: dict[int, Any] = {}
    if label := label_column(group):
        for each in _starts(data.tree.root, label, rows, rows):
            labels |= _cells(each, list)
    fitting = (
        own if len(own := labels.get(row, ())) == len(cell) else [None] * len(cell) for row, cell in cells.items()
    )
    values = [value for own in fitting for value in (own.tolist() if isinstance(own, np.ndarray) else own)]
    names, codes = categories(
        np.fromiter((v if isinstance(v, str | int) else None for v in values), object, len(values))
    )
    classes = (group.kinds[label].classes if label else None) or ()
    names = [classes[name] if isinstance(name, int) and 0 <= name < len(classes) else name for name in names]
    numbers = np.concatenate([np.empty((0, 4)), *cells.values()]) if has_boxes else None
    rows = rows.repeat(counts)
    firsts = np.repeat(np.cumsum([0, *counts])[:-1], counts)

    def place(at: int) -> str:
        return f"{scan.part.place(int(rows[at]))}, object {at - firsts[at] + 1}"

    kind = cast if isinstance(cast, Boxes) else Boxes()
    return Written(rows, numbers, kind, np.where(sides > 0, sides, np.inf)[rows], codes, names, place)


def _blanks(values: Any) -> list[range]:
    return [range(len(value)) for value in realized(values)]


def _cells(start: _Start, convert: Callable[[Any], Any]) -> dict[int, Any]:
    """By the dataset's row. Those that fail are left out, and reported from the dataset itself."""
    cells: dict[int, Any] = {}

    def task(rows: Indices, batch: Batch) -> int:
        cells.update(zip(rows.tolist(), convert(batch[start.name]), strict=True))
        return 0

    visit(Dataset(start.node), [start.name], np.unique(start.own), task, "Reading objects")
    return {row: cells[own] for row, own in zip(start.rows.tolist(), start.own.tolist(), strict=True) if own in cells}
