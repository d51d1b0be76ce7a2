"""Datasets that are built in a loop. Runs of one method are folded, and what stays deep is cut into stretches.

Shallow datasets are left as they were written. Folding keeps the fingerprint, so saved states still load.
"""

import numpy as np

from stoker.dataset.nodes.columns import Beside, Renamed, Selected
from stoker.dataset.nodes.node import Node, Read, Slicer, Wanted
from stoker.dataset.nodes.rows import Rows
from stoker.integrations.deep_calls import at_any_depth

#: A node is folded only into one that is at least this deep, and rows are folded in runs of this many.
_LONG = 8
#: A call may take a dozen frames for each node, and has three quarters of the stack to get to the next `Relay`.
_LONGEST_STRETCH = 32


class Relay(Renamed):
    """Renames nothing. Calls that pass through it find room on the stack for the stretch below."""

    def __init__(self, parent: Node) -> None:
        Node.__init__(self, parent.length, parent.schema, parent)
        self.new_names, self.old_names, self.depth = {}, {}, 0

    @at_any_depth
    def reader(self, wanted: Wanted) -> Read:
        return at_any_depth(self.parents[0].reader(wanted))

    @at_any_depth
    def stamp(self, trusting: bool = False) -> str | None:
        return self.parents[0].stamp(trusting)

    @at_any_depth
    def slicer(self, name: str) -> Slicer | None:
        read = self.parents[0].slicer(name)
        return read and at_any_depth(read)

    stored = at_any_depth(Node.stored)
    stored_at = at_any_depth(Node.stored_at)
    locate = at_any_depth(Node.locate)
    runs = at_any_depth(Node.runs)
    fingerprint = at_any_depth(Node.fingerprint)
    shapes = at_any_depth(Node.shapes)
    notes = at_any_depth(Node.notes)


def relayed(node: Node) -> Node:
    """The node, ready to have another put on it."""
    return Relay(node) if node.depth >= _LONGEST_STRETCH else node


def relays_of(*roots: Node) -> list[Node]:
    """Each `Relay` after those below it. Pickled in this order, none leads further down than one stretch."""
    waiting, seen, found = [(root, False) for root in roots], set(), list[Node]()
    while waiting:
        node, is_done = waiting.pop()
        if is_done:
            found.append(node)
        elif node not in seen:
            seen.add(node)
            waiting += [(node, True)] if isinstance(node, Relay) else []
            waiting += [(parent, False) for parent in node.parents]
    return found


def folded_rows(top: Node) -> Node:
    """The same dataset, with a long run of subsets at its top as one."""
    run, below = [], top
    while type(below) is Rows and below.is_choice and not (below.is_part or below.note):
        run.append(below)
        below = below.parents[0]
    # Windows look for gaps in the order that the rows had before any was left out, so that sorting has to stay.
    while any(node.loses_rows for node in run) and not run[-1].loses_rows:
        below = run.pop()
    if len(run) < _LONG:
        return top
    rows, left_out = run[-1].rows, run[-1].left_out
    for node in reversed(run[:-1]):
        rows, left_out = rows[node.rows], (*left_out, np.delete(rows, node.rows))
    folded = Rows(below, rows, is_choice=True)
    folded.left_out = left_out
    folded.rows_mark, folded.overlapping = top.rows_mark, any(node.overlapping for node in run)
    folded.folded_marks = sum(((*node.folded_marks, node.rows_mark) for node in run), ())
    folded.digests = sum((node.digests for node in reversed(run)), ())
    return folded


def selected(parent: Node, names: tuple[str, ...]) -> Node:
    node = Selected(parent, names)
    if type(parent) is Selected and parent.depth >= _LONG:
        node.parents, node.depth = parent.parents, parent.depth
    return node


def renamed(parent: Node, new_names: dict[str, str]) -> Node:
    node = Renamed(parent, new_names)
    # A name that is taken in between also hides an unknown column of that name.
    if type(parent) is Renamed and parent.depth >= _LONG and not parent.schema.open:
        both = {old: new_names.get(between, between) for old, between in parent.new_names.items()}
        both |= {old: new for old, new in new_names.items() if old not in parent.old_names}
        node.parents, node.depth = parent.parents, parent.depth
        node.new_names, node.old_names = both, {new: old for old, new in both.items()}
    return node


def with_given(first: Node, second: Node) -> Node:
    """`second` holds the columns of `with_columns`. Earlier ones join them in pairs, and those replaced are let go."""
    node = Beside(first, second)
    node.is_given = True
    while isinstance(first, Beside) and first.is_given and first.depth >= _LONG:
        below, earlier = first.parents
        # Export has to see that a column was replaced, so its first values stay.
        is_first = any(name in second.schema and name not in below.schema for name in earlier.schema)
        if is_first or len(earlier.schema) > len(second.schema):
            break
        if all(name in second.schema for name in earlier.schema):
            names = tuple(dict.fromkeys([*earlier.schema, *second.schema]))
            second = second if names == tuple(second.schema) else selected(second, names)
        else:
            second = relayed(Beside(earlier, second))
        node.digests = first.added_digests() + node.added_digests()
        first = below
        node.parents, node.depth = (first, second), 1 + max(first.depth, second.depth)
    return node
