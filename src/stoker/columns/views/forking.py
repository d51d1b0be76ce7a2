"""Running the chains of several views on forks of their columns."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from stoker.columns.deferred import Stacked, interleaved, realized_together
from stoker.columns.further_rows import Draws, Upstream
from stoker.columns.pending import Pending
from stoker.columns.running import Chain, InnerDraw, Nested, Run, Wanted
from stoker.columns.views.stacks import view_keys
from stoker.core import work
from stoker.core.keys import Keys
from stoker.core.values import Batch, Indices


class Branch(NamedTuple):
    """What one name stands for."""

    name: str
    #: Each chain with its places in the stack. It makes them in one go, as if of a batch that many times as large.
    chains: list[tuple[Chain, list[int]]]
    #: How many views it stacks; 0 if it is no stack.
    stacked: int
    #: For each column that it gives, what the chains call that.
    columns: dict[str, str]
    #: It needs pixels midway, which it would decode for itself.
    is_eager: bool
    is_random: bool


class Forking(Nested):
    """Makes the wanted views. `pixels` says of each column to fork whether it is a mask, and how many axes it has."""

    def __init__(self, branches: list[Branch], pixels: dict[str, tuple[bool, int]]) -> None:
        self._branches, self._pixels = branches, pixels
        self.steps = [step for branch in branches for chain, _ in branch.chains for step in chain.steps]
        self.asks_for_rows = any(step.asks_for_rows for step in self.steps)

    def __call__(self, batch: Batch, keys: Keys) -> Batch:
        rows = np.arange(len(next(iter(batch.values()))))
        return self.runner(None, None)(batch, keys, rows, InnerDraw(keys, 0, work.current().positions))

    def runner(self, wanted: Wanted, upstream: Upstream | None) -> Callable[[Batch, Keys, Indices, Draws], Batch]:
        plans = []
        for branch in self._branches:
            if columns := {new: old for new, old in branch.columns.items() if wanted is None or new in wanted}:
                runs = [chain.runs(frozenset(columns.values()), upstream) for chain, _ in branch.chains]
                plans.append((branch._replace(columns=columns), runs))
        needed = [needs for _, runs in plans for needs, _ in runs]
        pixels = [name for name in self._pixels if any(needs is None or name in needs for needs in needed)]
        is_eager = any(branch.is_eager and self._pixels.keys() & branch.columns.values() for branch, _ in plans)

        def run(batch: Batch, keys: Keys, rows: Indices, draw: Draws) -> Batch:
            # Views that are left to no chance get no keys, and a flip that always happens still asks for some.
            keys = keys if len(keys) else np.zeros(len(rows), np.uint64)
            given = {name: batch[name] for name in pixels}
            given = realized_together(given) if is_eager else given
            batch = batch | {name: as_pending(given[name], *self._pixels[name]).fork(1)[0] for name in pixels}
            made: Batch = {}
            for branch, runs in plans:
                made |= _columns(branch, runs, batch, keys, rows, draw)
            return made

        return run


def _columns(
    branch: Branch, runs: list[tuple[Wanted, list[Run]]], batch: Batch, keys: Keys, rows: Indices, draw: Draws
) -> Batch:
    pieces, slots = [], []
    for (_, places), (needs, steps) in zip(branch.chains, runs, strict=True):
        count = len(places)
        piece = {name: _repeated(values, count) for name, values in batch.items() if needs is None or name in needs}
        own = InnerDraw(view_keys(branch.name, places, keys), draw.epoch, np.repeat(draw.positions, count))
        for step in steps:
            piece = step(piece, rows.repeat(count), own)
        if not branch.stacked:
            return {new: piece[old] for new, old in branch.columns.items()}
        pieces.append(as_pending(piece[branch.columns[branch.name]]))
        slots.append(Stacked.slots_of(np.arange(len(rows)), branch.stacked, places))
    return {branch.name: Stacked(interleaved(slots, pieces, len(rows) * branch.stacked), branch.stacked)}


def as_pending(values: Any, is_mask: bool = False, axes: int = 2) -> Pending:
    """As `Pending.around`, which would finish a column that takes no further change."""
    if isinstance(values, Pending) and (values.is_mask, values.axes) == (is_mask, axes):
        return values
    return Pending.around(values, is_mask, axes)


def _repeated(values: Any, count: int) -> Any:
    if count == 1:
        return values
    if isinstance(values, Pending):
        return values.repeated(count)
    return values.repeat(count, 0) if isinstance(values, np.ndarray) else [v for v in values for _ in range(count)]
