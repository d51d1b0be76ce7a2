"""timm's RandAugment, which has other operations and magnitudes than torchvision's, and its strings."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import KW_ONLY, dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from stoker.columns.deferred import Recolour
from stoker.columns.records import Record
from stoker.core.arguments import one_of, probability, settle
from stoker.core.errors import DataError
from stoker.core.keys import Keys, uniform
from stoker.core.values import Array
from stoker.transforms.geometry.base import filter_name
from stoker.transforms.mixing.operations import INVERT, Operation, changes
from stoker.transforms.mixing.policy import Policy, checked
from stoker.transforms.ranges import fill_of

_FACTORS = {"Color": "saturation", "Contrast": "contrast", "Brightness": "brightness", "Sharpness": "sharpness"}
_MOVES = ("Rotate", "ShearX", "ShearY", "TranslateXRel", "TranslateYRel")
_UNSCALED = (*_MOVES, "AutoContrast", "Equalize", "Invert", "SolarizeAdd")
_SCALED = ("Posterize", "Solarize", *_FACTORS)
_RARE = ("Equalize", "Invert", "PosterizeIncreasing", "ContrastIncreasing", "BrightnessIncreasing")
_FAIR = ("AutoContrast", "ColorIncreasing", "SharpnessIncreasing")
_THREE = ("SolarizeIncreasing", "Desaturate", "GaussianBlur")

#: By the section of a string that chooses it, each set of operations. Those with weights are drawn without repeats.
CHOICES: Mapping[str, Mapping[str, float | None]] = {
    "inc0": dict.fromkeys((*_UNSCALED, *_SCALED)),
    "inc1": dict.fromkeys((*_UNSCALED, *(f"{name}Increasing" for name in _SCALED))),
    "t3a": dict.fromkeys(_THREE),
    "t3aw": {**dict.fromkeys(_THREE, 6), "Rotate": 3, "ShearX": 2, "ShearY": 2, **dict.fromkeys(_RARE + _FAIR, 1)},
    "tweights": {
        **dict(zip(_MOVES, (3, 2, 2, 1, 1), strict=True)),
        **dict.fromkeys(_FAIR, 0.25),
        **dict.fromkeys((*_RARE, "SolarizeIncreasing", "SolarizeAdd"), 0.05),
    },
}
_SECTION = re.compile(r"(m|n|mmax|inc)(\d+)|(p|mstd)(\d+\.?\d*)|(t)(3a|3aw|weights)")


class _Config(NamedTuple):
    magnitude: float
    layers: int
    p: float
    #: Infinite for magnitudes that are spread evenly from zero.
    deviation: float
    highest: float
    choices: str


class Pick(NamedTuple):
    """One of timm's operations by its name, or none, with a magnitude on its scale of 10 and a sign."""

    name: str
    magnitude: float
    sign: int
    filter: str


@dataclass(frozen=True)
class TimmRandAugment(Policy):
    """timm's RandAugment, for uint8 images. For the same draw, the pixels equal timm's. Masks follow the moves.

    Args:
        config: "rand", then any of these sections, each after a dash.
            `m9` is the magnitude (10), which `mmax20` lets rise above 10.
            `mstd0.5` is its standard deviation (0); above 100 it is spread evenly from zero.
            `n3` is how many operations an image draws (2), and `p1` the probability that each is applied (0.5).
            `inc1` makes all operations grow stronger with the magnitude.
            `tweights`, `t3a` and `t3aw` choose timm's other sets of operations.
        interpolation: "nearest", "bilinear" or "bicubic", or "random" for either of the last two. Masks use "nearest".
        fill: The value of new pixels in images, or one for each channel. timm's `create_transform` gives it the mean
            colour, which for ImageNet is (124, 116, 104).
        mask_fill: The value of new pixels in masks.
        columns: The images and masks to change. By default, all of them.
    """

    config: str = "rand"
    _: KW_ONLY
    interpolation: Any = "random"
    fill: Any = 128

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.config, str):
            raise TypeError(f'config must be text, such as "rand-m9-mstd0.5-inc1"; got {self.config!r}.')
        _parsed(self.config)
        settle(self, fill=fill_of("fill", self.fill))
        if self.interpolation != "random":
            settle(self, interpolation=filter_name(self.interpolation))

    @property
    def _filters(self) -> tuple[str, ...]:
        return ("bilinear", "bicubic") if self.interpolation == "random" else (self.interpolation,)

    def draw(self, sizes: Array, keys: Keys) -> Iterator[Record | Recolour]:
        yield Recolour(_checked, keys)
        for picks in self._picks(keys):
            operations = list(map(_operation, picks, sizes.T.tolist()))
            yield from changes(sizes, operations, self._filters, self.fill, self.mask_fill)

    def _picks(self, keys: Keys) -> Iterator[list[Pick]]:
        """For each layer, what each picture gets."""
        config, filters = _parsed(self.config), self._filters
        names, weights = zip(*CHOICES[config.choices].items(), strict=True)
        chances = uniform(keys, 6 * config.layers + (len(names) if weights[0] else 0))
        which, whether, radius, angle, sign, filter = chances[: 6 * config.layers].reshape(6, -1, len(keys))
        if weights[0]:
            # Sorting exponential times, each at its weight's rate, draws one after another without repeats.
            times = -np.log1p(-chances[6 * config.layers :]) / np.array(weights)[:, None]
            numbers = times.argsort(axis=0)[: config.layers]
        else:
            numbers = (which * len(names)).astype(np.int64)
        if config.deviation == math.inf:
            magnitudes = config.magnitude * radius
        else:
            normal = np.sqrt(-2 * np.log1p(-radius)) * np.cos(2 * np.pi * angle)
            magnitudes = config.magnitude + config.deviation * normal
        columns = (
            np.where(whether < config.p, np.array(names)[numbers], ""),
            np.minimum(np.maximum(magnitudes, 0), config.highest),
            np.where(sign < 0.5, -1, 1),
            np.array(filters)[(filter * len(filters)).astype(np.int64)],
        )
        for layer in zip(*(column.tolist() for column in columns), strict=True):
            yield list(map(Pick, *layer))


