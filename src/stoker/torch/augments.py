"""torchvision's warps and policies on Pillow images, with its order of draws, its amounts and Pillow's pixels."""

import math
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from stoker import transforms as T
from stoker.columns.deferred import Recolour
from stoker.columns.records import PillowWarp, Record
from stoker.core.keys import Keys, uniform
from stoker.core.values import Array
from stoker.integrations.torchvision.moving import as_float32
from stoker.torch.draws import Draws, Listed
from stoker.transforms.geometry.base import Geometric
from stoker.transforms.mixing.operations import INVERT, Operation, changes

Size = tuple[int, int]
Changes = Iterable[Record | Recolour]

_NAMES = {"Color": "saturation", "AutoContrast": "pillow_autocontrast"}


@dataclass(frozen=True)
class Augment(Geometric):
    """Stands in for one of stoker's steps, and draws for one picture at a time."""

    step: Any

    _random = True

    @property
    def __name__(self) -> str:
        return type(self.step).__name__

    @property
    def most(self) -> int:
        """How many numbers it may take for one picture."""
        raise NotImplementedError

    def pick(self, draws: Draws, size: Size) -> Any:
        raise NotImplementedError

    def changes(self, picks: Sequence[Any], sizes: Array) -> Changes:
        raise NotImplementedError

    def draw(self, sizes: Array, keys: Keys) -> Changes:
        each = map(Listed, uniform(keys, self.most).T.tolist())
        return self.changes(list(map(self.pick, each, map(tuple, sizes.T.tolist()))), sizes)


@dataclass(frozen=True)
class Rotation(Augment):
    most = 1

    def pick(self, draws: Draws, size: Size) -> Operation:
        return Operation("rotate", draws.between(self.step.degrees), self.step.interpolation)

    def changes(self, picks: Sequence[Any], sizes: Array) -> Changes:
        return changes(sizes, picks, [self.step.interpolation], self.step.fill, 0)


@dataclass(frozen=True)
class Affine(Augment):
    #: How many axes it shears. It takes a number for each.
    shears: int

    most = 6

    def pick(self, draws: Draws, size: Size) -> Any:
        step, sides = self.step, size[::-1]
        angle, shift, shear = draws.between(step.degrees), [0, 0], [0.0, 0.0]
        for axis, share in enumerate(step.translate or ()):
            shift[axis] = round(draws.between((-share * sides[axis], share * sides[axis])))
        zoom = draws.between(step.scale) if step.scale else 1.0
        for axis in range(self.shears):
            shear[axis] = draws.between(step.shear[2 * axis : 2 * axis + 2])
        inverse = sys.modules["torchvision.transforms.functional"]._get_inverse_affine_matrix
        return inverse([side / 2 for side in sides], angle, shift, zoom, shear)

    def changes(self, picks: Sequence[Any], sizes: Array) -> Changes:
        moves, step = np.array(picks).T.reshape(2, 3, -1), self.step
        return [PillowWarp.of(sizes, moves, np.ones(len(picks), bool), step.interpolation, step.fill, 0)]


@dataclass(frozen=True)
class Policy(Augment):
    """RandAugment, TrivialAugmentWide or AutoAugment."""

    #: torchvision's class, whose tables hold the amounts.
    kind: type
    is_v2: bool

    @property
    def most(self) -> int:
        return int(2 * getattr(self.step, "num_ops", 2) + 1)

    def pick(self, draws: Draws, size: Size) -> list[Operation]:
        step: Any = self.step
        table = _table(self.kind, self.is_v2, getattr(step, "num_magnitude_bins", 10), size)
        if type(step) is T.AutoAugment:
            return list(self._pair(draws, table))
        picks, names = [], list(table)
        for _ in range(getattr(step, "num_ops", 1)):
            amounts, signed = table[name := names[draws.below(len(names))]]
            if amounts:
                level = step.magnitude if type(step) is T.RandAugment else draws.below(len(amounts))
            is_negative = signed and (draws.chance() <= 0.5 if self.is_v2 else draws.below(2))
            picks.append(_operation(name, amounts[level] if amounts else 0, is_negative, step.interpolation))
        return picks

    def _pair(self, draws: Draws, table: dict[str, Any]) -> Iterator[Operation]:
        pairs = _pairs(self.kind, self.step.policy)
        pair = pairs[draws.below(len(pairs))]
        # v1 draws all that it might need, and v2 what it turns out to.
        ahead = () if self.is_v2 else (draws.chance(), draws.chance(), draws.below(2), draws.below(2))
        for turn, (name, p, level) in enumerate(pair):
            if (ahead[turn] if ahead else draws.chance()) > as_float32(p):
                yield Operation()
                continue
            amounts, signed = table[name]
            is_negative = signed and (not ahead[2 + turn] if ahead else draws.chance() <= 0.5)
            yield _operation(name, amounts[level] if amounts else 0, is_negative, self.step.interpolation)

    def changes(self, picks: Sequence[Any], sizes: Array) -> Changes:
        for turn in zip(*picks, strict=True):
            yield from changes(sizes, turn, [self.step.interpolation], self.step.fill, 0)


@lru_cache(maxsize=1024)
def _table(kind: Any, is_v2: bool, bins: int, size: Size) -> dict[str, tuple[list[float], bool]]:
    """Each operation's amounts, if it has any, and whether they take a sign."""
    if is_v2:
        table = {name: (make(bins, *size), signed) for name, (make, signed) in kind._AUGMENTATION_SPACE.items()}
        table["Solarize"] = table["Solarize"][0].double() * 255, False
    else:
        table = kind._augmentation_space(None, bins, *[] if kind.__name__ == "TrivialAugmentWide" else [size])
    return {name: (own.tolist() if getattr(own, "ndim", 0) else [], signed) for name, (own, signed) in table.items()}


@lru_cache(maxsize=16)
def _pairs(kind: Any, policy: str) -> Any:
    return kind._get_policies(None, sys.modules["torchvision.transforms"].AutoAugmentPolicy(policy))


@lru_cache(maxsize=4096)
def _operation(name: str, amount: float, is_negative: bool, filter: str) -> Operation:
    amount = -amount if is_negative else amount
    match name:
        case "ShearX" | "ShearY":
            # It goes through degrees, which may change the last bit.
            slope = math.tan(math.radians(math.degrees(math.atan(amount))))
            return Operation(f"shear_{name[-1].lower()}", slope, filter)
        case "TranslateX" | "TranslateY":
            return Operation(f"translate_{name[-1].lower()}", -int(amount), filter)
        case "Rotate" | "Posterize":
            return Operation(name.lower(), amount, filter)
        case "Solarize":
            return Operation("solarize", (math.ceil(amount) - 0.5) / 255)
        case "Invert":
            return INVERT
    return Operation(_NAMES.get(name, name.lower()), 1 + amount)
