"""Four images on one canvas."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from stoker.columns.action import Action
from stoker.columns.belonging import axes_of, followers_of
from stoker.columns.deferred import interleaved
from stoker.columns.kinds import Image, Mask
from stoker.columns.objects.kinds import Objects
from stoker.columns.objects.outlines import Outlines
from stoker.columns.records import Crop, Pad, Record, Resize
from stoker.columns.schema import Schema
from stoker.core.arguments import probability, settle, whole
from stoker.core.errors import DataError
from stoker.core.keys import Keys, uniform
from stoker.core.values import Array, Batch
from stoker.kernels.geometry import FILTERS
from stoker.transforms.colour.pixel_range import Filling
from stoker.transforms.detection.scaling import contained
from stoker.transforms.detection.tiles import TILES, Layout, pasted
from stoker.transforms.geometry.alignment import SizeCheck, check_movable
from stoker.transforms.geometry.base import Geometric, filter_name, for_all, height_and_width
from stoker.transforms.geometry.moving import Moving, Size
from stoker.transforms.mixing.choosing import RandomChoice
from stoker.transforms.ranges import either_side, fill_of, span, within
from stoker.transforms.targets import targets

#: For each tile, whether it lies above the centre, and whether to its left.
_BEFORE_CENTRE = np.array([[True, True, False, False], [True, False, True, False]])


@dataclass(frozen=True)
class Mosaic(Filling):
    """Put each image and three others around a random point of a canvas that is twice `size`, as YOLO recipes do.

    Each is resized to fit `size`, and cut off at the canvas's edge. Their objects are merged, and masks and paired
    images become mosaics too. All other columns stay the first image's, which is at the top left. The other three are
    drawn from the whole dataset, so split it before this transform.

    The recipes then zoom, shift and crop the canvas: `Mosaic(640, scale=0.5, translate=0.1, output_size=640)`. That
    resamples each image once, and decodes only what shows. To rotate too, keep enough for the corners, and go on with
    `RandomRotation` and `CenterCrop`: 640 pixels that turn by 10 degrees need 640 * (cos 10 + sin 10), or 742.

    Args:
        size: What each image is made to fit: one number, or (height, width).
        p: The probability that a sample becomes a mosaic. Any other lies alone in the middle of its canvas.
        center_range: The lowest and highest place of the point along each axis, in multiples of `size`.
        scale: A range of factors to zoom the canvas by, or one number for that much either side of 1.
        translate: The largest shift of the canvas, as a share of `output_size` up to 0.5.
        output_size: What is kept, around the middle: one number, or (height, width). By default, twice `size`.
        fill: The value of the bare canvas in images, or one for each channel.
        interpolation: "nearest", "bilinear", "bicubic" or "lanczos", or torchvision's or Pillow's constant.
            Masks use "nearest".
        mask_fill: The value of the bare canvas in masks.
    """

    size: Any
    p: float = 1.0
    _: KW_ONLY
    center_range: tuple[float, float] = (0.5, 1.5)
    scale: Any = 0
    translate: float = 0.0
    output_size: Any = None
    fill: Any = 114
    interpolation: Any = "bilinear"
    mask_fill: int = 0

    _shrinks = True

    def __post_init__(self) -> None:
        if not 0 <= probability("translate", self.translate) <= 0.5:
            raise ValueError(f"translate must be a share of the output's size up to 0.5; got {self.translate!r}.")
        settle(
            self,
            size=height_and_width(self.size),
            p=probability("p", self.p),
            center_range=span("center_range", self.center_range, 0, 2),
            scale=span("scale", either_side("scale", self.scale, 1), 0, strictly=True),
            translate=float(self.translate),
            output_size=None if self.output_size is None else height_and_width(self.output_size),
            fill=fill_of("fill", self.fill),
            interpolation=filter_name(self.interpolation, among=FILTERS),
            mask_fill=whole("mask_fill", self.mask_fill, None),
        )

    @property
    def _output(self) -> tuple[int, int]:
        return self.output_size or (2 * self.size[0], 2 * self.size[1])

    def bind(self, schema: Schema) -> Action:
        if self.p == 1:
            return self._merging(schema)
        # As a branch, it fetches further rows only for the samples that take it.
        chosen = RandomChoice((replace(self, p=1), _Alone(self)), (self.p, 1 - self.p))
        return (chosen if self.p else _Alone(self)).bind(schema)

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
            # One batch of all tiles, in which those of a sample are neighbours.
            slots, check = np.arange(TILES * len(keys)), SizeCheck(equal=True)
            places = list(slots.reshape(-1, TILES).T)
            tiles = {name: interleaved(places, [own[name] for own in (batch, *others)], len(slots)) for name in batch}
            layouts: dict[str, Layout] = {}
            merged: Batch = {}

            def place(name: str) -> Layout:
                if name not in layouts:
                    column = moving.deferred(name, tiles)
                    sizes = column.sizes()
                    if masks and name not in owners:
                        check.add(name in masks, sizes, slots)
                    layout = (
                        place(owners[name]).scaled(sizes, schema[name]) if name in owners else self._layout(sizes, keys)
                    )
                    fill = self.mask_fill if column.is_mask else self.fill
                    layouts[name], merged[name] = layout, pasted(column, layout, self.interpolation, fill)
                return layouts[name]

            for name in axes:
                if name in batch:
                    place(name)
            for anchor, group in moving.groups.items():
                if anchor in batch:
                    moved = group.moved(tiles, layouts[group.image].records(self.interpolation))
                    merged |= {name: _gathered(values, places) for name, values in moved.items()}
            return merged

        writes = moving.kinds_after(2, lambda size: self._output)
        return Action(run, tuple(writes), writes, columnwise=True, deferred=True, guides=moving.guides, further=3)

    def _layout(self, sizes: Array, keys: Keys) -> Layout:
        """Where tiles of these sizes go. There are four for each key, or one, which lies in the middle."""
        chances, output = uniform(keys, 5).repeat(sizes.shape[1] // len(keys), axis=1), for_all(self._output)
        half = for_all(self.size) * within(self.scale, chances[0])
        middle = output * (0.5 + within((-self.translate, self.translate), chances[1:3]))
        resized = contained(sizes, half)
        if sizes.shape[1] == len(keys):
            corners = middle - resized / 2
        else:
            centres = np.floor(middle + half * (within(self.center_range, chances[3:]) - 1))
            corners = centres - resized * np.tile(_BEFORE_CENTRE, len(keys))
        edges = np.floor(corners), np.floor(middle - half), np.ceil(middle + half)
        return Layout.within(output, sizes, resized, *np.array(edges, np.int64))


@dataclass(frozen=True)
class _Alone(Geometric):
    """What a mosaic makes of a sample that gets no others."""

    mosaic: Mosaic

    __name__ = "Mosaic"
    _random = _respaces = _shrinks = True

    def _size_after(self, size: Size) -> Size:
        return self.mosaic._output

    def draw(self, sizes: Array, keys: Keys) -> Iterator[Record]:
        step, layout = self.mosaic, self.mosaic._layout(sizes, keys)
        starts, shown = layout.shown()
        # A tile of one pixel may just miss the output.
        starts, shown = np.minimum(starts, layout.output - 1), np.maximum(shown, 1)
        yield Resize(sizes, layout.resized, step.interpolation)
        yield Crop(layout.resized, shown, starts - layout.corners)
        yield Pad(shown, starts, layout.output - starts - shown, "constant", step.fill, step.mask_fill)


def _gathered(values: Any, places: list[Array]) -> Any:
    """For each sample, the objects of all its tiles."""
    if isinstance(values, Outlines):
        return Outlines.overlaid([values.take(slots) for slots in places])
    # An empty one may not know the type and shape of the others' values.
    samples = ([values[at] for at in own if len(values[at])] or [values[own[0]]] for own in zip(*places, strict=True))
    return [np.concatenate(tiles) if isinstance(tiles[0], np.ndarray) else [*chain(*tiles)] for tiles in samples]
