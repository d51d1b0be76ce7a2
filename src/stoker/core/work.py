"""The making of one batch: where its time goes, its memory, and help from idle threads.

Readers and steps call the functions at the end of this file, which act on the batch that their
thread is making.
"""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from itertools import accumulate, pairwise
from threading import Lock, get_ident
from time import perf_counter
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from stoker.core.buffers import Buffers
from stoker.core.values import Array

T = TypeVar("T")


class Cancelled(BaseException):
    """Nobody waits for this batch any more."""


class Crew(Protocol):
    """The threads that a batch is made on."""

    stopped: bool

    def spread(self, task: Callable[[int, int], T], count: int, least: int) -> list[T]: ...


class Work:
    """A stopwatch that charges all time to the current stage. When a batch fails, that stage is to blame."""

    __slots__ = (
        *("_since", "behind", "buffers", "counts", "crew", "is_piece", "keyed", "positions"),
        *("sample", "seconds", "stage", "task", "thread", "users_stages"),
    )

    def __init__(
        self, crew: Crew | None = None, buffers: Buffers | None = None, stage: str = "read", task: Any = None
    ) -> None:
        self.buffers = buffers
        self.crew = crew
        self.stage = stage
        self.seconds: dict[str, float] = {}
        self.counts: dict[str, int] = {}
        self._since = perf_counter()
        #: The dataset's node and the loader's job.
        self.task, self.thread = task, get_ident()
        #: Those of the rows that the latest reader or step was given.
        self.positions: Any = ()
        #: Which of these rows the user's code is on, and since when.
        self.sample: tuple[int, float] | None = None
        #: The work that this waits for, on another thread.
        self.behind: Work | None = None
        #: Whether the user's code draws by the samples' keys, or else as it would without stoker.
        self.keyed = True
        self.is_piece = False
        #: The stages that have called the user's code for each row.
        self.users_stages: tuple[str, ...] = ()

    def whereabouts(self) -> tuple[Any, int | None, float]:
        """For another thread: the positions, the slot among them if one is known, and since when."""
        while True:
            sample, positions = self.sample, self.positions
            if sample is self.sample:
                return (positions, *sample) if sample else (positions, None, self._since)

    def enter(self, stage: str) -> None:
        now = perf_counter()
        self.seconds[self.stage] = self.seconds.get(self.stage, 0.0) + now - self._since
        self.stage, self._since = stage, now

    def charge(self, stage: str, seconds: float) -> None:
        """Move time that native code measured from the current stage to `stage`."""
        self.seconds[stage] = self.seconds.get(stage, 0.0) + seconds
        self._since += seconds

    def count(self, name: str, amount: int = 1) -> None:
        self.counts[name] = self.counts.get(name, 0) + amount

    def absorb(self, other: "Work") -> None:
        """Take over the records of work done elsewhere, while this stopwatch stood still."""
        for stage, seconds in other.seconds.items():
            self.seconds[stage] = self.seconds.get(stage, 0.0) + seconds
        for name, amount in other.counts.items():
            self.count(name, amount)
        self._since = perf_counter()


CURRENT: ContextVar[Work | None] = ContextVar("stoker_work", default=None)


class Piece:
    """Some rows of a batch, which any thread may make."""

    def __init__(self, task: Callable[[], Any], owner: Work) -> None:
        self.task, self.owner = task, owner
        self.work: Work | None = None
        #: Held until it has run. Unlike a Condition, a bare lock is safe to wait for where Ctrl-C may strike.
        self.unfinished = Lock()
        self.unfinished.acquire()
        self.result: Any = None
        self.error: BaseException | None = None

    def run(self) -> None:
        self.work = work = Work(self.owner.crew, self.owner.buffers, self.owner.stage, self.owner.task)
        work.positions, work.is_piece = self.owner.positions, True
        token = CURRENT.set(work)
        try:
            checkpoint()
            self.result = self.task()
        except BaseException as error:
            self.error = error
        work.enter(work.stage)
        CURRENT.reset(token)
        self.unfinished.release()


def results_of(pieces: list[Piece], owner: Work) -> list[Any]:
    """Those of pieces that are done, or the first one's error. Their time is charged to the batch."""
    for piece in pieces:
        assert piece.work is not None
        owner.absorb(piece.work)
        if piece.error is not None:
            owner.enter(piece.work.stage)
            raise piece.error
    return [piece.result for piece in pieces]


def current() -> Work:
    """This thread's work; outside a loader, a record that nobody reads."""
    return CURRENT.get() or Work()


def enter(stage: str) -> None:
    """Charge the time from now on to `stage`, and blame it for failures."""
    work = CURRENT.get()
    if work is not None:
        work.enter(stage)


def begin(stage: str, positions: Any) -> None:
    """`enter`, for a reader or step that is given the rows at these positions."""
    work = CURRENT.get()
    if work is not None:
        work.sample = None
        work.positions = positions
        # A batch's first stage is already under way.
        if work.seconds or stage != work.stage:
            work.enter(stage)


def allocate(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """`np.empty`, in memory that an earlier batch has given back if there is any."""
    buffers = current().buffers
    return np.empty(shape, dtype) if buffers is None else buffers.empty(shape, dtype)


def allocate_each(shapes: list[tuple[int, ...]], dtype: DTypeLike) -> list[Array]:
    """Arrays of several shapes, in one block: only a few blocks are kept for reuse."""
    stops = list(accumulate(map(math.prod, shapes), initial=0))
    block = allocate((stops[-1],), dtype)
    return [block[start:stop].reshape(shape) for shape, (start, stop) in zip(shapes, pairwise(stops), strict=True)]


def checkpoint() -> None:
    """Give up if the loop has ended. Long loops call this once a sample."""
    work = CURRENT.get()
    if work is not None and work.crew is not None and work.crew.stopped:
        raise Cancelled


def spread(task: Callable[[int, int], T], count: int, least: int = 4) -> list[T]:
    """Run `task(start, stop)` over `count` rows, in pieces of at least `least` if threads are idle."""
    work = CURRENT.get()
    return [task(0, count)] if work is None or work.crew is None else work.crew.spread(task, count, least)


def each(task: Callable[[int], T], count: int) -> list[T]:
    """`[task(slot) for slot in range(count)]`, helped by idle threads. `task` must be thread-safe."""

    def piece(start: int, stop: int) -> list[T]:
        results = []
        for slot in range(start, stop):
            checkpoint()
            results.append(task(slot))
        return results

    return [result for results in spread(piece, count) for result in results]


def each_sample(
    task: Callable[[int], T],
    count: int,
    helping: Callable[[Work], AbstractContextManager[Any]] | None = None,
    least: int = 4,
) -> list[T]:
    """`each`, where the slots are the rows that the reader or step was given. One that hangs can then be named.

    A piece that is split off runs within `helping(its work)`.
    """
    owner = current()
    if owner.stage not in owner.users_stages:
        owner.users_stages += (owner.stage,)

    def piece(start: int, stop: int) -> list[T]:
        work = current()
        if helping is None or work is owner:
            return samples(work, start, stop)
        with helping(work):
            return samples(work, start, stop)

    def samples(work: Work, start: int, stop: int) -> list[T]:
        results = []
        for slot in range(start, stop):
            if work.crew is not None and work.crew.stopped:
                raise Cancelled
            work.sample = slot, perf_counter()
            results.append(task(slot))
        work.sample = None
        return results

    if owner.crew is None:
        return samples(owner, 0, count)
    return [result for results in owner.crew.spread(piece, count, least) for result in results]
