"""Running a transform once for each unrelated image, with draws of its own."""

from collections.abc import Callable
from typing import Any, NamedTuple

from stoker.columns.action import Action
from stoker.columns.belonging import followers_of
from stoker.columns.further_rows import Draws
from stoker.columns.pairs.kinds import Unrelated
from stoker.columns.running import Run, Wanted
from stoker.columns.schema import Schema
from stoker.core.keys import Keys, key_of, keys_at
from stoker.core.values import Batch, Indices


class _OwnDraw(NamedTuple):
    name: str
    shared: Draws
    epoch: int
    positions: Any

    def keys(self, purpose: int | str) -> Keys:
        return keys_at(key_of("unrelated", self.name), self.shared.keys(purpose))


def runner_apart(schema: Schema, action: Action, wanted: Wanted, runner: Callable[[Wanted], Run]) -> Run:
    """`runner(wanted)`, in which each unrelated image goes by itself, with the columns that belong to it."""
    unrelated = [name for name in schema.named(Unrelated) if name in (action.writes or ())]
    if not (unrelated and action.columnwise):
        return runner(wanted)
    asked = frozenset((*schema, *(action.writes or ()))) if wanted is None else wanted
    sets = {name: asked & {name, *followers_of(schema, [name])} for name in unrelated}
    sets[""] = asked.difference(*sets.values())
    runs = {name: runner(own) for name, own in sets.items() if not own.isdisjoint(action.writes or ())}

    def run(batch: Batch, rows: Indices, draw: Draws) -> Batch:
        for name, one in runs.items():
            batch = one(batch, rows, _OwnDraw(name, draw, draw.epoch, draw.positions) if name else draw)
        return batch

    return run
