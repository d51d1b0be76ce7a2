"""Resizing."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stoker.core.arguments import settle, whole
from stoker.core.keys import Keys
from stoker.core.values import Array
from stoker.kernels.view import View
from stoker.transforms.geometry.base import Geometric, filter_name, sides


@dataclass(frozen=True)
class Resize(Geometric):
    """Resize to `(height, width)`, or so that the shorter side is `size` and the longer at most `max_size`.

    uint8 pixels equal those of Pillow 13. Masks take the nearest value. Three numbers are a volume's
    (depth, height, width), and its `spacing` changes with it.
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
        settle(self, size=size, interpolation=filter_name(self.interpolation, self.antialias))
        if self.max_size is not None:
            if not isinstance(size, int):
                raise ValueError("max_size goes with a size of one number, which is the shorter side.")
            settle(self, max_size=whole("max_size", self.max_size, size + 1))

    @property
    def _moves_depth(self) -> bool:
        return np.size(self.size) == 3

    def _size_after(self, size: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return (None, None) if isinstance(self.size, int) else tuple(self.size)

    def _spacing_after(self, spacing: Array, before: Array, after: Array, key: Keys) -> Array:
        return np.asarray(spacing * (before / after).ravel())

    def _place(self, view: View, keys: Keys) -> None:
        if not isinstance(self.size, int):
            view.resize(np.reshape(self.size, (-1, 1)), self.interpolation)
            return
        sizes = view.sizes
        sizes = self.size * sizes // sizes.min(axis=0)
        if self.max_size is not None:
            longer = sizes.max(axis=0)
            sizes = np.where(longer > self.max_size, np.maximum(self.max_size * sizes // longer, 1), sizes)
        view.resize(sizes, self.interpolation)
