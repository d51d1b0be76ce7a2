"""Choosing rows."""

from functools import cached_property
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

    def __init__(self, parent: Node, rows: Indices, note: str | None = None, *, is_choice: bool = False) -> None:
        super().__init__(len(rows), parent.schema, parent)
        self.rows, self.note = rows, note
        #: The user chose these rows, and not a reader.
        self.is_choice = is_choice

    def repeats(self) -> bool:
        """Whether some row of the parent is here twice."""
        return bool((np.diff(np.sort(self.rows)) == 0).any())

    def reader(self, wanted: Wanted) -> Read:
        read, chosen = self.parents[0].reader(wanted), self.rows
        return lambda rows, draw: read(chosen[rows], draw)

    def stored(self, name: str) -> Array | None:
        values = self.parents[0].stored(name)
        return None if values is None else values[self.rows]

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
        return digest(self.parents[0].fingerprint(), self._rows_digest)

    @cached_property
    def _rows_digest(self) -> str:
        return digest(self.rows)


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
    outside = (rows >= length) | (rows < -length)
    if outside.any():
        raise IndexError(f"there is no row {rows[outside.argmax()]} in a dataset of {length:,} rows.")
    return np.where(rows < 0, rows.astype(np.int64) + length, rows.astype(np.int64))
