"""Which rows were cut from one recording."""

import numpy as np

from stoker.core.values import Indices
from stoker.dataset.nodes.node import Node
from stoker.dataset.nodes.rows import Rows
from stoker.dataset.nodes.union import Union


def recordings_of(node: Node) -> Indices | None:
    """A number for each row's recording, without gaps; None if every row is one of its own."""
    if all(below.cut_from is None for below in node.walk()):
        return None
    found, codes = np.unique(_numbers(node, {}), return_inverse=True)
    return codes if len(found) < node.length else None


def _numbers(node: Node, known: dict[Node, Indices]) -> Indices:
    if node not in known:
        known[node] = _found(node, known)
    return known[node]


def _found(node: Node, known: dict[Node, Indices]) -> Indices:
    if isinstance(node, Union):
        return np.concatenate([_numbers(part, known) for part in node.parents])
    if node.cut_from is not None:
        return _numbers(node.parents[0], known)[node.cut_from]
    if isinstance(node, Rows):
        return _numbers(node.parents[0], known)[node.rows]
    if node.same_rows and node.parents:
        return _numbers(node.parents[0], known)
    return sum(map(len, known.values())) + np.arange(node.length)
