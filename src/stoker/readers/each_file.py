"""Doing something with each of several files, on the threads that suit their storage."""

from collections.abc import Callable
from typing import TypeVar

from stoker.core import work
from stoker.core.errors import DataError, Refusal
from stoker.core.progress import progress
from stoker.storage.files.found import Files
from stoker.storage.remote.failures import OutageError
from stoker.storage.remote.pool import concurrently

T = TypeVar("T")

_AT_ONCE = 128


def each_file(files: Files, task: Callable[[int], T], count: int, least: int = 4) -> list[T]:
    """`[task(slot) for slot in range(count)]` within a batch. Slow storage is asked for many at once.

    On disk, another thread helps only with at `least` so many.
    """

    def piece(start: int, stop: int) -> list[T]:
        results = []
        for slot in range(start, stop):
            work.checkpoint()
            results.append(task(slot))
        return results

    if not files.on_disk:
        return concurrently(task, range(count))
    return [result for results in work.spread(piece, count, least) for result in results]


def each_intact_file(files: Files, task: Callable[[int], T], count: int) -> list[T | None]:
    """`each_file` at opening, with None for a damaged file. That fails in its batch, where `on_error` applies."""

    def attempt(slot: int) -> T | None:
        try:
            return task(slot)
        except (Refusal, OutageError):
            raise
        except DataError:
            return None

    return each_file(files, attempt, count)


def every_file(files: Files, task: Callable[[int], T], description: str) -> list[T]:
    """`task(row)` for all the files, with a progress bar."""
    rows = range(len(files))
    pieces = (rows[start : start + _AT_ONCE] for start in rows[::_AT_ONCE])
    results = map(task, rows) if files.on_disk else (done for piece in pieces for done in concurrently(task, piece))
    return list(progress(results, description, len(files)))
