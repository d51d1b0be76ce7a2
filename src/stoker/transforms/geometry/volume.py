"""Volumes as a geometric step sees them."""

from collections.abc import Callable
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from stoker.columns.kinds import Image, Mask, Volume
from stoker.columns.schema import Schema
from stoker.core.errors import DataError, Refusal
from stoker.core.values import Array
from stoker.kernels.levels import Fill, pixel_of
from stoker.kernels.pictures import Decoded
from stoker.kernels.stack import stack
from stoker.kernels.view import View

DEPTH = -1
SPACING = "spacing"


class VolumeView:
    """One volume, with `View`'s methods on three axes. Corners and sizes are shaped (3, 1).

    `voxels` always has a channel axis, and is never written to.
    """

    def __init__(self, voxels: Any, is_mask: bool) -> None:
        if not isinstance(voxels, np.ndarray) or voxels.ndim not in ((3,) if is_mask else (3, 4)) or not voxels.size:
            shape = "a mask shaped (depth, height, width)" if is_mask else "a volume (depth, height, width, channels)"
            raise DataError(f"expected {shape}; got {getattr(voxels, 'shape', type(voxels).__name__)}.")
        self.voxels: Array = voxels if voxels.ndim == 4 else voxels[..., None]
        self.is_mask = is_mask

    @property
    def sizes(self) -> Array:
        return np.reshape(self.voxels.shape[:3], (3, 1))

    def crop(self, corners: ArrayLike, sizes: ArrayLike) -> None:
        """Where the box sticks out, it holds zeros."""
        first = np.ravel(corners)
        last, have = first + np.ravel(sizes), self.sizes.ravel()
        self.voxels = self.voxels[tuple(map(slice, first.clip(0, have), last.clip(0, have)))]
        self.pad((-first).clip(0), (last - have).clip(0), "constant", 0)

    def flip(self, axis: int, chosen: Array) -> None:
        """`axis` is a picture's, or DEPTH."""
        if chosen[0]:
            self.voxels = np.flip(self.voxels, axis + 1)

    def resize(self, sizes: ArrayLike, filter: str) -> None:
        depth, height, width = np.ravel(sizes).tolist()
        if (height, width) != self.voxels.shape[1:3]:
            self.by_slice(lambda view: view.resize([[height], [width]], filter))
        if depth != len(self.voxels):
            self.voxels = self.voxels.swapaxes(0, 1)
            self.by_slice(lambda view: view.resize([[depth], [width]], filter))
            self.voxels = self.voxels.swapaxes(0, 1)

    def pad(self, before: ArrayLike, after: ArrayLike, mode: str, fill: Fill) -> None:
        """Add margins, in one of `np.pad`'s modes. `fill` is a constant margin's value, or one a channel."""
        margins = np.stack([np.ravel(before), np.ravel(after)], axis=1)
        if not margins.any():
            return
        if mode != "constant":
            self.voxels = np.pad(self.voxels, [*margins, (0, 0)], mode)  # type: ignore[call-overload]
            return
        have = self.sizes.ravel()
        voxel = pixel_of(fill, self.voxels.dtype, self.voxels.shape[3], "mask_fill" if self.is_mask else "fill")
        canvas = np.full((*have + margins.sum(axis=1), len(voxel)), voxel)
        canvas[tuple(map(slice, margins[:, 0], margins[:, 0] + have))] = self.voxels
        self.voxels = canvas

    def by_slice(self, move: Callable[[View], None]) -> None:
        """Move each slice as a picture. They have to come out alike."""
        view = View(Decoded(list(np.ascontiguousarray(self.voxels))), self.is_mask)
        move(view)
        self.voxels = np.empty((len(self.voxels), *view.sizes[:, 0], view.group.channels), view.group.dtype)
        view.render(list(self.voxels))

    def result(self) -> Array:
        return self.voxels[..., 0] if self.is_mask else self.voxels


def volume_columns(schema: Schema) -> set[str]:
    """The volumes, and the masks that are theirs."""
    volumes, has_images = set(schema.named(Volume)), bool(schema.named(Image))
    for name in schema.named(Mask):
        shape = schema[name].shape
        if (schema.named(Volume) and not has_images) if shape is None else len(shape) == 3:
            volumes.add(name)
    return volumes if schema.named(Volume) or not has_images else set()


def check_aligned(views: list[VolumeView]) -> None:
    sizes = list(dict.fromkeys(view.voxels.shape[:3] for view in views))
    if len(sizes) > 1:
        check_same_axes(views)
        raise Refusal(
            f"the volume and its mask differ in size ({sizes[0]} and {sizes[1]}). "
            "If they show the same place, begin with T.Resize((depth, height, width))."
        )


def check_same_axes(views: list[VolumeView]) -> None:
    """A mask may lie on a grid of any other size, but the same sizes in another order mean other axes."""
    for first, second in combinations(dict.fromkeys(view.voxels.shape[:3] for view in views), 2):
        if sorted(first) == sorted(second):
            raise Refusal(
                f"the volume and its mask differ in size ({first} and {second}), as if their axes were swapped. "
                "Transpose one of them in a map. If they do show the same place, resize each by itself, with columns=."
            )


def spaced_volume(schema: Schema) -> str | None:
    """The column whose voxels `spacing` measures: `volume`, or else the first volume, or else the first mask."""
    if SPACING not in schema or schema[SPACING].shape != (3,):
        return None
    volumes = volume_columns(schema)
    return next((name for name in ("volume", *schema.named(Volume), *schema) if name in volumes), None)


def spacing_type(dtype: str | None) -> str:
    return "float32" if dtype == "float32" else "float64"


def gathered(arrays: list[Array]) -> Array | list[Array]:
    """Fresh copies: in one array if they are alike."""
    if len({(array.shape, array.dtype) for array in arrays}) > 1:
        return [array.copy() for array in arrays]
    return stack(arrays)
