"""The one interface through which trainers, `fit` and the doctor drive a loader."""

import copy
import dataclasses
import weakref
from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any, Self

from stoker.columns.schema import Schema
from stoker.core.errors import StokerError
from stoker.dataset.dataset import Dataset
from stoker.devices.rank_check import RankCheck
from stoker.devices.ranks import check_job_exists
from stoker.integrations.accelerate.loops import ActiveLoop
from stoker.integrations.accelerate.setup import check_resumed, note_length, watch_accelerate
from stoker.integrations.call_site import call_site
from stoker.integrations.lightning import count_detection_batches, keep_means_exact
from stoker.integrations.torch_loader import check_not_copied, check_not_sharded_again, in_torch_worker
from stoker.loading.loop import Course, Loop, Padding
from stoker.loading.padding_log import PaddingLog
from stoker.loading.plan.cursor import Cursor, Place
from stoker.loading.plan.planner import Planner, epochs_differ
from stoker.loading.plan.schedule import Schedule
from stoker.loading.plan.state import State
from stoker.loading.settings import Settings
from stoker.loading.stats import Stats
from stoker.loading.workers import Workers


class Engine:
    """What is behind a `Loader`: it plans epochs, keeps the place in them, and runs loops on its workers.

    It is for stoker's other layers, and may change in any release. A copy or a pickle has workers of its own.
    """

    def __init__(self, data: Dataset, settings: Settings, seed: int) -> None:
        self.data, self.settings, self.seed = data, settings, seed
        self.cursor, self.stats, self.log = Cursor(), Stats(), PaddingLog(settings.max_errors)
        self._rank_check, self._built_in_worker = RankCheck(call_site()), in_torch_worker()
        self._dropped: int | None = None
        watch_accelerate(self.cursor, epochs_differ(data, settings.order))

    def __getstate__(self) -> dict[str, Any]:
        made_on_use = ("workers", "_planner", "_twins")
        return {name: value for name, value in vars(self).items() if name not in made_on_use}

    def __len__(self) -> int:
        """The number of batches in a whole epoch."""
        schedule = self.planned(Place(self.cursor.delivered.epoch))
        if schedule.world_size > 1:
            note_length(self.cursor, len(schedule))
        return len(schedule)

    @cached_property
    def workers(self) -> Workers:
        return Workers(self.data, self.settings)

    @property
    def schema(self) -> Schema:
        return self.data.schema

    @property
    def rank(self) -> int:
        return self._planner.locate()[0]

    @property
    def world_size(self) -> int:
        return self._planner.locate()[1]

    @property
    def may_pad(self) -> bool:
        """Whether a loop that keeps padding may give rows that are not valid."""
        return self.settings.remainder == "fill" or self.world_size > 1 or self.settings.on_error == "replace"

    @property
    def dropped(self) -> int:
        """How many samples the latest loop leaves out, or else the next."""
        return self.planned(self.cursor.next).dropped if self._dropped is None else self._dropped

    def planned(self, place: Place) -> Schedule:
        """The batches from `place` to the end of its epoch, padded to one size on all ranks."""
        return self._planner.schedule(self.seed, place)

    def schedule(self, place: Place, padding: Padding = "avoid", told: bool = False) -> Schedule:
        """The batches that a loop from `place` delivers. Raises if that would lose rows or count some twice.

        Padding that cannot be avoided is allowed if the consumer will be `told` of it.
        """
        given = self.settings
        if by_the_job := given.rank is None and given.world_size != 1:
            check_job_exists()
        schedule = self.planned(place)
        check_not_sharded_again(schedule.world_size, by_the_job)
        if padding != "avoid" or given.pads or schedule.world_size == 1:
            return schedule
        unpadded = schedule.unpadded()
        if unpadded is None and told:
            return schedule
        if unpadded is None or (unpadded.uneven and self.workers.target.one_shape):
            raise StokerError(
                f"{schedule.world_size} ranks cannot share the last rows of {len(self.data):,} without padding, since "
                + ("one would have an empty batch" if unpadded is None else "a sharding needs equal shapes")
                + ', and padding would be counted like real rows. Add "valid" to fields, and leave out the rows where '
                'it is False. Or pass remainder="fill" or "drop", or world_size=1 to give each rank all the rows.'
            )
        return unpadded

    def loop(self, padding: Padding = "avoid", schedule: Schedule | None = None) -> Loop:
        """The batches that follow the cursor, which they move. Or those of `schedule`, which leave it alone."""
        cursor = self.cursor if schedule is None else Cursor()
        return Loop(partial(self._begin, cursor, padding, schedule), cursor, self.workers, self.stats, self.log)

    def seek(self, epoch: int, n: int) -> None:
        """Make the next loop start at batch `n` of an epoch."""
        position = self.schedule(Place(epoch), told=True).start(n) if n else 0
        self.cursor.move(Place(epoch, position))

    def state(self) -> State:
        """What has been delivered."""
        return self._planner.state(self.seed, self.cursor.delivered)

    def restore(self, state: Mapping[str, Any]) -> None:
        """Take the place and the seed of a saved state, unless it is from other data or another order."""
        self._planner.locate()
        saved = State.from_dict(state)
        place = self._planner.resumed(saved, self.state())
        self.seed = saved.seed
        self.cursor.load(place)

    def twin(self, *, counted: bool = True, **changes: Any) -> Self:
        """An engine with these settings changed, and a cursor and workers of its own, which close with this one's.

        If it is `counted`, its batches add to this one's stats and errors. If not, it never warns of padding.
        """
        twin = copy.copy(self)
        twin.settings, twin.cursor = dataclasses.replace(self.settings, **changes), Cursor()
        if not counted:
            twin.stats, twin.log = Stats(), PaddingLog(twin.settings.max_errors, warns=False)
        self._twins.add(twin)
        return twin

    def close(self) -> None:
        self.workers.close()
        for twin in list(self._twins):
            twin.close()

    @cached_property
    def _twins(self) -> "weakref.WeakSet[Engine]":
        return weakref.WeakSet()

    @cached_property
    def _planner(self) -> Planner:
        return Planner(self.data, self.settings)

    def _begin(self, cursor: Cursor, padding: Padding, given: Schedule | None) -> Course:
        check_resumed(cursor)
        check_not_copied(self._built_in_worker)
        start = cursor.begin(epochs_differ(self.data, self.settings.order))
        active = None if padding == "cut" else ActiveLoop.start(self.settings.batch_size, self.world_size)
        schedule = given or self.schedule(start, padding, told=active is not None)
        self._dropped = schedule.dropped
        if schedule.uneven:
            keep_means_exact()
        if self.settings.detection:
            count_detection_batches()
        return Course(start, schedule, padding, active, lambda: self._rank_check.begin(self._planner.facts(schedule)))
