"""Making a loop's batches on threads, at the consumer's pace, and saying where one is held up."""

from functools import partial
from math import inf
from threading import get_ident
from time import perf_counter

from stoker.core.errors import SampleError, StokerError, some, warn
from stoker.core.work import Cancelled, Crew
from stoker.devices.jax_target import jax_scope, within
from stoker.devices.thread_settings import as_on_a_new_thread, has_thread_settings
from stoker.loading.batch.delivery import Delivery
from stoker.loading.batch.making import Made
from stoker.loading.executors import stalls
from stoker.loading.executors.gil_notice import HEAVY_ROW_SECONDS, GilNotice
from stoker.loading.executors.pacing import Pace
from stoker.loading.executors.scheduler import FORKED, Late, Scheduler
from stoker.loading.plan.schedule import Schedule

# A thread that is stuck in the user's code is left behind after this long, so that Ctrl-C stays quick.
_JOIN_SECONDS = 0.4
_WORTH_A_NOTE_SECONDS = 1.0


class Threads:
    """The threads start with the first batch that they are given, and again when JAX's settings have changed.

    While the pace wants none, the consumer makes the batches.
    """

    def __init__(
        self, maker: Delivery, schedule: Schedule, pace: Pace, timeout: float | None, notice: GilNotice | None
    ) -> None:
        self._maker, self._schedule, self._pace, self._timeout, self._notice = maker, schedule, pace, timeout, notice
        self._scheduler: Scheduler[int, Made] | None = None
        #: JAX's settings on the consumer's thread, under which batches are made.
        self._scope: object = None
        self._stopped = self._is_inline = False
        self._left_at = self._cpu_seconds = 0.0

    def take(self, n: int) -> Made:
        asked, pace = perf_counter(), self._pace
        used = self._left_at and asked - self._left_at
        try:
            stays_inline = self._is_inline and not pace.workers and not has_thread_settings()
            made = None if stays_inline else self._from_threads(n, asked, used)
            scheduler = self._scheduler
            assert scheduler is not None
            if made is None:
                made = as_on_a_new_thread(self._maker.make, self._schedule.job(n), scheduler)
                self._left_at = left = perf_counter()
                making = cpu = left - asked
                if pace.opening and pace.opened(making, made.nbytes):
                    scheduler.go_on_with(iter(range(n + 1, len(self._schedule))))
            else:
                self._left_at = left = perf_counter()
                making, cpu = sum(made.work.seconds.values()), scheduler.cpu_seconds - self._cpu_seconds
                self._cpu_seconds += cpu
                # The scheduler leaves the jobs that no thread has begun to the consumer.
                cpu += making if made.work.thread == get_ident() else 0
        except Cancelled:
            raise StokerError("the loader was closed during this loop.") from None
        pace.delivered(used, left - asked, making, cpu, scheduler.started)
        if making > HEAVY_ROW_SECONDS and made.work.users_stages and self._notice is not None:
            self._notice.note(made, used, left - asked, cpu)
        return made

    def stop(self) -> None:
        self._stopped, self._is_inline = True, False
        if self._scheduler is not None:
            self._scheduler.stop()

    def _from_threads(self, n: int, asked: float, used: float) -> Made | None:
        """None once the batches that were given to threads have been taken, and the pace wants no more of them."""
        if self._stopped:
            raise Cancelled
        scheduler, pace = self._scheduler, self._pace
        if self._left_at:
            pace.used(used)
        if scheduler is None or (self._scope and jax_scope() != self._scope):
            scheduler = self._start()
        if (pace.opening or not pace.workers) and has_thread_settings():
            pace.begin(True, self._schedule.world_size)
        wants_threads = scheduler.is_idle and pace.workers and not pace.opening
        if wants_threads and not scheduler.go_on_with(iter(range(n, len(self._schedule)))):
            raise Cancelled if scheduler.stopped else StokerError(FORKED)
        self._is_inline = scheduler.is_idle and not scheduler.stopped
        try:
            return None if self._is_inline else self._wait(scheduler, n, asked)
        except KeyboardInterrupt as interrupt:
            if (waited := perf_counter() - asked) > _WORTH_A_NOTE_SECONDS:
                interrupt.add_note(f"stoker had waited {waited:.0f} s{self._stall(n).text}")
            raise

    def _start(self) -> Scheduler[int, Made]:
        if self._scheduler is not None:
            self._scheduler.stop()
        self._scope, self._cpu_seconds = jax_scope(), 0.0
        self._pace.begin(self._timeout is not None, self._schedule.world_size)
        make = partial(_make, self._maker, self._schedule, self._pace)
        around = within(self._scope) if self._scope else None
        inline = partial(as_on_a_new_thread, make)
        self._scheduler = Scheduler(iter(()), make, self._pace, patience=_JOIN_SECONDS, around=around, inline=inline)
        return self._scheduler

    def _wait(self, scheduler: Scheduler[int, Made], n: int, asked: float) -> Made:
        while not self._stopped:
            try:
                return scheduler.take(self._timeout or (inf if self._pace.warned else stalls.LONG_WAIT))
            except Late:
                pass
            except StopIteration:
                if scheduler.stopped:
                    break
                raise
            self._complain(n, perf_counter() - asked)
        raise Cancelled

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
