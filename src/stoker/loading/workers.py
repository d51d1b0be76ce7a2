"""What makes a loader's batches. Nothing is built or started until a batch is asked for."""

import weakref
from functools import cached_property
from typing import Any

from stoker.dataset.dataset import Dataset
from stoker.devices.convert import target_for
from stoker.devices.target import Target
from stoker.loading.batch.collate import Collator
from stoker.loading.batch.delivery import Delivery
from stoker.loading.batch.making import Maker
from stoker.loading.executors.choosing import Executor, executor_for, pace_for, supplier_for
from stoker.loading.executors.pacing import Pace
from stoker.loading.plan.schedule import Job, Schedule
from stoker.loading.settings import Settings


class Workers:
    def __init__(self, data: Dataset, settings: Settings) -> None:
        self._data, self._settings = data, settings
        self.timeout = settings.timeout
        #: The executor of each loop under way.
        self.running: weakref.WeakSet[Executor] = weakref.WeakSet()

    @cached_property
    def target(self) -> Target:
        given = self._settings
        return target_for(given.to, given.device, given.dtype, given.memory_format)

    @cached_property
    def pace(self) -> Pace:
        given, inline = self._settings, self._data.tree.cheap and self.timeout is None
        return pace_for(given.executor, given.workers, inline, given.prefetch_bytes)

    @cached_property
    def delivery(self) -> Delivery:
        given, collator = self._settings, self.collator(self.target)
        class_column = getattr(given.order, "class_column", None)
        maker = Maker(self._data, collator, given.on_error == "replace", class_column, self.pace.threads + 3)
        return Delivery(supplier_for(given.executor, maker, self.pace), collator, self.target)

    def collator(self, target: Target | None = None) -> Collator:
        given = self._settings
        return Collator(self._data.schema, given.fields, given.collate, given.channels_first, target)

    def batch(self, job: Job) -> Any:
        """One batch, outside any loop."""
        made = self.delivery.make(job)
        return made.batch if made.arrive is None else made.arrive()

    def executor(self, schedule: Schedule) -> Executor:
        """What gives one loop's batches."""
        executor = executor_for(self.delivery, schedule, self.pace, self.timeout)
        self.running.add(executor)
        return executor

    def close(self) -> None:
        for executor in list(self.running):
            executor.stop()
        if "delivery" in vars(self):
            self.delivery.supplier.close()
