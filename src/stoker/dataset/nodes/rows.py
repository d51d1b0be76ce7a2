"""Choosing rows."""

from functools import cached_property, reduce
from typing import Any

import numpy as np

from stoker.core.digest import digest
from stoker.core.errors import DataError
from stoker.core.protocols import Runs
from stoker.core.redaction import redacted
from stoker.core.values import Array, Indices, as_array
from stoker.dataset.nodes.node import Node, Read, Slicer, Wanted
from stoker.dataset.nodes.runs import Division, of_rows


class Rows(Node):
    """These rows of the parent, in this order. A `note` says why others are left out."""

    same_rows = False
    #: The user took it from its parent, so its rows are the dataset's `indices`.
    has_indices = False
    #: If several nodes were folded into this one, the rows of the parent that each but the first left out.
    left_out: tuple[Indices, ...] = ()

    def __init__(self, parent: Node, rows: Indices, note: str | None = None, *, is_choice: bool = False) -> None:
        super().__init__(len(rows), parent.schema, parent)
        self.rows, self.note = rows, note
        #: The user chose these rows, and not a reader.
        self.is_choice = is_choice

    @property
    def loses_rows(self) -> bool:
        """Whether it leaves rows out or repeats them, and does not just sort them."""
        return self.length != self.parents[0].length or self.overlapping

    def repeats(self) -> bool:
        """Whether some row of the parent is here twice."""
        rows, length = self.rows, self.parents[0].length
        if (rows[:-1] < rows[1:]).all():
            return False
        if length > 64 * len(rows):
            return bool((np.diff(np.sort(rows)) == 0).any())
        seen = np.zeros(length, bool)
        seen[rows] = True
        return int(np.count_nonzero(seen)) < len(rows)

    def reader(self, wanted: Wanted) -> Read:
        read, chosen = self.parents[0].reader(wanted), self.rows
        return lambda rows, draw: read(chosen[rows], draw)

    def stored(self, name: str) -> Array | None:
        return self.parents[0].stored_at(name, self.rows)

    def stored_at(self, name: str, rows: Indices) -> Array | None:
        return self.parents[0].stored_at(name, self.rows[rows])

    def shapes(self, name: str) -> Indices | None:
        shapes = self.parents[0].shapes(name)
        return None if shapes is None else shapes[self.rows]

    def slicer(self, name: str) -> Slicer | None:
        read = self.parents[0].slicer(name)
        return None if read is None else lambda rows, *cut: read(self.rows[rows], *cut)

    def arguments(self) -> object:
        return self.rows

    def notes(self) -> list[str]:
        return super().notes() + ([redacted(self.note)] if self.note else [])

    def locate(self, row: int) -> str | None:
        return self.parents[0].locate(int(self.rows[row]))

    def runs(self, division: Division) -> Runs:
        return of_rows(self.parents[0].runs(division), self.rows)

    def fingerprint(self) -> str:
        return reduce(digest, self.digests, self.parents[0].fingerprint())

    @cached_property
    def digests(self) -> tuple[str, ...]:
        """That of its rows, or those of the nodes that were folded into it."""
        return (digest(self.rows),)


def taken(parent: Node, choice: Any) -> Rows:
    """The rows that `chosen_rows` names. They overlap if one is named twice."""
    node = Rows(parent, chosen_rows(choice, parent.length), is_choice=True)
    node.overlapping = not isinstance(choice, slice) and node.repeats()
    return node


def maker_of_rows(node: Node) -> Node:
    """The node that read, chose or cut these rows, below all that only change their columns."""
    while node.same_rows and node.parents:
        node = node.parents[0]
    return node


def indices_of(node: Node) -> Indices | None:
    """The numbers of its rows in the dataset that the user took them from; None if they have changed since."""
    node = maker_of_rows(node)
    return node.rows if isinstance(node, Rows) and node.has_indices else None


def chosen_rows(choice: Any, length: int) -> Indices:
    """Row numbers, from indices, a slice or a mask with a flag a row."""
    if isinstance(choice, slice):
        return np.arange(*choice.indices(length), dtype=np.int64)
    rows = as_array(choice)
    if rows.ndim != 1 or (rows.size and rows.dtype.kind not in "biu"):
        raise DataError(f"rows are chosen by a list of indices or of booleans; got {rows.dtype} of shape {rows.shape}.")
    if rows.dtype == bool:
        if len(rows) != length:
            raise DataError(f"the mask has {len(rows):,} flags, but the dataset has {length:,} rows.")
        return np.flatnonzero(rows)
    lowest, highest = (int(rows.min()), int(rows.max())) if len(rows) else (0, -1)
    if highest >= length or lowest < -length:
        raise no_row(rows[((rows >= length) | (rows < -length)).argmax()], length)
    return rows.astype(np.int64) % length if lowest < 0 else rows.astype(np.int64)


def no_row(row: int, length: int) -> IndexError:
    return IndexError(f"there is no row {row} in a dataset of {length:,} rows.")
