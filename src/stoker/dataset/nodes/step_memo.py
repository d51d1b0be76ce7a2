"""Keeping what steps make of in-memory columns, so that later batches only pick from it."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from stoker.columns.kinds import Kind
from stoker.core import work
from stoker.core.locks import Lock
from stoker.core.values import Array, Batch, Indices
from stoker.dataset.nodes.node import Draw, Read

MOST_BYTES = 1 << 30
_BLOCK_ROWS = 8192
_BLOCK_BYTES = 4 << 20
_WAITING_BYTES = 256 << 20


def row_bytes(kinds: Mapping[str, Kind]) -> int | None:
    """The size of a row of these columns, if they are numbers of fixed shapes."""
    total = 0
    for kind in kinds.values():
        if kind.shape is None or None in kind.shape or kind.dtype in (None, "str", "bytes", "object"):
            return None
        total += math.prod(size or 0 for size in kind.shape) * np.dtype(kind.dtype).itemsize
    return total


class Memo:
    """Columns that are made a block at a time, when a row of the block is first asked for.

    Threads need no lock: a row is marked only after it is written, and two writers write the same.
    """

    def __init__(self, length: int, kinds: Mapping[str, Kind]) -> None:
        self._columns = {
            name: np.empty((length, *(size or 0 for size in kind.shape or ())), kind.dtype)
            for name, kind in kinds.items()
        }
        self._block = max(1, min(_BLOCK_ROWS, _BLOCK_BYTES // (row_bytes(kinds) or 1)))
        self._made = np.zeros(length, bool)
        self._tried: set[int] = set()
        self._complete = False

    def reader(self, make: Read, stage: str) -> Read:
        takers = [(name, column.take) for name, column in self._columns.items()]

        def read(rows: Indices, draw: Draw) -> Batch:
            if not self._complete and not self._made[rows].all():
                self._fill(make, rows, draw)
            work.enter(stage)
            return {name: take(rows, 0) for name, take in takers}

        return read

    def _fill(self, make: Read, rows: Indices, draw: Draw) -> None:
        for block in set((rows // self._block).tolist()) - self._tried:
            self._tried.add(block)
            span = range(block * self._block, min((block + 1) * self._block, len(self._made)))
            # A row that fails may be one that nobody asks for. If it is asked for, it fails again below.
            with suppress(Exception):
                self._store(make, np.arange(span.start, span.stop), Draw(0, 0, span))
        slots = np.flatnonzero(~self._made[rows])
        if len(slots):
            self._store(make, rows[slots], draw.at(slots))
        self._complete = bool(self._made.all())

    def _store(self, make: Read, rows: Indices, draw: Draw) -> None:
        batch = make(rows, draw)
        for name, column in self._columns.items():
            column[rows] = batch[name]
        self._made[rows] = True


class Signals:
    """The whole signals of one epoch, each kept until its last segment is taken. A second making gives the same.

    `owners` is the sample of each segment, rising.
    """

    def __init__(self, owners: Indices) -> None:
        self._owners, self._lock = owners, Lock()
        #: Each signal, and how many of its segments are still to come.
        self._waiting: dict[int, tuple[Array, int]] = {}
        self._bytes = 0

    def take(self, samples: Indices, counts: Indices, make: Callable[[Indices], Any]) -> list[Any]:
        """The samples' signals, for so many segments of each. `make` gets the places of those that are not kept."""
        found: list[Any] = [self._waiting.get(sample, (None,))[0] for sample in samples.tolist()]
        if missing := [at for at, signal in enumerate(found) if signal is None]:
            for at, signal in zip(missing, make(np.array(missing)), strict=True):
                found[at] = signal
        totals = self._owners.searchsorted(samples, "right") - self._owners.searchsorted(samples)
        with self._lock:
            for sample, signal, count, total in zip(samples.tolist(), found, counts.tolist(), totals, strict=True):
                kept, left = self._waiting.pop(sample, (None, int(total)))
                self._bytes -= 0 if kept is None else kept.nbytes
                if left > count and isinstance(signal, np.ndarray) and self._bytes + signal.nbytes <= _WAITING_BYTES:
                    # A view would hold on to the signals that it was made with.
                    self._waiting[sample] = signal.copy() if kept is None else kept, left - count
                    self._bytes += signal.nbytes
        return found
