"""Where each batch of an epoch starts and stops in the plan, worked out without listing the batches.

Each class stands for the batches, over all ranks, from some position of a plan on. `numbers` has the number of each in
its epoch, and `span(n)` is where batch `n` of them starts and stops.
"""

from bisect import bisect_left, bisect_right

import numpy as np

from stoker.core.errors import DataError
from stoker.core.values import Indices
from stoker.loading.plan.checking import Guarded, Numbers

_MOST_SHORT_BATCHES = 1 << 20


class EvenCuts:
    """Full batches, and then what remains."""

    def __init__(self, total: int, size: int, drops: bool, start: int) -> None:
        self.dropped = max(0, total - start) % size if drops else 0
        self._starts, self._size, self._total = range(start, total - self.dropped, size), size, total
        first = -(-start // size)
        self.numbers = range(first, first + len(self._starts))

    def span(self, n: int) -> tuple[int, int]:
        start = self._starts[n]
        stop = start + self._size
        return start, stop if stop < self._total else self._total


class PlannedCuts:
    """Batches that end where the order says."""

    def __init__(self, ends: Numbers, size: int, drops: bool, start: int) -> None:
        self._ends, self._size, self._fewest_rows = ends, size, size if drops else 1
        short = _short_batches(ends, size) if drops else np.empty(0, np.int64)
        #: For each batch that is dropped, how many that are kept come before it.
        self._gaps: list[int] = (short - np.arange(len(short))).tolist()
        self.numbers = kept = range(len(ends) - len(short))
        self.dropped = ends.item(len(ends) - 1) - len(kept) * size if drops else 0
        if start:
            self.numbers = kept[bisect_left(kept, start, key=lambda n: self.span(n)[0]) :]

    def span(self, n: int) -> tuple[int, int]:
        number = self.numbers[n]
        batch, ends = number + bisect_right(self._gaps, number), self._ends
        start, stop = ends.item(batch - 1) if batch else 0, ends.item(batch)
        if not self._fewest_rows <= stop - start <= self._size and isinstance(ends, Guarded):
            raise DataError(f"{ends.rule} Its batch {batch:,} goes from position {start:,} to {stop:,}.")
        return start, stop


class MovedLastCut:
    """The same batches, but that the last starts earlier, and takes those rows from the one before it."""

    def __init__(self, cuts: "Cuts", last_start: int) -> None:
        self._cuts, self._last_start = cuts, last_start
        self.numbers: range = cuts.numbers

    def span(self, n: int) -> tuple[int, int]:
        (start, stop), after = self._cuts.span(n), self.numbers[-1] - self.numbers[n]
        return self._last_start if after == 0 else start, self._last_start if after == 1 else stop


Cuts = EvenCuts | PlannedCuts | MovedLastCut


def _short_batches(ends: Numbers, size: int) -> Indices:
    """The numbers of the batches that are not full.

    Lazy ends are searched by halves: no batch is too long, so a run with as many rows as it has room for holds no
    short one. The cost follows the number of short batches.
    """
    if not isinstance(ends, Guarded):
        return np.flatnonzero(np.diff(ends, prepend=0) < size)
    # Each run's first and last cut, as a batch's number and as a position.
    runs, places = np.array([[0, len(ends)]]), np.array([[0, ends.item(len(ends) - 1)]])
    found = []
    while len(runs):
        batches = runs[:, 1] - runs[:, 0]
        lacking = places[:, 1] - places[:, 0] < batches * size
        found.append(runs[lacking & (batches == 1), 0])
        runs, places = runs[lacking & (batches > 1)], places[lacking & (batches > 1)]
        if len(runs) + sum(map(len, found)) > _MOST_SHORT_BATCHES:
            raise DataError(
                f'remainder="drop" would have to find over {_MOST_SHORT_BATCHES:,} short batches among lazy `ends`. '
                'Have the order plan only full batches where `epoch.drops` is true, or use remainder="keep" or "fill".'
            )
        middles = runs.sum(axis=1) // 2
        runs, places = _halved(runs, middles), _halved(places, ends.take(middles - 1))
    return np.sort(np.concatenate(found))


def _halved(spans: Indices, middles: Indices) -> Indices:
    return np.stack([spans[:, 0], middles, middles, spans[:, 1]], axis=1).reshape(-1, 2)
