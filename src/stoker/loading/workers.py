"""What makes a loader's batches. Nothing is started until a batch is asked for."""

import weakref
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from stoker.dataset.dataset import Dataset
from stoker.devices.convert import target_for
from stoker.devices.cpus import cpu_share
from stoker.devices.target import Target
from stoker.loading.batch.collate import Collator
from stoker.loading.batch.delivery import Delivery, Supplier
from stoker.loading.batch.making import Maker
from stoker.loading.executors.gil_notice import GilNotice
from stoker.loading.executors.inline import Inline
from stoker.loading.executors.pacing import Pace
from stoker.loading.executors.threads import Threads
from stoker.loading.executors.trials import Trials
from stoker.loading.plan.schedule import Job, Schedule
from stoker.loading.settings import Settings

if TYPE_CHECKING:
    from stoker.loading.detection.results import WayBack

# Each process holds its own copy of the user's libraries, so a large machine is not filled unasked.
_MOST_PROCESSES = 16


class Workers:
    def __init__(self, data: Dataset, settings: Settings) -> None:
        self._data, self._settings = data, settings
        self.timeout = settings.timeout
        #: The executor of each loop under way.
        self.running: weakref.WeakSet[Inline | Threads] = weakref.WeakSet()

    @cached_property
    def target(self) -> Target:
        given = self._settings
        return target_for(given.to, given.device, given.dtype, given.memory_format)

    @cached_property
    def pace(self) -> Pace:
        given, workers = self._settings, self._settings.workers
        pace = partial(Pace, adaptive=workers is None, prefetch_bytes=given.prefetch_bytes)
        if workers == 0 or (self._data.tree.cheap and self.timeout is None):
            return pace(0)
        if given.executor == "threads" and workers:
            return pace(workers)
        if given.executor == "threads":
            tried = pace(most := cpu_share(), trials=Trials(most))
            # Starting threads takes longer than a quick batch. But the user's code may hang, which they would report,
            # or fail on any thread but the loop's, which should show at once.
            tried.opening = 0 if self._data.tree.users_code() or self.collator.users else 2
            return tried
        if given.executor == "processes":
            return pace(workers or min(cpu_share(), _MOST_PROCESSES), lanes=2)
        from stoker.loading.executors.ray import cluster_cpus

        # Ray would run a worker's second batch at once on another CPU, so a stated number of workers gets one each.
        share = cluster_cpus()
        return pace(workers) if workers else pace(share, lanes=2)

    @cached_property
    def delivery(self) -> Delivery:
        return Delivery(self._supplier(self._maker), self.collator, self.target)

    @cached_property
    def collator(self) -> Collator:
        given = self._settings
        if given.detection is None:
            return Collator(self._data.schema, given)
        from stoker.loading.detection.collating import DetectionCollator

        return DetectionCollator(self._data, given)

    @cached_property
    def way_back(self) -> "WayBack":
        from stoker.loading.detection.results import WayBack

        return WayBack(self._data, self.targeting)

    @property
    def targeting(self) -> Any:
        if self._settings.detection is None:
            raise ValueError("COCO's results and truth are for a loader with fields=stoker.Detection(style).")
        collator: Any = self.collator
        return collator.targeting

    def batch(self, job: Job) -> Any:
        """One batch, outside any loop."""
        made = self.delivery.make(job)
        return made.batch if made.arrive is None else made.arrive()

    def executor(self, schedule: Schedule) -> Inline | Threads:
        """What gives one loop's batches. Processes and Ray are driven by threads too, so all keep the same order."""
        maker, pace = self.delivery, self.pace
        executor = Threads(maker, schedule, pace, self.timeout, self._notice) if pace.most else Inline(maker, schedule)
        self.running.add(executor)
        return executor

    def end(self, executor: Inline | Threads) -> None:
        """Stop a loop's executor. Other loaders may then have this one's spare memory."""
        executor.stop()
        self._maker.buffers.resting = True

    def close(self) -> None:
        for executor in list(self.running):
            executor.stop()
        if "delivery" in vars(self):
            self.delivery.supplier.close()

    @cached_property
    def _maker(self) -> Maker:
        given, collator = self._settings, self.collator
        collator.leave_to(self.target)
        return Maker(self._data, collator, given.on_error == "replace", given.class_column, self.pace.most_ahead + 2)

    @cached_property
    def _notice(self) -> GilNotice | None:
        return GilNotice() if self._settings.executor == "threads" and self.pace.most > 1 else None

    def _supplier(self, maker: Maker) -> Supplier:
        if self._settings.executor == "threads" or not self.pace.most:
            return maker
        if self._settings.executor == "processes":
            from stoker.loading.executors.processes.supplier import Processes

            return Processes(maker, self.pace)
        from stoker.loading.executors.ray import Cluster

        return Cluster(maker)
