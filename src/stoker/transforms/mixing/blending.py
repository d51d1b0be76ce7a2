"""MixUp and CutMix: blending the samples of a batch, and their labels."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np

from stoker.columns.action import Action
from stoker.columns.deferred import realized
from stoker.columns.kinds import Image, Kind, Mask, Plain
from stoker.columns.pending import Edit, Pending
from stoker.columns.schema import Schema
from stoker.columns.traits import Traits
from stoker.core.arguments import settle, whole
from stoker.core.errors import DataError
from stoker.core.keys import Keys, uniform
from stoker.core.protocols import describe
from stoker.core.values import Array, Batch
from stoker.kernels.mix import mix
from stoker.transforms.geometry.alignment import check_unfollowed
from stoker.transforms.kinds import PerPixel, Weights
from stoker.transforms.ranges import finite
from stoker.transforms.targets import column_names, targets


@dataclass(frozen=True)
class Mixer:
    """A step that mixes each sample with the one before it in this rank's batch, all by one random share.

    The first sample stays as it is. Filler comes last in a batch, so no real sample is ever mixed with it.
    The columns in `labels` become float32 shares of each class. Weights from `ClassWeights` are mixed alike.
    """

    alpha: float = 1.0
    _: KW_ONLY
    num_classes: int | None = None
    labels: str | Sequence[str] = "label"
    columns: str | Sequence[str] | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        (alpha,) = finite("alpha", self.alpha, "a number above zero", 1)
        if alpha <= 0:
            raise ValueError(f"alpha must be a number above zero; got {self.alpha!r}.")
        settle(self, alpha=alpha, labels=column_names(self.labels) or (), columns=column_names(self.columns))
        if self.num_classes is not None:
            settle(self, num_classes=whole("num_classes", self.num_classes, 1))

    @property
    def __traits__(self) -> Traits:
        return Traits(mixes=True)

    def _plan(self, batch: Batch, schema: Schema, keys: Keys) -> tuple[float, Edit]:
        """The share that each sample keeps of itself, and how to mix the images, which `batch` holds."""
        raise NotImplementedError

    def _share(self, keys: Keys) -> Array:
        """For each key, a draw from Beta(alpha, alpha)."""
        # Ulrich's formula gives Beta(alpha + 1, alpha + 1) without rejection. That is the ratio of one of two gamma
        # variables to their sum, and each times U ** (1 / alpha) has a shape that is less by one.
        radius, angle, first, second = 1 - uniform(keys, 4)
        centred = np.sqrt(1 - radius ** (2 / (2 * self.alpha + 1))) * np.cos(2 * np.pi * angle)
        return 0.5 + 0.5 * np.tanh(np.arctanh(centred) + np.log(first / second) / (2 * self.alpha))

    def bind(self, schema: Schema) -> Action:
        names = targets(self, schema, self.columns, Image)
        if self.columns is None and (masks := schema.named(Mask, PerPixel)):
            raise DataError(
                f"{describe(self)} would leave the masks in {masks[0]!r} unlike their images. "
                "Drop them with select, or name the images in columns= to leave them unmixed."
            )
        if self.columns is None:
            check_unfollowed(self, schema, names)
        soften = self._softening(schema)

        def run(batch: Batch, keys: Keys) -> Batch:
            images = {name: batch[name] for name in names}
            kept, edit = self._plan(images, schema, keys[:1])
            labels = soften.run(batch, keys)
            for shares in labels.values():
                shares[1:] = shares[1:] * np.float32(kept) + shares[:-1] * np.float32(1 - kept)
            return {**labels, **{name: Pending.edited(values, describe(self), edit) for name, values in images.items()}}

        writes = {**{name: schema[name] for name in names}, **(soften.writes or {})}
        return Action(run, tuple(writes), writes, random=True, deferred=True)

    def _softening(self, schema: Schema) -> Action:
        """What gives the labels their mixed form, without mixing them."""
        kinds = {name: self._soft_kind(name, schema.kind(name), schema.stale) for name in self.labels}
        kinds |= {name: Weights(schema[name].shape, "float32") for name in schema.named(Weights)}

        def run(batch: Batch, keys: Keys) -> Batch:
            return {name: _soft(name, batch[name], kind) for name, kind in kinds.items()}

        return Action(run, tuple(kinds), kinds)

    def _soft_kind(self, name: str, kind: Kind, is_stale: bool) -> Kind:
        if not (isinstance(kind, Plain) or type(kind) is Kind) or kind.dtype in ("str", "bytes"):
            raise DataError(f"{describe(self)} mixes class numbers or vectors, but {name!r} is {kind}.")
        known = kind.shape[-1] if kind.shape else len(kind.classes) if kind.classes else None
        count = self.num_classes or known
        # The user's code may have merged classes. Each batch is checked in any case.
        if known and count and not is_stale and (count != known if kind.shape else count < known):
            raise DataError(f"num_classes is {count}, but {name!r} has {known} classes.")
        if count is None and kind.shape == () and not (kind.dtype or "").startswith("float"):
            raise DataError(f"{describe(self)} does not know how many classes {name!r} has. Pass num_classes=.")
        shape = kind.shape if count is None else (*(kind.shape or ())[:-1], count)
        return Plain(shape, "float32", classes=kind.classes)


@dataclass(frozen=True)
class MixUp(Mixer):
    """Blend each image and label with those of the sample before it in the batch.

    The first sample stays as it is.

    Args:
        alpha: The share that samples keep of themselves is drawn once a batch, from Beta(alpha, alpha).
        num_classes: How many classes there are, if the dataset does not know.
        labels: The label columns to mix. Class numbers become float32 shares of each class. One-hot, multi-hot and
            float values are mixed as they are. Arrays of other integers raise an error.
        columns: The images to mix. By default, all of them.
    """

    def _plan(self, batch: Batch, schema: Schema, keys: Keys) -> tuple[float, Edit]:
        kept = float(self._share(keys)[0])
        return kept, lambda pictures: mix(_alike(pictures), kept)


@dataclass(frozen=True)
class CutMix(Mixer):
    """Paste into each image a box from the sample before it in the batch, and mix their labels by area.

    The box is drawn once a batch. The first sample stays as it is.

    Args:
        alpha: The share that samples keep of themselves is drawn once a batch, from Beta(alpha, alpha).
        num_classes: How many classes there are, if the dataset does not know.
        labels: The label columns to mix. Class numbers become float32 shares of each class. One-hot, multi-hot and
            float values are mixed as they are. Arrays of other integers raise an error.
        columns: The images to mix. By default, all of them.
    """

    def _plan(self, batch: Batch, schema: Schema, keys: Keys) -> tuple[float, Edit]:
        name = next(iter(batch))
        size: Any = (schema[name].shape or (None,))[:2]
        # The labels depend on the size, and the user's own code may have changed it.
        if None in size or schema.stale:
            batch[name] = realized(batch[name])
            size = batch[name][0].shape[:2]
        (top, left), (bottom, right) = (corner[:, 0].tolist() for corner in self._boxes(size, keys))

        def paste(pictures: list[Array]) -> None:
            if _alike(pictures)[0].shape[:2] != size:
                raise DataError("the image columns differ in size. Resize them alike, or name one in columns=.")
            for slot in range(len(pictures) - 1, 0, -1):
                pictures[slot][top:bottom, left:right] = pictures[slot - 1][top:bottom, left:right]

        return 1 - (bottom - top) * (right - left) / math.prod(size), paste

    def _boxes(self, size: tuple[int, int], keys: Keys) -> tuple[Array, Array]:
        """Where each key's box starts and stops, both shaped (2, keys)."""
        sides = np.reshape(size, (2, 1))
        centres = (uniform(keys, 6)[4:] * sides).astype(np.int64)
        halves = (0.5 * np.sqrt(1 - self._share(keys)) * sides).astype(np.int64)
        return np.maximum(centres - halves, 0), np.minimum(centres + halves, sides)


