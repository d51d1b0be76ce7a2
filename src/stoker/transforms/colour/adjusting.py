"""Steps that change what pixels hold, and leave masks alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from stoker.columns.action import Action
from stoker.columns.deferred import Recolour
from stoker.columns.kinds import Image, Kind
from stoker.columns.pending import Pending
from stoker.columns.schema import Schema
from stoker.core.arguments import one_of, probability, settle, whole
from stoker.core.errors import Refusal
from stoker.core.keys import Keys, uniform
from stoker.core.protocols import describe
from stoker.core.values import Array, Batch
from stoker.kernels.blur import blur
from stoker.kernels.colour import adjust, adjust_in_turns, check_colours
from stoker.transforms.ranges import either_side, finite, span, within
from stoker.transforms.targets import column_names, targets

JITTERS = ("brightness", "contrast", "saturation", "hue")
_WIDEST_BLUR = 10_001


@dataclass(frozen=True)
class _Photometric:
    """A step on all images, or those in `columns`. A sample's images share its random amounts."""

    columns: str | Sequence[str] | None = field(default=None, kw_only=True, repr=False)

    _random: ClassVar[bool] = True

    def __post_init__(self) -> None:
        settle(self, columns=column_names(self.columns))

    def _change(self, pictures: list[Array], keys: Keys) -> list[Array]:
        """New pictures from these, which are only read."""
        raise NotImplementedError

    def _kind_after(self, kind: Kind) -> Kind:
        return kind

    def _keeps_form(self, shape: tuple[int | None, ...] | None) -> bool:
        return True

    def bind(self, schema: Schema) -> Action:
        names = targets(self, schema, self.columns, Image)
        same = {name for name in names if self._keeps_form(None if schema.stale else schema[name].shape)}

        def run(batch: Batch, keys: Keys) -> Batch:
            changed = {}
            for name, values in batch.items():
                change = Recolour(
                    self._change, keys if self._random else np.zeros(len(values), np.uint64), name in same
                )
                changed[name] = Pending.around(values).then(change, describe(self))
            return changed

        writes = {name: self._kind_after(schema[name]) for name in names}
        return Action(run, names, writes, random=self._random, columnwise=True, deferred=True)


@dataclass(frozen=True)
class ColorJitter(_Photometric):
    """Change brightness, contrast, saturation and hue by random amounts, in a random order.

    It takes one or three channels of uint8, uint16 (white is 65,535) or floats from 0 to 1, and clips to that range.
    Signed integers raise an error, and so do floats outside -0.5 to 1.5.

    Args:
        brightness, contrast, saturation: A range of factors, or one number for that much either side of 1.
        hue: A range of shares of the colour wheel within 0.5 of 0, or one number for that much either way.
        columns: The images to change. By default, all of them.
    """

    brightness: Any = None
    contrast: Any = None
    saturation: Any = None
    hue: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in JITTERS:
            value = getattr(self, name)
            if value is None:
                continue
            centre, least, most = (0, -0.5, 0.5) if name == "hue" else (1, 0, math.inf)
            bounds = either_side(name, value, centre)
            if centre and np.size(value) == 1:
                bounds = max(bounds[0], 0), bounds[1]
            bounds = span(name, bounds, least, most)
            settle(self, **{name: None if bounds == (centre, centre) else bounds})

    def _change(self, pictures: list[Array], keys: Keys) -> list[Array]:
        check_colours(pictures)
        names, amounts = self._turns(keys)
        return adjust_in_turns(pictures, names.tolist(), amounts)

    def _turns(self, keys: Keys) -> tuple[Array, Array]:
        """The adjustments' names and amounts, both shaped (turn, picture)."""
        used = [row for row, name in enumerate(JITTERS) if getattr(self, name)]
        chances = uniform(keys, 8)
        bounds = np.reshape([getattr(self, JITTERS[row]) for row in used], (-1, 2, 1)).swapaxes(0, 1)
        order = chances[4:][used].argsort(axis=0)
        return np.array(JITTERS)[used][order], np.take_along_axis(within(bounds, chances[used]), order, axis=0)


@dataclass(frozen=True)
class PillowColorJitter(ColorJitter):
    """Turns the hue as torchvision does on a Pillow image: by whole 255ths, in HSV of eight bits."""

    __name__ = "ColorJitter"

    def _turns(self, keys: Keys) -> tuple[Array, Array]:
        return self.as_pillow(*super()._turns(keys))

    @staticmethod
    def as_pillow(names: Array, amounts: Array) -> tuple[Array, Array]:
        is_hue = names == "hue"
        return np.where(is_hue, "pillow_hue", names), np.where(is_hue, np.trunc(amounts * 255) / 255, amounts)


