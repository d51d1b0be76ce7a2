"""SSD's crop, which looks for a box that overlaps an object."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from stoker.columns.action import Action
from stoker.columns.belonging import followers_of
from stoker.columns.kinds import Image, Mask
from stoker.columns.objects.flat import flattened, samples_of
from stoker.columns.pairs.kinds import Unrelated
from stoker.columns.records import Crop, Record
from stoker.columns.schema import Schema
from stoker.core.arguments import settle, whole
from stoker.core.errors import DataError
from stoker.core.keys import Keys, key_of, keys_at, uniform
from stoker.core.protocols import describe
from stoker.core.values import Array, Batch, Indices
from stoker.transforms.detection.boxed import boxed_groups, sizes_in
from stoker.transforms.geometry.alignment import SizeCheck, check_movable
from stoker.transforms.geometry.moving import Moving
from stoker.transforms.ranges import finite, span, within
from stoker.transforms.targets import targets

#: How many overlaps an image draws at most. torchvision goes on for ever where none can be reached.
_ROUNDS = 50


@dataclass(frozen=True)
class RandomIoUCrop:
    """Keep a random box that overlaps one of the objects enough, and the objects whose centres it holds, as in SSD.

    Each image draws an overlap from `sampler_options`, and takes the first of `trials` boxes that reaches it. If none
    does, it draws again. An image without objects stays whole, and so does one that has drawn 50 times.

    Args:
        min_scale, max_scale: The least and most that the box has of the image's width, and of its height.
        min_aspect_ratio, max_aspect_ratio: The lowest and highest ratio of its width to its height.
        sampler_options: The overlaps to draw from, as intersection over union. One of 1 or more keeps the whole image.
            By default 0, 0.1, 0.3, 0.5, 0.7, 0.9 and 1.
        trials: How many boxes are tried for each overlap.
        boxes: The column of boxes to overlap, if there are several.
    """

    min_scale: float = 0.3
    max_scale: float = 1.0
    min_aspect_ratio: float = 0.5
    max_aspect_ratio: float = 2.0
    sampler_options: Sequence[float] | None = None
    trials: int = 40
    boxes: str | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        for what in ("scale", "aspect_ratio"):
            low, high = f"min_{what}", f"max_{what}"
            bounds = span(f"({low}, {high})", (getattr(self, low), getattr(self, high)), 0)
            settle(self, **{low: bounds[0], high: bounds[1]})
        options = (0, 0.1, 0.3, 0.5, 0.7, 0.9, 1) if self.sampler_options is None else self.sampler_options
        settle(self, sampler_options=finite("sampler_options", options, "a list of overlaps"))
        settle(self, trials=whole("trials", self.trials, 1))

    def bind(self, schema: Schema) -> Action:
        check_movable(self, schema)
        groups = boxed_groups(self, schema)
        guide = self.boxes or (next(iter(groups)) if len(groups) == 1 else "boxes")
        if guide not in groups:
            raise DataError(f"RandomIoUCrop overlaps one column of boxes. Name one of {list(groups)} with boxes=.")
        image = groups[guide].image
        # An image of something else has none of these objects, and so stays whole.
        apart = [name for name in schema.named(Unrelated) if name != image]
        apart += followers_of(schema, apart)
        names = [name for name in targets(self, schema, None, Image, Mask) if name not in apart]
        moving = Moving(describe(self), schema, [image] if isinstance(schema[image], Unrelated) else names)
        has_masks = any(isinstance(schema[name], Mask) for name in moving.leaders)

        def run(batch: Batch, keys: Keys) -> Batch:
            crop, is_cropped = self._crops(sizes_in(batch[image]), batch[guide], keys)
            check, batch = SizeCheck(equal=True), dict(batch)
            for group in groups.values():
                if group.anchor in batch:
                    boxes, counts = flattened(batch[group.anchor])
                    own = crop if group.image == image else crop.scaled(sizes_in(batch[group.image]))
                    edges, samples = _edges(own.corner, own.size), samples_of(counts)
                    batch |= group.kept(group.checked(batch), _holds(edges[:, samples], boxes.T) | ~is_cropped[samples])

            def draw(is_mask: bool, sizes: Array, slots: Indices) -> Iterator[Record]:
                if has_masks:
                    check.add(is_mask, sizes, slots)
                yield crop.take(slots).scaled(sizes)

            moved: Batch = {}
            for name in moving.leaders:
                if name in batch:
                    moved |= moving.moved(name, batch, partial(draw, isinstance(schema[name], Mask)))
            return moved

        writes = moving.kinds_after(2, lambda size: (None, None))
        guides = {name: (*moving.guides.get(name, ()), guide) for name in writes}
        return Action(run, tuple(writes), writes, random=True, columnwise=True, deferred=True, guides=guides)

    def _crops(self, sizes: Array, values: Any, keys: Keys) -> tuple[Crop, Array]:
        """Each image's crop, and whether it has found one."""
        boxes, counts = flattened(values)
        options, counted = np.array(self.sampler_options), np.array(counts)
        crop, is_cropped = Crop(sizes, sizes.copy(), np.zeros_like(sizes)), np.zeros(len(keys), bool)
        is_open = counted > 0
        for number in range(_ROUNDS):
            own = keys_at(key_of("round", number), keys)
            overlaps = options[(uniform(own, 1)[0] * len(options)).astype(np.int64)]
            is_open &= overlaps < 1
            if not is_open.any():
                break
            slots = np.flatnonzero(is_open)
            corners, sides, fits = self._trials(sizes[:, slots], own[slots])
            fits &= _best_overlaps(corners, sides, boxes[is_open.repeat(counted)].T, counted[slots]) >= overlaps[slots]
            found = np.flatnonzero(fits.any(axis=0))
            first, slots = fits.argmax(axis=0)[found], slots[found]
            crop.corner[:, slots], crop.size[:, slots] = corners[:, first, found], sides[:, first, found]
            is_cropped[slots], is_open[slots] = True, False
        return crop, is_cropped

    def _trials(self, sizes: Array, keys: Keys) -> tuple[Array, Array, Array]:
        """Corners and sizes, shaped (2, trials, images), and which of the boxes have an allowed shape."""
        shares, places = uniform(keys, 1 + 4 * self.trials)[1:].reshape(2, 2, self.trials, -1)
        sides = (sizes[:, None] * within((self.min_scale, self.max_scale), shares)).astype(np.int64)
        ratios = sides[1] / np.maximum(sides[0], 1)
        fits = (ratios >= self.min_aspect_ratio) & (ratios <= self.max_aspect_ratio)
        return ((sizes[:, None] - sides) * places).astype(np.int64), sides, fits


