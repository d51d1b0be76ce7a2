"""Patches that can favour the foreground."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from stoker.columns.action import Action
from stoker.columns.belonging import axes_of
from stoker.columns.deferred import Deferred, interleaved, realized, taken
from stoker.columns.kinds import Image, Mask, Volume
from stoker.columns.pending import Pending
from stoker.columns.records import Crop, Pad, Record
from stoker.columns.schema import Schema
from stoker.columns.volumes import opened_in, voxels_at
from stoker.core import work
from stoker.core.arguments import probability, settle, whole
from stoker.core.errors import DataError
from stoker.core.keys import Keys, uniform
from stoker.core.values import Array, Batch, Indices
from stoker.kernels.volumes.voxels import Opened, Voxels
from stoker.transforms.colour.pixel_range import Filling
from stoker.transforms.geometry.alignment import SizeCheck, check_movable
from stoker.transforms.geometry.base import sides
from stoker.transforms.geometry.moving import Moving
from stoker.transforms.ranges import fill_of
from stoker.transforms.targets import targets

#: How many masks are held at their full size, by their number of axes.
_MASKS_AT_ONCE = {2: 8, 3: 1}


@dataclass(frozen=True)
class RandomPatch(Filling):
    """Keep a box that often shows the foreground of a mask. What is too small is padded evenly.

    For several patches from one read of a volume, use `Dataset.patches`.

    Args:
        size: A volume's (depth, height, width), or an image's (height, width).
        foreground: The probability that the box is centred on a random voxel of the foreground, and shifted as far as
            it must be to fit. Otherwise, and where there is no foreground, every place is as likely.
        classes: The mask values that are foreground. By default, all but 0.
        mask: The mask column to look in, if there are several.
        fill: The value of new pixels in images, or one for each channel.
        mask_fill: The value of new pixels in masks.
    """

    size: Any
    _: KW_ONLY
    foreground: float = 0.5
    classes: Sequence[int] | None = None
    mask: str | None = None
    fill: Any = 0
    mask_fill: int = 0

    _shrinks = True

    def __post_init__(self) -> None:
        settle(self, size=sides(self.size), foreground=probability("foreground", self.foreground))
        settle(self, fill=fill_of("fill", self.fill), mask_fill=whole("mask_fill", self.mask_fill, None))
        if self.classes is not None:
            settle(self, classes=tuple(whole("classes", number, None) for number in np.ravel(self.classes).tolist()))

    def bind(self, schema: Schema) -> Action:
        check_movable(self, schema)
        axes = axes_of(schema)
        names = [name for name in targets(self, schema, None, Image, Mask, Volume) if axes[name] == len(self.size)]
        if not names:
            raise DataError(
                "RandomPatch takes (depth, height, width) for volumes and (height, width) for images; "
                f"got {self.size} for the columns {schema}."
            )
        masks = [name for name in names if isinstance(schema[name], Mask)]
        guides = masks if self.mask is None else [name for name in masks if name == self.mask]
        if self.foreground and len(guides) != 1:
            raise DataError(
                f"RandomPatch finds the foreground in one mask, and the masks are {masks}. "
                "Name one with mask=, declare one with data.cast(name=stoker.Mask()), or pass foreground=0."
            )

        moving = Moving("RandomPatch", schema, names)

        guide = guides[0] if self.foreground else None

        def cut(batch: Batch, chances: Array) -> Batch:
            check, centres = SizeCheck(equal=True), [None] * chances.shape[1]
            if guide is not None:
                batch, centres = self._centres(batch, guide, moving, chances[3:])

            def draw(is_mask: bool, sizes: Array, slots: Indices) -> Iterator[Record]:
                check.add(is_mask, sizes, slots)
                return self._cuts(sizes, chances[3 - len(sizes) : 3, slots], [centres[slot] for slot in slots])

            moved = (moving.moved(name, batch, partial(draw, name in masks)) for name in moving.leaders)
            return {name: values for columns in moved for name, values in columns.items()}

        def run(batch: Batch, keys: Keys) -> Batch:
            chances, count = uniform(keys, 5), _MASKS_AT_ONCE[len(self.size)]
            if guide is None or not isinstance(batch[guide], Deferred) or opened_in(batch[guide]):
                return cut(batch, chances)

            def some(start: int, stop: int) -> Iterator[tuple[Indices, Batch]]:
                # A mask has to be read before its patch can be drawn. Only that is kept, and the rest stays unread.
                for slots in np.split(np.arange(start, stop), range(count, stop - start, count)):
                    made = cut({name: taken(values, slots) for name, values in batch.items()}, chances[:, slots])
                    yield slots, {**made, guide: Pending.around(realized(made[guide]), True, len(self.size))}

            slots, made = zip(*chain(*work.spread(lambda *span: list(some(*span)), len(keys))), strict=True)
            return {name: interleaved(list(slots), [piece[name] for piece in made], len(keys)) for name in made[0]}

        writes = moving.kinds_after(len(self.size), lambda size: tuple(self.size))
        return Action(run, tuple(writes), writes, random=True, deferred=True, guides=moving.guides)

    def _cuts(self, sizes: Array, chances: Array, centres: list[Any]) -> Iterator[Record]:
        size = np.array(self.size)[:, None]
        spare, lacking = np.maximum(sizes - size, 0), np.maximum(size - sizes, 0)
        corners = (chances * (spare + 1)).astype(np.int64)
        for at, centre in enumerate(centres):
            if centre is not None:
                # The mask may have another resolution.
                place = centre[0] * sizes[:, at] // centre[1]
                corners[:, at] = np.minimum(np.maximum(place - size[:, 0] // 2, 0), spare[:, at])
        yield Crop(sizes, size - lacking, corners)
        if lacking.any():
            yield Pad(size - lacking, lacking // 2, lacking - lacking // 2, "constant", self.fill, self.mask_fill)

    def _centres(self, batch: Batch, guide: str, moving: Moving, chances: Array) -> tuple[Batch, list[Any]]:
        """The batch with its masks read, and for each patch that is to have a centre, that and its mask's shape."""
        column, masks = moving.deferred(guide, batch), batch[guide]
        if len(self.size) == 3:
            opened = opened_in(column) or Opened([voxels_at(column, slot) for slot in range(len(column))])
            batch, masks = {**batch, guide: Pending.of(opened, len(column), True, 3)}, opened.volumes
        else:
            batch = {**batch, guide: (masks := realized(masks))}
            # This refuses what is no mask.
            moving.deferred(guide, batch).sizes()
        centres: list[Any] = [None] * len(column)
        last = None
        for slot in np.flatnonzero(chances[0] < self.foreground).tolist():
            if masks[slot] is not last:
                last = masks[slot]
                mask = last.whole()[..., 0] if isinstance(last, Voxels) else last
                work.enter("RandomPatch")
                planes = mask.reshape(-1, *mask.shape[-2:])
                # Listing every voxel of a large organ would take eight times the memory of its mask.
                ends = np.cumsum([np.count_nonzero(self._foreground(plane)) for plane in planes])
            if ends[-1]:
                pick = math.floor(chances[1, slot] * ends[-1])
                depth = int(ends.searchsorted(pick, "right"))
                place = int(np.flatnonzero(self._foreground(planes[depth]) != 0)[pick - ends[depth]])
                centres[slot] = np.array([depth, *divmod(place, mask.shape[-1])][-mask.ndim :]), mask.shape
        return batch, centres

    def _foreground(self, plane: Array) -> Array:
        """What is not zero where the plane shows foreground."""
        if self.classes is None:
            return plane
        return plane == self.classes[0] if len(self.classes) == 1 else np.isin(plane, self.classes)
