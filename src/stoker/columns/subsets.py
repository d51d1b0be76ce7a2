"""Taking some of a column's rows, and putting rows back together, without running pending steps."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stoker.columns.pending import Pending
from stoker.core.values import Indices
from stoker.kernels.pictures import Group, Pictures


@dataclass(frozen=True, eq=False)
class _Some:
    """Those of the pictures at `rows`, which ascend."""

    pictures: Pictures
    rows: Indices

    def groups(self, rows: Indices) -> Iterator[tuple[Indices, Group]]:
        return ((self.rows.searchsorted(found), group) for found, group in self.pictures.groups(self.rows[rows]))


def taken(values: Any, slots: Indices) -> Any:
    """A column's values at `slots`, which ascend."""
    if len(slots) == len(values):
        return values
    # An edit may pair pictures, so it needs them all.
    if isinstance(values, Pending) and values.edits:
        values = values.realize()
    if not isinstance(values, Pending):
        return values[slots] if isinstance(values, np.ndarray) else [values[slot] for slot in slots.tolist()]
    places = np.full(len(values), -1)
    places[slots] = np.arange(len(slots))
    parts = []
    for part in values.parts:
        rows = np.flatnonzero(places[part.slots] >= 0)
        if len(rows):
            moves = tuple((step, move, first[rows]) for step, move, first in part.moves)
            parts.append(
                replace(part, pictures=_Some(part.pictures, rows), slots=places[part.slots[rows]], moves=moves)
            )
    return Pending(tuple(parts), values.is_mask)


def interleaved(slots: list[Indices], pieces: list[Any], count: int) -> Any:
    """One column of `count` rows from pieces, each at its slots."""
    if len(pieces) == 1:
        return pieces[0]
    pending = [piece for piece in pieces if isinstance(piece, Pending)]
    if pending:
        pieces = [p if isinstance(p, Pending) else Pending.around(p, pending[0].is_mask) for p in pieces]
        return Pending.merged(list(zip(slots, pieces, strict=True)))
    places = np.empty(count, np.int64)
    places[np.concatenate(slots)] = np.arange(count)
    if all(isinstance(piece, np.ndarray) for piece in pieces) and len({piece.shape[1:] for piece in pieces}) == 1:
        return np.concatenate(pieces)[places]
    values = [value for piece in pieces for value in piece]
    return [values[place] for place in places.tolist()]
