"""Refusing splits whose parts would know of each other."""

from collections.abc import Hashable

import numpy as np

from stoker.columns.action import Step
from stoker.columns.traits import traits_of
from stoker.core.errors import DataError, Refusal
from stoker.core.protocols import describe
from stoker.core.values import Array, Indices
from stoker.dataset.joining.lookup import Lookup
from stoker.dataset.nodes.leaf import Leaf
from stoker.dataset.nodes.node import Node
from stoker.dataset.nodes.pieces import Segments
from stoker.dataset.nodes.rows import Rows
from stoker.dataset.nodes.stepped import Stepped
from stoker.dataset.nodes.union import Union
from stoker.dataset.nodes.windows import Windows
from stoker.dataset.splits.identities import spans_of


def check_no_further_rows(node: Node, method: str) -> None:
    """Refuse to leave rows out after a step that would still read them."""
    if node.askers:
        name = node.askers[0]
        raise Refusal(
            f"{method} cannot follow {name}, which asks for further rows of the dataset: the rows that are left out "
            f"would still be mixed in. Call {method} first, then add {name}."
        )


def check_splittable(node: Node, by_row: bool) -> None:
    """`by_row` says that no column decides which rows stay together."""
    if node.random_steps:
        raise DataError("a split after a random step would augment validation too. Split first, then add the step.")
    if by_row and (any(map(_repeats_rows, node.walk())) or _holds_a_sample_twice(node)):
        raise Refusal(
            "these rows overlap or repeat a sample, so the parts would share data. Pass group= or by=, or split first."
        )
    if any(below.is_within() for below in node.all_of(Lookup)):
        raise Refusal("a split after a lookup among the same samples would put them in both parts. Split first.")
    for below in node.all_of(Stepped):
        if _was_fitted_on(below.step, below):
            raise _fitted_before(below.step)


def check_apart(node: Node, parts: Indices, column: str) -> None:
    """Refuse parts that share a stored sample, although `column` was to keep such rows together."""
    if not any(below.overlapping or isinstance(below, Union) for below in node.walk()):
        return
    uses = _Uses(node, whole=False)
    seen: dict[Hashable, Array] = {}
    for part in range(parts.max() + 1):
        for store, counts in uses.of(parts == part).items():
            if np.any(seen.get(store, False) & (counts > 0)):
                raise Refusal(
                    f"rows that differ in {column!r} overlap or repeat a sample, so the parts would share data. "
                    'Split first, or pass a column that names each file or series, such as group="path".'
                )
            seen[store] = seen.get(store, False) | (counts > 0)


def check_fitted_apart(step: Step, node: Node) -> None:
    """Refuse a step that was fitted on the whole, if `node` comes from a part of a split."""
    if traits_of(step).fitted_on is None:
        return
    if any(below.is_part and _was_fitted_on(step, below.parents[0]) for below in node.walk()):
        raise _fitted_before(step)


def _repeats_rows(node: Node) -> bool:
    return node.overlapping or (isinstance(node, Leaf) and getattr(node.source, "repeats_samples", False))


def _holds_a_sample_twice(node: Node) -> bool:
    """Whether two parts of a union have one in common, as when a rare class is added or a folder read again."""
    if not node.all_of(Union):
        return False
    return any(counts.max(initial=0) > 1 for counts in _Uses(node, whole=True).of(np.ones(node.length)).values())


class _Uses:
    """Counts how often some rows of a dataset hold each stored sample.

    Segments that do not overlap are samples of their own, unless `whole` takes them together for their recording.
    """

    def __init__(self, node: Node, whole: bool) -> None:
        self._node, self._whole = node, whole
        reached = {node}
        #: Each node before its parents.
        self._nodes = []
        for below in reversed(dict.fromkeys(node.walk())):
            if below in reached:
                self._nodes.append(below)
                reached.update(self._parents(below))
        self._spans = spans_of([below for below in self._nodes if not self._parents(below)])
        self._sizes: dict[Hashable, int] = {}
        for _, store, numbers in (span for spans in self._spans.values() for span in spans):
            self._sizes[store] = max(self._sizes.get(store, 0), int(numbers.max(initial=0)) + 1)

    def of(self, chosen: Array) -> dict[Hashable, Array]:
        waiting = {self._node: chosen.astype(np.float64)}
        totals: dict[Hashable, Array] = {store: np.zeros(size) for store, size in self._sizes.items()}
        for node in self._nodes:
            counts = waiting.pop(node)
            for rows, store, numbers in self._spans.get(node, ()):
                np.add.at(totals[store], numbers, counts[rows])
            for number, parent in enumerate(self._parents(node)):
                waiting[parent] = waiting.get(parent, 0) + _in_parent(node, number, counts)
        return totals

    def _parents(self, node: Node) -> tuple[Node, ...]:
        if isinstance(node, Segments) and not (node.overlapping or self._whole):
            return ()
        return node.parents if isinstance(node, Union) else node.parents[:1]


def _in_parent(node: Node, number: int, counts: Array) -> Array:
    """The counts of a node's rows as those of its parent's."""
    length = node.parents[number].length
    if isinstance(node, Union):
        return counts[node.starts[number] : node.starts[number + 1]]
    if isinstance(node, Windows):
        ends = node.starts + node.size + node.horizon
        changes = np.bincount(node.starts, counts, length + 1) - np.bincount(ends, counts, length + 1)
        return np.bincount(node.order, changes.cumsum()[:-1], length)
    if isinstance(node, Segments):
        most = np.zeros(length)
        np.maximum.at(most, node.rows, counts)
        return most
    return np.bincount(node.rows, counts, length) if isinstance(node, Rows) else counts


def _was_fitted_on(step: Step, node: Node) -> bool:
    """Whether the step has learnt from the node's rows, or from rows that they were taken from."""
    mark = traits_of(step).fitted_on
    return mark is not None and any(below.rows_mark is mark or mark in below.folded_marks for below in node.walk())


def _fitted_before(step: Step) -> Refusal:
    return Refusal(
        f"{describe(step)} was fitted on the data before it was split, so it has learnt from the held-out rows too. "
        "Split first, fit on the training part, and give every part that step. "
        "If that is meant, use T.from_json(T.to_json(step))[0] in its place."
    )
