"""Loops for a trainer that peeks and reads ahead, which leave the loader's cursor to their caller."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from stoker.core.values import Array
from stoker.loading.cursor import Cursor, Place
from stoker.loading.loader import Loader
from stoker.loading.schedule import Schedule


class Passed(NamedTuple):
    batch: Any
    valid: Array
    #: How many rows come before the filler.
    real: int
    #: Where the next batch starts.
    after: Place


class Passes:
    """A loader's batches from any place, each with its `valid`. They count in the loader's stats and errors."""

    def __init__(self, loader: Loader) -> None:
        self._loader, self.twin = loader, loader._twin(fields=(loader._settings.fields, "valid"))
        loader._running.add(self)  # type: ignore[arg-type]

    def stop(self) -> None:
        """Called when the loader is closed."""
        self.twin.close()

    def schedule(self, place: Place) -> Schedule:
        return self._loader._planner.schedule(self._loader._seed, place)

    def rest_of_epoch(self, place: Place) -> Iterator[Passed]:
        schedule, twin = self.schedule(place), self.twin
        twin._seed, twin._cursor = self._loader._seed, Cursor()
        twin._cursor.move(place)
        for n, (batch, valid) in enumerate(twin):
            after = Place(place.epoch + 1) if n == len(schedule) - 1 else Place(place.epoch, schedule.stops.item(n))
            yield Passed(batch, valid, schedule.job(n).real, after)

    def onwards(self, place: Place) -> Iterator[Passed]:
        """One epoch after another."""
        while True:
            yield from self.rest_of_epoch(place)
            place = Place(place.epoch + 1)

    def sample(self, n: int) -> Passed:
        """Batch `n` of the first epoch, made inline."""
        batch, valid = self.twin.batch(0, n)
        return Passed(batch, valid, len(valid), Place(0))

    def after(self, batches: int) -> Place:
        """The place after this many batches from the very start."""
        epoch = 0
        while batches >= len(schedule := self.schedule(Place(epoch))):
            epoch, batches = epoch + 1, batches - len(schedule)
        return Place(epoch, schedule.stops.item(batches - 1) if batches else 0)

    def rows_per_sample(self, epoch: int, batches: int) -> float:
        """The rows that all ranks get in an epoch's first batches, over those that are not filler."""
        schedule, loader = self.schedule(Place(epoch)), self._loader
        counts = (schedule.stops - schedule.starts)[:batches]
        if loader._settings.remainder == "fill":
            return float(len(counts) * schedule.epoch.batch_size / counts.sum())
        return float((counts + -counts % loader.world_size).sum() / counts.sum())
