"""Crops and flips that draw from torch's global generator, number for number as torchvision does.

Without workers, torchvision's transforms share that generator with the sampler and the model. Drawing any
other way would change the next epoch's order, and every dropout mask.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch

from stoker import transforms as T
from stoker.columns.action import NO_KEYS
from stoker.columns.pending import Pending
from stoker.columns.records import HORIZONTAL, VERTICAL, Crop, Flip, Pad, Record, Resize
from stoker.core.protocols import describe
from stoker.core.values import Array, Indices
from stoker.torch.draws import Draws
from stoker.torch.recipe import Recipe
from stoker.torch.recognising import Unsure
from stoker.torch.steps import RandomCropV2

_TRIES = 10

Size = tuple[int, int]


class _Flipping:
    #: How many numbers it may take for one picture.
    most = 1

    def __init__(self, step: Any) -> None:
        # torch compares in the tensor's type.
        self._step, self._p = step, float(np.float32(step.p))

    def draw(self, draws: Draws, size: Size) -> bool:
        return draws.chance() < self._p

    def records(self, drawn: Array, sizes: Array, slots: Indices) -> Iterator[Record]:
        yield Flip(sizes, HORIZONTAL if type(self._step) is T.RandomHorizontalFlip else VERTICAL, drawn[slots])


class _Cropping:
    most = 2

    def __init__(self, step: Any) -> None:
        left, top, right, bottom = step.padding or (0, 0, 0, 0)
        self._step, self._margins = step, np.array([[[top], [left]], [[bottom], [right]]])
        self._room = top + bottom - step.size[0], left + right - step.size[1]
        self._each_axis = type(step) is RandomCropV2

    def draw(self, draws: Draws, size: Size) -> Size:
        down, across = size[0] + self._room[0], size[1] + self._room[1]
        if (down < 0 or across < 0) and not self._step.pad_if_needed:
            raise ValueError(f"cannot crop {self._step.size} from a smaller picture. Pass pad_if_needed=True.")
        # Padding on both sides by what is lacking leaves as much room again.
        if self._each_axis:
            return down and draws.below(abs(down) + 1), across and draws.below(abs(across) + 1)
        return (draws.below(abs(down) + 1), draws.below(abs(across) + 1)) if down or across else (0, 0)

    def records(self, drawn: Array, sizes: Array, slots: Indices) -> Iterator[Record]:
        step, (start, end), size = self._step, self._margins, np.array(self._step.size)[:, None]
        if step.pad_if_needed:
            start, end = self._margins + np.maximum(size - start - sizes - end, 0)
        if step.padding_mode == "constant" and step.fill == 0:
            yield Crop(sizes, size, drawn[slots].T - start)
        else:
            yield (pad := Pad(sizes, start, end, step.padding_mode, step.fill))
            yield Crop(pad.after, size, drawn[slots].T)


class _Zooming:
    most = 2 * _TRIES + 2

    def __init__(self, step: Any) -> None:
        self._step = step

    def draw(self, draws: Draws, size: Size) -> tuple[int, int, int, int]:
        (height, width), ratios = size, self._step.ratio
        for _ in range(_TRIES):
            area, ratio = height * width * draws.between(self._step.scale), draws.between(ratios, True)
            down, across = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
            if 0 < down <= height and 0 < across <= width:
                return draws.below(height - down + 1), draws.below(width - across + 1), down, across
        down = round(width / ratios[0]) if width / height < ratios[0] else height
        across = round(height * ratios[1]) if width / height > ratios[1] else width
        return (height - down) // 2, (width - across) // 2, down, across

    def records(self, drawn: Array, sizes: Array, slots: Indices) -> Iterator[Record]:
        boxes = drawn[slots].T
        yield Crop(sizes, boxes[2:], boxes[:2])
        yield Resize(boxes[2:], np.array(self._step.size)[:, None], self._step.interpolation)


_REPLAYS: dict[type, Callable[[Any], Any]] = {
    T.RandomHorizontalFlip: _Flipping,
    T.RandomVerticalFlip: _Flipping,
    T.RandomCrop: _Cropping,
    RandomCropV2: _Cropping,
    T.RandomResizedCrop: _Zooming,
}


class Replay:
    """A recipe whose random steps take torchvision's numbers. It raises `Unsure` for one that cannot."""

    def __init__(self, recipe: Recipe) -> None:
        self._steps = list(zip(recipe.steps, recipe.actions, map(describe, recipe.steps), strict=True))
        self._random: dict[int, Any] = {}
        for number, (step, action, name) in enumerate(self._steps):
            if action.random and type(step) not in _REPLAYS:
                raise Unsure(
                    f"with num_workers=0, {name} draws from torch's global generator, which stoker would leave "
                    "in another state. With num_workers=1 or more, stoker runs it"
                )
            if action.random:
                self._random[number] = _REPLAYS[type(step)](step)
        #: How many numbers a picture may take.
        self.most = sum(replay.most for replay in self._random.values())

    def check(self) -> None:
        if self.most and ((default := torch.empty(0)).dtype is not torch.float32 or not default.is_cpu):
            raise Unsure("torchvision draws other random numbers where torch's default is not float32 on the CPU")

    def draw(self, draws: Draws, size: Size) -> list[Any]:
        """What each random step makes of one picture of this size."""
        return [replay.draw(draws, given) for replay, given in self._sizes(size)]

    def applied(self, pictures: Pending, drawn: Iterable[Any]) -> Pending:
        columns = zip(*drawn, strict=True) if self.most else iter(())
        for number, (_, action, name) in enumerate(self._steps):
            if action.random:
                pictures = pictures.then(partial(self._random[number].records, np.array(next(columns))), name)
            else:
                pictures = action.run({"image": pictures}, NO_KEYS)["image"]
        return pictures

    @lru_cache(maxsize=4096)  # noqa: B019
    def _sizes(self, size: Size) -> list[tuple[Any, Size]]:
        """Each random step, and the size that such a picture has by then."""
        found = []
        for number, (step, action, _) in enumerate(self._steps[: max(self._random) + 1]):
            if action.random:
                found.append((self._random[number], size))
                size = getattr(step, "size", size)
            else:
                blank = Pending.around(np.broadcast_to(np.uint8(0), (1, *size, 1)))
                size = tuple(action.run({"image": blank}, NO_KEYS)["image"].sizes()[:, 0].tolist())
        return found


replay_of = lru_cache(maxsize=64)(Replay)
