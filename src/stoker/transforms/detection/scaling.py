"""Resizing that keeps the aspect ratio: to a random size, or into a frame."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from stoker.columns.records import Pad, Record, Resize
from stoker.core.arguments import one_of, settle, whole
from stoker.core.keys import Keys, uniform
from stoker.core.values import Array
from stoker.kernels.geometry import FILTERS
from stoker.transforms.geometry.base import Geometric, Sized, filter_name, for_all, height_and_width
from stoker.transforms.geometry.moving import Size
from stoker.transforms.ranges import fill_of, span, within


@dataclass(frozen=True)
class _RandomScale(Geometric):
    """A step that multiplies both sides by one random factor, and rounds them down."""

    _random = _respaces = _shrinks = _needs_equal_shapes = True
    _needs_equal_sizes = False

    def _size_after(self, size: Size) -> Size:
        return None, None

    @staticmethod
    def _resize(sizes: Array, factors: Array, interpolation: str) -> Resize:
        return Resize(sizes, np.maximum((sizes * factors).astype(np.int64), 1), interpolation)


@dataclass(frozen=True)
class ScaleJitter(_RandomScale):
    """Resize each image to fit a size, times a random factor. This is the large-scale jitter of detection recipes.

    Args:
        target_size: One number, or (width, height), which is the order in which torchvision reads it.
        scale_range: The lowest and highest factor.
        interpolation: "nearest", "bilinear", "bicubic" or "lanczos", or torchvision's or Pillow's constant.
            Masks use "nearest".
        antialias: Accepted as in torchvision. Resizing always antialiases, so it cannot be False.
        columns: The images, volumes and masks to move. By default, all of them.
    """

    target_size: Any
    scale_range: tuple[float, float] = (0.1, 2.0)
    interpolation: Any = "bilinear"
    antialias: bool | None = True

    def __post_init__(self) -> None:
        super().__post_init__()
        settle(
            self,
            target_size=height_and_width(self.target_size),
            scale_range=span("scale_range", self.scale_range, 0, strictly=True),
            interpolation=filter_name(self.interpolation, self.antialias, FILTERS),
        )

    def draw(self, sizes: Array, keys: Keys) -> Iterator[Record]:
        fitting = (for_all(self.target_size[::-1]) / sizes).min(axis=0)
        yield self._resize(sizes, fitting * within(self.scale_range, uniform(keys, 1)[0]), self.interpolation)


@dataclass(frozen=True)
class RandomShortestSize(_RandomScale):
    """Resize each image so that its shorter side has one of several lengths, as multi-scale training does.

    Args:
        min_size: The lengths to pick from, all equally likely, or one length.
        max_size: The most that the longer side may have.
        interpolation: "nearest", "bilinear", "bicubic" or "lanczos", or torchvision's or Pillow's constant.
            Masks use "nearest".
        antialias: Accepted as in torchvision. Resizing always antialiases, so it cannot be False.
        columns: The images, volumes and masks to move. By default, all of them.
    """

    min_size: int | Sequence[int]
    max_size: int | None = None
    interpolation: Any = "bilinear"
    antialias: bool | None = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if not np.size(self.min_size):
            raise ValueError(f"min_size must be a length, or several to pick from; got {self.min_size!r}.")
        settle(
            self,
            min_size=tuple(whole("min_size", side, 1) for side in np.ravel(self.min_size).tolist()),
            max_size=None if self.max_size is None else whole("max_size", self.max_size, 1),
            interpolation=filter_name(self.interpolation, self.antialias, FILTERS),
        )

    def draw(self, sizes: Array, keys: Keys) -> Iterator[Record]:
        lengths = np.array(self.min_size)
        factors = lengths[(uniform(keys, 1)[0] * len(lengths)).astype(np.int64)] / sizes.min(axis=0)
        if self.max_size is not None:
            factors = np.minimum(factors, self.max_size / sizes.max(axis=0))
        yield self._resize(sizes, factors, self.interpolation)


@dataclass(frozen=True)
class Letterbox(Sized):
    """Resize each image to fit `size`, keeping its aspect ratio, and pad the rest, as YOLO models expect.

    Args:
        size: One number, or (height, width).
        fill: The value of the margins in images, or one for each channel.
        center: Whether the image lies in the middle, with an odd pixel of margin after it, or else at the top left.
        scaleup: Whether a smaller image is enlarged. Otherwise it is only padded.
        auto: Leave out as many whole `stride`s of margin as there are, so that sizes differ from image to image.
        stride: The model's largest stride, for `auto`.
        interpolation: "nearest", "bilinear", "bicubic" or "lanczos", or torchvision's or Pillow's constant.
            Masks use "nearest".
        mask_fill: The value of the margins in masks.
        columns: The images, volumes and masks to move. By default, all of them.
    """

    fill: Any = 114
    _: KW_ONLY
    center: bool = True
    scaleup: bool = True
    auto: bool = False
    stride: int = 32
    interpolation: Any = "bilinear"
    mask_fill: int = 0

    _respaces = True

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("center", "scaleup", "auto"):
            one_of(name, getattr(self, name), (False, True))
        settle(
            self,
            size=height_and_width(self.size),
            fill=fill_of("fill", self.fill),
            stride=whole("stride", self.stride, 1),
            interpolation=filter_name(self.interpolation, among=FILTERS),
            mask_fill=whole("mask_fill", self.mask_fill, None),
        )

    def _size_after(self, size: Size) -> Size:
        return (None, None) if self.auto else self.size

    def draw(self, sizes: Array, keys: Keys) -> Iterator[Record]:
        inner = contained(sizes, self._sizes)
        inner = inner if self.scaleup else np.minimum(inner, sizes)
        spare = (self._sizes - inner) % self.stride if self.auto else self._sizes - inner
        start = spare // 2 * self.center
        yield Resize(sizes, inner, self.interpolation)
        yield Pad(inner, start, spare - start, "constant", self.fill, self.mask_fill)


def contained(sizes: Array, frame: Array) -> Array:
    """The largest sizes of the same aspect ratios within a frame, rounded to the nearest pixel as YOLO does."""
    return np.maximum(np.rint(sizes * (frame / sizes).min(axis=0)).astype(np.int64), 1)
