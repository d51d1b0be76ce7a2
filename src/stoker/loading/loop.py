"""One loop over a loader."""

from collections.abc import Generator
from time import perf_counter
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from stoker.core.errors import SampleError, StokerError, warn
from stoker.devices.rank_check import Agreement, Comparison
from stoker.integrations.accelerate.loops import ActiveLoop
from stoker.integrations.accelerate.setup import check_resumed
from stoker.integrations.lightning import keep_means_exact
from stoker.integrations.torch_loader import check_not_copied, check_not_sharded_again
from stoker.loading.batch.making import Made
from stoker.loading.executors.threads import Threads
from stoker.loading.plan.planner import epochs_differ
from stoker.loading.plan.schedule import Job, Schedule

if TYPE_CHECKING:
    from stoker.loading.loader import Loader


class Loop:
    """An epoch's batches. If one fails and the caller goes on, the rest follow, as from torch's loader.

    Args:
        padded: The consumer removes padding itself.
        trimmed: Batches hold only real rows, and come with their count. One that has none comes whole.
        schedule: The batches to deliver, in place of those that follow the loader's cursor.
    """

    def __init__(
        self, loader: "Loader", padded: bool = False, trimmed: bool = False, schedule: Schedule | None = None
    ) -> None:
        # A generator does nothing until its first batch is asked for, and stops its workers when it fails or is
        # dropped. So it must not refer to this object, and each error takes a new one.
        self._progress = _Progress(loader, padded or trimmed, trimmed, schedule)
        self._batches = self._progress.rest()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        try:
            return next(self._batches)
        except BaseException:
            if self._progress.interrupted:
                self._batches = self._progress.rest()
            raise

    def close(self) -> None:
        """End the loop, and stop its threads."""
        self._progress.interrupted = False
        self._batches.close()


class _Progress:
    """How far a loop has come."""

    def __init__(self, loader: "Loader", padded: bool, trimmed: bool, given: Schedule | None) -> None:
        self._loader, self._padded, self._trimmed, self._given = loader, padded, trimmed, given
        #: Whether batch `_n` was being waited for when the loop stopped, and whether it failed.
        self.interrupted = self._failed = False
        self._n = 0

    def rest(self) -> Generator[Any, None, None]:
        asked, loader, trimmed = perf_counter(), self._loader, self._trimmed
        cursor, maker, pace, stats = loader._cursor, loader._maker, loader._pace, loader.stats
        resumes, self.interrupted = self.interrupted, False
        active = self._begin() if not resumes else self._active
        schedule, start, last = self._schedule, self._start, len(self._schedule) - 1
        if resumes and self._failed:
            cursor.deliver(schedule, start, self._n, schedule.stops.item(self._n), self._n == last)
            self._n += 1
        threads, scope = None, maker.target.scope
        checks, comparison = Agreement.applies(schedule.rank, schedule.world_size), None
        try:
            for n in range(self._n, last + 1):
                try:
                    if not pace.most:
                        made = maker.make(schedule.job(n))
                    else:
                        if threads is None or (scope is not None and scope() != threads.scope):
                            threads = self._threads_from(n, threads)
                        made = threads.take(n)
                    if made.arrive is not None:
                        made.batch, made.arrive = made.arrive(), None
                    if made.padded:
                        self._note_padding(made)
                        if trimmed and made.real:
                            made.batch = self._without_padding(schedule.job(n), made)
                except BaseException as error:
                    # A plain StokerError is about the loop itself, as after close(). Ctrl-C loses no batch.
                    self.interrupted = type(error) is not StokerError
                    self._n, self._failed = n, isinstance(error, Exception)
                    raise
                if active is not None:
                    check_not_sharded_again(schedule.world_size, False)
                    active.deliver(*schedule.rows(n), schedule.short_shares(n), n == last)
                cursor.deliver(schedule, start, n, schedule.stops.item(n), n == last)
                stats.workers = pace.workers
                given = perf_counter()
                stats._record(made, given - asked)
                yield (made.batch, made.real) if trimmed else made.batch
                del made
                asked = perf_counter()
                stats.consumer_seconds += asked - given
                # After the first step, which a peek never finishes. Late ranks are looked for ever more seldom.
                if checks and (n & (n + 1) == 0 or n == last):
                    comparison = self._compare(comparison)
                    checks = comparison is not None
        finally:
            cursor.end(schedule)
            if active is not None:
                active.end()
            if threads is not None:
                threads.stop()

    def _begin(self) -> ActiveLoop | None:
        loader = self._loader
        check_resumed(loader._cursor)
        check_not_copied(loader._built_in_worker)
        self._start = loader._cursor.begin(epochs_differ(loader.dataset, loader._settings.order))
        self._active = None if self._trimmed else ActiveLoop.start(loader.batch_size, loader.world_size)
        schedule = self._given or loader._deliverable(self._start, self._padded, self._active is not None)
        self._schedule = schedule
        loader._dropped = schedule.dropped
        if schedule.uneven:
            keep_means_exact()
        return self._active

    def _threads_from(self, n: int, earlier: Threads | None) -> Threads:
        if earlier is not None:
            earlier.stop()
        loader = self._loader
        threads = Threads(loader._maker, self._schedule, loader._pace, loader._timeout, n)
        loader._running.add(threads)
        return threads

    def _without_padding(self, job: Job, made: Made) -> Any:
        slots = np.flatnonzero(~np.isin(job.rows[: job.real], [error.index or 0 for error in made.errors]))
        made = self._loader._maker.make(job._replace(rows=job.rows[slots], draw=job.draw.at(slots), real=len(slots)))
        return made.batch if made.arrive is None else made.arrive()

    def _compare(self, unsettled: Comparison | None) -> Comparison | None:
        if unsettled is None:
            return self._loader._agreement.begin(self._loader._planner.facts(self._schedule))
        return None if unsettled.settle() else unsettled

    def _note_padding(self, made: Made) -> None:
        loader = self._loader
        for error in made.errors:
            # A traceback would keep the batch's pixels alive.
            cause: BaseException | None = error
            while cause is not None:
                cause = cause.with_traceback(None).__cause__ or cause.__context__
            loader._failed.setdefault(error.index, error)
            if len(loader._failed) > (most := loader._settings.max_errors):
                message = f"more than max_errors={most} samples failed; see loader.errors. The last: {error}"
                raise SampleError(message, index=error.index, file=error.file, step=error.step) from error.__cause__
        if not (self._padded or loader._warned_of_filler or loader._maker.adds_valid):
            loader._warned_of_filler = True
            what = "a substitute for a sample that failed (see loader.errors)" if made.errors else "repeats as filler"
            warn(f'a batch holds {what}. To leave such rows out of metrics, add "valid" to fields.')
