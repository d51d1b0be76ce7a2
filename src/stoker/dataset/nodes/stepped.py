"""The node that runs a step."""

from collections.abc import Callable
from typing import Any

import numpy as np

from stoker.columns.action import Action, Step, schema_after
from stoker.columns.deferred import Deferred
from stoker.core import work
from stoker.core.errors import DataError
from stoker.core.keys import Keys
from stoker.core.protocols import describe
from stoker.core.values import Array, Batch, Indices
from stoker.dataset.nodes.casting import Declare
from stoker.dataset.nodes.columns import only
from stoker.dataset.nodes.mapping import Map
from stoker.dataset.nodes.node import Draw, Node, Read, Slicer, Wanted
from stoker.dataset.nodes.step_memo import MOST_BYTES, Kept, row_bytes
from stoker.dataset.tracking.value_check import check_foreseen, is_blended
from stoker.integrations.generators.users_code import UsersCode

_NO_KEYS = np.empty(0, np.uint64)


class Stepped(Node):
    """The parent's columns after one step. The step is left out of batches that need nothing it writes.

    Where the data is in memory and every step so far is steady, the numbers that it writes are kept.
    """

    def __init__(self, parent: Node, step: Step) -> None:
        action = step.bind(parent.schema)
        schema = schema_after(parent.schema, action)
        super().__init__(parent.length, schema, parent)
        self.step = step
        self.random_steps += action.random
        self.cheap = self.cheap and action.cheap
        self.steady: bool = (action.steady and not action.random) or isinstance(step, Declare)
        steady_so_far = all(node.steady for node in self.walk() if isinstance(node, Stepped))
        self._keeps = action.steady and steady_so_far and self.cheap and not schema.open
        self._kept: dict[tuple[str, ...], Kept] = {}
        #: The values by which rows were chosen or ordered, which the user's code therefore has to give.
        self.foreseen: dict[str, Array] = {}
        self.code = UsersCode(step.fn if isinstance(step, Map) else step) if self.is_users else None
        # Whether the code draws is not known, so it is numbered among its namesakes and not among the random steps.
        names = [describe(node.step) for node in self.walk() if isinstance(node, Stepped)] if self.code else []
        self._purpose = f"{describe(step)} {names.count(describe(step))}"

    @property
    def is_users(self) -> bool:
        """Whether the step is the user's own code, which does not say what it does to a column."""
        return isinstance(self.step, Map) or not type(self.step).__module__.startswith("stoker.")

    def run(self, run: Callable[[Batch, Keys], Batch], inputs: Batch, keys: Keys, draw: Draw) -> Batch:
        """Call the step's action. What the user's code draws from any generator follows from `draw`."""
        if self.code is None:
            return run(inputs, keys)
        return self.code.run(lambda: run(inputs, keys), lambda: draw.keys(self._purpose), draw.epoch, inputs)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_kept": {}}

    def reader(self, wanted: Wanted) -> Read:
        if not self._keeps:
            return self._running(wanted, keeping=True)
        names = [name for name in self.schema if wanted is None or name in wanted]
        writes = self.step.bind(self.parents[0].schema).writes or {}
        kinds = {name: writes[name] for name in names if name in writes}
        size = row_bytes(kinds)
        if not size or size * self.length > MOST_BYTES:
            return self._running(wanted, keeping=True)
        kept = self._kept.get(tuple(kinds)) or self._kept.setdefault(tuple(kinds), Kept(self.length, kinds))
        read_kept = kept.reader(self._running(frozenset(kinds), keeping=False), describe(self.step))
        if len(kinds) == len(names):
            return read_kept
        read_rest = self.parents[0].reader(frozenset(names).difference(kinds))
        if wanted is None:
            return lambda rows, draw: only({**read_rest(rows, draw), **read_kept(rows, draw)}, names)
        return lambda rows, draw: {**read_rest(rows, draw), **read_kept(rows, draw)}

    def _running(self, wanted: Wanted, keeping: bool) -> Read:
        """A reader that runs the step. Without `keeping`, the steps just before it keep nothing either."""
        parent, name = self.parents[0], describe(self.step)

        def from_parent(needs: Wanted) -> Read:
            return (
                parent._running(needs, False) if isinstance(parent, Stepped) and not keeping else parent.reader(needs)
            )

        action = self.step.bind(parent.schema)
        if wanted is not None and action.writes is not None and wanted.isdisjoint((*action.writes, *action.removes)):
            return from_parent(wanted)
        reads = action.reads
        if action.columnwise and wanted is not None and reads is not None:
            needed = wanted.union(*(guides for column, guides in (action.guides or {}).items() if column in wanted))
            reads = tuple(column for column in reads if column in needed)
        needs = None if wanted is None or reads is None else wanted.difference(action.writes or ()).union(reads)
        read_parent = from_parent(needs)

        def read(rows: Indices, draw: Draw) -> Batch:
            batch = read_parent(rows, draw)
            inputs = dict(batch) if reads is None else only(batch, reads)
            if not action.deferred:
                for column, values in inputs.items():
                    if isinstance(values, Deferred):
                        batch[column] = inputs[column] = values.realize()
            work.begin(name, draw.positions)
            keys = draw.keys(parent.random_steps) if action.random else _NO_KEYS
            written = action.run(inputs, keys) if self.code is None else self.run(action.run, inputs, keys, draw)
            batch = _merged(batch, written, action, len(rows))
            for column, values in self.foreseen.items():
                if column in written and not (action.random and is_blended(written[column])):
                    check_foreseen(name, column, written[column], values[rows])
            return batch

        return read

    def stored(self, name: str) -> Array | None:
        return self.parents[0].stored(name) if name in self.schema else None

    def shapes(self, name: str) -> Indices | None:
        if isinstance(self.step, Declare) and self.step.column == name and self.step.kind.shape is not None:
            shape = self.schema[name].shape or ()
            if None not in shape:
                return np.tile(np.array(shape, np.int64), (self.length, 1))
        return self.parents[0].shapes(name) if self._leaves_alone(name) else None

    def slicer(self, name: str) -> Slicer | None:
        return self.parents[0].slicer(name) if self._leaves_alone(name) else None

    def arguments(self) -> object:
        return self.step

    def _leaves_alone(self, name: str) -> bool:
        before = self.parents[0].schema
        if isinstance(self.step, Declare) and self.step.column == name:
            return self.step.only_names_the_kind(before.kind(name))
        writes = self.step.bind(before).writes
        return writes is not None and name not in writes


def _merged(batch: Batch, written: Batch, action: Action, count: int) -> Batch:
    for column, values in written.items():
        length = len(values) if isinstance(values, list | Deferred) or np.ndim(values) else "a single value"
        if length != count:
            raise DataError(f"column {column!r} must have one row for each of {count} samples; got {length}.")
    for column in action.removes:
        batch.pop(column, None)
    batch.update(written)
    return batch
