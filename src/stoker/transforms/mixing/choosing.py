"""Steps that run other steps by chance."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from stoker.columns.action import Action, Step, schema_after
from stoker.columns.deferred import realized
from stoker.columns.history import Training
from stoker.columns.kinds import Image, Kind, Volume
from stoker.columns.schema import Schema
from stoker.columns.subsets import interleaved, taken
from stoker.columns.traits import Traits, suited
from stoker.core import work
from stoker.core.arguments import no_column, probability, settle
from stoker.core.errors import DataError
from stoker.core.keys import Keys, key_of, keys_at, uniform
from stoker.core.protocols import describe
from stoker.core.values import Batch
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
        runs, weights = self._branches()
        mixers = list(self._mixers())
        branches = [_Branch(schema, steps, mixers) for steps in runs]
        actions = [action for branch in branches for _, action in branch.actions]
        written = dict.fromkeys(name for action in actions for name in action.writes or ())
        writes = {name: self._shared_kind(name, branches) for name in written}
        removes = tuple(name for name in schema if any(name not in branch.schema for branch in branches))
        for name in removes:
            if any(name in branch.schema for branch in branches):
                raise DataError(f"{describe(self)} would remove {name!r} from only some samples.")
        needed = (name for action in actions for name in (*(action.reads or ()), *(action.writes or ())))
        reads = tuple(name for name in dict.fromkeys(needed) if name in schema or schema.open)
        columnwise = all(action.columnwise for action in actions)
        thresholds = np.cumsum(weights)[:-1] / np.sum(weights)

        def run(batch: Batch, keys: Keys) -> Batch:
            # Mixing pairs neighbours, so a whole batch takes one branch.
            chances = uniform(keys[:1].repeat(len(keys)) if mixers else keys, 1)[0]
            choices = thresholds.searchsorted(chances, side="right")
            slots, pieces = [], []
            for choice in np.unique(choices).tolist():
                slots.append(np.flatnonzero(choices == choice))
                piece = {name: taken(values, slots[-1]) for name, values in batch.items()}
                pieces.append(branches[choice].run(piece, keys[slots[-1]], columnwise))
            if any(piece.keys() != pieces[0].keys() for piece in pieces):
                raise DataError("the steps add a column to only some samples.")
            names = [name for name in pieces[0] if name in writes or unknown]
            return {name: interleaved(slots, [piece[name] for piece in pieces], len(keys)) for name in names}

        unknown = any(action.writes is None for action in actions)
        everything = unknown or any(action.reads is None for action in actions)
        return Action(
            run,
            None if everything else reads,
            None if unknown else writes,
            removes=removes,
            random=True,
            columnwise=columnwise,
            deferred=True,
            guides={name: guide for action in actions for name, guide in (action.guides or {}).items()},
            cheap=all(action.cheap for action in actions),
        )

    @property
    def __traits__(self) -> Traits:
        return Traits(self._suited, parts=tuple(self.transforms))

    def _suited(self, data: Training) -> Self:
        return replace(self, transforms=[suited(step, data) for step in self.transforms])

    def _shared_kind(self, name: str, branches: list["_Branch"]) -> Kind:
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
                shape = tuple(a if a == b else None for a, b in zip(first.shape, other.shape, strict=True))
            first = replace(first, shape=shape, dtype=first.dtype if other.dtype else None)
        return first


@dataclass(frozen=True)
class RandomApply(Chooser):
    """With probability `p`, run all of `transforms` on a sample. Around MixUp or CutMix, a batch draws once."""

    p: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        settle(self, p=probability("p", self.p))

    def _branches(self) -> tuple[Sequence[Sequence[Step]], Sequence[float]]:
        return (self.transforms, ()), (self.p, 1 - self.p)


@dataclass(frozen=True)
class RandomChoice(Chooser):
    """Run one of `transforms` on each sample, with the weights in `p`. Among MixUp or CutMix, a batch draws once."""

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


class _Branch:
    """Steps bound one after another. Labels that any branch mixes come out soft from all."""

    def __init__(self, schema: Schema, steps: Sequence[Step], mixers: Sequence[Mixer]) -> None:
        self.schema = schema
        self.actions: list[tuple[str, Action]] = []
        for step in steps:
            self._add(describe(step), step.bind(self.schema))
        for mixer in mixers:
            if mixer not in steps:
                self._add(describe(mixer), mixer._softening(self.schema))

    def _add(self, name: str, action: Action) -> None:
        self.schema = schema_after(self.schema, action)
        self.actions.append((name, action))

    def run(self, batch: Batch, keys: Keys, columnwise: bool) -> Batch:
        number = 0
        for name, action in self.actions:
            reads = [column for column in action.reads or batch if column in batch or not columnwise]
            for column in reads:
                if column not in batch:
                    raise no_column(column, batch)
                if not action.deferred:
                    batch[column] = realized(batch[column])
            work.enter(name)
            own = keys_at(key_of("branch", number), keys) if action.random else keys[:0]
            number += action.random
            written = action.run({column: batch[column] for column in reads}, own) if reads else {}
            batch = {column: values for column, values in batch.items() if column not in action.removes} | written
        return batch
