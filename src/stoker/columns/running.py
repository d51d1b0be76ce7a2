"""The one runner of steps, for datasets, fitting, steps inside other steps, and bundles.

All that can be settled is settled when a runner is made, so that a batch pays only for its own work.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from stoker.columns.action import NO_KEYS, Action, schema_after
from stoker.columns.deferred import Deferred, realized_together
from stoker.columns.further_rows import Draws, Fetch, Upstream, further_reader
from stoker.columns.schema import Schema
from stoker.core import work
from stoker.core.arguments import no_column
from stoker.core.errors import DataError
from stoker.core.keys import Keys, key_of, keys_at
from stoker.core.values import Batch, Indices

#: The columns that are asked for; None asks for all.
Wanted = frozenset[str] | None
#: Changes a batch, which holds these rows of a dataset, and returns it.
Run = Callable[[Batch, Indices, Draws], Batch]

_SIZED = (list, Deferred)


class Nested(ABC):
    """The `run` of an action that runs other steps. It is told what is wanted, so that they do no more than that."""

    #: One of them asks for further rows.
    asks_for_rows: bool

    @abstractmethod
    def runner(self, wanted: Wanted, upstream: Upstream | None) -> Callable[[Batch, Keys, Indices, Draws], Batch]: ...

    @abstractmethod
    def __call__(self, batch: Batch, keys: Keys) -> Batch: ...


@dataclass(frozen=True)
class Bound:
    """A step's action at its place in a pipeline."""

    #: The stage that is charged for its time, and blamed for its failures.
    name: str
    action: Action
    #: How many steps before it are random, and how many ask for further rows. Its keys follow from these.
    randoms: int = 0
    askers: int = 0

    @property
    def asks_for_rows(self) -> bool:
        run = self.action.run
        return bool(self.action.further) or (isinstance(run, Nested) and run.asks_for_rows)

    def is_idle(self, wanted: Wanted) -> bool:
        """Whether it changes none of the wanted columns."""
        action = self.action
        return wanted is not None and action.writes is not None and wanted.isdisjoint((*action.writes, *action.removes))

    def inputs(self, wanted: Wanted) -> tuple[str, ...] | None:
        """The columns that `run` gets, with their guides; None for all."""
        if self.action.reads is None:
            return None
        needed = _with_guides(self._subjects(wanted), self.action.guides or {})
        return (*(name for name in self.action.reads if name in needed), *sorted(needed.difference(self.action.reads)))

    def needs(self, wanted: Wanted) -> Wanted:
        """The columns that have to be read before it."""
        inputs = self.inputs(wanted)
        return None if wanted is None or inputs is None else wanted.difference(self.action.writes or ()).union(inputs)

    def runner(
        self,
        wanted: Wanted,
        upstream: Upstream | None = None,
        *,
        call: Callable[[Callable[[], Batch], Any, Draws], Batch] | None = None,
        check: Callable[[Batch, Indices], None] | None = None,
    ) -> Run:
        """A function that runs the action on a batch with the columns that it `needs`, and merges in the result.

        Args:
            wanted: The columns that are asked for.
            upstream: The dataset that further rows come from.
            call: Calls the user's code, given the call to make, the columns that it gets, and the draw.
            check: Gets what was written, and the rows.
        """
        name, number, action = self.name, self.randoms, self.action
        run, random, eager, removes = action.run, action.random, not action.deferred, action.removes
        reads, invoke = self.inputs(wanted), self._invoker(wanted, upstream, call)
        guides = frozenset(reads or ()).difference(self._subjects(wanted))
        spare = () if wanted is None else tuple(guides - wanted)

        def apply(batch: Batch, rows: Indices, draw: Draws) -> Batch:
            try:
                inputs = dict(batch) if reads is None else {column: batch[column] for column in reads}
            except KeyError as error:
                raise no_column(error.args[0], batch) from None
            if eager:
                for values in inputs.values():
                    if type(values) is not np.ndarray and isinstance(values, Deferred):
                        made = realized_together({column: inputs[column] for column in inputs if column not in guides})
                        inputs |= made
                        batch |= made
                        break
            work.begin(name, draw.positions)
            keys = draw.keys(number) if random else NO_KEYS
            written = run(inputs, keys) if invoke is None else invoke(inputs, keys, rows, draw)
            for column, values in written.items():
                is_sized = values.ndim if type(values) is np.ndarray else isinstance(values, _SIZED) or np.ndim(values)
                length = len(values) if is_sized else "a single value"
                if length != len(rows):
                    raise DataError(
                        f"column {column!r} must have one row for each of {len(rows)} samples; got {length}."
                    )
            if check is not None:
                check(written, rows)
            for column in removes:
                batch.pop(column, None)
            batch.update(written)
            for column in spare:
                batch.pop(column, None)
            return batch

        return apply

    def _subjects(self, wanted: Wanted) -> list[str]:
        """The columns that it is to work on, as against those that only guide it."""
        reads, columnwise = self.action.reads or (), self.action.columnwise
        return [name for name in reads if not columnwise or wanted is None or name in wanted]

    def _invoker(
        self, wanted: Wanted, upstream: Upstream | None, call: Callable[..., Batch] | None
    ) -> Callable[[Batch, Keys, Indices, Draws], Batch] | None:
        """What calls `run`, if that takes more than `run(inputs, keys)`."""
        run = self.action.run
        if isinstance(run, Nested):
            inner = run.runner(wanted, upstream)
            return inner if call is None else lambda *given: call(partial(inner, *given), given[0], given[3])
        if not self.action.further:
            return call and (lambda inputs, keys, rows, draw: call(partial(run, inputs, keys), inputs, draw))
        if upstream is None:
            raise DataError(f"{self.name} asks for further rows, so it runs only in a dataset's transform.")
        names = self.action.further_reads or self.inputs(wanted)
        guides = () if self.action.further_reads else set(names or ()).difference(self._subjects(wanted))
        read_further = further_reader(self.name, self.action, self.askers, upstream, names, guides)

        def invoke(inputs: Batch, keys: Keys, rows: Indices, draw: Draws) -> Batch:
            others = read_further(inputs, rows, draw)
            work.begin(self.name, draw.positions)
            task = partial(run, inputs, keys, others)
            return task() if call is None else call(task, (inputs, others), draw)

        return invoke


