"""Deciding how many workers run, and how far ahead."""

import math

_HEADROOM = 1.3
_MEMORY = 0.75
# Small batches are fetched further ahead, which evens out their differences at little cost.
_CHEAP_BYTES = 64 << 20


class Pace:
    """With `adaptive`, the fewest workers up to `most` that make batches as fast as they are used."""

    def __init__(self, most: int, adaptive: bool, prefetch_bytes: int, lanes: int = 1) -> None:
        self.most = self.workers = most
        self._adaptive, self._prefetch_bytes = adaptive, prefetch_bytes
        self._lanes = lanes
        self._making = self._using = 0.0
        self._batch_bytes = 0
        #: Whether the loader has warned of a long wait.
        self.warned = False

    def made(self, seconds: float, nbytes: int) -> None:
        # Text and objects are not counted in `nbytes`.
        self._batch_bytes = max(nbytes, int(self._batch_bytes * _MEMORY), 1)
        self._making = _blend(self._making, seconds)

    def used(self, seconds: float) -> None:
        """The consumer was busy this long between two batches."""
        # A pause, such as for a checkpoint, is forgotten at once: too few workers cost more than too many.
        self._using = min(seconds, _blend(self._using, seconds))
        if self._adaptive:
            self.workers = min(self.most, max(1, math.ceil(_HEADROOM * self._making / max(self._using, 1e-9))))

    @property
    def threads(self) -> int:
        """A worker in another process has a second batch waiting, and each of its batches has a thread here."""
        return self.workers * self._lanes

    @property
    def ahead(self) -> int:
        """How many batches may be started or waiting. It is one until a batch's size is known."""
        if not self._batch_bytes:
            return 1
        wanted = max(self.threads + 1, min(4 * self.workers, _CHEAP_BYTES // self._batch_bytes))
        return max(1, min(wanted, self._prefetch_bytes // self._batch_bytes))


def _blend(average: float, latest: float) -> float:
    return _MEMORY * average + (1 - _MEMORY) * latest if average else latest
