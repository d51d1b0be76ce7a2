"""Which way a scan's axes point in the patient, and turning them.

Axis codes are three letters, such as "RAS": where the width, the height and the depth grow towards.
"""

from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from stoker.core.values import Array
from stoker.kernels.volumes.voxels import Box, Voxels

T = TypeVar("T")

_FORWARDS, _BACKWARDS = "RAS", "LPI"


def checked_axes(orient: str | None) -> str | None:
    if orient is None:
        return None
    codes = orient.upper() if isinstance(orient, str) else ""
    if not set(codes) <= set(_FORWARDS + _BACKWARDS) or sorted(map(line_of, codes)) != [0, 1, 2]:
        raise ValueError(f'orient is one each of R or L, A or P and S or I, such as "RAS"; got {orient!r}.')
    return codes


def line_of(code: str) -> int:
    """0 for left and right, 1 for front and back, and 2 for head and feet."""
    return (_FORWARDS + _BACKWARDS).index(code) % 3


def axes_of(directions: Array) -> str:
    """The codes nearest to three columns of directions in RAS coordinates.

    >>> axes_of(np.diag([-1.0, 2, 3]))
    'LAS'
    """
    closeness = abs(directions) / np.linalg.norm(directions, axis=0)
    codes = {}
    for _ in range(3):
        axis, line = divmod(int(closeness.T.argmax()), 3)
        codes[axis] = (_FORWARDS if directions[line, axis] > 0 else _BACKWARDS)[line]
        closeness[line, :] = closeness[:, axis] = -1
    return codes[0] + codes[1] + codes[2]


@dataclass(frozen=True)
class Turn:
    """For the new depth, height and width: which of the old ones each is, and whether it is mirrored."""

    order: tuple[int, ...] = (0, 1, 2)
    mirrored: tuple[bool, ...] = (False, False, False)

    @classmethod
    def between(cls, given: str, wanted: str) -> "Turn":
        old, new = given[::-1], wanted[::-1]
        order = tuple([*map(line_of, old)].index(line_of(code)) for code in new)
        return cls(order, tuple(code not in old for code in new))

    def voxels(self, volume: Voxels) -> Voxels:
        """A volume or a mask on the new axes."""
        return volume if self == Turn() else _Turned(volume, self)

    def sizes(self, sizes: tuple[T, ...]) -> tuple[T, ...]:
        """A shape or a spacing on the new axes."""
        return tuple(sizes[axis] for axis in self.order)


class _Turned(Voxels):
    def __init__(self, inner: Voxels, turn: Turn) -> None:
        super().__init__(turn.sizes(inner.shape), inner.channels, inner.dtype)
        self._inner, self._turn = inner, turn

    def _read(self, box: Box) -> Array:
        order, mirrored = self._turn.order, self._turn.mirrored
        spans = [
            slice(side - span.stop, side - span.start) if backwards else span
            for span, side, backwards in zip(box, self.shape, mirrored, strict=True)
        ]
        moved = self._inner.read(tuple(spans[order.index(axis)] for axis in range(3))).transpose(*order, 3)
        return moved[tuple(slice(None, None, -1 if backwards else 1) for backwards in mirrored)]
