"""Flips."""

from dataclasses import dataclass
from typing import ClassVar, cast

from stoker.core.arguments import probability, settle
from stoker.core.keys import Keys, uniform
from stoker.kernels.geometry import HORIZONTAL, VERTICAL
from stoker.kernels.view import View
from stoker.transforms.geometry.base import Geometric
from stoker.transforms.geometry.volume import DEPTH, VolumeView


@dataclass(frozen=True)
class _Flip(Geometric):
    p: float = 0.5

    _random = True
    _needs_equal_sizes = False
    _axis: ClassVar[int]

    def __post_init__(self) -> None:
        super().__post_init__()
        settle(self, p=probability("p", self.p))

    def _place(self, view: View, keys: Keys) -> None:
        view.flip(self._axis, uniform(keys, 1)[0] < self.p)

    def _place_volume(self, view: VolumeView, key: Keys) -> None:
        self._place(cast(View, view), key)


@dataclass(frozen=True)
class RandomHorizontalFlip(_Flip):
    """Swap left and right, with probability `p`."""

    _axis = HORIZONTAL


@dataclass(frozen=True)
class RandomVerticalFlip(_Flip):
    """Swap top and bottom, with probability `p`."""

    _axis = VERTICAL


@dataclass(frozen=True)
class RandomDepthFlip(_Flip):
    """Reverse the order of a volume's slices, with probability `p`."""

    _axis = DEPTH

    @property
    def _moves_depth(self) -> bool:
        return True
