"""Rotating, shifting, zooming and shearing."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from stoker.columns.records import QuarterTurn, Record, Warp
from stoker.core.arguments import one_of, probability, settle, whole
from stoker.core.keys import Keys, uniform
from stoker.core.values import Array
from stoker.kernels.warp import FILL_MODES
from stoker.transforms.geometry.base import Geometric, filter_name
from stoker.transforms.geometry.moving import Size
from stoker.transforms.ranges import either_side, fill_of, finite, span, within


@dataclass(frozen=True)
class RandomAffine(Geometric):
    """Rotate clockwise, shift, zoom and shear by random amounts, in one resampling that keeps the size.

    Args:
        degrees: A range of angles, or one number for that much either way.
        translate: The largest (horizontal, vertical) shift, as shares of the size. Shifts are whole pixels.
        scale: The lowest and highest zoom.
        shear: A range of horizontal angles, or one number for that much either way. Four numbers also give a vertical
            range.
        interpolation: "nearest", "bilinear" or "bicubic", or torchvision's or Pillow's constant. Masks use "nearest".
        fill: The value of new pixels in images, or one for each channel.
        center: The (x, y) that stays in place. By default, the image's centre.
        fill_mode: What comes into view: "constant" (`fill` and `mask_fill`), "nearest", "reflect" or "wrap".
            Before a row `abcd`, the last three give `aaaa`, `dcba` and `abcd`, in masks too.
        mask_fill: The value of new pixels in masks.
        columns: The images, volumes and masks to move. By default, all of them.
    """

    degrees: Any
    translate: Sequence[float] | None = None
    scale: Sequence[float] | None = None
    shear: Any = None
    interpolation: Any = "nearest"
    fill: Any = 0
    center: Sequence[float] | None = None
    _: KW_ONLY
    fill_mode: str = "constant"
    mask_fill: int = 0

    _random = True
    _respaces = True

    def __post_init__(self) -> None:
        super().__post_init__()
        _settle_shared(self)
        if self.translate is not None:
            wanted = "(horizontal, vertical), as shares of the size from 0 to 1"
            shares = finite("translate", self.translate, wanted, 2)
            if min(shares) < 0 or max(shares) > 1:
                raise ValueError(f"translate must be {wanted}; got {self.translate!r}.")
            settle(self, translate=shares)
        if self.scale is not None:
            settle(self, scale=span("scale", self.scale, 0, strictly=True))
        if self.shear is not None:
            angles = finite("shear", either_side("shear", self.shear), "one, two or four angles", 2, 4)
            across, down = (span("shear", pair, -90, 90, strictly=True) for pair in (angles[:2], angles[2:] or (0, 0)))
            settle(self, shear=across + down)

    def draw(self, sizes: Array, keys: Keys) -> Iterator[Record]:
        yield _warp(self, sizes, sizes, matrices(sizes, *self._amounts(sizes, keys), center=self.center))

    def _amounts(self, sizes: Array, keys: Keys) -> tuple[Array, Array, Array, Array]:
        """Each picture's clockwise angle, (x, y) shift in whole pixels, zoom and (x, y) shear."""
        chances = uniform(keys, 6)
        farthest = np.reshape(self.translate or (0, 0), (2, 1)) * sizes[::-1]
        shears = np.reshape(self.shear or (0, 0, 0, 0), (2, 2, 1)).swapaxes(0, 1)
        return (
            within(self.degrees, chances[0]),
            np.rint(within((-farthest, farthest), chances[1:3])),
            within(self.scale or (1, 1), chances[3]),
            within(shears, chances[4:]),
        )


