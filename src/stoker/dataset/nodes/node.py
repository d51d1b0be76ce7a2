"""A dataset is a tree of nodes: sources at the leaves, and a node for each method called on it."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

import numpy as np

from stoker.columns.schema import Schema
from stoker.core.digest import digest
from stoker.core.keys import Keys, key_of
from stoker.core.protocols import Runs
from stoker.core.values import Array, Batch, Indices
from stoker.dataset.nodes.runs import Division
from stoker.dataset.nodes.stamps import stamp_of
from stoker.kernels.draws import keys_at

# Every batch of an epoch asks for the same ones.
_key_of = lru_cache(maxsize=256)(key_of)


class Draw(NamedTuple):
    """Where a batch's samples stand in the run, which decides their keys."""

    seed: int
    epoch: int
    positions: range | Indices

    def keys(self, purpose: int | str) -> Keys:
        """A key a sample, for the random step with this number or for another purpose."""
        return keys_at(_key_of(self.seed, self.epoch, purpose), self.positions)

    def at(self, slots: Indices) -> "Draw":
        """The draw of some of the samples, which keep their keys."""
        return Draw(self.seed, self.epoch, np.asarray(self.positions)[slots])


#: Makes the columns of some rows. Images may come as `Deferred`.
Read = Callable[[Indices, Draw], Batch]
#: The columns that are asked for; None asks for all.
Wanted = frozenset[str] | None
#: Reads part of each row's value in one column, given (rows, axis, starts, length).
Slicer = Callable[[Indices, int, Indices, int], Any]
Sort = TypeVar("Sort", bound="Node")


class Node:
    """Passes everything on to its first parent. Each subclass changes one thing. Nodes pickle.

    A node that has other rows than its first parent sets `same_rows` to False, and overrides the methods that
    speak of rows: `reader`, `stored`, `stored_at`, `locate`, `runs` and `fingerprint`. `Rows` does so for any choice.
    """

    #: Rows share stored values, as overlapping windows do, so a split by row would leak.
    overlapping = False
    #: Rows were picked at random, so neighbours here are not neighbours in the source.
    scattered = False
    #: It is one part of a split of its parent.
    is_part = False
    #: If its rows are pieces of recordings: for each, a row of the parent that stands for its recording.
    cut_from: Indices | None = None
    #: Its rows are its first parent's, one for one.
    same_rows = True
    #: It only arranges columns, so their sources can still measure and slice them.
    only_arranges = False
    #: A sample holds values from other files than the one that `locate` names.
    looks_elsewhere = False
    #: The `rows_mark` of each node that was folded into this one.
    folded_marks: tuple[object, ...] = ()

    def __init__(self, length: int, schema: Schema, *parents: "Node") -> None:
        self.length = length
        self.schema = schema
        self.parents = parents
        #: Shared by the nodes that have the same rows, and by the steps that were fitted on them.
        self.rows_mark: object = parents[0].rows_mark if parents and self.same_rows else object()
        #: How many random steps a sample has been through at most, which numbers the next one.
        self.random_steps: int = max((parent.random_steps for parent in parents), default=0)
        #: The names of the steps so far that ask for further rows.
        self.askers: list[str] = [name for parent in parents for name in parent.askers]
        #: Reading is too quick to be worth a thread.
        self.cheap: bool = all(parent.cheap for parent in parents)
        #: How many nodes a call passes through at most, down to a source or a `Relay`.
        self.depth: int = 1 + max((parent.depth for parent in parents), default=0)
        #: Every step so far is steady.
        self.steady_so_far: bool = all(parent.steady_so_far for parent in parents)
        #: How many steps of each name there are so far. Nodes share it, so it is never changed.
        self.step_counts: Counter[str] = parents[0].step_counts if parents else Counter()
        for parent in parents[1:]:
            if parent.step_counts:
                self.step_counts = self.step_counts + parent.step_counts

    def reader(self, wanted: Wanted) -> Read:
        """A function that gives at least those of the wanted columns that exist, and reads no more than it must."""
        return self.parents[0].reader(wanted)

    def read(self, rows: Any, *names: str) -> Batch:
        """At least these columns, or all, of some rows, drawn as `data[i]` draws them. They may be `Deferred`."""
        rows = np.asarray(rows, np.int64)
        return self.reader(frozenset(names) or None)(rows, Draw(0, 0, rows))

    def column_below(self, name: str) -> tuple["Node", str]:
        """The parent that it has a column from, and its name there. Of a union's parts it is the first."""
        return self.parents[0], name

    def stored(self, name: str) -> Array | None:
        """A cheap column's values before any step; None for a heavy or computed column."""
        parent, there = self.column_below(name)
        return parent.stored(there) if name in self.schema else None

    def stored_at(self, name: str, rows: Indices) -> Array | None:
        """`stored(name)[rows]`, without making the values of other rows."""
        parent, there = self.column_below(name)
        return parent.stored_at(there, rows) if name in self.schema else None

    def locate(self, row: int) -> str | None:
        """The file that a row comes from."""
        return self.parents[0].locate(row)

    def runs(self, division: Division) -> Runs:
        """The shard, or the part of the last concat, that each row lies in."""
        return self.parents[0].runs(division)

    def fingerprint(self) -> str:
        """Text that differs for other rows, and not for other steps or another folder."""
        return self.parents[0].fingerprint()

    def stamp(self, trusting: bool = False) -> str | None:
        """Text that changes whenever the values may have; None if Python code or a source leaves that unknown.

        With `trusting`, those parts are taken as unchanged, and the rest still counts.
        """
        parts = [stamp_of(self.arguments(), trusting), *(parent.stamp(trusting) for parent in self.parents)]
        return None if None in parts else digest(type(self).__name__, *parts)

    def arguments(self) -> object:
        """All that decides this node's values, apart from its parents."""
        return ()

    def shapes(self, name: str) -> Indices | None:
        """The shape of each row's value in a column, shaped (rows, axes), if its source can tell."""
        parent, there = self.column_below(name)
        return parent.shapes(there) if self.only_arranges else None

    def slicer(self, name: str) -> Slicer | None:
        """A way to read parts of a column's values, if its source has one and no step changes them."""
        parent, there = self.column_below(name)
        return parent.slicer(there) if self.only_arranges else None

    def notes(self) -> list[str]:
        """What the readers left out."""
        return list(dict.fromkeys(note for parent in self.parents for note in parent.notes()))

    def walk(self) -> Iterator["Node"]:
        """This node and all below it, parents first."""
        waiting, found = [self], []
        while waiting:
            found.append(node := waiting.pop())
            waiting += node.parents
        return reversed(found)

    def all_of(self, sort: type[Sort]) -> list[Sort]:
        """The nodes of one class, in the order of `walk`."""
        return [node for node in self.walk() if isinstance(node, sort)]
