"""Resizing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stoker.columns import records
from stoker.core.arguments import settle, whole
from stoker.core.keys import Keys
from stoker.core.values import Array
from stoker.kernels.geometry import FILTERS
from stoker.transforms.geometry.base import Geometric, filter_name, sides
from stoker.transforms.geometry.moving import Size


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
        columns: The images, volumes and masks to move. By default, all of them.
    """

    size: int | Sequence[int]
    interpolation: Any = "bilinear"
    max_size: int | None = None
    antialias: bool | None = True

    _needs_equal_sizes = False
    _needs_equal_shapes = True
    _respaces = True

    def __post_init__(self) -> None:
        super().__post_init__()
        size = sides(self.size) if np.size(self.size) > 1 else sides(self.size)[0]
        settle(self, size=size, interpolation=filter_name(self.interpolation, self.antialias, FILTERS))
        if self.max_size is not None:
            if not isinstance(size, int):
                raise ValueError("max_size goes with a size of one number, which is the shorter side.")
            settle(self, max_size=whole("max_size", self.max_size, size + 1))

    @property
    def _axes(self) -> int:
        return 2 if isinstance(self.size, int) else len(self.size)

    def _size_after(self, size: Size) -> Size:
        return (None, None) if isinstance(self.size, int) else tuple(self.size)

    def draw(self, sizes: Array, keys: Keys) -> Iterator[records.Record]:
        wanted = self.size * sizes // sizes.min(axis=0) if isinstance(self.size, int) else np.array(self.size)[:, None]
        if self.max_size is not None:
            longer = wanted.max(axis=0)
            wanted = np.where(longer > self.max_size, np.maximum(self.max_size * wanted // longer, 1), wanted)
        yield records.Resize(sizes, wanted, self.interpolation)
