"""What the steps that move pixels share."""

import numbers
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar, Self, cast

import numpy as np

from stoker.columns.action import Action
from stoker.columns.deferred import realized
from stoker.columns.history import Training
from stoker.columns.kinds import Image, Kind, Mask, Volume
from stoker.columns.pending import Pending
from stoker.columns.schema import Schema
from stoker.core import work
from stoker.core.arguments import one_of, settle, whole
from stoker.core.errors import DataError, Refusal
from stoker.core.keys import Keys
from stoker.core.protocols import describe
from stoker.core.values import Array, Batch, Indices
from stoker.kernels.geometry import FILTERS, same_shape
from stoker.kernels.view import View
from stoker.transforms.colour.pixel_range import check_fill
from stoker.transforms.geometry.volume import (
    SPACING,
    VolumeView,
    check_aligned,
    check_same_axes,
    gathered,
    spaced_volume,
    spacing_type,
    volume_columns,
)
from stoker.transforms.kinds import PerPixel
from stoker.transforms.targets import column_names, targets

_PILLOW_FILTERS = {0: "nearest", 2: "bilinear", 3: "bicubic"}


@dataclass(frozen=True)
class Geometric:
    """A step that moves images, volumes and masks together: all of them, or those in `columns`.

    What it does to a picture depends only on the picture's size and the sample's key, so it does the
    same to each slice of a volume.
    """

    columns: str | Sequence[str] | None = field(default=None, kw_only=True, repr=False)

    _random: ClassVar[bool] = False
    #: Whether an image and a mask of different sizes would come out misaligned.
    _needs_equal_sizes: ClassVar[bool] = True
    #: Whether it stretches each to one size, which would hide that they do not show the same area.
    _needs_equal_shapes: ClassVar[bool] = False
    #: Whether it changes the size of a voxel along an axis, which `_spacing_after` then tells.
    _respaces: ClassVar[bool] = False
    _as_released = False

    def __post_init__(self) -> None:
        settle(self, columns=column_names(self.columns))

    def _place(self, view: View, keys: Keys) -> None:
        raise NotImplementedError

    @property
    def _moves_depth(self) -> bool:
        """Whether the step is for volumes alone. `_place` and `_size_after` then work on three axes."""
        return False

    def _size_after(self, size: tuple[int | None, ...]) -> tuple[int | None, ...]:
        """The (height, width) that comes out, as far as it is known."""
        return size

    def _spacing_after(self, spacing: Array, before: Array, after: Array, key: Keys) -> Array:
        """A voxel's (depth, height, width), from the volume's sizes before and after, which are shaped (3, 1)."""
        raise NotImplementedError

    def _suited(self, data: Training) -> Self:
        check_fill(self, data, "fill")
        return self

    def bind(self, schema: Schema) -> Action:
        names = targets(self, schema, self.columns, Image, Mask, Volume)
        masks, volumes = set(schema.named(Mask)), volume_columns(schema)
        if self.columns is None:
            check_movable(self, schema)
        if self._moves_depth:
            if volumes.isdisjoint(names) or not volumes.issuperset(self.columns or ()):
                raise DataError(
                    f"{self} acts on volumes, along (depth, height, width), but the columns are {schema}. "
                    "A picture's size is (height, width), without its channels."
                )
            names = tuple(name for name in names if name in volumes)

        spaced = spaced_volume(schema) if self._respaces and not self._as_released else None
        guides = {SPACING: (spaced,)} if spaced and spaced in names else {}
        deep = volumes.union(guides)
        # Among several images, only the one called `image` is known to be the masks' own.
        images = [name for name in names if name not in masks and name not in volumes]
        compared = set(names) if self._needs_equal_sizes or len(images) == 1 else masks | {"image"}
        checks = self._needs_equal_sizes or (self._needs_equal_shapes and not self._as_released)

        def run_all(batch: Batch, keys: Keys) -> Batch:
            pictures = run({name: values for name, values in batch.items() if name not in deep}, keys)
            scans = {name: realized(values) for name, values in batch.items() if name in deep}
            return {**pictures, **self._moved_volumes(scans, masks, spaced, checks, keys)} if scans else pictures

        def run(batch: Batch, keys: Keys) -> Batch:
            sizes: dict[int, list[int]] = {}
            paired = checks and len(batch) > 1 and not masks.isdisjoint(batch)

            def move(name: str, view: View, slots: Indices) -> None:
                if paired and name in compared:
                    _check_sizes(sizes, view, slots, self._needs_equal_sizes)
                self._place(view, keys[slots] if self._random else keys)

            return {
                name: Pending.around(values, name in masks).moved(describe(self), partial(move, name))
                for name, values in batch.items()
            }

        writes = {name: self._kind_after(schema[name], 3 if name in volumes else 2) for name in names}
        if guides:
            writes[SPACING] = replace(schema[SPACING], dtype=spacing_type(schema[SPACING].dtype))
        chosen = run_all if volumes else run
        return Action(chosen, tuple(writes), writes, random=self._random, columnwise=True, deferred=True, guides=guides)

    def _place_volume(self, view: VolumeView, key: Keys) -> None:
        if self._moves_depth:
            self._place(cast(View, view), key)
        else:
            view.by_slice(lambda slices: self._place(slices, key.repeat(len(view.voxels))))

    def _moved_volumes(self, batch: Batch, masks: set[str], spaced: str | None, checks: bool, keys: Keys) -> Batch:
        def move(slot: int) -> Batch:
            key = keys[slot : slot + 1]
            views = {name: VolumeView(values[slot], name in masks) for name, values in batch.items() if name != SPACING}
            if checks and not masks.isdisjoint(batch):
                (check_aligned if self._needs_equal_sizes else check_same_axes)(list(views.values()))
            before = {name: view.sizes for name, view in views.items()}
            for view in views.values():
                self._place_volume(view, key)
                work.enter(describe(self))
            sample = {name: view.result() for name, view in views.items()}
            if spaced and SPACING in batch:
                spacing = np.asarray(batch[SPACING][slot])
                after = self._spacing_after(spacing, before[spaced], views[spaced].sizes, key)
                sample[SPACING] = after.astype(spacing_type(spacing.dtype.name))
            return sample

        samples = work.each(move, len(next(iter(batch.values()))))
        return {name: gathered([sample[name] for sample in samples]) for name in batch}

    def _kind_after(self, kind: Kind, axes: int) -> Kind:
        shape = kind.shape or (None,) * (axes if isinstance(kind, Mask) else axes + 1)
        first = 0 if self._moves_depth else axes - 2
        return replace(kind, shape=(*shape[:first], *self._size_after(shape[first:axes]), *shape[axes:]))


