"""What loading a few batches cost, and what it did."""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any, TypeVar

from stoker.doctor.batch_arrays import bytes_in
from stoker.doctor.speed.clocks import ThreadClock
from stoker.doctor.speed.tracing import Cost, Tracer
from stoker.doctor.user_code import Line

T = TypeVar("T")

#: A loop is never cut short of one batch to warm up, one to trace and one to time.
_LEAST_BATCHES = 3
_INTERRUPTED = 0.1


@dataclass
class Totals:
    batches: int = 0
    samples: int = 0
    nbytes: int = 0
    computed: float = 0.0
    slept: float = 0.0


@dataclass
class Evidence:
    """Tracing slows Python down, so batches take turns: one is traced, and the next is only timed."""

    traced: Totals = field(default_factory=Totals)
    timed: Totals = field(default_factory=Totals)
    #: For each loop, the traced cost of each of the user's lines; None stands for the rest.
    loops: list[dict[Line | None, Cost]] = field(default_factory=list)
    #: How many samples were traced in each loop.
    samples: list[int] = field(default_factory=list)
    #: The seconds a sample that each batch slept, of those that were not traced.
    sleeps: list[float] = field(default_factory=list)

    def costs(self) -> dict[Line | None, Cost]:
        """Each line's cost over all loops, with Python's part shrunk to what it is without tracing."""
        costs: dict[Line | None, Cost] = defaultdict(Cost)
        for loop in self.loops:
            for line, cost in loop.items():
                costs[line].add(cost)
        # Interrupts and collections make a few long gaps in any Python code, in proportion to its traced time.
        for cost in costs.values():
            # In a line that is nearly always quick, they are all that there is.
            if cost.runs >= 1000 and cost.gaps < cost.runs / 100:
                cost.native.pop("", None)
            for work, seconds in cost.native.items():
                cost.native[work] = max(0.0, seconds - _INTERRUPTED * cost.python.get(work, 0.0))
        python = sum(sum(cost.python.values()) for cost in costs.values())
        native = sum(sum(cost.native.values()) for cost in costs.values())
        untraced = self.timed.computed / max(self.timed.samples, 1) * self.traced.samples
        scale = min(1.0, max(0.05, (untraced - native) / python)) if python else 1.0
        for cost in costs.values():
            cost.python = defaultdict(float, {work: seconds * scale for work, seconds in cost.python.items()})
        return dict(costs)


class Recorder:
    """Runs calls that each load something, on any thread, and gathers the evidence."""

    def __init__(self, count: Callable[[Any], int], own_files: Iterable[str] = ()) -> None:
        self.evidence = Evidence()
        #: Whether the latest call was only timed.
        self.timed = False
        self._count, self._own_files = count, frozenset(own_files)
        self._turns: Counter[Hashable] = Counter()
        self._lock = threading.Lock()

    def new_loop(self) -> None:
        with self._lock:
            self.evidence.loops.append(defaultdict(Cost))
            self.evidence.samples.append(0)

    def run(self, load: Callable[[], T], key: Hashable = None) -> T:
        with self._lock:
            turn = self._turns[key]
            self._turns[key] += 1
        self.timed = False
        with ThreadClock() as clock:
            tracer = Tracer(clock, self._own_files) if turn % 2 else None
            result = tracer.run(load) if tracer else load()
            computed, slept = clock.lap()
        samples, nbytes = self._count(result), bytes_in(result)
        with self._lock:
            self.evidence.sleeps += [] if tracer else [slept / max(samples, 1)]
            # The first call imports modules, and opens what stays open.
            if not turn:
                return result
            totals = self.evidence.traced if tracer else self.evidence.timed
            totals.batches += 1
            totals.samples += samples
            totals.nbytes += nbytes
            totals.computed += computed
            totals.slept += slept
            if tracer:
                self.evidence.samples[-1] += samples
                for line, cost in tracer.costs.items():
                    self.evidence.loops[-1][line].add(cost)
        self.timed = tracer is None
        return result

    def loops(
        self, pipeline: Iterable[Any], batches: int, seconds: float, again: Callable[[], Any] | None
    ) -> Iterator[None]:
        """Load the start of an epoch, and if there is a way to go back, the same again. Yields after each batch."""
        deadline, done = perf_counter() + seconds / (2 if again else 1), 0
        # A third loop gives an epoch of one batch its turn to be timed.
        for loop in range(3 if again else 1):
            if loop == 2 and self.evidence.timed.batches:
                return
            if loop and again:
                again()
                # The same batches are traced as before.
                self._turns[None] = 2 if done > 1 else loop
            self.new_loop()
            iterator = iter(pipeline)
            for number in range(done if loop else batches):
                if not loop and number >= _LEAST_BATCHES and perf_counter() > deadline:
                    break
                try:
                    self.run(iterator.__next__)
                except StopIteration:
                    break
                done += not loop
                yield
            del iterator
