"""Deciding how many workers run, and how far ahead."""

import math

_HEADROOM = 1.3
_MEMORY = 0.75
# Small batches are fetched further ahead, which evens out their differences at little cost.
_CHEAP_BYTES = 64 << 20


class Pace:
    """With `adaptive`, the fewest workers up to `most` that make batches as fast as they are used."""

    def __init__(self, most: int, adaptive: bool, prefetch_bytes: int, lanes: int = 1) -> None:
        self.most, self._adaptive, self._prefetch_bytes, self._lanes = most, adaptive, prefetch_bytes, lanes
        self._making = self._using = 0.0
        self._batch_bytes = 0
        #: Whether the loader has warned of a long wait.
        self.warned = False
        #: How many batches may be started or waiting. It is one until a batch's size is known.
        self.ahead = 1
        self.begin()

    def begin(self) -> None:
        """Nothing is made ahead when a loop starts, so even a slow consumer waits for all the workers."""
        self._employ(self.most)

    def made(self, seconds: float, nbytes: int) -> None:
        # Text and objects are not counted in `nbytes`.
        if nbytes != self._batch_bytes or not nbytes:
            self._batch_bytes = max(nbytes, int(self._batch_bytes * _MEMORY), 1)
            self._look_ahead()
        self._making = _blend(self._making, seconds)

    def used(self, seconds: float) -> None:
        """The consumer was busy this long between two batches."""
        # A pause, such as for a checkpoint, is forgotten at once: too few workers cost more than too many.
        self._using = min(seconds, _blend(self._using, seconds))
        if self._adaptive:
            self._employ(min(self.most, max(1, math.ceil(_HEADROOM * self._making / max(self._using, 1e-9)))))

    @property
    def enough_ahead(self) -> int:
        """Batches leave in order, so without some to spare, threads that finish before a slower one would be idle."""
        return self.threads + 1 + self.workers // 3

    def _employ(self, workers: int) -> None:
        self.workers = workers
        # A worker in another process has a second batch waiting, and each of its batches has a thread here.
        self.threads = workers * self._lanes
        self._look_ahead()

    def _look_ahead(self) -> None:
        if self._batch_bytes:
            wanted = max(self.enough_ahead, min(4 * self.workers, _CHEAP_BYTES // self._batch_bytes))
            self.ahead = max(1, min(wanted, self._prefetch_bytes // self._batch_bytes))


def _blend(average: float, latest: float) -> float:
    return _MEMORY * average + (1 - _MEMORY) * latest if average else latest
