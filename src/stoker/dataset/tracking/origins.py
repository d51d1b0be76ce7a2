"""Seeing past a dataset's steps, to the data as it is stored and the files that hold it."""

from collections.abc import Callable

import numpy as np

from stoker.core.errors import DataError
from stoker.core.values import Indices
from stoker.dataset.cache.cached import Cached
from stoker.dataset.joining.lookup import Lookup
from stoker.dataset.nodes.casting import Declare
from stoker.dataset.nodes.chains import Relay
from stoker.dataset.nodes.columns import Beside, Renamed, Selected
from stoker.dataset.nodes.leaf import Leaf
from stoker.dataset.nodes.node import Node
from stoker.dataset.nodes.rows import Rows
from stoker.dataset.nodes.stepped import Stepped
from stoker.dataset.nodes.union import Union
from stoker.integrations.deep_calls import at_any_depth


def has_steps(node: Node) -> bool:
    """Whether any step but a cast is applied."""
    return any(_is_step(each) for each in node.walk())


@at_any_depth
def unstepped(node: Node) -> Node:
    """The same rows without steps, which would hide duplicates and odd sizes. Casts stay."""
    if not (has_steps(node) or node.all_of(Cached)):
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
            case Lookup():
                return Lookup(first, parents[1], node.rows)
            case Union():
                return Union(parents)
            case Selected():
                return Selected(first, tuple(node.schema))
            case Relay():
                return Relay(first)
            case Renamed():
                return Renamed(first, {old: new for old, new in node.new_names.items() if old in first.schema})
    except DataError:
        # It needs a column that a step made.
        return first if len(parents) == 1 else node
    return node


@at_any_depth
def origins(node: Node, column: str, rows: Indices) -> list[tuple[object, Indices, Indices]]:
    """Each source that a column's rows come from, with their places among `rows` and their rows there."""
    match node:
        case Leaf():
            return [(node.source, np.arange(len(rows)), rows)]
        case Rows():
            return origins(node.parents[0], column, node.rows[rows])
        case Beside() | Renamed() | Selected() | Stepped():
            return origins(*node.column_below(column), rows)
        case Lookup() if column not in node.parents[1].schema:
            return origins(node.parents[0], column, rows)
        case Union():
            return [
                (source, slots[among], own)
                for owner, slots in zip(*node.parts_of(rows), strict=True)
                for source, among, own in origins(node.parents[owner], column, rows[slots] - node.starts[owner])
            ]
    return []


def source_numbers(node: Node) -> Indices:
    """A number for the source of each row."""
    numbers: dict[object, int] = {}
    return _carried_up(node, lambda below: np.full(below.length, numbers.setdefault(below.rows_mark, len(numbers))))


def recordings_of(node: Node) -> Indices | None:
    """A number for the recording that each row was cut from, without gaps; None if every row is one of its own."""
    if all(below.cut_from is None for below in node.walk()):
        return None
    known: dict[Node, Indices] = {}

    def numbered(below: Node) -> Indices:
        if below.cut_from is not None:
            return _carried_up(below.parents[0], numbered)[below.cut_from]
        return known.setdefault(below, sum(map(len, known.values())) + np.arange(below.length))

    found, codes = np.unique(_carried_up(node, numbered), return_inverse=True)
    return codes if len(found) < node.length else None


@at_any_depth
def _carried_up(node: Node, numbered: Callable[[Node], Indices]) -> Indices:
    """Each row's number, from those that `numbered` gives to the rows of a source or of windows."""
    if isinstance(node, Union):
        return np.concatenate([_carried_up(part, numbered) for part in node.parents])
    if isinstance(node, Rows):
        return _carried_up(node.parents[0], numbered)[node.rows]
    return _carried_up(node.parents[0], numbered) if node.same_rows and node.parents else numbered(node)


def _is_step(node: Node) -> bool:
    return isinstance(node, Stepped) and not isinstance(node.step, Declare)
