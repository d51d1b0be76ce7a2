"""Keeping what steps make of in-memory columns, so that later batches only pick from it."""

import math
from collections import Counter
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
        self._owners, self._lock, self._bytes = owners, Lock(), 0
        self._signals: dict[int, Array] = {}
        #: How many segments of each of those are still to come.
        self._to_come: dict[int, int] = {}

    def take(self, samples: list[int], make: Callable[[Indices], Any]) -> list[Any]:
        """The signal of each segment's sample. `make` gets a place among them for each signal that is not kept."""
        found: dict[int, Any] = {sample: self._signals.get(sample) for sample in samples}
        if missing := {sample: slot for slot, sample in enumerate(samples) if found[sample] is None}:
            found.update(zip(missing, make(np.array(list(missing.values()))), strict=True))
        with self._lock:
            for sample, count in Counter(samples).items() if missing else ():
                self._keep(sample, found[sample], count)
            for sample in filter(self._to_come.__contains__, samples):
                self._to_come[sample] -= 1
                if not self._to_come[sample]:
                    del self._to_come[sample]
                    self._bytes -= self._signals.pop(sample).nbytes
        return [found[sample] for sample in samples]

    def _keep(self, sample: int, signal: Any, taken: int) -> None:
        if sample in self._signals or not isinstance(signal, np.ndarray):
            return
        first, last = self._owners.searchsorted([sample, sample + 1]).tolist()
        if last - first > taken and self._bytes + signal.nbytes <= _WAITING_BYTES:
            # A view would hold on to the signals that it was made with.
            self._signals[sample], self._to_come[sample] = signal.copy(), last - first
            self._bytes += signal.nbytes
