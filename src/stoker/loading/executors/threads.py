"""Making a loop's batches on threads, and delivering them in order."""

import atexit
import contextlib
import os
import threading
import weakref
from collections import deque
from collections.abc import Callable
from contextvars import Context
from functools import partial
from math import inf
from queue import Empty, SimpleQueue
from time import monotonic, perf_counter
from typing import Any, TypeVar

from stoker.core.errors import SampleError, StokerError, some, warn
from stoker.core.work import CURRENT, Work, checkpoint, current
from stoker.devices.jax_target import jax_scope, within
from stoker.loading.batch.delivery import Delivery
from stoker.loading.batch.making import Made, when
from stoker.loading.executors import stalls
from stoker.loading.executors.pacing import Pace
from stoker.loading.plan.schedule import Schedule

T = TypeVar("T")

# A thread that is stuck in the user's code is left behind after this long, so that Ctrl-C stays quick.
_JOIN_SECONDS = 0.4
_WORTH_A_NOTE_SECONDS = 1.0
_NAME = "stoker"
_RUNNING: "weakref.WeakSet[Threads]" = weakref.WeakSet()


class _Piece:
    """Some rows of a batch, which any thread may make."""

    def __init__(self, task: Callable[[], Any], owner: Work) -> None:
        self.task, self.owner = task, owner
        self.work: Work | None = None
        self.done = False
        self.result: Any = None
        self.error: BaseException | None = None

    def run(self) -> None:
        self.work = work = Work(self.owner.crew, self.owner.buffers, self.owner.stage, self.owner.task)
        work.positions = self.owner.positions
        token = CURRENT.set(work)
        try:
            checkpoint()
            self.result = self.task()
        except BaseException as error:
            self.error = error
        work.enter(work.stage)
        CURRENT.reset(token)
        self.done = True


