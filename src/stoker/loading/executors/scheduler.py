"""Running an iterator's jobs on threads, and giving their results in order."""

import atexit
import contextlib
import os
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from contextvars import Context
from functools import partial
from math import inf
from operator import length_hint
from queue import Empty, SimpleQueue
from time import monotonic, thread_time
from typing import Any, Generic, Protocol, TypeVar

from stoker.core.errors import StokerError
from stoker.core.work import Crew, Piece, current, results_of

J = TypeVar("J")
R = TypeVar("R")
T = TypeVar("T")

FORKED = "a loop cannot go on in a forked process, which has no workers. Start a new loop."
_NAME = "stoker"
_NO_JOB: Any = object()
_RUNNING: "weakref.WeakSet[Scheduler[Any, Any]]" = weakref.WeakSet()


class Limits(Protocol):
    """Both may change while jobs run."""

    @property
    def threads(self) -> int:
        """How many threads may work at once. With none, a job runs when its result is asked for."""

    @property
    def ahead(self) -> int:
        """How many jobs may be under way, or done and not yet taken."""


class Late(Exception):
    """The next result did not come in time. It can be asked for again."""


class _Task:
    __slots__ = ("context", "job", "outcome")

    def __init__(self, job: Any) -> None:
        self.job = job
        self.context: Context | None = None
        self.outcome: tuple[Any, BaseException | None] | None = None


