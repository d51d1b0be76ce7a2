"""One loop over a loader."""

from collections.abc import Callable, Generator
from functools import partial
from time import perf_counter
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from stoker.core.errors import StokerError
from stoker.devices.rank_check import Comparison, RankCheck
from stoker.integrations.accelerate.loops import ActiveLoop
from stoker.integrations.torch_loader import check_not_sharded_again
from stoker.loading.batch.making import Made
from stoker.loading.padding_log import PaddingLog
from stoker.loading.plan.cursor import Cursor, Place
from stoker.loading.plan.schedule import Job, Schedule
from stoker.loading.stats import Stats
from stoker.loading.workers import Workers

#: What a loop does about rows that are not real.
#: "avoid": ranks share the last rows of an evaluation unevenly. Other padding that the batch does not mark warns.
#: "keep": all ranks get batches of one size, and the consumer removes the padding itself.
#: "cut": each item is a batch of real rows and their count. A batch that has none comes whole, with 0.
Padding = Literal["avoid", "keep", "cut"]


class Course(NamedTuple):
    """What is settled when a loop's first batch is asked for."""

    start: Place
    schedule: Schedule
    padding: Padding
    #: The loop as Accelerate sees it, in a program that uses Accelerate.
    active: ActiveLoop | None
    #: Starts to compare this rank's data and plan with the others'.
    compare: Callable[[], Comparison | None]


class Loop:
    """An epoch's batches. If one fails and the caller goes on, the rest follow, as from torch's loader."""

    def __init__(
        self, begin: Callable[[], Course], cursor: Cursor, workers: Workers, stats: Stats, log: PaddingLog
    ) -> None:
        # A generator does nothing until its first batch is asked for, and stops its workers when it fails or is
        # dropped. So it must not refer to this object, and each error takes a new one.
        self._progress = _Progress()
        self._rest = partial(self._progress.rest, begin, cursor, workers, stats, log)
        self._batches = self._rest()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        try:
            return next(self._batches)
        except BaseException:
            if self._progress.interrupted:
                self._batches = self._rest()
            raise

    def close(self) -> None:
        """End the loop, and stop its threads."""
        self._progress.interrupted = False
        self._batches.close()


class _Progress:
    """How far a loop has come."""

    def __init__(self) -> None:
        #: Whether batch `_n` was being waited for when the loop stopped, and whether it failed.
        self.interrupted = self._failed = False
        self._n = 0

    def rest(
        self, begin: Callable[[], Course], cursor: Cursor, workers: Workers, stats: Stats, log: PaddingLog
    ) -> Generator[Any, None, None]:
        asked, maker, pace = perf_counter(), workers.delivery, workers.pace
        resumes, self.interrupted = self.interrupted, False
        if not resumes:
            self._course = begin()
        start, schedule, padding, active, compare = self._course
        last, cuts, unseen = len(schedule) - 1, padding == "cut", padding == "avoid" and not maker.adds_valid
        if resumes and self._failed:
            cursor.deliver(schedule, start, self._n, schedule.stop(self._n), self._n == last)
            self._n += 1
        executor = workers.executor(schedule)
        checks, comparison = RankCheck.applies(schedule.rank, schedule.world_size), None
        try:
            for n in range(self._n, last + 1):
                try:
                    made = executor.take(n)
                    if made.arrive is not None:
                        made.batch, made.arrive = made.arrive(), None
                    if made.padded:
                        log.note(made, unseen)
                        if cuts and made.real:
                            made.batch = workers.batch(_real_rows(schedule.job(n), made))
                except BaseException as error:
                    # A plain StokerError is about the loop itself, as after close(). Ctrl-C loses no batch.
                    self.interrupted = type(error) is not StokerError
                    self._n, self._failed = n, isinstance(error, Exception)
                    raise
                if active is not None:
                    check_not_sharded_again(schedule.world_size, False)
                    active.deliver(*schedule.rows(n), schedule.short_shares(n), n == last)
                cursor.deliver(schedule, start, n, schedule.stop(n), n == last)
                stats.workers = pace.workers
                given = perf_counter()
                stats._record(made, given - asked)
                yield (made.batch, made.real) if cuts else made.batch
                del made
                asked = perf_counter()
                stats.consumer_seconds += asked - given
                # After the first step, which a peek never finishes. Late ranks are looked for ever more seldom.
                if checks and (n & (n + 1) == 0 or n == last):
                    comparison = compare() if comparison is None else None if comparison.settle() else comparison
                    checks = comparison is not None
        finally:
            cursor.end(schedule)
            if active is not None:
                active.end()
            workers.end(executor)


def _real_rows(job: Job, made: Made) -> Job:
    slots = np.flatnonzero(~np.isin(job.rows[: job.real], [error.index or 0 for error in made.errors]))
    return job._replace(rows=job.rows[slots], draw=job.draw.at(slots), real=len(slots))
