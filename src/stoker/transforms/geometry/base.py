"""What the steps that move pixels share."""

import numbers
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any, ClassVar

import numpy as np

from stoker.columns.action import Action
from stoker.columns.belonging import axes_of
from stoker.columns.deferred import Recolour
from stoker.columns.kinds import Image, Mask, Volume
from stoker.columns.objects.groups import Group
from stoker.columns.objects.kinds import Boxes, Keypoints
from stoker.columns.objects.uncast import check_boxes_are_cast
from stoker.columns.pending import Pending
from stoker.columns.records import Record
from stoker.columns.schema import Schema
from stoker.core.arguments import one_of, settle, whole
from stoker.core.errors import DataError, Refusal
from stoker.core.keys import Keys
from stoker.core.protocols import describe
from stoker.core.values import Array, Batch, Indices, picked
from stoker.kernels.warp import WARP_FILTERS
from stoker.transforms.colour.pixel_range import Filling
from stoker.transforms.geometry.alignment import SizeCheck, check_movable
from stoker.transforms.geometry.moving import Moving, Size
from stoker.transforms.targets import column_names, targets

_PILLOW_FILTERS = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic"}


@dataclass(frozen=True)
class Geometric(Filling):
    """A step that moves images, volumes and masks together: all of them, or those in `columns`.

    It only draws records, from sizes and keys. The columns' kinds follow those.
    """

    columns: str | Sequence[str] | None = field(default=None, kw_only=True, repr=False)

    _random: ClassVar[bool] = False
    #: Whether an image and a mask of different sizes would come out misaligned.
    _needs_equal_sizes: ClassVar[bool] = True
    #: Whether it stretches each to one size, which would hide that they do not show the same area.
    _needs_equal_shapes: ClassVar[bool] = False
    #: Whether it changes the size of a voxel along an axis.
    _respaces: ClassVar[bool] = False
    _as_released = _saved = False

    def __post_init__(self) -> None:
        settle(self, columns=column_names(self.columns))

    def draw(self, sizes: Array, keys: Keys) -> Iterable[Record | Recolour]:
        """What the transform does to samples of these sizes, as records of `stoker.geometry`.

        Args:
            sizes: Heights and widths, shaped (2, samples). A transform for volumes takes their depths before those.
            keys: A key for each sample, from which a random transform draws.
        """
        raise NotImplementedError

    @property
    def _axes(self) -> int:
        """3 if the step is for volumes alone. One of 2 does the same to each slice of a volume."""
        return 2

    def _size_after(self, size: Size) -> Size:
        """The size that comes out, as far as it is known."""
        return size

    def bind(self, schema: Schema) -> Action:
        step, axes, own_axes = describe(self), axes_of(schema), self._axes
        names = targets(self, schema, self.columns, Image, Mask, Volume)
        if self.columns is None and not self._as_released:
            check_movable(self, schema)
        elif not (self._as_released or self._saved) and not set(names).isdisjoint(schema.named(Image)):
            check_boxes_are_cast(step, schema)
        fitting = tuple(name for name in names if axes[name] >= own_axes)
        if not fitting or (self.columns and fitting != names):
            raise DataError(
                f"{self} acts on volumes, along (depth, height, width), but the columns are {schema}. "
                "A picture's size is (height, width), without its channels."
            )
        is_alone = bool(self.columns) and step == "Resize"
        moving = Moving(step, schema, fitting, self._respaces and not self._as_released, is_alone)
        for group in moving.groups.values():
            self._check_objects(group)
        masks = {name: axes[name] for name in moving.leaders if isinstance(schema[name], Mask)}
        compared = self._compared(schema, moving.leaders) if masks else ()

        def draw(keys: Keys, check: Any, sizes: Array, slots: Indices) -> Iterable[Record | Recolour]:
            if check is not None:
                check(sizes, slots)
            return self.draw(sizes[-own_axes:], picked(keys, slots) if self._random else keys)

        def run(batch: Batch, keys: Keys) -> Batch:
            check = SizeCheck(self._needs_equal_sizes) if compared and len(batch) > 1 else None
            moved: Batch = {}
            for name in moving.leaders:
                if name in batch:
                    own = None
                    if check and name in compared and axes[name] in (masks[mask] for mask in masks if mask in batch):
                        own = partial(check.add, name in masks)
                    moved.update(moving.moved(name, batch, partial(draw, keys, own)))
            return moved

        def run_alone(batch: Batch, keys: Keys) -> Batch:
            return {alone: Pending.around(batch[alone], *form).then(partial(draw, keys, None), step, resizes)}

        writes = moving.kinds_after(own_axes, self._size_after)
        # The usual step has one column, with nothing to compare or to follow it.
        alone, resizes = next(iter(writes)), self._respaces and self._shrinks
        form, chosen = (alone in masks, axes[alone]), run_alone if len(writes) == 1 else run
        return Action(
            chosen, tuple(writes), writes, random=self._random, columnwise=True, deferred=True, guides=moving.guides
        )

    def _check_objects(self, group: Group) -> None:
        """Refuse objects that would not describe the image afterwards."""
        # A mask is reflected with its object.
        placed = [name for name, kind in group.kinds.items() if isinstance(kind, Boxes | Keypoints)]
        for argument in ("padding_mode", "fill_mode") if placed else ():
            if (mode := getattr(self, argument, None)) in ("reflect", "symmetric", "wrap"):
                raise Refusal(
                    f"{describe(self)} with {argument}={mode!r} would show copies of objects that {placed[0]!r} "
                    f'does not list. Pass {argument}="constant".'
                )

    def _compared(self, schema: Schema, names: Sequence[str]) -> Sequence[str]:
        """The columns whose sizes have to go with their masks'."""
        if self._needs_equal_sizes:
            return names
        if not self._needs_equal_shapes or self._as_released:
            return ()
        # Among several images, only the one called `image` is known to be the masks' own.
        images = [name for name in names if isinstance(schema[name], Image)]
        return [name for name in names if name not in images or name == "image" or len(images) == 1]


@dataclass(frozen=True)
class Sized(Geometric):
    """A step with a `size` of two sides, or three for volumes."""

    size: Any

    _shrinks = True

    def __post_init__(self) -> None:
        super().__post_init__()
        settle(self, size=sides(self.size))

    @property
    def _axes(self) -> int:
        return len(self.size)

    @property
    def _sizes(self) -> Array:
        return for_all(self.size)

    def _size_after(self, size: Size) -> Size:
        return tuple(self.size)


@lru_cache(maxsize=256)
def for_all(values: Sequence[int]) -> Array:
    """A tuple with a value for each axis, as a record has one that all its samples share."""
    column = np.array(values)[:, None]
    column.flags.writeable = False
    return column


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


def filter_name(interpolation: Any, antialias: bool | None = True, among: tuple[str, ...] = WARP_FILTERS) -> str:
    """A filter given by its name, as torchvision's InterpolationMode or as Pillow's constant."""
    if antialias is False:
        raise ValueError("stoker always antialiases, as torchvision does on Pillow images. Leave out antialias=False.")
    value = getattr(interpolation, "value", interpolation)
    name = "nearest" if value == "nearest-exact" else _PILLOW_FILTERS.get(value, value)
    one_of("interpolation", name, among)
    return str(name)
