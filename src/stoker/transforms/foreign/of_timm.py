"""stoker's step for each of timm's training transforms that it has."""

import math
import sys
from functools import lru_cache
from typing import Any

import numpy as np

from stoker import transforms as T
from stoker.columns.action import Step
from stoker.transforms.foreign.parts import Unknown, plain
from stoker.transforms.mixing.timm_rand_augment import CHOICES


def resized_crop(transform: Any) -> Step:
    filters = plain(transform.interpolation)
    box = plain((transform.size, transform.scale, transform.ratio))
    return _resized_crop(box, filters if isinstance(filters, tuple) else (filters,))


def rand_augment(transform: Any) -> Step:
    """timm does not keep its string, so one is put together from the operations that were made of it."""
    settings = {_settings(operation) for operation in transform.ops}
    if len(settings) != 1:
        raise Unknown("the operations of timm's RandAugment differ in their settings")
    names, weights = tuple(operation.name for operation in transform.ops), plain(transform.choice_weights)
    return _rand_augment(_choices(names, weights), transform.num_layers, *settings.pop())


def erasing(transform: Any) -> Step:
    value = "random" if transform.per_pixel else "random_color" if transform.rand_color else 0
    scale, ratio = (transform.min_area, transform.max_area), tuple(map(math.exp, transform.log_aspect_ratio))
    return _erasing(transform.probability, scale, ratio, value, count=(transform.min_count, transform.max_count))


_erasing = lru_cache(maxsize=64)(T.RandomErasing)


@lru_cache(maxsize=64)
def _resized_crop(box: tuple[Any, Any, Any], filters: tuple[str, ...]) -> Step:
    crops = [T.RandomResizedCrop(*box, filter) for filter in filters]
    return crops[0] if len(crops) == 1 else T.RandomChoice(crops)


def _settings(operation: Any) -> tuple[Any, ...]:
    timm: Any = sys.modules["timm.data.auto_augment"]
    functions = timm.NAME_TO_OP.get(operation.name), timm.LEVEL_TO_ARG.get(operation.name)
    modules = {getattr(function, "func", function).__module__ for function in functions if function}
    if (
        type(operation) is not timm.AugmentOp
        or (operation.aug_fn, operation.level_fn) != functions
        or modules != {timm.__name__}
        or operation.hparams.get("translate_pct", 0.45) != 0.45
        or operation.kwargs.keys() != {"fillcolor", "resample"}
    ):
        raise Unknown("timm's RandAugment has an operation that was changed")
    numbers = operation.prob, operation.magnitude, operation.magnitude_std, operation.magnitude_max
    return plain((*numbers, operation.kwargs["resample"], operation.kwargs["fillcolor"]))


@lru_cache(maxsize=64)
def _choices(names: tuple[str, ...], weights: tuple[float, ...] | None) -> str:
    for section, known in CHOICES.items():
        if sorted(known) == sorted(names) and any(known.values()) == (weights is not None):
            own = np.array([known[name] for name in names])
            if weights is None or np.allclose(own / own.sum(), weights):
                return section
    raise Unknown("timm's RandAugment has other operations than its strings choose")


@lru_cache(maxsize=64)
def _rand_augment(
    choices: str, layers: int, p: float, magnitude: float, deviation: float, highest: Any, filter: Any, fill: Any
) -> Step:
    # Pillow takes one number for the red of an RGB image alone.
    if np.shape(fill) != (3,) or 100 < deviation < math.inf:
        raise Unknown("timm's RandAugment has settings that none of its strings give")
    config = f"rand-m{magnitude:g}-n{layers}-p{min(p, 1)}-mstd{min(deviation, 101)}-mmax{highest or 10}-{choices}"
    return T.TimmRandAugment(config, interpolation="random" if filter == (2, 3) else filter, fill=fill)