def _edges(corners: Array, sides: Array) -> Array:
    """Left, top, right and bottom, along the first axis."""
    return np.concatenate([corners[::-1], (corners + sides)[::-1]]).astype(np.float32)


def _holds(edges: Array, boxes: Array) -> Any:
    """Whether the centres of boxes are inside crops. Both have their four edges along the first axis."""
    centres = (boxes[:2] + boxes[2:]) / 2
    inside = (edges[:2] < centres) & (centres < edges[2:])
    return inside[0] & inside[1]


def _best_overlaps(corners: Array, sides: Array, boxes: Array, counts: Array) -> Array:
    """For each trial of each image, its highest overlap with a box whose centre it holds, or minus infinity."""
    edges, boxes = _edges(corners, sides).repeat(counts, axis=2), boxes[:, None]
    shared = _area(np.maximum(edges[:2], boxes[:2]), np.minimum(edges[2:], boxes[2:]))
    overlaps = np.full(shared.shape, -np.inf)
    unions = _area(edges[:2], edges[2:]) + _area(boxes[:2], boxes[2:]) - shared
    np.divide(shared, unions, overlaps, where=_holds(edges, boxes))
    return np.maximum.reduceat(overlaps, counts.cumsum() - counts, axis=1)


def _area(low: Array, high: Array) -> Any:
    return (high[0] - low[0]) * (high[1] - low[1])
