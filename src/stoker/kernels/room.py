"""A bound on how many large pictures all the threads of a process hold at their full size."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from stoker.core import work
from stoker.kernels import native

_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
#: A step holds its input, its output and a copy or two.
_COPIES = 4
#: Less than this is not worth a wait.
_SMALL = 12 << 20
_FILES_OF_ALL_THREADS = 768 << 20
_SECONDS_BETWEEN_LOOKS, _MOST_LOOKS = 0.2, 150


class Room:
    """A quarter of the process's memory, which its threads take turns in. With enough memory, none ever waits."""

    def __init__(self) -> None:
        self._reset()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._freed, self._taken = threading.Condition(), 0

    @contextmanager
    def taken(self, size: int) -> Iterator[None]:
        """For work on this many bytes of pixels."""
        if size < _SMALL:
            yield
            return
        size, most, freed = size * _COPIES, memory_limit() // 4, self._freed
        with freed:
            is_short = size * threading.active_count() > 4 * most
            # The wait ends if no other thread gets on, since the user's code there may be waiting for this one.
            looks = 0
            while self._taken and self._taken + size > most and looks < _MOST_LOOKS:
                looks = 0 if freed.wait(_SECONDS_BETWEEN_LOOKS) else looks + 1
                work.checkpoint()
            self._taken += size
        try:
            yield
        finally:
            if is_short:
                # Its scratch memory has grown to the size of a picture.
                native.forget_engine()
            with freed:
                self._taken -= size * (freed is self._freed)
                freed.notify_all()


def share_of_a_thread() -> int:
    """The most bytes of files that each thread may hold."""
    return min(_FILES_OF_ALL_THREADS, memory_limit() // 8) // threading.active_count()


def memory_limit() -> int:
    """The bytes that the machine, the container and the process's own limits allow."""
    limits = [_outer_limit()]
    with suppress(ImportError):
        import resource

        limits += [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_DATA, resource.RLIMIT_AS)]
    return min(limit for limit in limits if limit > 0)


@cache
def _outer_limit() -> int:
    limits = [1 << 62]
    with suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for path in _CGROUP_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_bytes()))
    return min(limit for limit in limits if limit > 0)
