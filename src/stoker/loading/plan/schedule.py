"""Cutting an order's plan into this rank's batches."""

import copy
from typing import NamedTuple

import numpy as np

from stoker.core.errors import DataError
from stoker.core.protocols import Epoch, Plan
from stoker.core.values import Array, Indices
from stoker.dataset.nodes.node import Draw

REMAINDERS = ("keep", "fill", "drop")
# Filler has positions of its own, so that it is augmented afresh and moves no real sample's keys.
_FILLER = 1 << 62


class Job(NamedTuple):
    """All that decides one batch."""

    rows: Indices
    draw: Draw
    #: How many of the rows are real. Filler follows them.
    real: int
    number: int
    #: The rows of the whole epoch.
    planned: Indices


class Schedule:
    """The batches of one epoch, from position `start` on."""

    def __init__(self, plan: Plan, epoch: Epoch, remainder: str, rank: int, world_size: int, start: int = 0) -> None:
        self.plan, self.epoch = plan, epoch
        self._remainder, self.rank, self.world_size, self._pads = remainder, rank, world_size, True
        size, total = epoch.batch_size, len(plan.indices)
        stops = np.minimum(np.arange(start + size, total + size, size), total) if plan.ends is None else plan.ends
        starts = np.concatenate([[start if plan.ends is None else 0], stops])[:-1]
        kept = stops - starts >= (size if remainder == "drop" else 1)
        ahead = kept & (starts >= start)
        self.starts, self.stops = starts[ahead], stops[ahead]
        #: How many of the epoch's samples are in no batch.
        self.dropped = int((stops - starts)[~kept].sum())
        self._first_number = -(-start // size) if plan.ends is None else int(kept.sum() - ahead.sum())

    def __len__(self) -> int:
        return len(self.starts)

    def unpadded(self) -> "Schedule | None":
        """The same rows in as many steps, each on one rank only. None if that would leave a rank without a row."""
        other = copy.copy(self)
        other.starts, other.stops, other._pads = self.starts.copy(), self.stops.copy(), False
        if len(self) > 1:
            other.starts[-1] = other.stops[-2] = min(self.stops[-2], self.stops[-1] - self.world_size)
        return other if ((other.stops - other.starts)[-2:] >= self.world_size).all() else None

    @property
    def uneven(self) -> bool:
        """Whether some batch has more rows on one rank than on another."""
        return not self._pads and bool(((self.stops - self.starts)[-2:] % self.world_size).any())

    def short_shares(self, n: int) -> list[int]:
        """Each rank's number of rows in batch `n`, if it is short and not padded."""
        count = self.stops.item(n) - self.starts.item(n)
        if self._pads or count == self.epoch.batch_size:
            return []
        return [len(range(rank, count, self.world_size)) for rank in range(self.world_size)]

    def job(self, n: int) -> Job:
        epoch, world_size, planned = self.epoch, self.world_size, self.plan.indices
        start, stop = self.starts.item(n), self.stops.item(n)
        count = stop - start
        share = -(-(epoch.batch_size if self._remainder == "fill" else count) // world_size)
        first = start + self.rank * share
        if not self._pads and (shares := self.short_shares(n)):
            first, share = start + sum(shares[: self.rank]), shares[self.rank]
        if first + share <= stop:
            draw = Draw(epoch.seed, epoch.number, range(first, first + share))
            return Job(planned[first : first + share], draw, share, self._first_number + n, planned)
        slots = np.arange(share) + self.rank * share
        positions = np.where(slots < count, start + slots, _FILLER + start * epoch.batch_size + slots)
        draw = Draw(epoch.seed, epoch.number, positions)
        return Job(planned[start + slots % count], draw, max(0, stop - first), self._first_number + n, planned)

    def rows(self, n: int) -> tuple[int, int]:
        """How many real rows the ranks' batches `n` hold together, and how many with their filler."""
        count = self.stops.item(n) - self.starts.item(n)
        if not self._pads:
            return count, count
        return count, self.epoch.batch_size if self._remainder == "fill" else count + -count % self.world_size

    def delivered_rows(self) -> Indices:
        """The rows in any rank's batches, when short batches are dropped."""
        return np.asarray(self.plan.indices[self.starts[:, None] + np.arange(self.epoch.batch_size)].ravel())


def checked(plan: Plan, length: int, batch_size: int, order: str) -> Plan:
    """Refuse a plan that would give wrong batches, which an order of the user's own might make."""
    if not isinstance(plan, Plan):
        raise TypeError(f"{order}.plan must return a stoker.Plan; got {type(plan).__name__}.")
    indices = _integers(plan.indices)
    if indices is None or indices.min() < 0 or indices.max() >= length:
        raise DataError(f"{order} must plan at least one row, each a whole number from 0 to {length - 1}.")
    if plan.ends is None:
        return Plan(indices)
    ends = _integers(plan.ends)
    if (
        ends is None
        or ends[-1] != len(indices)
        or not all(0 < n <= batch_size for n in np.unique(np.diff(ends, prepend=0)))
    ):
        raise DataError(f"{order} must cut all its {len(indices):,} rows into batches of 1 to {batch_size}.")
    return Plan(indices, ends)


def _integers(values: Array) -> Indices | None:
    array = np.asarray(values)
    return array.astype(np.int64, copy=False) if array.ndim == 1 and array.size and array.dtype.kind in "iu" else None
