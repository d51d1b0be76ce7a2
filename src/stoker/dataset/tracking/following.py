"""A cheap column as batches hold it, after the steps that change it, found without reading the heavy columns.

Orders, splits, filters and windows choose rows by such a column. The dataset's tree is copied with stand-ins for its
sources and steps, so that every other node arranges these values just as it arranges the stored ones.
"""

import copy
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from stoker.columns.kinds import Sequence
from stoker.columns.objects.kinds import Objects
from stoker.core.classes import codes_of
from stoker.core.errors import DataError, Refusal
from stoker.core.values import Array, Batch, Indices
from stoker.dataset.cache.cached import Cached
from stoker.dataset.joining.lookup import Lookup
from stoker.dataset.nodes.casting import Declare
from stoker.dataset.nodes.chains import Relay
from stoker.dataset.nodes.columns import Beside, Renamed
from stoker.dataset.nodes.leaf import Leaf
from stoker.dataset.nodes.node import Draw, Node, Read, Wanted
from stoker.dataset.nodes.stepped import Stepped
from stoker.dataset.sources.arrays import taker
from stoker.dataset.tracking.step_trial import Trial, Use, Verdict
from stoker.integrations.deep_calls import at_any_depth

_FEW_ROWS = 256
_WINDOWS_AT_ONCE = 4096


class Followed(NamedTuple):
    """A column after the steps."""

    values: Array
    #: The same dataset, which refuses a batch in which the user's code turns out to give other values.
    node: Node
    #: The steps have changed which rows agree in it.
    regrouped: bool = False


def followed(node: Node, name: str, use: Use = "values") -> Followed:
    """A column after the steps. `use` says what it is for, and so how exact it has to be."""
    node.schema.kind(name)
    if not node.step_counts:
        return Followed(at_hand(node.stored(name), name), node)
    follower = Follower(use)
    return Followed(at_hand(follower.light(node).stored(name), name), follower.checked(node))