class Threads:
    """Each thread makes whole batches. One that may not start another helps with those under way."""

    def __init__(self, maker: Delivery, schedule: Schedule, pace: Pace, timeout: float | None, first: int) -> None:
        self.stopped = False
        #: JAX's settings on the consumer's thread, under which batches are made.
        self.scope = jax_scope()
        self._timeout = timeout
        #: The context in which each batch under way is made, which tells how far it has come.
        self._making: dict[int, Context] = {}
        self._maker, self._schedule, self._pace = maker, schedule, pace
        # Ctrl-C can strike inside a Condition's Python code, and leave its lock held or lost. So the consumer
        # takes the lock itself, and waits on a queue, which rings when the batch that it wants is done.
        self._lock = threading.RLock()
        self._changed = threading.Condition(self._lock)
        self._bell: SimpleQueue[None] = SimpleQueue()
        self._wanted: int | None = None
        self._threads: list[threading.Thread] = []
        self._pieces: deque[_Piece] = deque()
        self._done: dict[int, Made | BaseException] = {}
        self._started, self._taken, self._busy = first, first, 0
        self._left_at: float | None = None
        self._process = os.getpid()
        _RUNNING.add(self)

    def take(self, n: int) -> Made:
        """Wait for batch `n`, which is the next."""
        if self._process != os.getpid():
            raise StokerError("a loop cannot go on in a forked process, which has no workers. Start a new loop.")
        with self._lock:
            if self._left_at is not None:
                self._pace.used(perf_counter() - self._left_at)
            while len(self._threads) < self._pace.threads and not self.stopped:
                serve = within(self.scope)(self._serve) if self.scope else self._serve
                thread = threading.Thread(target=serve, name=_NAME, daemon=True)
                thread.start()
                self._threads.append(thread)
        made = self._wait(n)
        if isinstance(made, BaseException):
            raise made
        self._left_at = perf_counter()
        return made

    def stop(self) -> None:
        if self._process != os.getpid():
            return
        with self._lock:
            self.stopped = True
            self._done.clear()
            self._changed.notify_all()
        # The garbage collector may end a loop on a worker, which may hold the lock that the others need to leave.
        if threading.current_thread().name == _NAME:
            return
        deadline = monotonic() + _JOIN_SECONDS
        for thread in self._threads:
            thread.join(max(0, deadline - monotonic()))
        _RUNNING.discard(self)

    def spread(self, task: Callable[[int, int], T], count: int, least: int) -> list[T]:
        # Near the end of an epoch the busy threads are about to be idle too.
        ending = self._started == len(self._schedule)
        helpers = self._pace.workers - (1 if ending else self._busy)
        shares = min(count // least, 2 * (helpers + 1))
        if helpers < 1 or shares < 2:
            return [task(0, count)]
        owner = current()
        owner.enter(owner.stage)
        pieces = [_Piece(partial(task, count * i // shares, count * (i + 1) // shares), owner) for i in range(shares)]
        with self._lock:
            self._pieces.extend(pieces)
            self._changed.notify_all()
        for piece in pieces:
            if self._withdraw(piece):
                piece.run()
        with self._lock:
            while late := next((piece for piece in pieces if not piece.done), None):
                owner.behind = late.work
                self._changed.wait(0.2)
        owner.behind = None
        for piece in pieces:
            assert piece.work is not None
            owner.absorb(piece.work)
            if piece.error is not None:
                owner.enter(piece.work.stage)
                raise piece.error
        return [piece.result for piece in pieces]

    def _hand_over(self, n: int) -> Made | BaseException | None:
        made = self._done.pop(n, None)
        self._wanted = n if made is None else None
        if made is not None:
            self._taken = n + 1
            self._changed.notify_all()
        return made

    def _wait(self, n: int) -> Made | BaseException:
        asked = monotonic()
        try:
            while True:
                with self._lock:
                    if (made := self._hand_over(n)) is not None:
                        return made
                if self.stopped:
                    raise StokerError("the loader was closed during this loop.")
                waited = monotonic() - asked
                left = (self._timeout or (inf if self._pace.warned else stalls.LONG_WAIT)) - waited
                if left <= 0:
                    self._complain(n, waited)
                    continue
                # Windows delivers Ctrl-C only between waits.
                with contextlib.suppress(Empty):
                    self._bell.get(timeout=min(left, 0.2))
        except KeyboardInterrupt as interrupt:
            if (waited := monotonic() - asked) > _WORTH_A_NOTE_SECONDS:
                interrupt.add_note(f"stoker had waited {waited:.0f} s{self._stall(n).text}")
            raise

    def _complain(self, n: int, waited: float) -> None:
        text, row, file, step = self._stall(n)
        if self._timeout:
            raise SampleError(f"the timeout of {self._timeout:g} s ran out{text}", index=row, file=file, step=step)
        self._pace.warned = True
        warn(f"the loader has waited {waited:.0f} s{text}\n  To raise an error instead, pass timeout=.")

    def _stall(self, n: int) -> stalls.Stall:
        job, context = self._schedule.job(n), self._making.get(n)
        stall = None if context is None else stalls.stall_in(context)
        stall = stall or stalls.Stall(f"No worker says where it is. The batch has rows {some(job.rows.tolist())}.")
        return stall._replace(text=f"{when(job)}.\n  {stall.text}")

    def _withdraw(self, piece: _Piece) -> bool:
        with self._lock:
            waiting = piece in self._pieces
            if waiting:
                self._pieces.remove(piece)
            return waiting

    def _serve(self) -> None:
        while True:
            with self._lock:
                while not (task := self._next_task()):
                    if self.stopped:
                        return
                    # The garbage collector may stop the loop on this very thread, just before it starts to wait.
                    self._changed.wait(1)
                self._busy += 1
            task()
            del task
            with self._lock:
                self._busy -= 1
                self._changed.notify_all()

    def _next_task(self) -> Callable[[], None] | None:
        if self.stopped or self._busy >= self._pace.threads:
            return None
        if self._pieces:
            return self._pieces.pop().run
        if self._started < min(len(self._schedule), self._taken + self._pace.ahead):
            self._making[self._started] = context = Context()
            self._started += 1
            return partial(context.run, self._make, self._started - 1)
        return None

    def _make(self, n: int) -> None:
        made: Made | BaseException
        try:
            made = self._maker.make(self._schedule.job(n), self)
            self._pace.made(sum(made.work.seconds.values()), made.nbytes)
        except BaseException as error:
            made = error
        with self._lock:
            del self._making[n]
            if not self.stopped:
                self._done[n] = made
            if n == self._wanted:
                self._bell.put(None)


@atexit.register
def _stop_all() -> None:
    for threads in list(_RUNNING):
        threads.stop()
