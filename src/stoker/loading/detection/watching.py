"""Taking origins through a `map` or a `Wrap`, which give no records and must not see them."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from stoker.columns.action import Action
from stoker.columns.objects.kinds import Boxes, Objects
from stoker.columns.schema import Schema
from stoker.columns.traits import traits_of
from stoker.core.keys import Keys
from stoker.core.protocols import describe
from stoker.core.values import Array, Batch
from stoker.dataset.nodes.mapping import Map, MapBatch
from stoker.loading.detection.origins import MOVED, ORIGIN, TRAIL, moved
from stoker.transforms.wrap import Wrap

#: Albumentations' transforms whose stretch and shift follow from the image's size alone.
_FIXED = ("Resize", "LongestMaxSize", "SmallestMaxSize", "Pad", "PadIfNeeded", "CenterCrop", "Crop")
#: Of either library. Albumentations' others are known by their base class.
_STILL = ("NoOp", "ToTensorV2", "ToImage", "ToDtype", "ToPureTensor", "Normalize", "SanitizeBoundingBoxes")


def watched(step: Any, schema: Schema, image: str) -> Any:
    """A step that does the same and keeps the origins up to date, or None if there is none."""
    if isinstance(step, Map):
        spy = _Spy(step, image, schema.named(Boxes))
        return replace(step, fn=spy, reads=None if step.reads is None else (*step.reads, ORIGIN))
    if not isinstance(step, Wrap) or image not in (step.columns or schema):
        return None
    objects = schema.named(Objects)
    # To leave the objects out of `columns` is to say that no pixel moves.
    moves = [] if objects and step.columns and {*step.columns}.isdisjoint(objects) else _moves_in(step.transform)
    return None if moves is None else _Fixed(step, image, moves)


class _Spy:
    """A function that moves pixels has to move the boxes too. So it has not, if they and the size stay as they are."""

    def __init__(self, step: Map, image: str, boxes: tuple[str, ...]) -> None:
        self._fn, self.__name__, self._image, self._boxes = step.fn, describe(step.fn), image, boxes
        self._is_batched = isinstance(step, MapBatch)

    def __call__(self, given: Batch, *rng: Any) -> Any:
        origins, image = given.pop(ORIGIN), given.get(self._image)
        # It may change them in place.
        before = {key: [(own, np.array(own)) for own in self._each(given[key])] for key in given.keys() & self._boxes}
        made = self._fn(given, *rng)
        if not isinstance(made, Mapping) or self._image not in made:
            return made
        if image is None or not self._is_still(image, before, made):
            origins = np.array(origins)
            origins[..., TRAIL] = MOVED
        return {**made, ORIGIN: origins}

    def _is_still(self, image: Any, before: Batch, made: Mapping[str, Any]) -> bool:
        if not self._boxes:
            return made[self._image] is image
        for name in made.keys() & self._boxes:
            # Where there are no boxes, only the same array shows that they were left alone.
            if name not in before or not all(
                np.array_equal(values, new) and (len(values) or new is own)
                for (own, values), new in zip(before[name], self._each(made[name]), strict=False)
            ):
                return False
        return _sizes(self._each(image)) == _sizes(self._each(made[self._image]))

    def _each(self, values: Any) -> Any:
        return values if self._is_batched else [values]


class _Fixed:
    """A `Wrap` that moves all images of one size alike, so that one trial shows how."""

    def __init__(self, step: Wrap, image: str, moves: list[Any]) -> None:
        self._step, self._image, self._moves = step, image, moves
        self.__name__, self.__traits__ = describe(step), traits_of(step)

    def bind(self, schema: Schema) -> Action:
        action = self._step.bind(Schema({name: kind for name, kind in schema.items() if name != ORIGIN}, schema))
        tried = lru_cache(maxsize=4096)(partial(_tried, copy.deepcopy(self._moves)))

        def run(batch: Batch, keys: Keys) -> Batch:
            origins, sizes = batch.pop(ORIGIN), _sizes(batch[self._image])
            made = action.run(batch, keys)
            matrices, after = map(np.array, zip(*map(tried, sizes), strict=True))
            return {**made, ORIGIN: moved(origins, np.array(sizes), matrices, after)}

        writes = {**(action.writes or {}), ORIGIN: schema[ORIGIN]}
        return replace(action, run=run, reads=(*(action.reads or ()), ORIGIN), writes=writes)


def _moves_in(transform: Any) -> list[Any] | None:
    """The parts that move pixels; None unless they are all fixed."""
    kind, is_sure = type(transform), getattr(transform, "p", 1) == 1
    library = kind.__module__.partition(".")[0]
    name = kind.__name__ if library in ("albumentations", "torchvision") else ""
    if name in _STILL or any(base.__name__ == "ImageOnlyTransform" for base in kind.__mro__):
        return []
    if name in _FIXED and library == "albumentations":
        return [transform] if is_sure and getattr(transform, "position", None) != "random" else None
    if not (name and hasattr(transform, "transforms")):
        return None
    parts = list(map(_moves_in, transform.transforms))
    moves = [move for part in parts for move in part or ()]
    return None if None in parts or (moves and not (is_sure and name in ("Compose", "Sequential"))) else moves


def _tried(moves: list[Any], size: tuple[int, ...]) -> tuple[Array, tuple[int, ...]]:
    """The matrix and the size after them. Outside a Compose they take boxes as shares, and do not clip them."""
    trial = {"image": np.zeros((*size, 3), np.uint8), "bboxes": np.array([[0.0, 0, 1, 1]])}
    # Each keeps its last draw on itself, and several threads may be here.
    for move in map(copy.copy, moves):
        if hasattr(move, "border_mode"):
            move.border_mode = 0
        move.fill, move.processors = 0, {}
        trial = move(**trial)
    after = trial["image"].shape[:2]
    left, top, right, bottom = trial["bboxes"][0] * np.tile(after[::-1], 2)
    return np.array([[(right - left) / size[1], 0, left], [0, (bottom - top) / size[0], top], [0, 0, 1]]), after


def _sizes(images: Any) -> list[tuple[int, ...]]:
    return [tuple(np.shape(image)[:2]) for image in images]