def followed_extremes(node: Node, name: str) -> Followed:
    """`followed`, with only the least and greatest of each row's numbers or times, since windows repeat them all."""
    if not node.schema.kind(name).shape:
        return followed(node, name)
    follower = Follower("values")
    light, pieces = follower.light(node), []
    for rows in np.array_split(np.arange(node.length), node.length // _WINDOWS_AT_ONCE + 1):
        values = at_hand(light.stored_at(name, rows), name)
        if values.dtype.kind not in "iufmM" or values.ndim != 2 or not values.size:
            return followed(node, name)
        pieces.append(np.stack([values.min(axis=1), values.max(axis=1)], axis=1))
    return Followed(np.concatenate(pieces), follower.checked(node))


def followed_groups(node: Node, name: str) -> Followed:
    """A column of classes or groups. Steps that only rename them change no split and no order."""
    if isinstance(node.schema.get(name), Objects):
        raise Refusal(
            f"column {name!r} has a value for each object, and one for each sample is needed here. Add such a "
            "column with with_columns. To draw images with rare classes more often, give Weighted a column of weights."
        )
    found = followed(node, name, "classes")
    if not node.step_counts:
        return found
    stored = node.stored(name)
    with suppress(DataError):
        if stored is not None and _same_groups(stored, found.values):
            return found._replace(values=at_hand(stored, name))
    return found._replace(regrouped=True)


@at_any_depth
def keeps_its_classes(node: Node, name: str) -> bool:
    """Whether a column's numbers still stand for the class names in its kind.

    Code that corrects or blurs some labels leaves them so. Code that moves most of any class does not.
    """
    if not node.schema.stale:
        return True
    match node:
        case Stepped(step=Declare(column=column, kind=kind)) if column == name and kind.classes:
            return True
        case Stepped() if node.is_users:
            with suppress(DataError, TypeError):
                if Trial(node, Follower("classes").light(node.parents[0]), "classes").kept_share(name) <= 0.5:
                    return False
        case Renamed() | Beside() | Lookup():
            parent, there = node.column_below(name)
            return there not in parent.schema or keeps_its_classes(parent, there)
    return all(keeps_its_classes(parent, name) for parent in node.parents if name in parent.schema)


def at_hand(values: Array | None, name: str) -> Array:
    """A read-only view of a column that has to be cheap."""
    if values is None:
        raise DataError(
            f"column {name!r} is not stored in memory: it is read or computed a batch at a time. "
            "To choose, order or split by it, add its values with with_columns."
        )
    view = values.view()
    view.flags.writeable = False
    return view


def _same_groups(stored: Array, made: Array) -> bool:
    if stored.dtype == made.dtype != object and np.array_equal(stored, made):
        return True
    one, other = codes_of(stored, ""), codes_of(made, "")
    renamed = np.zeros(one.max(initial=0) + 1, np.int64)
    renamed[one] = other
    return one.max(initial=0) == other.max(initial=0) and np.array_equal(renamed[one], other)


class Follower:
    """Makes the stand-ins for one dataset, and keeps what they find."""

    def __init__(self, use: Use) -> None:
        self._use = use
        self._lights: dict[Node, Node] = {}

    @at_any_depth
    def light(self, node: Node) -> Node:
        """The dataset with only its cheap columns, whose `stored` values are those after the steps."""
        if node not in self._lights:
            parents = tuple(map(self.light, node.parents))
            if isinstance(node, Stepped):
                self._lights[node] = LightStep(node, parents[0], self._use)
            elif isinstance(node, Relay):
                self._lights[node] = _LightRelay(parents[0])
            elif isinstance(node, Leaf):
                self._lights[node] = _LightLeaf(node)
            else:
                self._lights[node] = parents[0] if isinstance(node, Cached) else _with_parents(node, parents)
        return self._lights[node]

    @at_any_depth
    def checked(self, node: Node) -> Node:
        """The dataset, with the user's steps held to the values that were found for them."""
        parents, light = tuple(map(self.checked, node.parents)), self._lights[node]
        foreseen = light.foreseen() if isinstance(node, Stepped) and isinstance(light, LightStep) else {}
        if parents == node.parents and not foreseen:
            return node
        node = _with_parents(node, parents)
        if isinstance(node, Stepped):
            node.foreseen = {**node.foreseen, **foreseen}
        return node


def _with_parents(node: Node, parents: tuple[Node, ...]) -> Node:
    node = copy.copy(node)
    node.parents = parents
    return node


class _Light(Node):
    """Reads column by column, and leaves out those that it cannot give cheaply."""

    def column(self, name: str) -> Callable[[Indices], Any] | None:
        raise NotImplementedError

    def reader(self, wanted: Wanted) -> Read:
        def read(rows: Indices, draw: Draw) -> Batch:
            return {name: take(rows) for name in wanted or () if (take := self.column(name))}

        return read


class _LightLeaf(_Light):
    def __init__(self, leaf: Leaf) -> None:
        super().__init__(leaf.length, leaf.schema, leaf)

    def column(self, name: str) -> Callable[[Indices], Any] | None:
        leaf, kind = self.parents[0], self.schema.get(name)
        if kind is None:
            return None
        # A corpus is not loaded whole to try a function on a few of its rows.
        if leaf.cheap or kind.dtype == "str" or isinstance(kind, Sequence):
            read = leaf.reader(frozenset([name]))
            return lambda rows: read(rows, Draw(0, 0, rows))[name]
        values = leaf.stored(name)
        return None if values is None else taker(values)


class _LightRelay(Relay):
    """Every step above is tried on the same few rows, which are therefore made once."""

    def __init__(self, parent: Node) -> None:
        super().__init__(parent)
        self._made: dict[tuple[Wanted, bytes], Batch] = {}

    def reader(self, wanted: Wanted) -> Read:
        make = super().reader

        def read(rows: Indices, draw: Draw) -> Batch:
            if len(rows) > _FEW_ROWS:
                return make(wanted)(rows, draw)
            if (key := (wanted, rows.tobytes())) not in self._made:
                self._made[key] = make(wanted)(rows, draw)
            return copy.deepcopy(self._made[key])

        return read


class LightStep(_Light):
    """Runs a step only for the columns that it changes."""

    def __init__(self, node: Stepped, parent: Node, use: Use) -> None:
        super().__init__(node.length, node.schema, parent)
        self._node, self._use = node, use
        self._verdicts: dict[str, Verdict] = {}
        self._columns: dict[str, Array | None] = {}

    @cached_property
    def trial(self) -> Trial:
        return Trial(self._node, self.parents[0], self._use)

    def verdict(self, name: str) -> Verdict:
        if name not in self._verdicts:
            self._verdicts[name] = self.trial.verdict(name)
        return self._verdicts[name]

    def column(self, name: str) -> Callable[[Indices], Any] | None:
        verdict = self.verdict(name)
        return (lambda rows: self.trial.before(name, rows)) if verdict == "same" else verdict

    def stored(self, name: str) -> Array | None:
        if name not in self._columns:
            verdict = self.verdict(name)
            changed = verdict != "same"
            self._columns[name] = self.trial.whole(name, verdict) if changed else self.parents[0].stored(name)
        return self._columns[name]

    def stored_at(self, name: str, rows: Indices) -> Array | None:
        if self.verdict(name) == "same":
            values = self.parents[0].stored_at(name, rows)
            # The user's code is held to the whole of a column of single values.
            if values is None or values.ndim > 1 or not self._node.is_users:
                return values
        return None if (values := self.stored(name)) is None else values[rows]

    def foreseen(self) -> dict[str, Array]:
        """What the user's code has to give."""
        found = self._columns.items() if self._node.is_users else ()
        return {name: values for name, values in found if values is not None and values.ndim == 1}