def check_movable(step: object, schema: Schema) -> None:
    """Refuse to move a mask away from what was made of it."""
    if made := schema.named(PerPixel):
        raise DataError(
            f"{describe(step)} would move the picture and leave {made[0]!r} behind. "
            "Put the steps that move pixels before ClassWeights and OneHot. After SplitChannels, declare its kind, "
            f"as in cast({made[0]}=stoker.Mask())."
        )


def _check_sizes(seen: dict[int, list[int]], view: View, slots: Indices, equal: bool) -> None:
    for slot, size in zip(slots.tolist(), view.sizes.T.tolist(), strict=True):
        other = seen.setdefault(slot, size)
        if other != size:
            check_same_shape(other, size)
            if equal:
                raise Refusal(
                    f"the image and its mask differ in size ({other[1]}x{other[0]} and {size[1]}x{size[0]}). "
                    "If they show the same area, begin with T.Resize((height, width))."
                )


def check_same_shape(first: Sequence[int], second: Sequence[int]) -> None:
    """Refuse two (height, width) that are not one shape at two scales."""
    (height, width), (other_height, other_width) = first, second
    if not same_shape(first, second):
        raise Refusal(
            f"the image and its mask differ in size and in shape ({width}x{height} and {other_width}x{other_height}), "
            "so one may be turned or cropped. If they do show the same area, resize each by itself first, "
            'as in T.Resize((height, width), columns="image") and T.Resize((height, width), columns="mask").'
        )


def sides(size: Any) -> tuple[int, ...]:
    """(height, width) from one number or two, or a volume's (depth, height, width)."""
    if np.ndim(size) == 1 and len(size) == 3:
        return tuple(whole("size", side, 1) for side in size)
    return height_and_width(size)


def height_and_width(size: Any) -> tuple[int, int]:
    """A crop's size, from one number or two."""
    given = [size] if isinstance(size, numbers.Number | str) else list(size)
    if len(given) not in (1, 2):
        raise ValueError(f"size must be one number or (height, width); got {size!r}.")
    return whole("size", given[0], 1), whole("size", given[-1], 1)


def filter_name(interpolation: Any, antialias: bool | None = True) -> str:
    """A filter given by its name, as torchvision's InterpolationMode or as Pillow's constant."""
    if antialias is False:
        raise ValueError("stoker always antialiases, as torchvision does on Pillow images. Leave out antialias=False.")
    value = getattr(interpolation, "value", interpolation)
    name = "nearest" if value == "nearest-exact" else _PILLOW_FILTERS.get(value, value)
    one_of("interpolation", name, FILTERS)
    return str(name)
