"""Crops."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stoker.core.arguments import one_of, settle, whole
from stoker.core.errors import DataError
from stoker.core.keys import Keys, uniform
from stoker.core.values import Array
from stoker.kernels.view import View
from stoker.transforms.geometry.base import Geometric, filter_name, height_and_width, sides

_ATTEMPTS = 10


@dataclass(frozen=True)
class _Crop(Geometric):
    size: Any

    def __post_init__(self) -> None:
        super().__post_init__()
        settle(self, size=sides(self.size))

    @property
    def _moves_depth(self) -> bool:
        return len(self.size) == 3

    @property
    def _sizes(self) -> Array:
        return np.array(self.size)[:, None]

    def _size_after(self, size: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return tuple(self.size)


@dataclass(frozen=True)
class CenterCrop(_Crop):
    """Keep the middle. A picture that is too small is padded with zeros."""

    def _place(self, view: View, keys: Keys) -> None:
        spare = view.sizes - self._sizes
        view.crop(np.where(spare < 0, -(-spare // 2), np.rint(spare / 2).astype(np.int64)), self._sizes)


@dataclass(frozen=True)
class RandomCrop(_Crop):
    """Keep a box at a random place, after any padding.

    `padding` is one number, (sides, top and bottom) or (left, top, right, bottom). With a volume's size
    of three numbers, it is one number or one an axis. A constant margin holds `fill` in images and
    `mask_fill` in masks.
    """

    padding: int | Sequence[int] | None = None
    pad_if_needed: bool = False
    fill: Any = 0
    padding_mode: str = "constant"
    mask_fill: int = field(default=0, kw_only=True)

    _random = True

    def __post_init__(self) -> None:
        super().__post_init__()
        one_of("padding_mode", self.padding_mode, ("constant", "edge", "reflect", "symmetric"))
        fill = np.asarray(self.fill)
        if fill.dtype.kind not in "iuf" or fill.ndim > 1:
            raise ValueError(f"fill must be a number, or one for each channel; got {self.fill!r}.")
        settle(self, fill=tuple(fill.tolist()) if fill.ndim else fill.item())
        settle(self, mask_fill=whole("mask_fill", self.mask_fill, None))
        if self.padding is not None:
            margins = [whole("padding", margin) for margin in np.ravel(self.padding).tolist()]
            if self._moves_depth and len(margins) not in (1, 3):
                raise ValueError(f"padding must be one number or (depth, height, width); got {self.padding!r}.")
            if not self._moves_depth and len(margins) not in (1, 2, 4):
                raise ValueError(f"padding must be one, two or four numbers; got {self.padding!r}.")
            settle(self, padding=tuple(margins * ((3 if self._moves_depth else 4) // len(margins))))

    def _place(self, view: View, keys: Keys) -> None:
        fill = self.mask_fill if view.is_mask else self.fill
        if self.padding is not None and self._moves_depth:
            view.pad(self.padding, self.padding, self.padding_mode, fill)
        elif self.padding is not None:
            left, top, right, bottom = np.reshape(self.padding, (4, 1))
            view.pad([top, left], [bottom, right], self.padding_mode, fill)
        lacking = np.maximum(self._sizes - view.sizes, 0)
        if lacking.any():
            if not self.pad_if_needed:
                have = tuple(view.sizes[:, lacking.any(axis=0).argmax()].tolist())
                what = f"{self.size[1]}x{self.size[0]} from a picture of {have[1]}x{have[0]}"
                what = f"{self.size} from a volume of {have}" if self._moves_depth else what
                raise DataError(f"cannot crop {what}. Resize it first, or pass pad_if_needed=True.")
            view.pad(lacking, lacking, self.padding_mode, fill)
        view.crop((uniform(keys, len(self.size)) * (view.sizes - self._sizes + 1)).astype(np.int64), self._sizes)


@dataclass(frozen=True)
class RandomResizedCrop(_Crop):
    """Keep a random box and resize it to `size`.

    `scale` bounds the box's share of the area, and `ratio` its width over its height. If ten tries
    find no box that fits, it is the largest allowed one at the centre.
    """

    scale: tuple[float, float] = (0.08, 1.0)
    ratio: tuple[float, float] = (3 / 4, 4 / 3)
    interpolation: Any = "bilinear"
    antialias: bool | None = True

    _random = True
    _respaces = True

    def __post_init__(self) -> None:
        super().__post_init__()
        settle(self, size=height_and_width(self.size), interpolation=filter_name(self.interpolation, self.antialias))
        for name, bounds in (("scale", self.scale), ("ratio", self.ratio)):
            if np.shape(bounds) != (2,) or not 0 < bounds[0] <= bounds[1] < math.inf:
                raise ValueError(f"{name} must be (lowest, highest), both above zero; got {bounds!r}.")
            settle(self, **{name: (float(bounds[0]), float(bounds[1]))})

    def _place(self, view: View, keys: Keys) -> None:
        view.crop(*self._boxes(view.sizes, keys))
        view.resize(self._sizes, self.interpolation)

    def _spacing_after(self, spacing: Array, before: Array, after: Array, key: Keys) -> Array:
        box = self._boxes(before[1:], key)[1]
        return np.asarray(spacing * np.append(1, box / self._sizes))

    def _boxes(self, sizes: Array, keys: Keys) -> tuple[Array, Array]:
        """The corner and size of the box for each picture, all shaped (2, pictures)."""
        height, width = sizes
        chances = uniform(keys, 2 + 2 * _ATTEMPTS)
        areas = height * width * (self.scale[0] + (self.scale[1] - self.scale[0]) * chances[2::2])
        low, high = map(math.log, self.ratio)
        ratios = np.exp(low + (high - low) * chances[3::2])
        tries = np.rint(np.sqrt([areas / ratios, areas * ratios])).astype(np.int64)
        fits = ((tries > 0) & (tries <= sizes[:, None])).all(axis=0)
        boxes = tries[:, fits.argmax(axis=0), np.arange(len(keys))]
        corners = (chances[:2] * (sizes - boxes + 1)).astype(np.int64)
        found = fits.any(axis=0)
        if found.all():
            return corners, boxes
        largest = np.clip(np.rint([width / self.ratio[0], height * self.ratio[1]]).astype(np.int64), 1, sizes)
        return np.where(found, corners, (sizes - largest) // 2), np.where(found, boxes, largest)
