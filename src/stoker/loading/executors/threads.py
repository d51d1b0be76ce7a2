"""Making a loop's batches on threads, at the consumer's pace, and saying where one is held up."""

from functools import partial
from math import inf
from time import perf_counter

from stoker.core.errors import SampleError, StokerError, some, warn
from stoker.core.work import Crew
from stoker.devices.jax_target import jax_scope, within
from stoker.loading.batch.delivery import Delivery
from stoker.loading.batch.making import Made
from stoker.loading.executors import stalls
from stoker.loading.executors.pacing import Pace
from stoker.loading.executors.scheduler import Late, Scheduler
from stoker.loading.plan.schedule import Schedule

# A thread that is stuck in the user's code is left behind after this long, so that Ctrl-C stays quick.
_JOIN_SECONDS = 0.4
_WORTH_A_NOTE_SECONDS = 1.0


class Threads:
    """The threads start with the first batch that is asked for, and again when JAX's settings have changed."""

    def __init__(self, maker: Delivery, schedule: Schedule, pace: Pace, timeout: float | None) -> None:
        self._maker, self._schedule, self._pace, self._timeout = maker, schedule, pace, timeout
        self._scheduler: Scheduler[int, Made] | None = None
        #: JAX's settings on the consumer's thread, under which batches are made.
        self._scope: object = None
        self._stopped = False
        self._left_at: float | None = None

    def take(self, n: int) -> Made:
        asked, scope = perf_counter(), self._maker.target.scope
        if self._left_at is not None:
            self._pace.used(asked - self._left_at)
        if not self._stopped and (self._scheduler is None or (scope is not None and scope() != self._scope)):
            self._start(n)
        try:
            made = self._wait(n, asked)
        except KeyboardInterrupt as interrupt:
            if (waited := perf_counter() - asked) > _WORTH_A_NOTE_SECONDS:
                interrupt.add_note(f"stoker had waited {waited:.0f} s{self._stall(n).text}")
            raise
        self._left_at = perf_counter()
        return made

    def stop(self) -> None:
        self._stopped = True
        if self._scheduler is not None:
            self._scheduler.stop()

    def _start(self, n: int) -> None:
        if self._scheduler is not None:
            self._scheduler.stop()
        self._scope = jax_scope()
        self._pace.begin()
        jobs, make = iter(range(n, len(self._schedule))), partial(_make, self._maker, self._schedule, self._pace)
        around = within(self._scope) if self._scope else None
        self._scheduler = Scheduler(jobs, make, self._pace, patience=_JOIN_SECONDS, around=around)

    def _wait(self, n: int, asked: float) -> Made:
        while self._scheduler is not None and not self._stopped:
            try:
                return self._scheduler.take(self._timeout or (inf if self._pace.warned else stalls.LONG_WAIT))
            except Late:
                pass
            except StopIteration:
                if self._scheduler.stopped:
                    break
                raise
            self._complain(n, perf_counter() - asked)
        raise StokerError("the loader was closed during this loop.")

    def _complain(self, n: int, waited: float) -> None:
        text, row, file, step = self._stall(n)
        if self._timeout:
            raise SampleError(f"the timeout of {self._timeout:g} s ran out{text}", index=row, file=file, step=step)
        self._pace.warned = True
        warn(f"the loader has waited {waited:.0f} s{text}\n  To raise an error instead, pass timeout=.")

    def _stall(self, n: int) -> stalls.Stall:
        schedule, context = self._schedule, None if self._scheduler is None else self._scheduler.awaited()
        stall = None if context is None else stalls.stall_in(context)
        # Asking a lazy plan for the rows might be held up too.
        if stall is None and schedule.plan.lazy:
            stall = stalls.Stall("No worker says where it is. It may be in the `take` of the order's lazy plan.")
        elif stall is None:
            rows = some(schedule.job(n).rows.tolist())
            stall = stalls.Stall(f"No worker says where it is. The batch has rows {rows}.")
        return stall._replace(text=f" in batch {schedule.number(n)} of epoch {schedule.epoch.number}.\n  {stall.text}")


def _make(maker: Delivery, schedule: Schedule, pace: Pace, n: int, crew: Crew) -> Made:
    made = maker.make(schedule.job(n), crew)
    pace.made(sum(made.work.seconds.values()), made.nbytes)
    return made
