"""Sharing the pieces of a table among the cores."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import pyarrow as pa

T = TypeVar("T")
R = TypeVar("R")


def in_threads(task: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """The results in order, or the error of the first item that fails.

    The caller takes its share, so that work goes on while the other threads start.
    """
    helpers = min(pa.cpu_count(), len(items)) - 1
    if helpers < 1:
        return list(map(task, items))
    waiting, results, failures = iter(range(len(items))), dict[int, R](), dict[int, BaseException]()

    def work() -> None:
        while not failures and (number := next(waiting, None)) is not None:
            try:
                results[number] = task(items[number])
            except BaseException as error:
                failures[number] = error

    with ThreadPoolExecutor(helpers) as pool:
        for _ in range(helpers):
            pool.submit(work)
        work()
    if failures:
        # An interrupt comes before any error.
        raise failures[min(failures, key=lambda number: (isinstance(failures[number], Exception), number))]
    return [results[number] for number in range(len(items))]
