"""Threads that wait on slow storage, shared by all of a process's readers."""

import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from stoker.core import work

T = TypeVar("T")
R = TypeVar("R")

_THREADS = 32
_NAME = "stoker-storage"


def concurrently(task: Callable[[T], R], items: Sequence[T], at_once: int = _THREADS) -> list[R]:
    """`[task(item) for item in items]`, with up to `at_once` under way."""
    # A pool's thread that waited for the pool could wait for ever.
    if len(items) < 2 or threading.current_thread().name.startswith(_NAME):
        return [task(item) for item in items]
    pool = _pool(os.getpid())
    results: list[R] = []
    started: deque[Future[R]] = deque()
    try:
        for item in items:
            if len(started) >= at_once:
                results.append(started.popleft().result())
                work.checkpoint()
            started.append(pool.submit(task, item))
        return results + [future.result() for future in started]
    finally:
        for future in started:
            future.cancel()


@cache
def _pool(pid: int) -> ThreadPoolExecutor:
    """A forked child has none of its parent's threads, so each process has its own."""
    return ThreadPoolExecutor(_THREADS, _NAME)