@lru_cache(maxsize=64)
def _parsed(config: str) -> _Config:
    first, *sections = config.split("-")
    one_of("the first section of config", first, ("rand",))
    given: dict[str, Any] = {}
    for section in sections:
        found = _SECTION.fullmatch(section)
        key, value = filter(None, found.groups()) if found else (None, None)
        if key is None or key in given:
            raise ValueError(
                f"{config!r} has the section {section!r}, which is {'repeated' if key else 'not known'}. "
                "Sections are like m9, mmax20, mstd0.5, n3, p0.7, inc1, tweights, t3a and t3aw."
            )
        given[key] = value
    choices = f"t{given['t']}" if "t" in given else f"inc{min(int(given.get('inc', 0)), 1)}"
    layers, deviation = int(given.get("n", 2)), float(given.get("mstd", 0))
    if any(CHOICES[choices].values()) and layers > len(CHOICES[choices]):
        raise ValueError(f"{config!r} draws {layers} different operations, and there are {len(CHOICES[choices])}.")
    p, highest = probability("p", float(given.get("p", 0.5))), int(given.get("mmax", 0)) or 10
    return _Config(int(given.get("m", 10)), layers, p, math.inf if deviation > 100 else deviation, highest, choices)


def _operation(pick: Pick, size: list[int]) -> Operation:
    """Each amount is worked out in timm's order of sums, since some are then cut to whole numbers."""
    name, level, sign = pick.name.removesuffix("Increasing"), pick.magnitude / 10, pick.sign
    rises = name != pick.name
    match name:
        case "":
            return Operation()
        case "Rotate":
            return Operation("rotate", sign * level * 30, pick.filter)
        case "ShearX" | "ShearY":
            return Operation(f"shear_{name[5].lower()}", sign * level * 0.3, pick.filter)
        case "TranslateXRel" | "TranslateYRel":
            return Operation(f"translate_{name[9].lower()}", sign * level * 0.45 * size[name[9] == "X"], pick.filter)
        case "AutoContrast":
            return Operation("pillow_autocontrast")
        case "Equalize":
            return Operation("equalize")
        case "Invert":
            return INVERT
        case "Posterize":
            return Operation("posterize", min(max(4 - int(level * 4) if rises else int(level * 4), 0), 8))
        case "Solarize":
            threshold = min(int(level * 256), 256)
            threshold = 256 - threshold if rises else threshold
            return Operation("solarize", (threshold - 0.5) / 255) if threshold < 256 else Operation()
        case "SolarizeAdd":
            return Operation("solarize_add", min(int(level * 110), 128) / 255)
        case "Desaturate":
            return Operation("saturation", 1 - min(0.5 + 0.5 * level, 1))
        case "GaussianBlur":
            return Operation("blur", min(0.1 + (2.0 - 0.1) * level, 2))
    return Operation(_FACTORS[name], max(0.1, 1 + sign * level * 0.9) if rises else level * 1.8 + 0.1)


def _checked(pictures: list[Array], keys: Keys) -> list[Array]:
    if pictures[0].dtype != np.uint8:
        raise DataError(
            f"timm's RandAugment is defined on uint8 pixels; got {pictures[0].dtype}. Put it before T.Normalize, or "
            "use torchvision's, as in T.RandAugment(2, 9)."
        )
    return checked(pictures, keys)
