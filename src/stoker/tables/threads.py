"""Sharing the pieces of a table among the cores."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import pyarrow as pa

T = TypeVar("T")
R = TypeVar("R")


def in_threads(task: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """The results in order. The caller takes its share, so that work goes on while the other threads start."""
    helpers = min(pa.cpu_count(), len(items)) - 1
    if helpers < 1:
        return list(map(task, items))
    waiting, results = iter(range(len(items))), dict[int, R]()

    def work() -> None:
        for number in waiting:
            results[number] = task(items[number])

    with ThreadPoolExecutor(helpers) as pool:
        started = [pool.submit(work) for _ in range(helpers)]
        work()
        for helper in started:
            helper.result()
    return [results[number] for number in range(len(items))]
