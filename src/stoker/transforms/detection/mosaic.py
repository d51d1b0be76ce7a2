"""Four images on one canvas."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

from stoker.columns.action import Action
from stoker.columns.belonging import axes_of, followers_of
from stoker.columns.deferred import realized
from stoker.columns.kinds import Image, Mask
from stoker.columns.objects.kinds import Objects
from stoker.columns.pending import Pending
from stoker.columns.records import Crop, Pad, Record, Resize
from stoker.columns.schema import Schema
from stoker.core.arguments import probability, settle, whole
from stoker.core.errors import DataError
from stoker.core.keys import Keys, uniform
from stoker.core.values import Array, Batch
from stoker.kernels.geometry import FILTERS
from stoker.transforms.colour.pixel_range import Filling
from stoker.transforms.detection.canvas import Canvases
from stoker.transforms.detection.scaling import Letterbox, contained
from stoker.transforms.geometry.alignment import SizeCheck, check_movable, check_same_shape
from stoker.transforms.geometry.base import filter_name, for_all, height_and_width
from stoker.transforms.geometry.moving import Moving, Size
from stoker.transforms.mixing.choosing import RandomChoice
from stoker.transforms.ranges import fill_of, span, within
from stoker.transforms.targets import targets

#: For each tile, whether it lies above the centre, and whether to its left.
_BEFORE_CENTRE = np.array([[True, True], [True, False], [False, True], [False, False]])[..., None]


@dataclass(frozen=True)
class Mosaic(Filling):
    """Put each image and three others around a random point of a canvas that is twice `size`, as YOLO recipes do.

    Each is resized to fit `size`, and cut off at the canvas's edge. Their objects are merged, and masks and paired
    images become mosaics too. All other columns stay the first image's, which is at the top left. The other three are
    drawn from the whole dataset, so split it before this transform.

    The recipes go on with `RandomAffine(0, (0.05, 0.05), (0.5, 1.5), interpolation="bilinear", fill=114)` and
    `CenterCrop(size)`.

    Args:
        size: What each image is made to fit: one number, or (height, width).
        p: The probability that a sample becomes a mosaic. Any other lies alone in the middle of its canvas.
        center_range: The lowest and highest place of the point along each axis, in multiples of `size`.
        fill: The value of the bare canvas in images, or one for each channel.
        interpolation: "nearest", "bilinear", "bicubic" or "lanczos", or torchvision's or Pillow's constant.
            Masks use "nearest".
        mask_fill: The value of the bare canvas in masks.
    """

    size: Any
    p: float = 1.0
    _: KW_ONLY
    center_range: tuple[float, float] = (0.5, 1.5)
    fill: Any = 114
    interpolation: Any = "bilinear"
    mask_fill: int = 0

    _shrinks = True

    def __post_init__(self) -> None:
        settle(
            self,
            size=height_and_width(self.size),
            p=probability("p", self.p),
            center_range=span("center_range", self.center_range, 0, 2),
            fill=fill_of("fill", self.fill),
            interpolation=filter_name(self.interpolation, among=FILTERS),
            mask_fill=whole("mask_fill", self.mask_fill, None),
        )

    def bind(self, schema: Schema) -> Action:
        if self.p == 1:
            return self._merging(schema)
        alone = _Alone(self.size, self.fill, interpolation=self.interpolation, mask_fill=self.mask_fill)
        # As a branch, it fetches further rows only for the samples that take it.
        return (RandomChoice([replace(self, p=1), alone], (self.p, 1 - self.p)) if self.p else alone).bind(schema)

    def _merging(self, schema: Schema) -> Action:
        check_movable(self, schema)
        names, axes = targets(self, schema, None, Image, Mask), axes_of(schema)
        moving, owners = Moving("Mosaic", schema, names), followers_of(schema, names)
        for name in (*axes, *owners):
            if axes.get(name) != 2 and not isinstance(schema[name], Objects):
                raise DataError(
                    f"Mosaic merges images, their masks and their objects, and cannot merge {name!r}, which is "
                    f"{schema[name]}. Drop that column with select, or cast it to a kind of objects, such as Keypoints."
                )
        masks = [name for name in moving.leaders if isinstance(schema[name], Mask)]

        def run(batch: Batch, keys: Keys, others: list[Batch]) -> Batch:
            tiles, checks = [batch, *others], [SizeCheck(equal=True) for _ in range(4)]
            centres = within(self.center_range, uniform(keys, 2)) * for_all(self.size)
            layouts: dict[str, _Layout] = {}
            merged: Batch = {}

            def place(name: str) -> _Layout:
                if name not in layouts:
                    columns = [moving.deferred(name, tile) for tile in tiles]
                    sizes = np.array([column.sizes() for column in columns])
                    if name in owners:
                        layouts[name] = place(owners[name]).scaled(sizes)
                    else:
                        for check, own in zip(checks if masks else (), sizes, strict=False):
                            check.add(name in masks, own, np.arange(len(keys)))
                        layouts[name] = _Layout.of(sizes, for_all(self.size), centres)
                    merged[name] = self._pasted(columns, layouts[name])
                return layouts[name]

            for name in names:
                if name in batch:
                    place(name)
            for anchor, group in moving.groups.items():
                if anchor in batch:
                    moved = list(map(group.moved, tiles, layouts[group.image].records(self.interpolation)))
                    merged |= {name: _concatenated([tile[name] for tile in moved]) for name in moved[0]}
            return merged

        writes = moving.kinds_after(2, lambda size: tuple(2 * side for side in self.size))
        return Action(run, tuple(writes), writes, columnwise=True, deferred=True, guides=moving.guides, further=3)

    def _pasted(self, columns: list[Pending], layout: "_Layout") -> Pending:
        records, is_mask = layout.records(self.interpolation), columns[0].is_mask
        tiles = [
            column.then(resize, "Mosaic", True).then(crop, "Mosaic")
            for column, (resize, crop, _) in zip(columns, records, strict=True)
        ]
        canvases = Canvases(tiles, layout.centres, layout.canvas, self.mask_fill if is_mask else self.fill)
        return Pending.of(canvases, len(tiles[0]), is_mask)


@dataclass(frozen=True)
class _Alone(Letterbox):
    """What a mosaic makes of a sample that gets no others."""

    __name__ = "Mosaic"

    def _size_after(self, size: Size) -> Size:
        return tuple(2 * side for side in self.size)

    def draw(self, sizes: Array, keys: Keys) -> Iterator[Record]:
        inner = contained(sizes, self._sizes)
        spare = 2 * self._sizes - inner
        yield Resize(sizes, inner, self.interpolation)
        yield Pad(inner, spare // 2, spare - spare // 2, "constant", self.fill, self.mask_fill)


@dataclass(frozen=True)
class _Layout:
    """Where the tiles of one column go. `before` and `resized` are shaped (4, 2, samples), the rest (2, samples)."""

    before: Array
    resized: Array
    centres: Array
    canvas: Array

    @classmethod
    def of(cls, sizes: Array, size: Array, centres: Array) -> "_Layout":
        resized, canvas = np.array([contained(own, size) for own in sizes]), np.broadcast_to(2 * size, centres.shape)
        return cls(sizes, resized, centres.astype(np.int64).clip(1, canvas - 1), canvas)

    def scaled(self, sizes: Array) -> "_Layout":
        """For a column that shows the same areas in these sizes. Its canvas keeps the scale of the first tile."""
        if np.array_equal(sizes, self.before):
            return self
        for pair in zip(*(each.swapaxes(1, 2).reshape(-1, 2).tolist() for each in (self.before, sizes)), strict=True):
            check_same_shape(*pair)
        resized, centres, canvas = (
            np.rint(each * sizes[0] / self.before[0]).astype(np.int64).clip(least)
            for each, least in ((self.resized, 1), (self.centres, 1), (self.canvas, 2))
        )
        return _Layout(sizes, resized, np.minimum(centres, canvas - 1), canvas)

    def records(self, interpolation: str) -> list[tuple[Resize, Crop, Pad]]:
        """What takes each tile to its place on the canvas."""
        shown = np.minimum(self.resized, np.where(_BEFORE_CENTRE, self.centres, self.canvas - self.centres))
        corners, starts = _BEFORE_CENTRE * (self.resized - shown), self.centres - _BEFORE_CENTRE * shown
        tiles = zip(self.before, self.resized, shown, corners, starts, strict=True)
        return [
            (Resize(before, whole, interpolation), Crop(whole, part, corner), Pad(part, at, self.canvas - at - part))
            for before, whole, part, corner, at in tiles
        ]


def _concatenated(columns: Sequence[Any]) -> list[Any]:
    """For each sample, its objects from all tiles."""
    return [
        np.concatenate([own for own in tiles if len(own)] or tiles[:1])
        for tiles in zip(*map(realized, columns), strict=True)
    ]
