"""Random steps that draw from torch's global generator, number for number as torchvision does.

Without workers, torchvision's transforms share that generator with the sampler and the model. Drawing any
other way would change the next epoch's order, and every dropout mask.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch

from stoker import transforms as T
from stoker.columns.action import NO_KEYS
from stoker.columns.deferred import Recolour
from stoker.columns.pending import Pending
from stoker.columns.records import HORIZONTAL, VERTICAL, Crop, Flip, Pad, Record, Resize
from stoker.core.protocols import describe
from stoker.core.values import Array, Indices
from stoker.integrations.pillow.operations import augments_alike
from stoker.integrations.torchvision.moving import TRIES, as_float32, random_box
from stoker.kernels.colour import adjust
from stoker.torch.augments import Augment, Size
from stoker.torch.draws import Draws
from stoker.torch.recipe import Recipe
from stoker.torch.recognising import Unsure
from stoker.torch.steps import PillowApply, RandomCropV2
from stoker.transforms.colour.adjusting import JITTERS, PillowColorJitter
from stoker.transforms.geometry.base import Geometric


class _Replayed:
    #: How many numbers it may take for one picture. Infinite if they cannot be drawn ahead.
    most: float = 1

    def __init__(self, step: Any, channels: int) -> None:
        self._step, self._channels = step, channels

    def draw(self, draws: Draws, size: Size) -> Any:
        raise NotImplementedError

    def applied(self, pictures: Pending, drawn: Sequence[Any], name: str) -> Pending:
        return pictures.then(partial(self._records, np.array(drawn)), name)

    def _records(self, drawn: Array, sizes: Array, slots: Indices) -> Iterator[Record | Recolour]:
        raise NotImplementedError


class _Flipping(_Replayed):
    def draw(self, draws: Draws, size: Size) -> bool:
        return draws.chance() < as_float32(self._step.p)

    def _records(self, drawn: Array, sizes: Array, slots: Indices) -> Iterator[Record]:
        yield Flip(sizes, HORIZONTAL if type(self._step) is T.RandomHorizontalFlip else VERTICAL, drawn[slots])


class _Cropping(_Replayed):
    most = 2

    def __init__(self, step: Any, channels: int) -> None:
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

    def _records(self, drawn: Array, sizes: Array, slots: Indices) -> Iterator[Record]:
        step, (start, end), size = self._step, self._margins, np.array(self._step.size)[:, None]
        if step.pad_if_needed:
            start, end = self._margins + np.maximum(size - start - sizes - end, 0)
        if step.padding_mode == "constant" and step.fill == 0:
            yield Crop(sizes, size, drawn[slots].T - start)
        else:
            yield (pad := Pad(sizes, start, end, step.padding_mode, step.fill))
            yield Crop(pad.after, size, drawn[slots].T)


class _Zooming(_Replayed):
    most = 2 * TRIES + 2

    def draw(self, draws: Draws, size: Size) -> tuple[int, int, int, int]:
        return random_box(draws, size, self._step.scale, self._step.ratio, self._step.ratio)

    def _records(self, drawn: Array, sizes: Array, slots: Indices) -> Iterator[Record]:
        boxes = drawn[slots].T
        yield Crop(sizes, boxes[2:], boxes[:2])
        yield Resize(boxes[2:], np.array(self._step.size)[:, None], self._step.interpolation)


class _Jittering(_Replayed):
    most = 7

    def draw(self, draws: Draws, size: Size) -> list[tuple[int, float]]:
        order, spans = draws.order(len(JITTERS)), (getattr(self._step, name) for name in JITTERS)
        amounts = [span and draws.between(span) for span in spans]
        return [(number, amounts[number]) for number in order if amounts[number] is not None]

    def _records(self, drawn: Array, sizes: Array, slots: Indices) -> Iterator[Recolour]:
        for turn in drawn[slots].swapaxes(0, 1):
            yield Recolour(self._adjusted, turn.T)

    def _adjusted(self, pictures: list[Array], turn: Array) -> list[Array]:
        names, amounts = self._step.as_pillow(np.array(JITTERS)[turn[0].astype(int)], turn[1])
        return adjust(pictures, names.tolist(), amounts)


class _Augmenting(_Replayed):
    def __init__(self, step: Augment, channels: int) -> None:
        self._step, self.most, self.draw = step, step.most, step.pick  # type: ignore[method-assign]

    def applied(self, pictures: Pending, drawn: Sequence[Any], name: str) -> Pending:
        return pictures.then(lambda sizes, slots: self._step.changes([drawn[at] for at in slots.tolist()], sizes), name)


class _Erasing(_Replayed):
    def __init__(self, step: Any, channels: int) -> None:
        super().__init__(step, channels)
        self.most = math.inf if step.value == "random" else 2 * TRIES + 3
        self._value = None if step.value == "random" else np.reshape(step.value, (-1, 1, 1)).astype(np.float32)

    def draw(self, draws: Draws, size: Size) -> tuple[slice, slice, Array] | None:
        step, (height, width) = self._step, size
        for _ in range(TRIES * (draws.chance() < as_float32(step.p))):
            area, ratio = height * width * draws.between(step.scale), draws.between(step.ratio, True)
            down, across = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
            if down < height and across < width:
                value = draws.noise(self._channels, down, across) if self._value is None else self._value
                top, left = draws.below(height - down + 1), draws.below(width - across + 1)
                return slice(top, top + down), slice(left, left + across), value
        return None

    def applied(self, pictures: Pending, drawn: Sequence[Any], name: str) -> Pending:
        def erase(arrays: list[Array]) -> None:
            for picture, box in zip(arrays, drawn, strict=True):
                if box is not None:
                    picture.transpose(2, 0, 1)[:, box[0], box[1]] = box[2]

        return Pending.edited(pictures, name, erase)


class _Sometimes(_Replayed):
    def __init__(self, step: PillowApply, channels: int) -> None:
        super().__init__(step, channels)
        self._inner = Replay(Recipe(tuple(step.transforms), False, channels))
        self.most = 1 + self._inner.most
        if any(hasattr(inner, "size") for inner in step.transforms):
            raise _unsure("RandomApply around a crop or resize")

    def draw(self, draws: Draws, size: Size) -> list[Any] | None:
        chance, p = draws.chance(), as_float32(self._step.p)
        if chance < p or (chance == p and self._step.inclusive):
            return self._inner.draw(draws, size) if self._inner.most else []
        return None

    def applied(self, pictures: Pending, drawn: Sequence[Any], name: str) -> Pending:
        is_chosen = np.array([own is not None for own in drawn])
        chosen, others = np.flatnonzero(is_chosen), np.flatnonzero(~is_chosen)
        if not len(chosen):
            return pictures
        changed = self._inner.applied(pictures.take(chosen), (own for own in drawn if own is not None))
        return Pending.merged([(chosen, changed), (others, pictures.take(others))])


_REPLAYS: dict[type, type[_Replayed]] = {
    T.RandomHorizontalFlip: _Flipping,
    T.RandomVerticalFlip: _Flipping,
    T.RandomCrop: _Cropping,
    RandomCropV2: _Cropping,
    T.RandomResizedCrop: _Zooming,
    PillowColorJitter: _Jittering,
    T.RandomErasing: _Erasing,
    PillowApply: _Sometimes,
}


class Replay:
    """A recipe whose random steps take torchvision's numbers. It raises `Unsure` for one that cannot."""

    def __init__(self, recipe: Recipe) -> None:
        self._steps = list(zip(recipe.steps, recipe.actions, map(describe, recipe.steps), strict=True))
        self._random: dict[int, _Replayed] = {}
        channels = recipe.channels
        for number, (step, action, name) in enumerate(self._steps):
            channels = getattr(step, "num_output_channels", channels)
            if not action.random:
                continue
            if (kind := _Augmenting if isinstance(step, Augment) else _REPLAYS.get(type(step))) is None:
                raise _unsure(name)
            if kind in (_Augmenting, _Jittering) and not augments_alike():
                raise Unsure(f"with num_workers=0, {name} is left to this build of Pillow, which rounds otherwise")
            self._random[number] = kind(step, channels)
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
                pictures = self._random[number].applied(pictures, next(columns), name)
            else:
                pictures = action.run({"image": pictures}, NO_KEYS)["image"]
        return pictures

    @lru_cache(maxsize=4096)  # noqa: B019
    def _sizes(self, size: Size) -> list[tuple[_Replayed, Size]]:
        """Each random step, and the size that such a picture has by then."""
        found = []
        for number, (step, action, _) in enumerate(self._steps[: max(self._random) + 1]):
            if action.random:
                found.append((self._random[number], size))
                size = getattr(step, "size", size)
            elif isinstance(step, Geometric):
                blank = Pending.around(np.broadcast_to(np.uint8(0), (1, *size, 1)))
                size = tuple(action.run({"image": blank}, NO_KEYS)["image"].sizes()[:, 0].tolist())
        return found


def _unsure(name: str) -> Unsure:
    return Unsure(
        f"with num_workers=0, {name} draws from a global generator, which stoker would leave in another state. "
        "With num_workers=1 or more, stoker runs it"
    )


_replay_of = lru_cache(maxsize=64)(Replay)


def replay_of(recipe: Recipe) -> Replay:
    return _replay_of(recipe._replace(rest=()) if recipe.rest else recipe)
