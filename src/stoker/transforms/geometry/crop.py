"""Crops."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stoker.columns.records import Crop, Pad, Record, Resize
from stoker.core.arguments import one_of, settle, whole
from stoker.core.errors import DataError
from stoker.core.keys import Keys, uniform
from stoker.core.values import Array
from stoker.kernels.draws import random_boxes
from stoker.kernels.geometry import FILTERS
from stoker.transforms.geometry.base import Sized, filter_name, for_all, height_and_width
from stoker.transforms.ranges import span


@dataclass(frozen=True)
class CenterCrop(Sized):
    """Keep the middle of each image. One that is too small is padded with zeros.

    Args:
        size: One number, (height, width), or a volume's (depth, height, width).
        columns: The images, volumes and masks to move. By default, all of them.
    """

    def draw(self, sizes: Array, keys: Keys) -> Iterator[Record]:
        spare = sizes - self._sizes
        yield Crop(sizes, self._sizes, np.where(spare < 0, -(-spare // 2), np.rint(spare / 2).astype(np.int64)))


@dataclass(frozen=True)
class RandomCrop(Sized):
    """Keep a box at a random place, after any padding.

    Args:
        size: One number, (height, width), or a volume's (depth, height, width).
        padding: Margins to add first: one number, (sides, top and bottom) or (left, top, right, bottom). For a volume,
            one number or one for each axis.
        pad_if_needed: Pad an image that is smaller than `size`. Otherwise it raises an error.
        fill: The value of new pixels in images, or one for each channel.
        padding_mode: What margins hold: "constant", "edge", "reflect" or "symmetric".
        mask_fill: The value of new pixels in masks.
        columns: The images, volumes and masks to move. By default, all of them.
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
            if self._axes == 3 and len(margins) not in (1, 3):
                raise ValueError(f"padding must be one number or (depth, height, width); got {self.padding!r}.")
            if self._axes == 2 and len(margins) not in (1, 2, 4):
                raise ValueError(f"padding must be one, two or four numbers; got {self.padding!r}.")
            settle(self, padding=tuple(margins * ((3 if self._axes == 3 else 4) // len(margins))))

    def draw(self, sizes: Array, keys: Keys) -> Iterator[Record]:
        filling = self.padding_mode, self.fill, self.mask_fill
        if self.padding is not None:
            margins = for_all(self.padding)
            start, end = (margins, margins) if self._axes == 3 else (margins[1::-1], margins[:1:-1])
            yield Pad(sizes, start, end, *filling)
            sizes = start + sizes + end
        spare = sizes - self._sizes
        if spare.min(initial=0) < 0:
            lacking = np.maximum(-spare, 0)
            if not self.pad_if_needed:
                have = tuple(sizes[:, lacking.any(axis=0).argmax()].tolist())
                what = f"{self.size[1]}x{self.size[0]} from a picture of {have[1]}x{have[0]}"
                what = f"{self.size} from a volume of {have}" if self._axes == 3 else what
                raise DataError(f"cannot crop {what}. Resize it first, or pass pad_if_needed=True.")
            yield Pad(sizes, lacking, lacking, *filling)
            sizes, spare = sizes + 2 * lacking, spare + 2 * lacking
        yield Crop(sizes, self._sizes, (uniform(keys, len(self.size)) * (spare + 1)).astype(np.int64))


@dataclass(frozen=True)
class RandomResizedCrop(Sized):
    """Keep a random box and resize it to `size`.

    If ten tries find no box that fits, it is the largest allowed one at the centre.

    Args:
        size: One number, or (height, width).
        scale: The lowest and highest share of the image's area that the box covers.
        ratio: The lowest and highest ratio of the box's width to its height.
        interpolation: "nearest", "bilinear", "bicubic" or "lanczos", or torchvision's or Pillow's constant.
            Masks use "nearest".
        antialias: Accepted as in torchvision. Resizing always antialiases, so it cannot be False.
        columns: The images, volumes and masks to move. By default, all of them.
    """

    scale: tuple[float, float] = (0.08, 1.0)
    ratio: tuple[float, float] = (3 / 4, 4 / 3)
    interpolation: Any = "bilinear"
    antialias: bool | None = True

    _random = True
    _respaces = True

    def __post_init__(self) -> None:
        super().__post_init__()
        settle(
            self,
            size=height_and_width(self.size),
            interpolation=filter_name(self.interpolation, self.antialias, FILTERS),
        )
        settle(self, scale=span("scale", self.scale, 0, strictly=True))
        settle(self, ratio=span("ratio", self.ratio, 0, strictly=True))

    def draw(self, sizes: Array, keys: Keys) -> Iterator[Record]:
        corners, boxes = self._boxes(sizes, keys)
        yield Crop(sizes, boxes, corners)
        yield Resize(boxes, self._sizes, self.interpolation)

    def _boxes(self, sizes: Array, keys: Keys) -> tuple[Array, Array]:
        """The corner and size of the box for each picture, all shaped (2, pictures)."""
        return random_boxes(sizes, keys, self.scale, self.ratio)
