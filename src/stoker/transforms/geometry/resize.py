"""Resizing."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stoker.columns import records
from stoker.core.added_fields import ADDED
from stoker.core.arguments import one_of, settle, whole
from stoker.core.keys import Keys
from stoker.core.values import Array
from stoker.kernels.geometry import FILTERS
from stoker.transforms.geometry.base import Geometric, filter_name, sides
from stoker.transforms.geometry.moving import Size
from stoker.transforms.ranges import finite


@dataclass(frozen=True)
class Resize(Geometric):
    """Resize images, masks and volumes. uint8 pixels equal those of Pillow 13.

    A volume's `spacing` changes with it.

    Args:
        size: (height, width), a volume's (depth, height, width), or one number for the shorter side, which keeps the
            aspect ratio.
        interpolation: "nearest", "bilinear", "bicubic" or "lanczos", or torchvision's or Pillow's constant.
            Masks use "nearest".
        max_size: With a `size` of one number, the most that the longer side may have.
        antialias: Accepted as in torchvision. Resizing always antialiases, so it cannot be False.
        scale: In place of `size`, what the sides are multiplied by: one number, (height, width), or a volume's
            (depth, height, width). They are rounded down, as by torch's `interpolate`, but not below 1.
        fit: What becomes of the aspect ratio at a size of several sides. "stretch" gives exactly that size. "cover"
            keeps the ratio and covers the size, ready for a crop, and "contain" keeps it and stays within the size.
        columns: The images, volumes and masks to move. By default, all of them.
    """

    size: Any = None
    interpolation: Any = "bilinear"
    max_size: int | None = None
    antialias: bool | None = True
    scale: Any = field(default=None, kw_only=True, metadata=ADDED)
    fit: str = field(default="stretch", kw_only=True, metadata=ADDED)

    _needs_equal_sizes = False
    _needs_equal_shapes = True
    _respaces = True
    _shrinks = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.size is None) == (self.scale is None):
            raise ValueError("Resize takes either a size or a scale, as in Resize(256) or Resize(scale=0.5).")
        if self.scale is None:
            settle(self, size=sides(self.size) if np.size(self.size) > 1 else sides(self.size)[0])
        else:
            wanted = "a number above zero, or one for each side"
            factors = finite("scale", self.scale, wanted, 1, 2, 3)
            if min(factors) <= 0:
                raise ValueError(f"scale must be {wanted}; got {self.scale!r}.")
            settle(self, scale=factors if len(factors) > 1 else factors[0])
        settle(self, interpolation=filter_name(self.interpolation, self.antialias, FILTERS))
        one_of("fit", self.fit, ("stretch", "cover", "contain"))
        if self.fit != "stretch":
            if self.size is None:
                raise ValueError("fit goes with a size, and not with a scale.")
            settle(self, size=sides(self.size))
        if self.max_size is not None:
            if not isinstance(self.size, int):
                raise ValueError("max_size goes with a size of one number, which is the shorter side.")
            settle(self, max_size=whole("max_size", self.max_size, self.size + 1))

    @property
    def _axes(self) -> int:
        return len(given) if isinstance(given := self.size or self.scale, tuple) else 2

    def _size_after(self, size: Size) -> Size:
        if self.size is None:
            factors = np.broadcast_to(self.scale, len(size)).tolist()
            return tuple(side and max(int(side * factor), 1) for side, factor in zip(size, factors, strict=True))
        return (None,) * self._axes if isinstance(self.size, int) or self.fit != "stretch" else tuple(self.size)

    def draw(self, sizes: Array, keys: Keys) -> Iterator[records.Record]:
        if self.size is None:
            wanted = np.maximum((sizes * np.reshape(self.scale, (-1, 1))).astype(np.int64), 1)
        elif isinstance(self.size, int):
            wanted = self.size * sizes // sizes.min(axis=0)
        else:
            wanted = np.array(self.size)[:, None]
            wanted = wanted if self.fit == "stretch" else fitted(sizes, wanted, self.fit)
        if self.max_size is not None:
            longer = wanted.max(axis=0)
            wanted = np.where(longer > self.max_size, np.maximum(self.max_size * wanted // longer, 1), wanted)
        yield records.Resize(sizes, wanted, self.interpolation)


def fitted(sizes: Array, box: Array, fit: str) -> Array:
    """Sizes of the same aspect ratios that "cover" a box or that it can "contain". One side is the box's."""
    by_side = sizes[None] * box[:, None] // sizes[:, None]
    return by_side.max(axis=0) if fit == "cover" else np.maximum(by_side.min(axis=0), 1)
