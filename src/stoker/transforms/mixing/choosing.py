"""Steps that run other steps by chance."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from typing import Any, Self

import numpy as np

from stoker.columns.action import Action, Step
from stoker.columns.deferred import interleaved, taken
from stoker.columns.further_rows import Draws, Upstream
from stoker.columns.history import Training
from stoker.columns.kinds import Image, Kind, Raster, Volume, follows
from stoker.columns.objects.kinds import Objects
from stoker.columns.running import Chain, InnerDraw, Nested, Wanted
from stoker.columns.schema import Schema
from stoker.columns.traits import Traits, suited
from stoker.core import work
from stoker.core.arguments import probability, settle
from stoker.core.errors import DataError
from stoker.core.keys import Keys, uniform
from stoker.core.protocols import describe
from stoker.core.values import Batch, Indices, common_shape
from stoker.transforms.geometry.flip import RandomHorizontalFlip
from stoker.transforms.mixing.blending import Mixer
from stoker.transforms.ranges import finite


@dataclass(frozen=True)
class Chooser:
    """A step that runs some of `transforms`, by chance."""

    transforms: Sequence[Step]

    def __post_init__(self) -> None:
        steps = tuple(self.transforms) if isinstance(self.transforms, list | tuple) else ()
        if not steps or any(isinstance(step, type) or not isinstance(step, Step) for step in steps):
            raise TypeError(f"transforms must be a list of steps, such as [T.Grayscale(3)]; got {self.transforms!r}.")
        settle(self, transforms=steps)

    def _branches(self) -> tuple[Sequence[Sequence[Step]], Sequence[float]]:
        """The runs of steps that a sample may take, and the weight of each."""
        raise NotImplementedError

    def _mixers(self) -> Iterator[Mixer]:
        for step in self.transforms:
            yield from step._mixers() if isinstance(step, Chooser) else [step] if isinstance(step, Mixer) else []

    def bind(self, schema: Schema) -> Action:
        """What the transform does to a dataset with these columns. `Dataset.transform` calls it.

        Args:
            schema: The kind of each column before the transform.
        """
        runs, weights = self._branches()
        mixers = list(self._mixers())
        branches = [_chain(schema, steps, mixers) for steps in runs]
        _follow_in_all(schema, branches)
        actions = [step.action for branch in branches for step in branch.steps]
        written = dict.fromkeys(name for action in actions for name in action.writes or ())
        writes = {name: self._shared_kind(name, branches) for name in written}
        removes = tuple(name for name in schema if any(name not in branch.schema for branch in branches))
        for name in removes:
            if any(name in branch.schema for branch in branches):
                raise DataError(f"{describe(self)} would remove {name!r} from only some samples.")
        guides: dict[str, tuple[str, ...]] = {}
        for name, own in (item for action in actions for item in (action.guides or {}).items()):
            guides[name] = (*guides.get(name, ()), *(guide for guide in own if guide in schema or schema.open))
        needed = [name for action in actions for name in (*(action.reads or ()), *(action.writes or ()))]
        needed += [guide for own in guides.values() for guide in own]
        reads = tuple(name for name in dict.fromkeys(needed) if name in schema or schema.open)
        unknown = any(action.writes is None for action in actions)
        columnwise = all(action.columnwise for action in actions)
        return Action(
            _Branches(branches, weights, None if unknown else frozenset(writes), columnwise, together=bool(mixers)),
            None if unknown or any(action.reads is None for action in actions) else reads,
            None if unknown else writes,
            removes=removes,
            random=True,
            columnwise=columnwise,
            deferred=True,
            guides=guides,
            cheap=all(action.cheap for action in actions),
        )

    @property
    def __traits__(self) -> Traits:
        return Traits(self._suited, parts=tuple(self.transforms))

    def _suited(self, data: Training) -> Self:
        return replace(self, transforms=[suited(step, data) for step in self.transforms])

    def _shared_kind(self, name: str, branches: list[Chain]) -> Kind:
        """The kind of a column whichever branch is taken. Sizes may differ, but not types or channels."""
        if any(name not in branch.schema for branch in branches):
            raise DataError(f"{describe(self)} would give {name!r} to only some samples.")
        first, *others = (branch.schema[name] for branch in branches)
        for other in others:
            ends = {k.shape[-1] for k in (first, other) if k.shape and isinstance(k, Image | Volume)} - {None}
            if type(first) is not type(other) or len({first.dtype, other.dtype} - {None}) > 1 or len(ends) > 1:
                hint = " Grayscale(3) keeps three channels." if ends == {1, 3} else ""
                raise DataError(f"{describe(self)} would make {name!r} {first} or {other}, by chance.{hint}")
            shape = None
            if first.shape is not None and other.shape is not None and len(first.shape) == len(other.shape):
                shape = common_shape([first.shape, other.shape])
            first = replace(first, shape=shape, dtype=first.dtype if other.dtype else None)
        return first


@dataclass(frozen=True)
class RandomApply(Chooser):
    """Apply a list of transforms to each sample with a probability. Around MixUp or CutMix, a batch draws once.

    Args:
        transforms: The transforms, which a sample gets all, in order, or none of. They must leave each column's
            type and number of channels as they are.
        p: The probability that a sample gets them.
    """

    p: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        settle(self, p=probability("p", self.p))

    def _branches(self) -> tuple[Sequence[Sequence[Step]], Sequence[float]]:
        return (self.transforms, ()), (self.p, 1 - self.p)


@dataclass(frozen=True)
class RandomChoice(Chooser):
    """Apply one transform, picked at random, to each sample. Among MixUp or CutMix, a batch draws once.

    Args:
        transforms: The transforms to pick from. They must agree on each column's type and number of channels.
        p: A weight for each transform; the weights need not add up to 1. By default they are equal.
    """

    p: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.p is not None:
            wanted = f"a weight for each of the {len(self.transforms)} steps, none negative and not all zero"
            weights = finite("p", self.p, wanted, len(self.transforms))
            if min(weights) < 0 or not any(weights):
                raise ValueError(f"p must be {wanted}; got {self.p!r}.")
            settle(self, p=weights)

    def _branches(self) -> tuple[Sequence[Sequence[Step]], Sequence[float]]:
        return [(step,) for step in self.transforms], self.p or [1] * len(self.transforms)


def _chain(schema: Schema, steps: Sequence[Step], mixers: Sequence[Mixer]) -> Chain:
    """One branch. Labels that any branch mixes come out soft from all."""
    chain = Chain(schema)
    for step in steps:
        chain.add(describe(step), step.bind(chain.schema))
    for mixer in mixers:
        if mixer not in steps:
            chain.add(describe(mixer), mixer._softening(chain.schema))
    return chain


def _follow_in_all(schema: Schema, branches: list[Chain]) -> None:
    """A kind's code may change its values' type. So what it follows in one branch, it follows in place in the rest."""
    guides = [item for branch in branches for step in branch.steps for item in (step.action.guides or {}).items()]
    theirs = {name for name, kind in schema.items() if follows(kind) and not isinstance(kind, Objects)}
    owners = {name: own[0] for name, own in guides if own and name in theirs}
    for branch, (name, owner) in product(branches, owners.items()):
        is_moved = any(name in (step.action.guides or {}) for step in branch.steps)
        if not is_moved and isinstance(branch.schema.get(owner), Raster):
            still = RandomHorizontalFlip(0, columns=owner)
            branch.add(describe(still), still.bind(branch.schema))


class _Branches(Nested):
    """Sends each sample down one branch, or all `together`, and puts the columns in `writes` back in order."""

    def __init__(
        self, branches: list[Chain], weights: Sequence[float], writes: Wanted, columnwise: bool, together: bool
    ) -> None:
        self._branches, self._writes, self._columnwise, self._together = branches, writes, columnwise, together
        self._thresholds = np.cumsum(weights)[:-1] / np.sum(weights)
        self.asks_for_rows = any(step.asks_for_rows for branch in branches for step in branch.steps)
        self._alone = cache(lambda wanted: self.runner(wanted, None))

    def __call__(self, batch: Batch, keys: Keys) -> Batch:
        run = self._alone(frozenset(batch) if self._columnwise else None)
        return run(batch, keys, np.arange(len(keys)), InnerDraw(keys, 0, work.current().positions))

    def runner(self, wanted: Wanted, upstream: Upstream | None) -> Callable[[Batch, Keys, Indices, Draws], Batch]:
        if self._writes is not None:
            wanted = self._writes if wanted is None else self._writes & wanted
        plans = [branch.runs(wanted, upstream) for branch in self._branches]

        def run(batch: Batch, keys: Keys, rows: Indices, draw: Draws) -> Batch:
            # Mixing pairs neighbours, so a whole batch takes one branch.
            chances = uniform(keys[:1].repeat(len(keys)) if self._together else keys, 1)[0]
            choices = self._thresholds.searchsorted(chances, side="right")
            slots, pieces = [], []
            for choice in np.unique(choices).tolist():
                (needs, steps), own = plans[choice], np.flatnonzero(choices == choice)
                piece = {name: taken(values, own) for name, values in batch.items() if needs is None or name in needs}
                for step in steps:
                    piece = step(piece, rows[own], InnerDraw(keys[own], draw.epoch, draw.positions))
                slots.append(own)
                pieces.append(piece if wanted is None else {name: piece[name] for name in piece if name in wanted})
            if any(piece.keys() != pieces[0].keys() for piece in pieces):
                raise DataError("the steps add a column to only some samples.")
            return {name: interleaved(slots, [piece[name] for piece in pieces], len(keys)) for name in pieces[0]}

        return run