class Scheduler(Generic[J, R]):
    """Each thread runs whole jobs, each job in a new context. One that may not start another helps those under way.

    The iterator is only ever advanced on the consumer's thread, as torch advances a sampler: `limits.ahead` times at
    the start, and once more when each result has come, even if it had nothing the last time.

    Args:
        jobs: What to do, in order. It may be endless.
        run: Gives a job's result. Its second argument tells whether to give up, and spreads rows over idle threads.
        limits: How many threads work, and how far ahead.
        patience: How many seconds `stop` and Python's exit wait for threads that are at work. None has no limit.
        helps: Whether idle threads take pieces of the jobs under way.
        around: A decorator for each thread's whole life.
        inline: Takes the place of `run` for a job that the consumer runs itself.
    """

    def __init__(
        self,
        jobs: Iterator[J],
        run: Callable[[J, Crew], R],
        limits: Limits,
        *,
        patience: float | None,
        helps: bool = True,
        around: Callable[[Callable[[], None]], Callable[[], None]] | None = None,
        inline: Callable[[J, Crew], R] | None = None,
    ) -> None:
        self.stopped = False
        self._jobs, self._run, self._inline, self._limits = jobs, run, inline or run, limits
        self._patience, self._helps, self._around = patience, helps, around
        # Ctrl-C can strike inside a Condition's Python code, and leave its lock held or lost. So the consumer
        # takes the lock itself, and waits on a queue, which rings when the task that it wants is done.
        self._lock = threading.RLock()
        self._offered = threading.Condition(self._lock)
        self._bell: SimpleQueue[None] = SimpleQueue()
        self._wanted: _Task | None = None
        self._threads: list[threading.Thread] = []
        self._pieces: deque[Piece] = deque()
        #: Those that are not taken yet, of which the first `started` have begun.
        self._tasks: deque[_Task] = deque()
        self._asked = self._taken = self.started = self._busy = 0
        #: The CPU time that the threads have spent on jobs.
        self.cpu_seconds = 0.0
        self._process = os.getpid()
        self._draw(limits.ahead)
        try:
            self._start_threads()
        except BaseException:
            # After Ctrl-C here, nobody has this object to stop those that have started.
            self.cancel()
            raise

    def take(self, timeout: float = inf) -> R:
        """The next job's result or error. It raises `StopIteration` after the last, and once stopped."""
        if self._threads and self._process != os.getpid():
            raise StokerError(FORKED)
        if len(self._threads) < self._limits.threads:
            self._start_threads()
        try:
            task = self._tasks[0]
        except IndexError:
            raise StopIteration from None
        while True:
            if self._threads and task.outcome is None:
                self._wait(task, timeout)
            self._draw(self._taken + 1 + self._limits.ahead)
            with self._lock:
                if self.stopped:
                    raise StopIteration
                if task.outcome is not None:
                    self.started -= 1
                    self._offered.notify()
                elif self.started:
                    continue
                self._tasks.popleft()
                self._taken += 1
                break
        if task.outcome is None:
            return self._inline(task.job, self)
        (result, error), task.outcome = task.outcome, None
        if error is not None:
            raise error
        return result

    @property
    def is_idle(self) -> bool:
        """Whether every job that has been drawn is taken."""
        return not self._tasks

    def go_on_with(self, jobs: Iterator[J]) -> bool:
        """Keep the threads for another round of jobs. That is refused unless the last round was taken to its end."""
        if self.stopped or self._tasks or self._process != os.getpid():
            return False
        self._jobs, self._asked = jobs, self._taken
        self._draw(self._taken + self._limits.ahead)
        with self._lock:
            self._offered.notify()
        self._start_threads()
        return True

    def awaited(self) -> Context | None:
        """The context of the job that the consumer last waited for, while that runs. It tells how far it has come."""
        task = self._wanted
        return None if task is None else task.context

    def cancel(self) -> None:
        """Drop all jobs and results. The threads end once those at work have given up."""
        if self._process == os.getpid():
            with self._lock:
                self.stopped, self._wanted = True, None
                self._tasks.clear()
                self._offered.notify_all()

    def stop(self) -> None:
        """`cancel`, and wait for the threads."""
        self.cancel()
        # The garbage collector may end a loop on a worker, which may hold the lock that the others need to leave.
        if self._process != os.getpid() or threading.current_thread().name == _NAME:
            return
        began = monotonic()
        for thread in self._threads:
            thread.join(None if self._patience is None else max(0, began + self._patience - monotonic()))
        _RUNNING.discard(self)

    def spread(self, task: Callable[[int, int], T], count: int, least: int) -> list[T]:
        """Run `task(start, stop)` over `count` rows, in pieces of at least `least` if threads are idle."""
        if not self._helps or count < 2 * least or self._limits.threads < 2:
            return [task(0, count)]
        owner = current()
        shares = min(count // least, self._shares(owner.is_piece))
        if shares < 2:
            return [task(0, count)]
        owner.enter(owner.stage)
        pieces = [Piece(partial(task, count * i // shares, count * (i + 1) // shares), owner) for i in range(shares)]
        with self._lock:
            self._pieces.extend(pieces)
            self._offered.notify_all()
        if not self._threads:
            self._start_threads()
        for piece in pieces:
            if self._withdraw(piece):
                piece.run()
                if isinstance(piece.error, KeyboardInterrupt):
                    raise piece.error
        for piece in pieces:
            owner.behind = piece.work
            while not piece.unfinished.acquire(timeout=0.2):
                owner.behind = piece.work
        owner.behind = None
        return results_of(pieces, owner)

    def _shares(self, is_nested: bool) -> int:
        """Into how many pieces to cut a job. Each holds the GIL about as long as a whole job, so as few as will do."""
        threads, ahead, drawn = self._limits.threads, self._limits.ahead, len(self._tasks)
        # With fewer jobs than threads, as near the end or for want of memory, those that are busy now will be idle.
        jobs = min(ahead, 1 + drawn - self.started + length_hint(self._jobs, ahead))
        if jobs < threads and not is_nested:
            return -(-3 * threads // (2 * max(jobs, 1)))
        # The first result is worth hurrying. Later, only threads that have no job of their own to start may help.
        idle = threads - self._busy - len(self._pieces) - (self._taken and max(0, min(ahead, drawn) - self.started))
        is_awaited = not self._taken or self.awaited() is not None
        return idle + 1 if idle > 0 and is_awaited else 1

    def _draw(self, until: int) -> None:
        while self._asked < until:
            job = next(self._jobs, _NO_JOB)
            self._asked += 1
            if job is not _NO_JOB:
                self._tasks.append(_Task(job))

    def _start_threads(self) -> None:
        # One that has no job and cannot help would only lengthen a short loop.
        may_help = self._helps and (self._tasks or self._pieces)
        wanted = self._limits.threads if may_help else min(self._limits.threads, len(self._tasks))
        # Some Pythons start no thread once the main one has ended, though training may go on in another.
        with contextlib.suppress(RuntimeError):
            while len(self._threads) < wanted and not self.stopped:
                serve = self._serve if self._around is None else self._around(self._serve)
                thread = threading.Thread(target=serve, name=_NAME, daemon=True)
                _RUNNING.add(self)
                thread.start()
                self._threads.append(thread)

    def _wait(self, task: _Task, timeout: float) -> None:
        """Until the task is done, or the limits leave it to the consumer."""
        deadline, self._wanted = monotonic() + timeout, task
        while task.outcome is None and (self.started or self._limits.threads):
            if not self.started:
                with self._lock:
                    self._offered.notify()
            if self.stopped:
                raise StopIteration
            if (left := deadline - monotonic()) <= 0:
                raise Late
            # Windows delivers Ctrl-C only between waits.
            try:
                self._bell.get(timeout=min(left, 0.2))
            except Empty:
                continue

    def _withdraw(self, piece: Piece) -> bool:
        with self._lock:
            waiting = piece in self._pieces
            if waiting:
                self._pieces.remove(piece)
            return waiting

    def _serve(self) -> None:
        spent = thread_time()
        while True:
            with self._lock:
                before, spent = spent, thread_time()
                self.cpu_seconds += spent - before
                while not (work := self._next_work()):
                    if self.stopped:
                        return
                    # The garbage collector may stop the loop on this very thread, just before it starts to wait.
                    self._offered.wait(1)
                self._busy += 1
                if self.started < len(self._tasks):
                    self._offered.notify()
            work()
            del work

    def _next_work(self) -> Callable[[], None] | None:
        if self.stopped or self._busy >= self._limits.threads:
            return None
        try:
            task = self._tasks[self.started] if self.started < self._limits.ahead else None
        except IndexError:
            task = None
        # A job of its own comes first, since one that is helped waits for its last piece. The first is hurried though.
        if self._pieces and (task is None or not self._taken):
            return partial(self._help, self._pieces.popleft())
        if task is None:
            return None
        self.started += 1
        return partial(self._complete, task)

    def _help(self, piece: Piece) -> None:
        piece.run()
        with self._lock:
            self._busy -= 1

    def _complete(self, task: _Task) -> None:
        task.context = Context()
        outcome: tuple[Any, BaseException | None]
        try:
            outcome = task.context.run(self._run, task.job, self), None
        except BaseException as error:
            outcome = None, error
        with self._lock:
            self._busy -= 1
            task.outcome, task.context = None if self.stopped else outcome, None
        if task is self._wanted:
            self._bell.put(None)


@atexit.register
def _stop_all() -> None:
    running = list(_RUNNING)
    for scheduler in running:
        scheduler.cancel()
    for scheduler in running:
        scheduler.stop()
