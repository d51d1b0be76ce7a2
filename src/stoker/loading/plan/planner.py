"""Asking the order for each epoch's plan."""

from functools import cached_property
from typing import Any

import numpy as np

from stoker.core.digest import digest
from stoker.core.errors import DataError, some, warn
from stoker.core.protocols import Epoch, Order, describe
from stoker.dataset.dataset import Dataset
from stoker.devices.ranks import find_rank
from stoker.loading.plan.checking import CheckedPlan, checked
from stoker.loading.plan.cursor import Place
from stoker.loading.plan.orders_view import OrdersView
from stoker.loading.plan.schedule import Schedule
from stoker.loading.plan.state import State, order_name
from stoker.loading.settings import Settings
from stoker.orders.sequential import Sequential


def epochs_differ(data: Dataset, order: Order) -> bool:
    return data.tree.random or type(order) is not Sequential


class Planner:
    """Makes this rank's schedules, and keeps the latest plan."""

    def __init__(self, data: Dataset, settings: Settings) -> None:
        self._data, self._given, self._order = data, settings, settings.order
        self._drops, self._class_column = settings.remainder == "drop", settings.class_column
        self._columns = OrdersView(data, settings.order)
        self._latest: tuple[Epoch, CheckedPlan] | None = None
        self._warned = False

    def locate(self) -> tuple[int, int]:
        """Find the rank and world size anew. A job may start after a loader's first use, as under Lightning."""
        self.rank, self.world_size = find_rank(self._given.rank, self._given.world_size)
        self.global_size = self._given.batch_size * self.world_size
        return self.rank, self.world_size

    def schedule(self, seed: int, place: Place) -> Schedule:
        self.locate()
        epoch = Epoch(seed, place.epoch, self.global_size, drops=self._drops)
        latest = self._latest
        if latest is None or latest[0] != epoch:
            latest = self._latest = epoch, self._plan(epoch)
        return Schedule(latest[1], epoch, self._given.remainder, self.rank, self.world_size, place.position)

    def state(self, seed: int, place: Place) -> State:
        """What to save of a run that has come to `place`."""
        # A position belongs to the job that reached it, which may have ended since.
        if not place.position:
            self.locate()
        elif self._latest is None:
            # A copy of a loader has yet to learn whether its order asks for the shards.
            self.schedule(seed, place)
        shards = self._columns.shards_fingerprint if place.position and self._columns.showed_shards else ""
        size, drops = self.global_size, self._drops
        return State(seed, *place, size, drops, self._order_name, len(self._data), self.fingerprint(), shards)

    def resumed(self, saved: State, own: State) -> Place:
        """Where a loader whose state is `own` goes on from a saved one, unless that would repeat or lose rows."""
        saved.check_against(own)
        place = Place(saved.epoch, saved.position)
        if not saved.position:
            return place
        if saved.shards and saved.shards != self._columns.shards_fingerprint:
            raise DataError(
                f"{own.order} plans by shards, and the data is cut into other shards than when the state was saved. "
                f"To start that epoch again, call loader.set_epoch({saved.epoch}) in place of load_state_dict."
            )
        rest = self.schedule(saved.seed, place)
        if rest.plan.depends_on_batch_size and (saved.batch_size, saved.drops) != (own.batch_size, own.drops):
            raise DataError(
                f"{own.order} plans whole batches, so in the middle of an epoch it resumes only with the global "
                f"batch size ({saved.batch_size}, not {own.batch_size}) and the remainder that it was saved with."
            )
        if saved.position >= len(rest.plan.indices):
            raise DataError(f"the loader's state is damaged: position {saved.position} is past the epoch's end.")
        return place if len(rest) else Place(saved.epoch + 1)

    def fingerprint(self) -> str:
        """The data's, and that of its classes if a step has regrouped them, since the plan then depends on the step."""
        own, name = self._data.tree.fingerprint(), self._class_column
        return digest(own, self._columns.column(name)) if name and self._data.tree.groups(name).regrouped else own

    def facts(self, schedule: Schedule) -> dict[str, Any]:
        """What the ranks have to agree on. The seed and epoch count only where they change a batch."""
        epoch = schedule.epoch
        return {
            **self._constant_facts,
            **({"seed": epoch.seed, "epoch": epoch.number} if epochs_differ(self._data, self._order) else {}),
            "position": schedule.start(0),
            "planned rows": schedule.plan.fingerprint()[:8],
        }

    @cached_property
    def _order_name(self) -> str:
        return order_name(self._order)

    @cached_property
    def _constant_facts(self) -> dict[str, Any]:
        return {
            "data": f"{len(self._data):,} samples ({self._data.tree.fingerprint()[:8]})",
            "order": self._order_name,
            "batch size": self._given.batch_size,
            "remainder": self._given.remainder,
        }

    def _plan(self, epoch: Epoch) -> CheckedPlan:
        if not len(self._data):
            raise DataError("the dataset is empty, so an epoch would have no batches.")
        plan = checked(self._order.plan(self._columns, epoch), len(self._data), epoch.batch_size, describe(self._order))
        if epoch.drops:
            self._check_losses(Schedule(plan, epoch, "drop", self.rank, self.world_size))
        return plan

    def _check_losses(self, schedule: Schedule) -> None:
        if not len(schedule):
            raise DataError(
                f'remainder="drop" leaves no batch: none of {schedule.dropped:,} samples is in a full batch of '
                f'{self.global_size}. Use a smaller batch, or remainder="keep" or "fill".'
            )
        if self._warned or not schedule.dropped or schedule.plan.lazy:
            return
        if name := self._class_column:
            labels, named = self._columns.column(name), not self._data.tree.groups(name).regrouped
        elif self._has_labels():
            name, labels, named = "label", self._data.column("label"), True
        else:
            return
        if lost := np.setdiff1d(labels[schedule.plan.indices[:]], labels[schedule.delivered_rows()]).tolist():
            classes = self._data.schema.kind(name).classes if named else None
            names = [classes[label] if classes and isinstance(label, int) else label for label in lost]
            warn(f'remainder="drop" leaves out every sample of class {some(names)}. remainder="fill" keeps them.')
            self._warned = True

    def _has_labels(self) -> bool:
        """Whether the column `label` holds classes, and is at hand."""
        if (kind := self._data.schema.get("label")) is None:
            return False
        discrete = kind.shape == () and kind.dtype is not None and np.dtype(kind.dtype).kind in "biuU"
        return bool(kind.classes or discrete) and self._data.tree.stored("label") is not None