@dataclass(frozen=True)
class RandomRotation(Geometric):
    """Rotate anticlockwise by a random angle.

    Args:
        degrees: A range of angles, or one number for that much either way.
        interpolation: "nearest", "bilinear" or "bicubic", or torchvision's or Pillow's constant. Masks use "nearest".
        expand: Grow the image so that no corner is lost.
        center: The (x, y) that stays in place. By default, the image's centre.
        fill: The value of new pixels in images, or one for each channel.
        fill_mode: What comes into view: "constant" (`fill` and `mask_fill`), "nearest", "reflect" or "wrap".
            Before a row `abcd`, the last three give `aaaa`, `dcba` and `abcd`, in masks too.
        mask_fill: The value of new pixels in masks.
        columns: The images, volumes and masks to move. By default, all of them.
    """

    degrees: Any
    interpolation: Any = "nearest"
    expand: bool = False
    center: Sequence[float] | None = None
    fill: Any = 0
    _: KW_ONLY
    fill_mode: str = "constant"
    mask_fill: int = 0

    _random = True
    _respaces = True

    def __post_init__(self) -> None:
        super().__post_init__()
        _settle_shared(self)
        one_of("expand", self.expand, (False, True))
        if self.expand and self.center is not None:
            raise ValueError("with expand=True the whole picture is kept wherever it turns, so leave out center.")

    def _size_after(self, size: Size) -> Size:
        return (None, None) if self.expand else size

    def draw(self, sizes: Array, keys: Keys) -> Iterator[Record]:
        grown = sizes
        turns = matrices(sizes, -self._angles(keys), center=self.center)
        if self.expand:
            # Whole pixels are added on both sides, so that the middle keeps its place on the grid.
            reach = np.abs(turns[:, 0, 0]) * sizes + np.abs(turns[:, 0, 1]) * sizes[::-1]
            exact = np.abs(turns[:, 0, 0]) < 1e-9
            grown = np.where(exact, sizes[::-1], sizes + 2 * np.ceil(np.round(reach - sizes, 6) / 2)).astype(np.int64)
            turns[:, :, 2] -= (turns[:, :, :2] * (grown - sizes)[::-1].T[:, None] / 2).sum(axis=2)
        yield _warp(self, sizes, grown, turns)

    def _angles(self, keys: Keys) -> Array:
        return within(self.degrees, uniform(keys, 1)[0])


@dataclass(frozen=True)
class RandomRotate90(Geometric):
    """Turn each sample by none, one, two or three right angles, all equally likely. No pixel changes its value.

    An odd number swaps the height and the width, so crop or resize afterwards unless the images are square.
    A volume turns about its depth axis.

    Args:
        p: The probability that a sample draws a number of turns, which may be none, as in Albumentations.
        columns: The images, volumes and masks to move. By default, all of them.
    """

    p: float = 1.0

    _random = True
    _respaces = True
    _needs_equal_sizes = False

    def __post_init__(self) -> None:
        super().__post_init__()
        settle(self, p=probability("p", self.p))

    def _size_after(self, size: Size) -> Size:
        return size if size[0] == size[1] else (None, None)

    def draw(self, sizes: Array, keys: Keys) -> Iterator[Record]:
        chances = uniform(keys, 2)
        yield QuarterTurn.of(sizes, (4 * chances[1]).astype(np.int64) * (chances[0] < self.p))


def matrices(
    sizes: Array,
    angle: ArrayLike = 0.0,
    shift: ArrayLike = ((0.0,), (0.0,)),
    zoom: ArrayLike = 1.0,
    shear: ArrayLike = ((0.0,), (0.0,)),
    center: Sequence[float] | None = None,
) -> Array:
    """What `warp` takes to shear, zoom and turn each picture about its centre, then shift it. Angles are degrees."""
    turn, (across, down) = np.radians(angle), np.radians(shear)
    a, c = np.cos(turn - down) / np.cos(down), np.sin(turn - down) / np.cos(down)
    b, d = -a * np.tan(across) - np.sin(turn), np.cos(turn) - c * np.tan(across)
    # The move is [[a, b], [c, d]], whose determinant is one. Rounding makes quarter turns exact.
    inverse = np.round(np.broadcast_arrays(d, -b, -c, a, sizes[0])[:4], 14).reshape(2, 2, -1) / zoom
    fixed = sizes[::-1] / 2 if center is None else np.reshape(center, (2, 1))
    offsets = fixed + (inverse * (0.5 - fixed - np.asarray(shift))).sum(axis=1)
    return np.concatenate([inverse, offsets[:, None]], axis=1).transpose(2, 0, 1)


def _settle_shared(step: RandomAffine | RandomRotation) -> None:
    one_of("fill_mode", step.fill_mode, FILL_MODES)
    settle(
        step,
        degrees=span("degrees", either_side("degrees", step.degrees)),
        interpolation=filter_name(step.interpolation),
        fill=fill_of("fill", step.fill),
        mask_fill=whole("mask_fill", step.mask_fill, None),
        center=None if step.center is None else finite("center", step.center, "(x, y) in pixels", 2),
    )


def _warp(step: RandomAffine | RandomRotation, before: Array, after: Array, moves: Array) -> Warp:
    filling = step.fill_mode, step.fill, step.mask_fill
    return Warp(before, after, moves.transpose(1, 2, 0), np.ones(len(moves), bool), step.interpolation, *filling)
