"""RandAugment and TrivialAugmentWide: operations picked at random from a fixed list."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import update_wrapper
from typing import Any, ClassVar

import numpy as np

from stoker.columns.deferred import Recolour
from stoker.columns.records import Record, Warp
from stoker.core.arguments import settle, whole
from stoker.core.keys import Keys, uniform
from stoker.core.values import Array
from stoker.kernels.colour import adjust
from stoker.transforms.geometry.affine import matrices
from stoker.transforms.geometry.base import filter_name
from stoker.transforms.mixing.operations import MOVES
from stoker.transforms.mixing.policy import Policy, checked
from stoker.transforms.mixing.timm_rand_augment import TimmRandAugment
from stoker.transforms.ranges import fill_of

_FACTORS = ("brightness", "saturation", "contrast", "sharpness")
OPERATIONS = (*MOVES, *_FACTORS, "posterize", "solarize", "autocontrast", "equalize", "identity")
_SIGNED = len(MOVES) + len(_FACTORS)


def _ranges(shear: float, shift: float, angle: float, factor: float, bits: int) -> Mapping[str, tuple[float, float]]:
    """Each operation's amount at the lowest magnitude, and what the highest adds to that."""
    moves = zip(MOVES, (shear, shear, shift, shift, angle), strict=True)
    return {
        **dict.fromkeys(OPERATIONS, (0, 0)),
        **{name: (0, most) for name, most in moves},
        **dict.fromkeys(_FACTORS, (1, factor)),
        "posterize": (8, bits - 8),
        "solarize": (1, -1),
    }


@dataclass(frozen=True)
class _Policy(Policy):
    _amounts: ClassVar[Mapping[str, tuple[float, float]]]
    #: Shifts are shares of the picture's size, not pixels.
    _shifts_scale: ClassVar[bool]

    def __post_init__(self) -> None:
        super().__post_init__()
        step: Any = self
        settle(self, num_magnitude_bins=whole("num_magnitude_bins", step.num_magnitude_bins, 2))
        settle(self, fill=fill_of("fill", step.fill), interpolation=filter_name(step.interpolation))

    def draw(self, sizes: Array, keys: Keys) -> Iterator[Record | Recolour]:
        step: Any = self
        yield Recolour(checked, keys)
        for operations, amounts in zip(*step._turns(keys), strict=True):
            yield Recolour(_adjusted, np.array([operations, amounts]))
            moves, chosen = self._matrices(sizes, operations, amounts).transpose(1, 2, 0), operations < len(MOVES)
            yield Warp(sizes, sizes, moves, chosen, step.interpolation, "constant", step.fill, self.mask_fill)

    def _pick(self, chances: Array, strengths: Array | float) -> tuple[Array, Array]:
        """Operations and their amounts, from two chances each and magnitudes from 0 to 1."""
        operations = (chances[0] * len(OPERATIONS)).astype(np.int64)
        lowest, gain = np.array([self._amounts[name] for name in OPERATIONS]).T[:, operations]
        amounts = lowest + gain * strengths * np.where((operations < _SIGNED) & (chances[1] < 0.5), -1, 1)
        return operations, np.where(operations == OPERATIONS.index("posterize"), np.rint(amounts), amounts)

    def _matrices(self, sizes: Array, operations: Array, amounts: Array) -> Array:
        each = np.where(operations == np.arange(len(MOVES))[:, None], amounts, 0)
        moves = matrices(sizes, -each[4], np.trunc(each[2:4] * (sizes[::-1] if self._shifts_scale else 1)))
        # A shear keeps the top left corner in place.
        moves[:, 0, 1] += each[0]
        moves[:, 1, 0] += each[1]
        moves[:, :, 2] += each[:2].T / 2
        return moves


@dataclass(frozen=True)
class RandAugment(_Policy):
    """Apply some of fourteen operations, picked at random. Masks follow those that move pixels.

    The operations are shear and shift along each axis, rotation, brightness, saturation, contrast, sharpness,
    posterize, solarize, autocontrast, equalize and none. These are torchvision's. For timm's, pass one of its strings,
    as in `RandAugment("rand-m9-mstd0.5-inc1")`, which gives a `TimmRandAugment`.

    Args:
        num_ops: How many operations each image gets.
        magnitude: Their strength, from 0 to `num_magnitude_bins - 1`.
        num_magnitude_bins: How many levels of magnitude there are.
        interpolation: "nearest", "bilinear" or "bicubic", or torchvision's or Pillow's constant. Masks use "nearest".
        fill: The value of new pixels in images, or one for each channel.
        mask_fill: The value of new pixels in masks.
        columns: The images and masks to change. By default, all of them.
    """

    num_ops: int = 2
    magnitude: int = 9
    num_magnitude_bins: int = 31
    interpolation: Any = "nearest"
    fill: Any = 0

    _amounts = _ranges(shear=0.3, shift=150 / 331, angle=30, factor=0.9, bits=4)
    _shifts_scale = True

    def __new__(cls, *arguments: Any, **options: Any) -> Any:
        is_timms = arguments and isinstance(arguments[0], str)
        if is_timms and (settled := options.keys() & {"num_ops", "magnitude", "num_magnitude_bins"}):
            raise TypeError(f'with one of timm\'s strings, leave out {min(settled)}= and write it there: "rand-n2-m9".')
        return TimmRandAugment(*arguments, **options) if is_timms else super().__new__(cls)

    def __post_init__(self) -> None:
        super().__post_init__()
        settle(self, num_ops=whole("num_ops", self.num_ops), magnitude=whole("magnitude", self.magnitude))
        if self.magnitude >= self.num_magnitude_bins:
            raise ValueError(f"magnitude must be from 0 to {self.num_magnitude_bins - 1}; got {self.magnitude}.")

    def _turns(self, keys: Keys) -> tuple[Array, Array]:
        """Places in `OPERATIONS` and amounts, both shaped (turn, picture)."""
        chances = uniform(keys, 2 * self.num_ops).reshape(self.num_ops, 2, len(keys)).swapaxes(0, 1)
        return self._pick(chances, self.magnitude / (self.num_magnitude_bins - 1))


# So that `help` shows the arguments.
update_wrapper(RandAugment.__new__, RandAugment.__init__, ())


@dataclass(frozen=True)
class TrivialAugmentWide(_Policy):
    """Apply one of `RandAugment`'s operations, at a random magnitude from a wider range.

    Args:
        num_magnitude_bins: How many levels of magnitude there are.
        interpolation: "nearest", "bilinear" or "bicubic", or torchvision's or Pillow's constant. Masks use "nearest".
        fill: The value of new pixels in images, or one for each channel.
        mask_fill: The value of new pixels in masks.
        columns: The images and masks to change. By default, all of them.
    """

    num_magnitude_bins: int = 31
    interpolation: Any = "nearest"
    fill: Any = 0

    _amounts = _ranges(shear=0.99, shift=32, angle=135, factor=0.99, bits=2)
    _shifts_scale = False

    def _turns(self, keys: Keys) -> tuple[Array, Array]:
        """As `RandAugment._turns`."""
        chances = uniform(keys, 3)[:, None]
        return self._pick(chances, np.floor(chances[2] * self.num_magnitude_bins) / (self.num_magnitude_bins - 1))


def _adjusted(pictures: list[Array], turn: Array) -> list[Array]:
    return adjust(pictures, [OPERATIONS[number] for number in turn[0].astype(int).tolist()], turn[1])
