"""Deciding how many workers run, and how far ahead."""

import math

from stoker.loading.executors.trials import QUICK_BATCH_SECONDS, Trials, Window

_HEADROOM = 1.3
_MEMORY = 0.75
# Small batches are fetched further ahead, which evens out their differences at little cost.
_CHEAP_BYTES = 64 << 20


class Pace:
    """With `adaptive`, the fewest workers up to `most` that make batches as fast as they are used.

    With `trials`, it takes no more than those find to help, which may be none.
    """

    def __init__(
        self, most: int, adaptive: bool, prefetch_bytes: int, lanes: int = 1, trials: Trials | None = None
    ) -> None:
        self.most, self._adaptive, self._prefetch_bytes, self._lanes = most, adaptive, prefetch_bytes, lanes
        self._making = self._using = 0.0
        self._batch_bytes = 0
        self._trials, self._window = trials, Window()
        #: How many of the next batches say nothing about the number of workers. The first ones load and compile.
        self._unmeasured = 2
        #: Whether the loader has warned of a long wait.
        self.warned = False
        #: How many more batches the loop makes itself before any is made ahead. Threads may help with their rows.
        self.opening = 0
        self.begin()

    def begin(self, needs_a_thread: bool = False, ranks: int = 1) -> None:
        """Nothing is made ahead when a loop starts, so even a slow consumer waits for all the workers."""
        self._fewest, self._unmeasured = int(needs_a_thread), min(self._unmeasured, 2)
        if needs_a_thread:
            self.opening = 0
        if self._trials is not None:
            self._trials.ranks = ranks
        self._employ(self._limit)

    def made(self, seconds: float, nbytes: int) -> None:
        # Text and objects are not counted in `nbytes`.
        if nbytes != self._batch_bytes or not nbytes:
            self._batch_bytes = max(nbytes, int(self._batch_bytes * _MEMORY), 1)
            self._look_ahead()
        self._making = _blend(self._making, seconds)

    def opened(self, seconds: float, nbytes: int) -> bool:
        """Take in one of the `opening` batches. True if it was slow, so that threads should go on at once."""
        self.made(seconds, nbytes)
        is_slow = seconds > QUICK_BATCH_SECONDS
        self.opening = 0 if is_slow else self.opening - 1
        return is_slow

    def used(self, seconds: float) -> None:
        """The consumer was busy this long between two batches."""
        # A pause, such as for a checkpoint, is forgotten at once: too few workers cost more than too many.
        self._using = min(seconds, _blend(self._using, seconds))
        if self._adaptive:
            self._employ(min(self._limit, max(1, math.ceil(_HEADROOM * self._making / max(self._using, 1e-9)))))

    def delivered(self, used: float, waited: float, making: float, cpu: float, started: int = 0) -> None:
        """The times of one turn of the loop, as a `Window` has them. `started` later batches are under way or done."""
        trials, window = self._trials, self._window
        if trials is None:
            return
        before = trials.limit
        if before > self._fewest:
            trials.glance(used, making, self._fewest)
        if self._unmeasured:
            self._unmeasured -= 1
        else:
            window.batches += 1
            window.used += used
            window.waited += waited
            window.making += making
            window.cpu += cpu
            if trials.is_complete(window):
                trials.judge(window, self.workers, self._fewest)
                self._window = Window()
        if trials.limit != before:
            self._window, self._unmeasured = Window(), started if trials.limit < before else 0
            self._employ(self._limit)

    @property
    def most_ahead(self) -> int:
        """How many large batches all the workers together keep ahead."""
        return self._enough_ahead(self.most)

    @property
    def _limit(self) -> int:
        return self.most if self._trials is None else max(self._trials.limit, self._fewest)

    def _enough_ahead(self, workers: int) -> int:
        """Batches leave in order, so without some to spare, threads that finish before a slower one would be idle."""
        return workers * self._lanes + 1 + workers // 3

    def _employ(self, workers: int) -> None:
        self.workers = workers
        # A worker in another process has a second batch waiting, and each of its batches has a thread here.
        self.threads = workers * self._lanes
        self._look_ahead()

    def _look_ahead(self) -> None:
        """Set how many batches may be started or waiting. It is one until a batch's size is known."""
        if self.workers and self._batch_bytes:
            wanted = max(self._enough_ahead(self.workers), min(4 * self.workers, _CHEAP_BYTES // self._batch_bytes))
            self.ahead = max(1, min(wanted, self._prefetch_bytes // self._batch_bytes))
        else:
            self.ahead = min(1, self.workers)


def _blend(average: float, latest: float) -> float:
    return _MEMORY * average + (1 - _MEMORY) * latest if average else latest
