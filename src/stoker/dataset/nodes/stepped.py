"""The node that runs a step."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from stoker.columns.action import Step, schema_after
from stoker.columns.further_rows import Draws, Fetch, Upstream
from stoker.columns.kinds import Image
from stoker.columns.pairs.apart import bound_to
from stoker.columns.running import Bound
from stoker.core.protocols import describe
from stoker.core.values import Array, Batch, Indices
from stoker.dataset.nodes.casting import Declare
from stoker.dataset.nodes.columns import only
from stoker.dataset.nodes.mapping import Map
from stoker.dataset.nodes.node import Draw, Node, Read, Slicer, Wanted
from stoker.dataset.nodes.portions import portioned
from stoker.dataset.nodes.step_memo import MOST_BYTES, Memo, row_bytes
from stoker.dataset.nodes.viewing import viewing
from stoker.dataset.tracking.left_behind import watched_for_boxes
from stoker.dataset.tracking.value_check import check_foreseen, is_blended
from stoker.integrations.generators.users_code import UsersCode


class Stepped(Node):
    """The parent's columns after one step. The step is left out of batches that need nothing it writes.

    Where the data is in memory and every step so far is steady, the numbers that it writes are kept.
    """

    def __init__(self, parent: Node, step: Step) -> None:
        action = bound_to(step, parent.schema)
        schema = schema_after(parent.schema, action)
        super().__init__(parent.length, schema, parent)
        self.step = step
        advice = " To keep it, pass keep=True." if getattr(step, "keep", None) is False else ""
        schema.__removed__ |= dict.fromkeys(action.removes, f"{describe(step)} has removed it.{advice}")
        self.random_steps += action.random
        self.cheap = self.cheap and action.cheap
        self.step_counts = self.step_counts + Counter([describe(step)])
        self.asks_for_rows = Bound(describe(step), action).asks_for_rows
        self.askers += [describe(step)] if self.asks_for_rows else []
        #: A row's result depends on that row alone, and never changes.
        self.steady: bool = (action.steady and not action.random and not action.further) or isinstance(step, Declare)
        self.steady_so_far = self.steady_so_far and self.steady
        self._keeps: bool = action.steady and self.steady_so_far and self.cheap and not schema.open
        self._kept: dict[tuple[str, ...], Memo] = {}
        #: The values by which rows were chosen or ordered, which the user's code therefore has to give.
        self.foreseen: dict[str, Array] = {}
        self.code = UsersCode(step.fn if isinstance(step, Map) else step) if self.is_users else None
        # Whether the code draws is not known, so it is numbered among its namesakes and not among the random steps.
        self._purpose: str = f"{describe(step)} {self.step_counts[describe(step)]}"

    @property
    def is_users(self) -> bool:
        """Whether the step is the user's own code, which does not say what it does to a column."""
        return isinstance(self.step, Map) or not type(self.step).__module__.startswith("stoker.")

    def bound(self) -> Bound:
        """The step, bound anew: its action holds closures, and nodes have to pickle."""
        parent = self.parents[0]
        return Bound(describe(self.step), bound_to(self.step, parent.schema), parent.random_steps, len(parent.askers))

    def tried(self, bound: Bound, inputs: Batch, rows: Indices) -> Batch:
        """What the step writes when it is given these columns of some rows, to find out what it does."""
        written: Batch = {}
        bound = replace(bound, action=replace(bound.action, reads=None), randoms=0)
        run = bound.runner(None, self._upstream(), call=self._call(), check=lambda made, rows: written.update(made))
        run(inputs, rows, Draw(0, 0, rows))
        return written

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_kept": {}}

    def reader(self, wanted: Wanted) -> Read:
        if not self._keeps:
            return self._running(wanted, keeping=True)
        names = [name for name in self.schema if wanted is None or name in wanted]
        writes = self.bound().action.writes or {}
        kinds = {name: writes[name] for name in names if name in writes}
        size = row_bytes(kinds)
        if not size or size * self.length > MOST_BYTES:
            return self._running(wanted, keeping=True)
        kept = self._kept.get(tuple(kinds)) or self._kept.setdefault(tuple(kinds), Memo(self.length, kinds))
        read_kept = kept.reader(self._running(frozenset(kinds), keeping=False), describe(self.step))
        if len(kinds) == len(names):
            return read_kept
        read_rest = self.parents[0].reader(frozenset(names).difference(kinds))
        if wanted is None:
            return lambda rows, draw: only({**read_rest(rows, draw), **read_kept(rows, draw)}, names)
        return lambda rows, draw: {**read_rest(rows, draw), **read_kept(rows, draw)}

    def _running(self, wanted: Wanted, keeping: bool) -> Read:
        """A reader that runs the step. Without `keeping`, the steps just before it keep nothing either."""
        if (views := viewing(self, wanted)) is not None:
            return views
        parent, bound = self.parents[0], self.bound()
        idle = bound.is_idle(wanted)
        needs = wanted if idle else bound.needs(wanted)
        read = parent._running(needs, False) if isinstance(parent, Stepped) and not keeping else parent.reader(needs)
        if idle:
            return read
        if not (self.steady or self.is_users) and parent.schema.named(Image):
            read = watched_for_boxes(read, self.step, parent.schema, wanted)
        check = partial(self._check_foreseen, bound.action.random) if self.foreseen else None
        return portioned(self, read, bound.runner(wanted, self._upstream(), call=self._call(), check=check))

    def _call(self) -> Callable[[Callable[[], Batch], Any, Draws], Batch] | None:
        """What calls the user's code, so that what it draws from any generator follows from the samples' keys."""
        code, purpose = self.code, self._purpose
        if code is None:
            return None
        return lambda task, inputs, draw: code.run(task, lambda: draw.keys(purpose), draw.epoch, inputs)

    def _upstream(self) -> Upstream:
        parent = self.parents[0]

        def reader(wanted: Wanted) -> Fetch:
            read = parent.reader(wanted)
            # The keys stand in for positions. They already depend on the seed.
            return lambda rows, keys, epoch: read(rows, Draw(0, epoch, keys.view(np.int64)))

        return Upstream(parent, parent.length, reader)

    def _check_foreseen(self, random: bool, written: Batch, rows: Indices) -> None:
        for column, values in self.foreseen.items():
            if column in written and not (random and is_blended(written[column])):
                check_foreseen(describe(self.step), column, written[column], values[rows])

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
        writes = self.bound().action.writes
        return writes is not None and name not in writes
