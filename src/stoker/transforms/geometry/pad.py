"""Padding to a size."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from stoker.core.arguments import one_of, settle, whole
from stoker.core.keys import Keys
from stoker.kernels.view import View
from stoker.transforms.geometry.base import Geometric, sides
from stoker.transforms.ranges import fill_of


@dataclass(frozen=True)
class PadToSize(Geometric):
    """Add margins until the picture is at least `size`. A side that is long enough stays as it is.

    The picture lies at the "center", with an odd pixel of margin after it, or at the "start", which is
    the top left. A constant margin holds `fill` in images and `mask_fill` in masks. Three numbers
    are a volume's (depth, height, width).
    """

    size: Any
    fill: Any = 0
    padding_mode: str = "constant"
    _: KW_ONLY
    mask_fill: int = 0
    position: str = "center"

    def __post_init__(self) -> None:
        super().__post_init__()
        one_of("padding_mode", self.padding_mode, ("constant", "edge", "reflect", "symmetric"))
        one_of("position", self.position, ("center", "start"))
        settle(self, size=sides(self.size), fill=fill_of("fill", self.fill))
        settle(self, mask_fill=whole("mask_fill", self.mask_fill, None))

    @property
    def _moves_depth(self) -> bool:
        return len(self.size) == 3

    def _size_after(self, size: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return tuple(side and max(side, least) for side, least in zip(size, self.size, strict=True))

    def _place(self, view: View, keys: Keys) -> None:
        lacking = np.maximum(np.reshape(self.size, (-1, 1)) - view.sizes, 0)
        before = lacking // 2 if self.position == "center" else 0 * lacking
        if lacking.any():
            view.pad(before, lacking - before, self.padding_mode, self.mask_fill if view.is_mask else self.fill)
