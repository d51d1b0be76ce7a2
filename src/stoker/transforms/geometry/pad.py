"""Padding to a size."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from stoker.columns.records import Pad, Record
from stoker.core.arguments import one_of, settle, whole
from stoker.core.keys import Keys
from stoker.core.values import Array
from stoker.transforms.geometry.base import Sized
from stoker.transforms.geometry.moving import Size
from stoker.transforms.ranges import fill_of


@dataclass(frozen=True)
class PadToSize(Sized):
    """Add margins until the image is at least `size`. A side that is long enough stays as it is.

    Args:
        size: One number, (height, width), or a volume's (depth, height, width).
        fill: The value of new pixels in images, or one for each channel.
        padding_mode: What margins hold: "constant", "edge", "reflect" or "symmetric".
        mask_fill: The value of new pixels in masks.
        position: Where the image lies: at the "center", with an odd pixel of margin after it, or at the "start", which
            is the top left.
        columns: The images, volumes and masks to move. By default, all of them.
    """

    fill: Any = 0
    padding_mode: str = "constant"
    _: KW_ONLY
    mask_fill: int = 0
    position: str = "center"

    def __post_init__(self) -> None:
        super().__post_init__()
        one_of("padding_mode", self.padding_mode, ("constant", "edge", "reflect", "symmetric"))
        one_of("position", self.position, ("center", "start"))
        settle(self, fill=fill_of("fill", self.fill), mask_fill=whole("mask_fill", self.mask_fill, None))

    def _size_after(self, size: Size) -> Size:
        return tuple(side and max(side, least) for side, least in zip(size, self.size, strict=True))

    def draw(self, sizes: Array, keys: Keys) -> Iterator[Record]:
        lacking = np.maximum(self._sizes - sizes, 0)
        start = lacking // 2 if self.position == "center" else 0 * lacking
        yield Pad(sizes, start, lacking - start, self.padding_mode, self.fill, self.mask_fill)
