"""Cutting an order's plan into this rank's batches."""

import copy
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stoker.core.keys import permutation, uniforms
from stoker.core.protocols import Epoch
from stoker.core.values import Indices
from stoker.dataset.nodes.node import Draw
from stoker.loading.plan.checking import CheckedPlan, Guarded, Numbers
from stoker.loading.plan.cuts import Cuts, EvenCuts, MovedLastCut, PlannedCuts

# Filler has positions of its own, so that it is augmented afresh and moves no real sample's keys.
_FILLER = 1 << 62
_MOST_SAMPLED_BATCHES = 1 << 20

#: The rows to try in place of a sample that has failed, by its slot in the batch.
Candidates = dict[int, list[int]]


class Job(NamedTuple):
    """All that decides one batch."""

    rows: Indices
    draw: Draw
    #: How many of the rows are real. Filler follows them.
    real: int
    number: int
    #: The rows of the whole epoch. A worker in another process gets only those that it has asked for.
    planned: Numbers | Candidates


class Schedule:
    """The batches of one epoch, from position `start` on. Each is worked out when it is asked for."""

    def __init__(
        self, plan: CheckedPlan, epoch: Epoch, remainder: str, rank: int, world_size: int, start: int = 0
    ) -> None:
        self.plan, self.epoch = plan, epoch
        self._remainder, self.rank, self.world_size, self._pads = remainder, rank, world_size, True
        size, drops = epoch.batch_size, remainder == "drop"
        ends, total = plan.ends, len(plan.indices)
        cuts = EvenCuts(total, size, drops, start) if ends is None else PlannedCuts(ends, size, drops, start)
        self._cuts: Cuts = cuts
        #: How many of the epoch's samples are in no batch.
        self.dropped = cuts.dropped

    def __len__(self) -> int:
        return len(self._cuts.numbers)

    def number(self, n: int) -> int:
        """The number of batch `n` in its whole epoch."""
        return self._cuts.numbers[n]

    def start(self, n: int) -> int:
        """The position in the plan at which batch `n` starts."""
        return self._cuts.span(n)[0]

    def stop(self, n: int) -> int:
        """The position that a run has reached once batch `n` is delivered."""
        return self._cuts.span(n)[1]

    def job(self, n: int) -> Job:
        """This rank's part of batch `n`."""
        epoch, world_size, planned, cuts = self.epoch, self.world_size, self.plan.indices, self._cuts
        start, stop = cuts.span(n)
        count = stop - start
        share = -(-(epoch.batch_size if self._remainder == "fill" else count) // world_size)
        first = start + self.rank * share
        if not self._pads and (shares := self.short_shares(n)):
            first, share = start + sum(shares[: self.rank]), shares[self.rank]
        if first + share <= stop:
            # A named tuple's own constructor is a Python function, which shows in batches of small rows.
            draw = tuple.__new__(Draw, (epoch.seed, epoch.number, range(first, first + share)))
            return tuple.__new__(Job, (planned[first : first + share], draw, share, cuts.numbers[n], planned))
        slots = np.arange(share) + self.rank * share
        positions = np.where(slots < count, start + slots, _FILLER + start * epoch.batch_size + slots)
        draw = Draw(epoch.seed, epoch.number, positions)
        return Job(planned.take(start + slots % count), draw, max(0, stop - first), cuts.numbers[n], planned)

    def rows(self, n: int) -> tuple[int, int]:
        """How many real rows the ranks' batches `n` hold together, and how many with their filler."""
        count = self._count(n)
        if not self._pads:
            return count, count
        return count, self.epoch.batch_size if self._remainder == "fill" else count + -count % self.world_size

    def unpadded(self) -> "Schedule | None":
        """The same rows in as many steps, each on one rank only. None if that would leave a rank without a row."""
        other = copy.copy(self)
        other._pads = False
        if len(self) > 1:
            other._cuts = MovedLastCut(self._cuts, min(self.stop(-2), self.stop(-1) - self.world_size))
        return other if all(count >= self.world_size for count in other._last_counts()) else None

    @property
    def uneven(self) -> bool:
        """Whether some batch has more rows on one rank than on another."""
        return not self._pads and any(count % self.world_size for count in self._last_counts())

    @property
    def feeds_every_rank(self) -> bool:
        """Whether the batches before the last two, which `unpadded` sees to, are known to have a row for each rank."""
        ends, earlier = self.plan.ends, self._cuts.numbers[:-2]
        if ends is None or self._remainder == "drop" or self.world_size == 1 or not earlier:
            return True
        if isinstance(ends, Guarded):
            return False
        return bool(np.diff(ends, prepend=0)[earlier.start : earlier.stop].min() >= self.world_size)

    def short_shares(self, n: int) -> list[int]:
        """Each rank's number of rows in batch `n`, if it is short and not padded."""
        if self._pads or (count := self._count(n)) == self.epoch.batch_size:
            return []
        return [len(range(rank, count, self.world_size)) for rank in range(self.world_size)]

    def has_each_row_once(self, length: int) -> bool:
        """Whether the epoch delivers each of `length` rows exactly once. A lazy plan is judged by its length."""
        rows = self.plan.indices
        if self.dropped or len(rows) != length:
            return False
        return isinstance(rows, Guarded) or bool(np.bincount(rows, minlength=length).all())

    def sampled_batches(self) -> Iterator[tuple[int, list[int]]]:
        """The first position and the rows of all ranks' batches, from all over the epoch and without filler."""
        count, size = len(self), self.epoch.batch_size // self.world_size
        many = count > _MOST_SAMPLED_BATCHES
        for n in uniforms(0, _MOST_SAMPLED_BATCHES) * count if many else permutation(0, count):
            first, stop = self._cuts.span(int(n))
            for start in range(first, stop, size):
                yield start, self.plan.indices[start : min(start + size, stop)].tolist()

    def delivered_rows(self) -> Indices:
        """The rows in any rank's batches, when a whole epoch's short batches are dropped. It lists the plan."""
        rows, ends = self.plan.indices[:], self.plan.ends
        if ends is None:
            return rows[: len(rows) - self.dropped]
        sizes = np.diff(ends[:], prepend=0)
        return rows[np.repeat(sizes == self.epoch.batch_size, sizes)]

    def _count(self, n: int) -> int:
        start, stop = self._cuts.span(n)
        return stop - start

    def _last_counts(self) -> list[int]:
        return [self._count(n) for n in range(len(self))[-2:]]