def _alike(pictures: list[Array]) -> list[Array]:
    if len(found := {(picture.dtype, picture.shape) for picture in pictures}) > 1:
        forms = sorted(f"{dtype} {shape}" for dtype, shape in found)
        raise DataError(f"cannot mix images of {forms[0]} and {forms[1]}. Crop or resize them to one size first.")
    return pictures


def _soft(name: str, values: Any, kind: Kind) -> Array:
    """A fresh array: class numbers one-hot, and vectors or measured numbers as they are."""
    labels = np.asarray(values)
    count = kind.shape[-1] if kind.shape else None
    if labels.dtype.kind not in "biuf":
        raise DataError(f"{name!r} must hold class numbers or vectors; got {labels.dtype}.")
    if labels.ndim > 1 and count not in (None, labels.shape[-1]):
        raise DataError(f"{name!r} holds vectors of {labels.shape[-1]} values, but there are {count} classes.")
    if labels.ndim > 1 and labels.dtype.kind != "f" and not 0 <= labels.min() <= labels.max() <= 1:
        raise DataError(
            f"{name!r} holds arrays of whole numbers beyond 0 and 1, and the mean of two classes is no class. Make one "
            f"class a row a scalar with cast({name}=stoker.Plain(())), add T.OneHot, or T.Cast measurements to floats."
        )
    if labels.ndim > 1 or (count is None and labels.dtype.kind == "f"):
        return labels.astype(np.float32)
    if count is None:
        raise DataError(f"the number of classes in {name!r} is not known. Pass num_classes=.")
    shares = labels[:, None] == np.arange(count)
    for label in labels[~shares.any(axis=1)]:
        raise DataError(f"{name!r} must hold class numbers from 0 to {count - 1}; got {label}.")
    return shares.astype(np.float32)
