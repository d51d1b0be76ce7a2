"""Crops and flips that draw from torch's global generator, number for number as torchvision does.

Without workers, torchvision's transforms share that generator with the sampler and the model. Drawing any
other way would change the next epoch's order, and every dropout mask.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from PIL import Image

from stoker import transforms as T
from stoker.columns.action import NO_KEYS
from stoker.columns.pending import Pending
from stoker.columns.records import HORIZONTAL, VERTICAL, Crop, Flip, Pad, Record, Resize
from stoker.core.protocols import describe
from stoker.core.values import Array, Indices
from stoker.torch.recipe import Recipe
from stoker.torch.recognising import Unsure
from stoker.torch.steps import RandomCropV2

_FLIPS = (T.RandomHorizontalFlip, T.RandomVerticalFlip)


def check_replayable(recipe: Recipe) -> None:
    for step, action in zip(recipe.steps, recipe.actions, strict=True):
        if action.random and not isinstance(step, (T.RandomResizedCrop, T.RandomCrop, *_FLIPS)):
            raise Unsure(
                f"with num_workers=0, {describe(step)} draws from torch's global generator, which stoker would leave "
                "in another state. With num_workers=1 or more, stoker runs it"
            )


class Replay:
    """One recipe on some of a batch's files. `draw` is called once for each, in the batch's order."""

    def __init__(self, recipe: Recipe, paths: Sequence[str]) -> None:
        check_replayable(recipe)
        self._recipe = recipe
        #: By the random step's number: the size of each picture that it gets, and what it has drawn.
        self._sizes: dict[int, list[list[int]]] = {}
        self._drawn: dict[int, list[Any]] = {}
        random = [number for number, action in enumerate(recipe.actions) if action.random]
        if not random:
            return
        sizes = np.array([_size(path) for path in paths])
        for number, step in enumerate(recipe.steps[: random[-1] + 1]):
            if number in random:
                self._sizes[number], self._drawn[number] = sizes.tolist(), []
            if isinstance(step, T.Resize):
                sizes = next(step.draw(sizes.T, NO_KEYS)).after.T
            elif isinstance(step, (T.CenterCrop, T.RandomCrop, T.RandomResizedCrop)):
                sizes = np.broadcast_to(step.size, sizes.shape)

    def draw(self) -> None:
        for number, drawn in self._drawn.items():
            drawn.append(_draw(self._recipe.steps[number], *self._sizes[number][len(drawn)]))

    def applied(self, pictures: Pending) -> Pending:
        for number, (step, action) in enumerate(zip(self._recipe.steps, self._recipe.actions, strict=True)):
            if action.random:
                pictures = pictures.then(partial(_records, step, np.array(self._drawn[number])), describe(step))
            else:
                pictures = action.run({"image": pictures}, NO_KEYS)["image"]
        return pictures


def _size(path: str) -> tuple[int, int]:
    with Image.open(path) as picture:
        return picture.height, picture.width


def _draw(step: Any, height: int, width: int) -> Any:
    if isinstance(step, _FLIPS):
        return bool(torch.rand(1) < step.p)
    if isinstance(step, T.RandomResizedCrop):
        from torchvision.transforms import RandomResizedCrop

        return RandomResizedCrop.get_params(torch.empty(0, height, width), step.scale, step.ratio)
    left, top, right, bottom = step.padding or (0, 0, 0, 0)
    spare = (top + height + bottom - step.size[0], left + width + right - step.size[1])
    if min(spare) < 0 and not step.pad_if_needed:
        return 0, 0, 0, 0
    extra = [max(-room, 0) for room in spare]
    # Padding on both sides by what is lacking leaves as much room again.
    draws = [room != 0 if isinstance(step, RandomCropV2) else any(spare) for room in spare]
    corner = [int(torch.randint(abs(room) + 1, ())) if draw else 0 for room, draw in zip(spare, draws, strict=True)]
    return *corner, *extra


def _records(step: Any, drawn: Array, sizes: Array, slots: Indices) -> Iterator[Record]:
    drawn = drawn[slots].T
    if isinstance(step, _FLIPS):
        yield Flip(sizes, HORIZONTAL if isinstance(step, T.RandomHorizontalFlip) else VERTICAL, drawn)
        return
    size = np.array(step.size)[:, None]
    if isinstance(step, T.RandomResizedCrop):
        yield Crop(sizes, drawn[2:], drawn[:2])
        yield Resize(drawn[2:], size, step.interpolation)
        return
    left, top, right, bottom = step.padding or (0, 0, 0, 0)
    start, end = np.array([[[top], [left]], [[bottom], [right]]]) + drawn[2:]
    yield (pad := Pad(sizes, start, end, step.padding_mode, step.fill))
    if (pad.after < size).any():
        raise ValueError(f"cannot crop {step.size} from a smaller picture. Pass pad_if_needed=True.")
    yield Crop(pad.after, size, drawn[:2])
