"""Patches that can favour the foreground."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np

from stoker.columns.action import Action
from stoker.columns.history import Training
from stoker.columns.kinds import Image, Mask, Volume
from stoker.columns.schema import Schema
from stoker.core import work
from stoker.core.arguments import probability, settle, whole
from stoker.core.errors import DataError
from stoker.core.keys import Keys, uniform
from stoker.core.values import Array, Batch
from stoker.transforms.colour.pixel_range import check_fill
from stoker.transforms.geometry.base import check_movable, sides
from stoker.transforms.geometry.volume import VolumeView, check_aligned, gathered, volume_columns
from stoker.transforms.ranges import fill_of
from stoker.transforms.targets import targets


@dataclass(frozen=True)
class RandomPatch:
    """Keep a box of `size`: (depth, height, width) of a volume, or (height, width) of an image.

    With probability `foreground` the box is centred on a random voxel of the foreground, and shifted as
    far as it must be to fit. Otherwise, and where there is no foreground, every place is as likely. The
    foreground is where `mask` is one of `classes`, or by default not 0. What is too small is padded
    evenly, with `fill` and `mask_fill`.
    """

    size: Any
    _: KW_ONLY
    foreground: float = 0.5
    classes: Sequence[int] | None = None
    mask: str | None = None
    fill: Any = 0
    mask_fill: int = 0

    def __post_init__(self) -> None:
        settle(self, size=sides(self.size), foreground=probability("foreground", self.foreground))
        settle(self, fill=fill_of("fill", self.fill), mask_fill=whole("mask_fill", self.mask_fill, None))
        if self.classes is not None:
            settle(self, classes=tuple(whole("classes", number, None) for number in np.ravel(self.classes).tolist()))

    def bind(self, schema: Schema) -> Action:
        check_movable(self, schema)
        deep, volumes = len(self.size) == 3, volume_columns(schema)
        names = [name for name in targets(self, schema, None, Image, Mask, Volume) if (name in volumes) == deep]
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

        def run(batch: Batch, keys: Keys) -> Batch:
            chances = uniform(keys, 5).T

            def cut(slot: int) -> Batch:
                # An image is a volume of one slice.
                views = {n: VolumeView(batch[n][slot] if deep else batch[n][slot][None], n in masks) for n in names}
                self._cut(list(views.values()), views[guides[0]] if self.foreground else None, chances[slot])
                return {name: view.result() if deep else view.result()[0] for name, view in views.items()}

            samples = work.each(cut, len(keys))
            return {name: gathered([sample[name] for sample in samples]) for name in names}

        channels = {name: () if name in masks else (schema[name].shape or (None,))[-1:] for name in names}
        writes = {name: replace(schema[name], shape=(*self.size, *channels[name])) for name in names}
        return Action(run, tuple(names), writes, random=True)

    def _suited(self, data: Training) -> Self:
        check_fill(self, data, "fill")
        return self

    def _cut(self, views: list[VolumeView], guide: VolumeView | None, chances: Array) -> None:
        check_aligned(views)
        size, have = np.array((1, *self.size)[-3:]), views[0].sizes.ravel()
        spare = (have - size).clip(0)
        corner = (chances[:3] * (spare + 1)).astype(np.int64)
        if guide is not None and chances[3] < self.foreground:
            centre = self._centre(guide.result(), chances[4])
            corner = corner if centre is None else (centre - size // 2).clip(0, spare)
        lacking = (size - have).clip(0)
        for view in views:
            view.crop(corner, size - lacking)
            view.pad(lacking // 2, lacking - lacking // 2, "constant", self.mask_fill if view.is_mask else self.fill)

    def _centre(self, mask: Array, chance: float) -> Array | None:
        wanted = mask != 0 if self.classes is None else np.isin(mask, self.classes)
        # Listing every voxel of a large organ would take eight times the memory of its mask.
        ends = np.cumsum([np.count_nonzero(plane) for plane in wanted])
        if not ends[-1]:
            return None
        pick = math.floor(chance * ends[-1])
        depth = int(ends.searchsorted(pick, "right"))
        return np.array([depth, *np.unravel_index(np.flatnonzero(wanted[depth])[pick - ends[depth]], mask.shape[1:])])
