"""AutoAugment: pairs of operations that a search found to suit three datasets."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import numpy as np

from stoker.columns.deferred import Recolour
from stoker.columns.records import Record
from stoker.core.arguments import one_of, settle
from stoker.core.keys import Keys, uniform
from stoker.core.values import Array
from stoker.transforms.geometry.base import filter_name
from stoker.transforms.mixing.operations import INVERT, Operation, changes
from stoker.transforms.mixing.policy import Policy, checked
from stoker.transforms.ranges import fill_of

# From Cubuk et al., "AutoAugment" (2019). Each operation of a pair has a probability, and a magnitude from 0 to 9.
_POLICIES = {
    "imagenet": """
        posterize 0.4 8 rotate 0.6 9         solarize 0.6 5 autocontrast 0.6 0    equalize 0.8 0 equalize 0.6 0
        posterize 0.6 7 posterize 0.6 6      equalize 0.4 0 solarize 0.2 4        equalize 0.4 0 rotate 0.8 8
        solarize 0.6 3 equalize 0.6 0        posterize 0.8 5 equalize 1 0         rotate 0.2 3 solarize 0.6 8
        equalize 0.6 0 posterize 0.4 6       rotate 0.8 8 saturation 0.4 0        rotate 0.4 9 equalize 0.6 0
        equalize 0 0 equalize 0.8 0          invert 0.6 0 equalize 1 0            saturation 0.6 4 contrast 1 8
        rotate 0.8 8 saturation 1 2          saturation 0.8 8 solarize 0.8 7      sharpness 0.4 7 invert 0.6 0
        shear_x 0.6 5 equalize 1 0           saturation 0.4 0 equalize 0.6 0      equalize 0.4 0 solarize 0.2 4
        solarize 0.6 5 autocontrast 0.6 0    invert 0.6 0 equalize 1 0            saturation 0.6 4 contrast 1 8
        equalize 0.8 0 equalize 0.6 0
    """,
    "cifar10": """
        invert 0.1 0 contrast 0.2 6          rotate 0.7 2 translate_x 0.3 9       sharpness 0.8 1 sharpness 0.9 3
        shear_y 0.5 8 translate_y 0.7 9      autocontrast 0.5 0 equalize 0.9 0    shear_y 0.2 7 posterize 0.3 7
        saturation 0.4 3 brightness 0.6 7    sharpness 0.3 9 brightness 0.7 9     equalize 0.6 0 equalize 0.5 0
        contrast 0.6 7 sharpness 0.6 5       saturation 0.7 7 translate_x 0.5 8   equalize 0.3 0 autocontrast 0.4 0
        translate_y 0.4 3 sharpness 0.2 6    brightness 0.9 6 saturation 0.2 8    solarize 0.5 2 invert 0 0
        equalize 0.2 0 autocontrast 0.6 0    equalize 0.2 0 equalize 0.6 0        saturation 0.9 9 equalize 0.6 0
        autocontrast 0.8 0 solarize 0.2 8    brightness 0.1 3 saturation 0.7 0    solarize 0.4 5 autocontrast 0.9 0
        translate_y 0.9 9 translate_y 0.7 9  autocontrast 0.9 0 solarize 0.8 3    equalize 0.8 0 invert 0.1 0
        translate_y 0.7 9 autocontrast 0.9 0
    """,
    "svhn": """
        shear_x 0.9 4 invert 0.2 0           shear_y 0.9 8 invert 0.7 0           equalize 0.6 0 solarize 0.6 6
        invert 0.9 0 equalize 0.6 0          equalize 0.6 0 rotate 0.9 3          shear_x 0.9 4 autocontrast 0.8 0
        shear_y 0.9 8 invert 0.4 0           shear_y 0.9 5 solarize 0.2 6         invert 0.9 0 autocontrast 0.8 0
        equalize 0.6 0 rotate 0.9 3          shear_x 0.9 4 solarize 0.3 3         shear_y 0.8 8 invert 0.7 0
        equalize 0.9 0 translate_y 0.6 6     invert 0.9 0 equalize 0.6 0          contrast 0.3 3 rotate 0.8 4
        invert 0.8 0 translate_y 0 2         shear_y 0.7 6 solarize 0.4 8         invert 0.6 0 rotate 0.8 4
        shear_y 0.3 7 translate_x 0.9 3      shear_x 0.1 6 invert 0.6 0           solarize 0.7 2 translate_y 0.6 7
        shear_y 0.8 4 invert 0.8 0           shear_x 0.7 9 translate_y 0.8 3      shear_y 0.8 5 autocontrast 0.7 0
        shear_x 0.7 2 invert 0.1 0
    """,
}
_LARGEST_MOVES = {"shear_x": 0.3, "shear_y": 0.3, "rotate": 30.0}
_LARGEST_SHIFT, _LARGEST_FACTOR = 150 / 331, 0.9


@dataclass(frozen=True)
class AutoAugment(Policy):
    """Apply one of 25 pairs of operations, picked at random. Masks follow those that move pixels.

    For the same pick, uint8 pixels equal those of torchvision's transform on a Pillow image.

    Args:
        policy: Whose pairs to use: "imagenet", "cifar10" or "svhn", or torchvision's `AutoAugmentPolicy`.
        interpolation: "nearest", "bilinear" or "bicubic", or torchvision's or Pillow's constant. Masks use "nearest".
        fill: The value of new pixels in images, or one for each channel.
        mask_fill: The value of new pixels in masks.
        columns: The images and masks to change. By default, all of them.
    """

    policy: Any = "imagenet"
    interpolation: Any = "nearest"
    fill: Any = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        settle(self, policy=getattr(self.policy, "value", self.policy))
        one_of("policy", self.policy, _POLICIES)
        settle(self, fill=fill_of("fill", self.fill), interpolation=filter_name(self.interpolation))

    def draw(self, sizes: Array, keys: Keys) -> Iterator[Record | Recolour]:
        yield Recolour(checked, keys)
        pairs, sides = pairs_of(self.policy), sizes.T.tolist()
        numbers, chances, signs = self._picks(keys)
        for turn in range(2):
            picks = zip(numbers.tolist(), chances[turn].tolist(), signs[turn].tolist(), sides, strict=True)
            operations = [self._operation(*pairs[number][turn], *rest) for number, *rest in picks]
            yield from changes(sizes, operations, [self.interpolation], self.fill, self.mask_fill)

    def _picks(self, keys: Keys) -> tuple[Array, Array, Array]:
        """Each picture's pair, and for both of its operations a chance and a sign, shaped (2, pictures)."""
        chances = uniform(keys, 5)
        return (chances[0] * len(pairs_of(self.policy))).astype(int), chances[1:3], np.where(chances[3:] < 0.5, -1, 1)

    def _operation(self, name: str, p: float, level: int, chance: float, sign: int, size: list[int]) -> Operation:
        if chance >= p:
            return Operation()
        match name:
            case "shear_x" | "shear_y" | "rotate":
                return Operation(name, sign * _magnitude(_LARGEST_MOVES[name], level), self.interpolation)
            case "translate_x" | "translate_y":
                pixels = int(_magnitude(_LARGEST_SHIFT * size[name == "translate_x"], level))
                return Operation(name, -sign * pixels, self.interpolation)
            case "posterize":
                return Operation(name, 8 - round(level * 4 / 9))
            case "solarize":
                # Two thresholds are the whole levels 85 and 170, which are inverted.
                return Operation(name, 1 - level / 9 - (1e-6 if level in (3, 6) else 0))
            case "invert":
                return INVERT
            case "autocontrast":
                return Operation("pillow_autocontrast")
        return Operation(name, 1 + sign * _magnitude(_LARGEST_FACTOR, level))


@cache
def pairs_of(policy: str) -> list[list[tuple[str, float, int]]]:
    """A policy's pairs of (operation, probability, magnitude)."""
    words = _POLICIES[policy].split()
    each = [(words[at], float(words[at + 1]), int(words[at + 2])) for at in range(0, len(words), 3)]
    return [each[at : at + 2] for at in range(0, len(each), 2)]


@lru_cache(maxsize=1024)
def _magnitude(largest: float, level: int) -> float:
    """`torch.linspace(0, largest, 10)[level]`, whose rounding to float32 shows in some pixels."""
    end = np.float32(largest)
    step = float(end / np.float32(9))
    return float(np.float32(step * level if level < 5 else float(end) - step * (9 - level)))
