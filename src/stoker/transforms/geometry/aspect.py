"""Cropping each image to the nearest of several aspect ratios."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from stoker.columns.records import Crop, Record, Resize
from stoker.core.arguments import settle
from stoker.core.keys import Keys
from stoker.core.values import Array, Indices
from stoker.kernels.geometry import FILTERS
from stoker.transforms.geometry.base import Geometric, filter_name, height_and_width
from stoker.transforms.geometry.moving import Size
from stoker.transforms.geometry.resize import fitted

# So small that the area only decides between sizes of one aspect ratio.
_WEIGHT_OF_AREA = 1e-9


@dataclass(frozen=True)
class CropToAspect(Geometric):
    """Resize each image to cover the size of nearest aspect ratio, and keep the middle.

    `Dataset.bucket` applies it, and also adds the column by which batches get one size.

    Args:
        sizes: A list of (height, width). Ratios are compared by their quotient. Among sizes of one ratio, an image
            takes that of nearest area.
        interpolation: As in `Resize`.
        columns: The images, volumes and masks to move. By default, all of them.
    """

    sizes: Any
    interpolation: Any = "bilinear"

    _needs_equal_sizes = False
    _needs_equal_shapes = True
    _respaces = True
    _shrinks = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if not np.iterable(self.sizes) or {np.shape(size) for size in self.sizes} != {(2,)}:
            raise ValueError(f"sizes must be a list of (height, width), as in [(512, 768)]; got {self.sizes!r}.")
        settle(self, sizes=tuple(map(height_and_width, self.sizes)))
        settle(self, interpolation=filter_name(self.interpolation, among=FILTERS))

    def _size_after(self, size: Size) -> Size:
        return self.sizes[0] if len(self.sizes) == 1 else (None, None)

    def draw(self, sizes: Array, keys: Keys) -> Iterator[Record]:
        boxes = np.array(self.sizes).T[:, nearest_sizes(sizes, self.sizes)]
        covering = fitted(sizes, boxes, "cover")
        yield Resize(sizes, covering, self.interpolation)
        yield Crop(covering, boxes, np.rint((covering - boxes) / 2).astype(np.int64))


def nearest_sizes(sizes: Array, offered: Any) -> Indices:
    """For heights and widths shaped (2, samples), the place of each among the (height, width) that are offered."""
    heights, widths = np.log(np.maximum(sizes, 1))
    least, places = np.full(len(heights), np.inf), np.zeros(len(heights), np.int64)
    for place, (height, width) in enumerate(np.log(offered)):
        distance = abs(heights - widths - (height - width)) + _WEIGHT_OF_AREA * abs(heights + widths - height - width)
        places[distance < least] = place
        least = np.minimum(least, distance)
    return places
