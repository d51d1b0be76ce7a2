"""Placing an image on a larger canvas."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stoker.columns.records import Pad, Record
from stoker.core.arguments import probability, settle, whole
from stoker.core.keys import Keys, uniform
from stoker.core.values import Array
from stoker.transforms.geometry.base import Geometric
from stoker.transforms.geometry.moving import Size
from stoker.transforms.ranges import fill_of, span, within


@dataclass(frozen=True)
class RandomZoomOut(Geometric):
    """Put some of the images at a random place on a larger canvas, so that their objects look smaller, as in SSD.

    Args:
        fill: The value of the canvas in images, or one for each channel. torchvision's dict by type is taken too.
        side_range: The lowest and highest ratio of the canvas's sides to the image's.
        p: The probability that an image is changed.
        mask_fill: The value of the canvas in masks.
        columns: The images, volumes and masks to move. By default, all of them.
    """

    fill: Any = 0
    side_range: tuple[float, float] = (1.0, 4.0)
    p: float = 0.5
    mask_fill: int = field(default=0, kw_only=True)

    _random = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.fill, Mapping):
            fills = {getattr(kind, "__name__", kind): value for kind, value in self.fill.items()}
            others = fills.get("others")
            settle(self, fill=fills.get("Image", fills.get("Tensor", others)))
            settle(self, mask_fill=fills.get("Mask", self.mask_fill or others) or 0)
        settle(self, fill=fill_of("fill", self.fill), mask_fill=whole("mask_fill", self.mask_fill, None))
        settle(self, side_range=span("side_range", self.side_range, 1), p=probability("p", self.p))

    def _size_after(self, size: Size) -> Size:
        return None, None

    def draw(self, sizes: Array, keys: Keys) -> Iterator[Record]:
        chances = uniform(keys, 4)
        ratios = np.where(chances[0] < self.p, within(self.side_range, chances[1]), 1)
        spare = (sizes * ratios).astype(np.int64) - sizes
        start = (spare * chances[2:]).astype(np.int64)
        yield Pad(sizes, start, spare - start, "constant", self.fill, self.mask_fill)
