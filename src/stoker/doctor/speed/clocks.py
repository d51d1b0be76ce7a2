"""Clocks that a busy machine does not disturb."""

import contextlib
import os
import sys
from pathlib import Path
from time import perf_counter, process_time, thread_time
from typing import Self

if sys.platform == "linux":
    import resource


class ThreadClock:
    """Splits this thread's time into computing and sleeping. Waiting for a core, or for other threads, is neither."""

    def __enter__(self) -> Self:
        self._schedstat = None
        #: How long the last lap took by the wall clock.
        self.wall = 0.0
        #: Whether the thread waited for a page of a mapped file in the last lap.
        self.faulted = False
        with contextlib.suppress(OSError):
            self._schedstat = os.open("/proc/thread-self/schedstat", os.O_RDONLY)
        self._last = self._read()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._schedstat is not None:
            os.close(self._schedstat)

    def lap(self) -> tuple[float, float]:
        """The seconds computed and slept since the last lap."""
        before, self._last = self._last, self._read()
        self.wall, own, everyone, queued, naps, faults = (b - a for a, b in zip(before, self._last, strict=True))
        self.faulted = faults > 0
        # Time that a hypervisor steals looks like sleep, but the thread has not given up its core.
        return own, max(0.0, self.wall - max(own, everyone) - queued) if naps else 0.0

    def _read(self) -> tuple[float, ...]:
        # The wall clock is read between two equal readings of the queue, or a wait for a core could fall between them.
        while True:
            queued, wall = self._queued(), perf_counter()
            naps, faults = wall, 0
            if sys.platform == "linux":
                usage = resource.getrusage(resource.RUSAGE_THREAD)
                naps, faults = usage.ru_nvcsw, usage.ru_majflt
            reading = wall, thread_time(), process_time(), queued, naps, faults
            if self._queued() - queued < 1e-3:
                return reading

    def _queued(self) -> float:
        return 0.0 if self._schedstat is None else int(os.pread(self._schedstat, 128, 0).split()[1]) / 1e9


def process_idle() -> float | None:
    """A clock that runs only while no thread of this process computes or waits for a core. Linux alone can tell."""
    queued = 0
    try:
        stolen = int(Path("/proc/stat").read_text().split(maxsplit=9)[8]) / os.sysconf("SC_CLK_TCK")
        Path("/proc/self/schedstat").stat()
    except OSError:
        return None
    for file in Path("/proc/self/task").glob("*/schedstat"):
        with contextlib.suppress(OSError):
            queued += int(file.read_text().split()[1])
    return perf_counter() - process_time() - queued / 1e9 - stolen
