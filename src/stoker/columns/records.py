"""Geometry as data. A geometric step draws records, and each column follows them in its own way."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from stoker.core.values import Array, Indices
from stoker.kernels.levels import Fill, pixel_of
from stoker.kernels.warp import warp_as_pillow

#: Axes are counted from the last, so that they mean the same in an image and in a volume.
DEPTH, VERTICAL, HORIZONTAL = -3, -2, -1


@dataclass(frozen=True, eq=False)
class Record:
    """One change of geometry, for each sample of a batch.

    Sizes and corners are in pixels, as (height, width) or (depth, height, width). The last axis of each array
    runs over the samples, and has length 1 where they all share the value. `record.take(i)` is one sample's
    record, whose arrays lack that axis. A record of two axes does the same to each slice of a volume.

    Args:
        before: The sizes before the change.
    """

    before: Array

    @property
    def after(self) -> Array:
        """The sizes after the change."""
        return self.before

    def take(self, samples: int | Indices) -> Self:
        """The record of some samples, or of one.

        Args:
            samples: Their places in the batch.
        """
        return replace(
            self,
            **{
                name: value[..., samples if value.shape[-1] > 1 else 0 * samples]
                for name, value in vars(self).items()
                if isinstance(value, np.ndarray)
            },
        )

    def move(self, points: ArrayLike) -> Array:
        """Where one sample's points go. Those that leave the image are kept, and are outside `after`.

        Args:
            points: (x, y) or (x, y, z) on the last axis, with the centre of the first pixel at 0.5.
                In a volume, z counts slices. Further values on that axis are left alone.

        >>> Flip(np.array([40, 100]), -1, np.array(True)).move([[10, 5]])
        array([[90.,  5.]])
        """
        if self.before.ndim > 1:
            raise TypeError("move takes the record of one sample. In follow_batch, use record.take(i).move(values[i]).")
        moved = np.array(points)
        moved = moved if moved.dtype.kind == "f" else moved.astype(np.float64)
        if moved.size:
            places = moved[..., : len(self.before)][..., ::-1]
            places[...] = self._moved(places)
        return moved

    def scaled(self, sizes: Array) -> Self:
        """The same change for images that show the same area at another resolution.

        Args:
            sizes: Their sizes before the change.
        """
        if np.array_equal(sizes, self.before):
            return self
        return replace(self, before=sizes, **self._scaled(sizes / self.before))

    def _moved(self, places: Array) -> Array:
        """As `move`, with the coordinates in the order of the sizes."""
        raise NotImplementedError

    def _scaled(self, ratios: Array) -> dict[str, Any]:
        return {}


@dataclass(frozen=True, eq=False)
class _Sized(Record):
    size: Array

    @property
    def after(self) -> Array:
        """The sizes after the change."""
        return self.size if self.size.shape == self.before.shape else np.broadcast_to(self.size, self.before.shape)

    def _scaled(self, ratios: Array) -> dict[str, Any]:
        return {"size": np.maximum(_whole(self.size * ratios), 1)}


@dataclass(frozen=True, eq=False)
class Crop(_Sized):
    """Keep a box. Where it sticks out of the image, it holds zeros.

    Args:
        before: The sizes before the change.
        size: The box's size.
        corner: Its first pixel, as (top, left) or (front, top, left).
    """

    corner: Array

    def _moved(self, places: Array) -> Array:
        return places - self.corner

    def _scaled(self, ratios: Array) -> dict[str, Any]:
        size = super()._scaled(ratios)["size"]
        # Rounding the corner and the size apart must not push a box over the edge.
        last = _whole((self.corner + self.size) * ratios) - size
        corner = np.minimum(_whole(self.corner * ratios), last)
        return {"size": size, "corner": np.where(self.corner < 0, corner, corner.clip(0))}


@dataclass(frozen=True, eq=False)
class Resize(_Sized):
    """Stretch the whole image to another size.

    Args:
        before: The sizes before the change.
        size: The sizes after it.
        interpolation: "nearest", "bilinear", "bicubic" or "lanczos". Masks always take the nearest value.
    """

    interpolation: str

    def _moved(self, places: Array) -> Array:
        return places * self.size / self.before


@dataclass(frozen=True, eq=False)
class Flip(Record):
    """Mirror some of the samples.

    Args:
        before: The sizes, which stay as they are.
        axis: -1 swaps left and right, -2 top and bottom, and -3 reverses a volume's slices.
        chosen: For each sample, whether it is mirrored.
    """

    axis: int
    chosen: Array

    def _moved(self, places: Array) -> Array:
        if self.chosen:
            places[..., self.axis] = self.before[self.axis] - places[..., self.axis]
        return places


@dataclass(frozen=True, eq=False)
class Pad(Record):
    """Add margins.

    Args:
        before: The sizes before the change.
        start: The margins at the start of each axis, as (top, left) or (front, top, left).
        end: Those at its end.
        mode: What they hold, as in `np.pad`: "constant", "edge", "reflect" or "symmetric".
        fill: The value of a constant margin in images, or one for each channel.
        mask_fill: Its value in masks.
    """

    start: Array
    end: Array
    mode: str = "constant"
    fill: Fill = 0
    mask_fill: int = 0

    @property
    def after(self) -> Array:
        """The sizes after the change."""
        return self.start + self.before + self.end

    def _moved(self, places: Array) -> Array:
        return places + self.start

    def _scaled(self, ratios: Array) -> dict[str, Any]:
        start = _whole(self.start * ratios)
        return {"start": start, "end": _whole((self.start + self.end) * ratios) - start}


@dataclass(frozen=True, eq=False)
class Warp(_Sized):
    """Rotate, shift, zoom or shear, by resampling.

    Args:
        before: The (height, width) before the change.
        size: The (height, width) after it.
        matrix: Shaped (2, 3) for each sample. It takes a new pixel's (column, row, 1) to the (x, y) where it is read.
        chosen: For each sample, whether it is warped. The others stay as they are, whatever their matrix.
        interpolation: "nearest", "bilinear" or "bicubic". Masks always take the nearest value.
        mode: What comes into view: "constant", "nearest", "reflect" or "wrap".
        fill: The constant in images, or one for each channel.
        mask_fill: The constant in masks.
    """

    matrix: Array
    chosen: Array
    interpolation: str = "nearest"
    mode: str = "constant"
    fill: Fill = 0
    mask_fill: int = 0

    def _moved(self, places: Array) -> Array:
        if not self.chosen:
            return places
        pixels = (places[..., ::-1] - self.matrix[:, 2]) @ np.linalg.inv(self.matrix[:, :2]).T
        return np.asarray(pixels[..., ::-1] + 0.5)

    def _scaled(self, ratios: Array) -> dict[str, Any]:
        size = super()._scaled(ratios)["size"]
        old, new = ratios[::-1], (size / self.size)[::-1]
        linear = self.matrix[:, :2]
        offset = old * (self.matrix[:, 2] + (linear * (0.5 / new - 0.5)).sum(axis=1))
        return {"size": size, "matrix": np.concatenate([old[:, None] * linear / new, offset[:, None]], axis=1)}


@dataclass(frozen=True, eq=False)
class QuarterTurn(Warp):
    """A warp that turns anticlockwise by a number of right angles, and so loses and blends no pixel."""

    turns: Array = field(kw_only=True)

    @classmethod
    def of(cls, sizes: Array, turns: Array) -> Self:
        cos, sin = np.array([[1, 0, -1, 0], [0, 1, 0, -1]])[:, turns]
        linear = np.array([[cos, -sin], [sin, cos]])
        # The first new pixel is read at a corner: the far one of each axis that is read backwards.
        corner = np.where(linear.sum(axis=1) < 0, sizes[::-1] - 0.5, 0.5)
        matrix = np.concatenate([linear, corner[:, None]], axis=1)
        return cls(sizes, np.where(sin, sizes[::-1], sizes), matrix, turns > 0, turns=turns)

    def _scaled(self, ratios: Array) -> dict[str, Any]:
        turn = self.of(_whole(self.before * ratios), self.turns)
        return {"size": turn.size, "matrix": turn.matrix}


@dataclass(frozen=True, eq=False)
class PillowWarp(Warp):
    """A warp that keeps the size, and gives uint8 images the pixels of Pillow's `Image.transform`."""

    #: As Pillow takes them. They are for a pixel's centre, and `matrix` is for its corner.
    coefficients: Array = field(kw_only=True)

    @classmethod
    def of(cls, sizes: Array, coefficients: Array, chosen: Array, filter: str, fill: Fill, mask_fill: int) -> Self:
        matrix = _offset(coefficients, 0.5)
        return cls(sizes, sizes, matrix, chosen, filter, "constant", fill, mask_fill, coefficients=coefficients)

    def warped(self, pictures: list[Array]) -> list[Array]:
        """New pictures from these uint8 ones, which are only read."""
        results, slots = list(pictures), np.flatnonzero(self.chosen).tolist()
        fill = pixel_of(self.fill, pictures[0].dtype, pictures[0].shape[2])
        moves = self.coefficients.transpose(2, 0, 1)[slots]
        made = warp_as_pillow([pictures[slot] for slot in slots], moves, self.interpolation, fill)
        for slot, picture in zip(slots, made, strict=True):
            results[slot] = picture
        return results

    def _scaled(self, ratios: Array) -> dict[str, Any]:
        scaled = super()._scaled(ratios)
        return {**scaled, "coefficients": _offset(scaled["matrix"], -0.5)}


def as_batch(record: Record) -> Record:
    """One sample's record as that of a batch of one."""
    arrays = {name: part[..., None] for name, part in vars(record).items() if isinstance(part, np.ndarray)}
    return replace(record, **arrays)


def _offset(matrix: Array, by: float) -> Array:
    """The matrix for new pixels whose two coordinates are less by this much."""
    return np.concatenate([matrix[:, :2], matrix[:, 2:] + by * (matrix[:, :1] + matrix[:, 1:2])], axis=1)


def _whole(values: Array) -> Array:
    return np.rint(values).astype(np.int64)
