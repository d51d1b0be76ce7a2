"""Samples as pictures that a person can look at."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from stoker.columns.kinds import Image, Mask, Volume
from stoker.columns.schema import Schema
from stoker.core.errors import DataError
from stoker.core.redaction import redacted_within
from stoker.core.values import Array, Batch
from stoker.previewing.sheet import Tile
from stoker.transforms.colour.normalize import Normalize


class Tiler:
    """Knows which columns to show: the first image or volume, the first mask, and the label, caption or path.

    Of each sort, one that a loader's `fields` name goes first.
    """

    def __init__(self, schema: Schema, steps: Sequence[Any], fields: Sequence[str] = ()) -> None:
        def first(names: Sequence[str]) -> str | None:
            return min(names, key=lambda name: name not in fields, default=None)

        usual = [name for name in ("label", "cls", "caption") if name in schema]
        # Whatever else the model is given, if it is one number or text.
        given = [name for name in fields if name in schema and schema[name].shape == () and name != "path"]
        self.picture = str(first(schema.named(Image, Volume)))
        self.mask = first(schema.named(Mask))
        self.label = first(usual + given) or ("path" if "path" in schema else None)
        self.columns = [name for name in (self.picture, self.mask, self.label) if name is not None]
        self._schema = schema
        self._normalizers = [s for s in steps if isinstance(s, Normalize) and self.picture in (s.columns or schema)]

    def tile(self, batch: Batch, slot: int) -> Tile:
        pixels, mask = batch[self.picture][slot], None if self.mask is None else batch[self.mask][slot]
        pixels = _channels_last(pixels)
        if mask is not None and mask.shape != pixels.shape[:-1]:
            raise DataError(
                f"row {batch['index'][slot]} has a picture of shape {pixels.shape[:-1]} and a mask of {mask.shape}."
            )
        if pixels.ndim == 4:
            # The slice with the most of the mask in it.
            depth = (mask != 0).sum(axis=(1, 2)).argmax() if mask is not None and mask.any() else len(pixels) // 2
            pixels, mask = pixels[depth], None if mask is None else mask[depth]
        return Tile(self._visible(pixels), "" if self.label is None else self.words(batch[self.label][slot]), mask)

    def words(self, label: Any) -> str:
        classes = self._schema[str(self.label)].classes
        if np.ndim(label) == 1 and np.asarray(label).dtype.kind == "f":
            likeliest = [place for place in np.argsort(-label, kind="stable")[:2].tolist() if label[place] > 0]
            return ", ".join(f"{label[place]:.2f} {_name(place, classes)}" for place in likeliest)
        return _name(label, classes) if isinstance(label, int | np.integer) else redacted_within(str(label))

    def legend(self, tiles: Sequence[Tile]) -> dict[int, str]:
        """The name of each class number that the masks hold, apart from 0."""
        classes = self._schema[self.mask].classes if self.mask else None
        found = {int(number) for tile in tiles if tile.mask is not None for number in np.unique(tile.mask)}
        return {number: f"mask {_name(number, classes)}" for number in sorted(found - {0})}

    def _visible(self, pixels: Array) -> Array:
        """uint8 RGB. Normalize is undone, and what does not lie in 0..1 is stretched over it."""
        if pixels.dtype != np.uint8:
            values = np.nan_to_num(pixels.astype(np.float32), posinf=0, neginf=0)
            for step in reversed(self._normalizers):
                values = values * np.asarray(step.std) + np.asarray(step.mean)
            low, high = values.min(), values.max()
            if low < -0.01 or high > 1.01:
                values = (values - low) / ((high - low) or 1)
            pixels = np.rint(255 * values.clip(0, 1)).astype(np.uint8)
        return pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., :1].repeat(3, axis=2)


def _channels_last(pixels: Array) -> Array:
    """The user's code may have laid an image out for torch, or left its one channel out."""
    if pixels.ndim == 2:
        return pixels[..., None]
    is_first = pixels.ndim == 3 and pixels.shape[0] in (1, 3) and pixels.shape[-1] > 4
    return np.moveaxis(pixels, 0, -1) if is_first else pixels


def _name(number: Any, classes: tuple[str, ...] | None) -> str:
    return classes[number] if classes and 0 <= number < len(classes) else str(number)
