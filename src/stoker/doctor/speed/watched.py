"""How long a training loop waits for its data."""

import random
from collections.abc import Iterable, Iterator
from time import perf_counter
from typing import Any, Generic, TypeVar

from stoker.doctor.batches.lengths import claimed_batches, wrong_length
from stoker.doctor.report import Finding, Report, Severity
from stoker.doctor.speed.device_idle import Device, busy_device

T = TypeVar("T")

_WORTH_A_WARNING = 0.1
# Asking the device takes at most this share of the loop's time.
_ASKING_SHARE = 0.003


class Watched(Generic[T]):
    """Yields the iterable's own batches, and has its length and attributes. Totals cover all loops so far."""

    def __init__(self, iterable: Iterable[T]) -> None:
        self.__wrapped__ = iterable
        self.batches = 0
        self._waited = self._stepped = 0.0
        self._device: Device | None = None
        # Waits that were measured on the device too: each loop's first, and a sample of the others.
        self._first, self._sampled = _Tally(), _Tally()
        self._asking = 0.0
        self._gaps = random.Random(0)
        self._yielded: int | None = None

    def __iter__(self) -> Iterator[T]:
        """One timed loop over the iterable."""
        return Loop(self, self.__wrapped__)

    def __len__(self) -> int:
        """The iterable's own length."""
        return len(self.__wrapped__)  # type: ignore[arg-type]

    def __bool__(self) -> bool:
        return True

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.__wrapped__, name)

    @property
    def wait_share(self) -> float:
        """The share of the loop's time that was lost. A wait while the device still had work does not count."""
        total = self._waited + self._stepped
        return self._lost() / total if total else 0.0

    @property
    def best_speedup(self) -> float:
        """How many times as fast the loop would run if batches came at once."""
        return 1 / max(1 - self.wait_share, 1e-9)

    def report(self) -> Report:
        """The share of time spent waiting, and the most that a faster loader could gain."""
        if not self.batches:
            return Report([Finding("data_wait", "note", "no batch has passed yet. Loop over what watch returned.")])
        share, total = self.wait_share, self._waited + self._stepped
        message = f"the loop waited for data {share:.0%} of the time ({share * total:.3g} s of {total:.3g} s). "
        if self._device is not None:
            message += (
                f"That is how long the {self._device.name} device stood idle, "
                f"of {self._waited:.3g} s that Python spent asking for batches. "
            )
        message += f"A faster loader could make it at most {self.best_speedup:,.2f} times as fast."
        severity: Severity = "warning" if share >= _WORTH_A_WARNING else "note"
        fix = "print(stoker.doctor.profile(loader))" if severity == "warning" else ""
        findings = [Finding("data_wait", severity, message, fix=fix)]
        # The first loop after a resume is rightly short.
        if self._yielded is not None and not hasattr(self.__wrapped__, "load_state_dict"):
            findings += wrong_length(claimed_batches(self.__wrapped__), self._yielded, "batches")
        return Report(findings, subject=f"{self.batches:,} batches of a {type(self.__wrapped__).__name__}")

    def _step_seconds(self) -> float | None:
        """How long a step would take if it never waited."""
        return (self._waited + self._stepped - self._lost()) / self.batches if self._stepped else None

    def _lost(self) -> float:
        if self._device is None:
            return self._waited
        self._device.collect()
        first, sampled = self._first, self._sampled
        return first.idle + (self._waited - first.waited) * (sampled.idle / sampled.waited if sampled.waited else 1)

    def _before_wait(self) -> float:
        start = perf_counter()
        self._device = self._device or busy_device()
        if self._device is not None:
            self._device.asked()
        return perf_counter() - start

    def _after_wait(self, tally: "_Tally", waited: float, asking: float) -> int:
        """Gives the number of steps until the device is asked again."""
        start = perf_counter()
        if self._device is not None:
            self._device.arrived(lambda idle: tally.add(waited, idle))
        else:
            # A device comes into use in the first steps, or not at all.
            self._first.add(waited, waited)
        asking += perf_counter() - start
        if self.batches < 4:
            return 1
        self._asking = (self._asking + asking) / 2
        gap = self._asking / _ASKING_SHARE * self.batches / (self._waited + self._stepped or 1)
        # Waits come in a rhythm, such as once for each round of the workers, which an even gap could miss.
        return 1 + int(2 * gap * self._gaps.random())


class WatchedIterator(Watched[T]):
    def __init__(self, iterator: Iterable[T]) -> None:
        super().__init__(iterator)
        self._loop = Loop(self, iterator)

    def __iter__(self) -> Iterator[T]:
        return self

    def __next__(self) -> T:
        return next(self._loop)


class Loop(Iterator[T]):
    """One pass. A generator would end at the first error, after which torch's iterators go on."""

    def __init__(self, watched: Watched[Any], batches: Iterable[T], whole: bool = True) -> None:
        start = perf_counter()
        self._watched, self._batches, self._whole = watched, iter(batches), whole
        starting = perf_counter() - start
        watched._waited += starting
        watched._first.add(starting, starting)
        self._count = self._countdown = 0
        #: When the latest batch was handed over; None while no step is under way.
        self.given: float | None = None

    def __next__(self) -> T:
        watched, asked = self._watched, perf_counter()
        if self.given is not None:
            watched._stepped += asked - self.given
        asking = 0.0 if self._countdown else watched._before_wait()
        try:
            batch = next(self._batches)
        except BaseException as error:
            watched._waited += perf_counter() - asked
            self.given = None
            if isinstance(error, StopIteration) and self._whole:
                watched._yielded = self._count
            raise
        self.given = given = perf_counter()
        watched._waited += given - asked
        watched.batches += 1
        if not self._countdown:
            tally = watched._sampled if self._count else watched._first
            self._countdown = watched._after_wait(tally, given - asked, asking)
        self._count += 1
        self._countdown -= 1
        return batch


class _Tally:
    waited = idle = 0.0

    def add(self, waited: float, idle: float) -> None:
        self.waited += waited
        self.idle += min(max(idle, 0.0), waited)
