"""Seeing past a dataset's steps, to the data as it is stored and the files that hold it."""

from collections.abc import Iterator

import numpy as np

from stoker.core.errors import DataError
from stoker.core.values import Indices
from stoker.dataset.cache.cached import Cached
from stoker.dataset.nodes.casting import Declare
from stoker.dataset.nodes.columns import Beside, Renamed, Selected
from stoker.dataset.nodes.leaf import Leaf
from stoker.dataset.nodes.node import Node
from stoker.dataset.nodes.rows import Rows
from stoker.dataset.nodes.stepped import Stepped
from stoker.dataset.nodes.union import Union


def has_steps(node: Node) -> bool:
    """Whether any step but a cast is applied."""
    return any(_is_step(each) for each in node.walk())


def unstepped(node: Node) -> Node:
    """The same rows without steps, which would hide duplicates and odd sizes. Casts stay."""
    if not any(_is_step(each) or isinstance(each, Cached) for each in node.walk()):
        return node
    parents = [unstepped(parent) for parent in node.parents]
    first = parents[0]
    if _is_step(node) or isinstance(node, Cached):
        return first
    try:
        match node:
            case Stepped():
                return Stepped(first, node.step)
            case Rows():
                rows = Rows(first, node.rows, node.note)
                rows.overlapping = node.overlapping
                return rows
            case Beside():
                return Beside(first, parents[1])
            case Union():
                return Union(parents)
            case Selected():
                return Selected(first, tuple(node.schema))
            case Renamed():
                return Renamed(first, {old: new for old, new in node.new_names.items() if old in first.schema})
    except DataError:
        # It needs a column that a step made.
        return first if len(parents) == 1 else node
    return node


def origins(node: Node, column: str, rows: Indices) -> Iterator[tuple[object, Indices, Indices]]:
    """Each source that a column's rows come from, with their places among `rows` and their rows there."""
    match node:
        case Leaf():
            yield node.source, np.arange(len(rows)), rows
        case Rows():
            yield from origins(node.parents[0], column, node.rows[rows])
        case Beside() | Renamed() | Selected() | Stepped():
            yield from origins(*column_below(node, column), rows)
        case Union():
            for owner, slots in zip(*node.parts_of(rows), strict=True):
                for source, among, own in origins(node.parents[owner], column, rows[slots] - node.starts[owner]):
                    yield source, slots[among], own


def column_below(node: Node, name: str) -> tuple[Node, str]:
    """The parent that a node has a column from, and its name there. Of a union's parts it is the first."""
    if isinstance(node, Beside):
        return node.parents[name in node.parents[1].schema], name
    return node.parents[0], node.old_names.get(name, name) if isinstance(node, Renamed) else name


def _is_step(node: Node) -> bool:
    return isinstance(node, Stepped) and not isinstance(node.step, Declare)
