"""Flips."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

from stoker.columns.objects.groups import Group
from stoker.columns.records import DEPTH, HORIZONTAL, VERTICAL, Flip, Record
from stoker.core.arguments import probability, settle
from stoker.core.keys import Keys
from stoker.core.values import Array
from stoker.kernels.draws import happens
from stoker.transforms.geometry.base import Geometric


@dataclass(frozen=True)
class _Flip(Geometric):
    p: float = 0.5

    _random = True
    _needs_equal_sizes = False
    _axis: ClassVar[int]

    def __post_init__(self) -> None:
        super().__post_init__()
        settle(self, p=probability("p", self.p))

    def _check_objects(self, group: Group) -> None:
        if self.p:
            group.check_mirrorable()

    def draw(self, sizes: Array, keys: Keys) -> Iterator[Record]:
        yield Flip(sizes, self._axis, happens(keys, self.p))


@dataclass(frozen=True)
class RandomHorizontalFlip(_Flip):
    """Swap left and right in some of the samples.

    Args:
        p: The probability that a sample is flipped.
        columns: The images, volumes and masks to move. By default, all of them.
    """

    _axis = HORIZONTAL


@dataclass(frozen=True)
class RandomVerticalFlip(_Flip):
    """Swap top and bottom in some of the samples.

    Args:
        p: The probability that a sample is flipped.
        columns: The images, volumes and masks to move. By default, all of them.
    """

    _axis = VERTICAL


@dataclass(frozen=True)
class RandomDepthFlip(_Flip):
    """Reverse the order of the slices in some of the volumes.

    Args:
        p: The probability that a sample is flipped.
        columns: The volumes and masks to flip. By default, all of them.
    """

    _axis = DEPTH
    _axes = 3
