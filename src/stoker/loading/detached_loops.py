"""Loops for a trainer that peeks and reads ahead, which leave the loader's cursor to their caller."""

import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple

from stoker.core.keys import key_of
from stoker.core.values import Array
from stoker.loading.engine import Engine
from stoker.loading.plan.cursor import Place
from stoker.loading.plan.schedule import Schedule


class Delivered(NamedTuple):
    batch: Any
    valid: Array
    #: How many rows come before the filler.
    real: int
    #: Where the next batch starts.
    after: Place


class DetachedLoops:
    """A loader's batches from any place, each with its `valid`. They count in the loader's stats and errors."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self.twin = engine, engine.twin(fields=(engine.settings.fields, "valid"))

    def schedule(self, place: Place, draw: int = 0) -> Schedule:
        """The rest of an epoch. Every `draw` has the same rows, and keys of its own for the random steps."""
        schedule = self._engine.schedule(place, "keep")
        if draw:
            schedule.epoch = dataclasses.replace(schedule.epoch, seed=key_of(schedule.epoch.seed, "draw", draw))
        return schedule

    def batches(self, schedule: Schedule) -> Iterator[Delivered]:
        epoch = schedule.epoch.number
        for n, (batch, valid) in enumerate(self.twin.loop("keep", schedule)):
            after = Place(epoch + 1) if n == len(schedule) - 1 else Place(epoch, schedule.stop(n))
            yield Delivered(batch, valid, len(valid) if valid[-1] else schedule.job(n).real, after)

    def onwards(self, place: Place) -> Iterator[Delivered]:
        """One epoch after another."""
        while True:
            yield from self.batches(self.schedule(place))
            place = Place(place.epoch + 1)

    def sample(self, n: int, draw: int = 0) -> Delivered:
        """Batch `n` of the first epoch, made inline."""
        schedule = self.schedule(Place(0), draw)
        job = schedule.job(n % len(schedule))
        batch, valid = self.twin.workers.batch(job)
        return Delivered(batch, valid, job.real, Place(0))

    def after(self, batches: int) -> Place:
        """The place after this many batches from the very start."""
        epoch = 0
        while batches >= len(schedule := self.schedule(Place(epoch))):
            epoch, batches = epoch + 1, batches - len(schedule)
        return Place(epoch, schedule.stop(batches - 1) if batches else 0)


def shared_out(schedule: Schedule) -> Schedule | None:
    """The same rows without filler, in batches that are empty on no rank. None if that cannot be."""
    unpadded = schedule.unpadded()
    return unpadded if unpadded is not None and unpadded.feeds_every_rank else None


def rows_per_sample(schedule: Schedule, batches: int) -> float:
    """The rows that all ranks get in the first batches, over those that are not filler."""
    real, rows = zip(*map(schedule.rows, range(batches)), strict=True)
    return float(sum(rows) / sum(real))