class InnerDraw(NamedTuple):
    """The draws of steps inside a step, which follow from that step's keys."""

    outer: Keys
    epoch: int = 0
    positions: Any = ()

    def keys(self, purpose: int | str) -> Keys:
        return keys_at(key_of("branch", purpose), self.outer)


class Chain:
    """Actions inside a step, one after another, and the `schema` that they leave."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self.steps: list[Bound] = []

    def add(self, name: str, action: Action) -> None:
        randoms = sum(step.action.random for step in self.steps)
        self.steps.append(Bound(name, action, randoms, sum(step.asks_for_rows for step in self.steps)))
        self.schema = schema_after(self.schema, action)

    def runs(self, wanted: Wanted, upstream: Upstream | None, stop: int | None = None) -> tuple[Wanted, list[Run]]:
        """The columns that the steps before `stop` need, and what to run on those, in order, for the wanted ones."""
        runs: list[Run] = []
        for at, step in reversed(list(enumerate(self.steps[:stop]))):
            if not step.is_idle(wanted):
                before = upstream and upstream._replace(reader=partial(self._reader, upstream, at))
                runs.insert(0, step.runner(wanted, before))
                wanted = step.needs(wanted)
        return wanted, runs

    def _reader(self, upstream: Upstream, stop: int, wanted: Wanted) -> Fetch:
        """Reads further rows through the steps before `stop` too."""
        needs, runs = self.runs(wanted, upstream, stop)
        read = upstream.reader(needs)

        def fetch(rows: Indices, keys: Keys, epoch: int) -> Batch:
            batch, draw = read(rows, keys, epoch), InnerDraw(keys, epoch, keys.view(np.int64))
            for run in runs:
                batch = run(batch, rows, draw)
            return batch

        return fetch


def _with_guides(names: Iterable[str], guides: Mapping[str, tuple[str, ...]]) -> set[str]:
    """These columns, their guides, and the guides of those."""
    found = set(names)
    while more := {guide for name in found for guide in guides.get(name, ())} - found:
        found |= more
    return found
