"""Patches that can favour the foreground."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from stoker.columns.action import Action
from stoker.columns.belonging import axes_of
from stoker.columns.kinds import Image, Mask, Volume
from stoker.columns.records import Crop, Pad, Record
from stoker.columns.schema import Schema
from stoker.core import work
from stoker.core.arguments import probability, settle, whole
from stoker.core.errors import DataError
from stoker.core.keys import Keys, uniform
from stoker.core.values import Array, Batch, Indices
from stoker.transforms.colour.pixel_range import Filling
from stoker.transforms.geometry.alignment import SizeCheck, check_movable
from stoker.transforms.geometry.base import sides
from stoker.transforms.geometry.moving import Moving
from stoker.transforms.ranges import fill_of
from stoker.transforms.targets import targets


@dataclass(frozen=True)
class RandomPatch(Filling):
    """Keep a box that often shows the foreground of a mask. What is too small is padded evenly.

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

        def run(batch: Batch, keys: Keys) -> Batch:
            chances, check = uniform(keys, 5), SizeCheck(equal=True)
            sizes = {name: moving.deferred(name, batch).sizes() for name in names}
            for name in moving.leaders:
                check.add(name in masks, sizes[name], np.arange(len(keys)))

            def centre(slot: int) -> Array | None:
                if chances[3, slot] >= self.foreground:
                    return None
                found = self._centre(batch[guides[0]][slot], chances[4, slot])
                # The mask may have another resolution.
                return None if found is None else found * sizes[moving.leaders[0]][:, slot] // sizes[guides[0]][:, slot]

            centres = work.each(centre, len(keys))

            def draw(sizes: Array, slots: Indices) -> Iterator[Record]:
                return self._cuts(sizes, chances[3 - len(sizes) : 3, slots], [centres[slot] for slot in slots])

            return {name: values for one in moving.leaders for name, values in moving.moved(one, batch, draw).items()}

        writes = moving.kinds_after(len(self.size), lambda size: tuple(self.size))
        return Action(run, tuple(writes), writes, random=True, guides=moving.guides)

    def _cuts(self, sizes: Array, chances: Array, centres: list[Array | None]) -> Iterator[Record]:
        size = np.array(self.size)[:, None]
        spare, lacking = np.maximum(sizes - size, 0), np.maximum(size - sizes, 0)
        corners = (chances * (spare + 1)).astype(np.int64)
        for at, centre in enumerate(centres):
            if centre is not None:
                corners[:, at] = np.minimum(np.maximum(centre - size[:, 0] // 2, 0), spare[:, at])
        yield Crop(sizes, size - lacking, corners)
        if lacking.any():
            yield Pad(size - lacking, lacking // 2, lacking - lacking // 2, "constant", self.fill, self.mask_fill)

    def _centre(self, mask: Array, chance: float) -> Array | None:
        wanted = mask != 0 if self.classes is None else np.isin(mask, self.classes)
        wanted = wanted.reshape(-1, *mask.shape[-2:])
        # Listing every voxel of a large organ would take eight times the memory of its mask.
        ends = np.cumsum([np.count_nonzero(plane) for plane in wanted])
        if not ends[-1]:
            return None
        pick = math.floor(chance * ends[-1])
        depth = int(ends.searchsorted(pick, "right"))
        place = np.unravel_index(np.flatnonzero(wanted[depth])[pick - ends[depth]], mask.shape[-2:])
        return np.array([depth, *place][-mask.ndim :])