@dataclass(frozen=True)
class Grayscale(_Photometric):
    """Keep only the luminance. uint8 pixels equal those of Pillow's mode "L".

    Args:
        num_output_channels: 1, or 3 for three equal channels.
        columns: The images to change. By default, all of them.
    """

    num_output_channels: int = 1

    _random = False

    def __post_init__(self) -> None:
        super().__post_init__()
        one_of("num_output_channels", self.num_output_channels, (1, 3))
        settle(self, num_output_channels=int(self.num_output_channels))

    def _kind_after(self, kind: Kind) -> Kind:
        return replace(kind, shape=(*(kind.shape or (None, None))[:2], self.num_output_channels))

    def _keeps_form(self, shape: tuple[int | None, ...] | None) -> bool:
        return shape is not None and shape[-1:] == (self.num_output_channels,)

    def _change(self, pictures: list[Array], keys: Keys) -> list[Array]:
        check_colours(pictures, bounded=False)
        greys = adjust(pictures, ["grey"] * len(pictures), np.zeros(len(pictures)))
        return greys if self.num_output_channels == 1 else list(map(_in_three_channels, greys))


@dataclass(frozen=True)
class RandomGrayscale(_Photometric):
    """Keep only the luminance in some of the images, in as many channels as they had.

    Args:
        p: The probability that an image is changed.
        columns: The images to change. By default, all of them.
    """

    p: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        settle(self, p=probability("p", self.p))

    def _change(self, pictures: list[Array], keys: Keys) -> list[Array]:
        check_colours(pictures, bounded=False)
        results, slots = list(pictures), np.flatnonzero(uniform(keys, 1)[0] < self.p).tolist()
        if slots and pictures[0].shape[2] == 3:
            greys = adjust([pictures[slot] for slot in slots], ["grey"] * len(slots), np.zeros(len(slots)))
            for slot, grey in zip(slots, greys, strict=True):
                results[slot] = _in_three_channels(grey)
        return results


def _in_three_channels(grey: Array) -> Array:
    """As `np.broadcast_to`, which takes longer than making a small picture grey."""
    grey = np.ascontiguousarray(grey)
    view: Array = np.ndarray((*grey.shape[:2], 3), grey.dtype, grey, 0, (*grey.strides[:2], 0))
    view.flags.writeable = False
    return view


@dataclass(frozen=True)
class RandomSolarize(_Photometric):
    """In some of the images, invert the levels that reach a threshold. It takes the pixels that `ColorJitter` takes.

    Args:
        threshold: The lowest level that is inverted, in the pixels' own units: 128 is half of uint8's white, and 0.5
            of floats'.
        p: The probability that an image is changed.
        columns: The images to change. By default, all of them.
    """

    threshold: float
    p: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        (threshold,) = finite("threshold", self.threshold, "a number", 1)
        settle(self, threshold=threshold, p=probability("p", self.p))

    def bind(self, schema: Schema) -> Action:
        action = super().bind(schema)
        for kind in (action.writes or {}).values():
            if kind.dtype in ("uint8", "uint16", "float32", "float64") and not schema.stale:
                self._share(np.dtype(kind.dtype))
        return action

    def _change(self, pictures: list[Array], keys: Keys) -> list[Array]:
        check_colours(pictures)
        share = self._share(pictures[0].dtype)
        names = np.where((uniform(keys, 1)[0] < self.p) & (share <= 1), "solarize", "").tolist()
        return adjust(pictures, names, np.full(len(pictures), share))

    def _share(self, dtype: np.dtype[Any]) -> float:
        """The threshold as a share of white. For integers it lies between two levels, where rounding cannot move it."""
        white = 1 if dtype.kind == "f" else np.iinfo(dtype).max
        if self.threshold > white + (white > 1) or (white > 1 and 0 < self.threshold < 1):
            raise Refusal(
                f"RandomSolarize has the threshold {self.threshold:g}, and {dtype} pixels run from 0 to {white}. "
                f"Give it in those units, such as {(white + 1) // 2 if white > 1 else 0.5} for half of white."
            )
        return self.threshold if white == 1 else (math.ceil(self.threshold) - 0.5) / white


@dataclass(frozen=True)
class GaussianBlur(_Photometric):
    """Blur each image, with its edges mirrored.

    Args:
        kernel_size: One odd number up to 10,001, or (width, height) as in torchvision.
        sigma: The standard deviation in pixels, or a range to draw it from.
        columns: The images to change. By default, all of them.
    """

    kernel_size: Any
    sigma: Any = (0.1, 2.0)

    def __post_init__(self) -> None:
        super().__post_init__()
        sides = [whole("kernel_size", side, 1) for side in np.ravel(self.kernel_size).tolist()]
        if len(sides) not in (1, 2) or not all(side % 2 and side <= _WIDEST_BLUR for side in sides):
            raise ValueError(f"kernel_size must be one or two odd numbers up to {_WIDEST_BLUR:,}; got {sides}.")
        sigma = np.repeat(self.sigma, 2).tolist() if np.size(self.sigma) == 1 else self.sigma
        settle(self, kernel_size=(sides[0], sides[-1]), sigma=span("sigma", sigma, 0, strictly=True))

    def _change(self, pictures: list[Array], keys: Keys) -> list[Array]:
        return blur(pictures, self.kernel_size[::-1], self._sigmas(keys))

    def _sigmas(self, keys: Keys) -> Array:
        return within(self.sigma, uniform(keys, 1)[0])
