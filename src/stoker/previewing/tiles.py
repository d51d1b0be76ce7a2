"""Samples as pictures that a person can look at."""

import zlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from stoker.columns.kinds import Image, Mask, Volume
from stoker.columns.objects.groups import Group, groups_of
from stoker.columns.objects.kinds import Boxes, Keypoints
from stoker.columns.objects.labels import label_column
from stoker.columns.objects.masks import ObjectMasks
from stoker.core.errors import DataError
from stoker.core.redaction import redacted_within
from stoker.core.values import Array, Batch
from stoker.dataset.dataset import Dataset
from stoker.previewing.fonts import is_legible
from stoker.previewing.objects import Drawn, colour_of
from stoker.previewing.sheet import Tile
from stoker.transforms.colour.normalize import Normalize


class Tiler:
    """Knows which columns to show: the images or the first volume, their objects, the first mask, and the label,
    caption or path.

    Where a loader's `fields` name some of a sort, those are shown.
    """

    def __init__(self, data: Dataset, fields: Sequence[str] = ()) -> None:
        schema = data.schema

        def chosen(names: Sequence[str]) -> list[str]:
            return [name for name in names if name in fields] or list(names)

        usual = [name for name in ("label", "cls", "caption") if name in schema]
        # Whatever else the model is given, if it is one number or text.
        given = [name for name in fields if name in schema and schema[name].shape == () and name != "path"]
        first, *others = chosen(schema.named(Image, Volume))
        images = schema.named(Image)
        self.pictures = [first, *(name for name in others if name in images and first in images)]
        self.mask = next(iter(chosen(schema.named(Mask))), None)
        self.label = next(iter(chosen(usual + given)), "path" if "path" in schema else None)
        self.groups = [group for group in groups_of(schema) if group.image in self.pictures]
        of_objects = [name for group in self.groups for name in _drawn_columns(group)]
        self.columns = [name for name in (*self.pictures, self.mask, self.label, *of_objects) if name is not None]
        self._schema, self._normalizers = schema, {name: _normalizers(data, name) for name in self.pictures}
        owner = self.mask and schema[self.mask].of
        self._masked = owner if owner in self.pictures else "image" if "image" in self.pictures else first

    def tiles(self, batch: Batch, slot: int) -> list[Tile]:
        """One for each of a sample's pictures, and for each view in a stack."""
        views: dict[str, tuple[str, Array]] = {}
        for name in self.pictures:
            pixels = batch[name][slot]
            is_stack = np.ndim(pixels) == 4 and not isinstance(self._schema[name], Volume)
            views |= (
                {f"{name} {n}": (name, view) for n, view in enumerate(pixels)} if is_stack else {name: (name, pixels)}
            )
        label = "" if self.label is None else self.words(batch[self.label][slot])
        labels = [label] if len(views) == 1 else [*views]
        if label and len(views) > 1:
            labels[0] += f": {label}"
        return [self._tile(batch, slot, *view)._replace(label=labels[n]) for n, view in enumerate(views.values())]

    def _tile(self, batch: Batch, slot: int, name: str, pixels: Array) -> Tile:
        pixels, mask = _channels_last(pixels), batch[self.mask][slot] if self.mask and name == self._masked else None
        if mask is not None and mask.shape != pixels.shape[:-1]:
            raise DataError(
                f"row {batch['index'][slot]} has a picture of shape {pixels.shape[:-1]} and a mask of {mask.shape}."
            )
        if pixels.ndim == 4:
            # The slice with the most of the mask in it.
            depth = (mask != 0).sum(axis=(1, 2)).argmax() if mask is not None and mask.any() else len(pixels) // 2
            pixels, mask = pixels[depth], None if mask is None else mask[depth]
        objects = [each for group in self.groups if group.image == name for each in _objects(group, batch, slot)]
        return Tile(self._visible(name, pixels), "", mask, objects)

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

    def _visible(self, name: str, pixels: Array) -> Array:
        """uint8 RGB. Normalize is undone, and what does not lie in 0..1 is stretched over it."""
        if pixels.dtype != np.uint8:
            values = np.nan_to_num(pixels.astype(np.float32), posinf=0, neginf=0)
            for step in reversed(self._normalizers[name]):
                values = values * np.asarray(step.std) + np.asarray(step.mean)
            low, high = values.min(), values.max()
            if low < -0.01 or high > 1.01:
                values = (values - low) / ((high - low) or 1)
            pixels = np.rint(255 * values.clip(0, 1)).astype(np.uint8)
        return pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., :1].repeat(3, axis=2)


def _normalizers(data: Dataset, name: str) -> list[Normalize]:
    """Views and looked-up pictures have their own. The user's code hides a column's past, and then any may be its."""
    own = [stage.step for stage in data.tree.past(name).steps if isinstance(stage.step, Normalize)]
    steps = data.tree.steps() if data.schema.stale else ()
    return own or [step for step in steps if isinstance(step, Normalize) and name in (step.columns or [name])]


def _drawn_columns(group: Group) -> list[str | None]:
    """Those of its labels, boxes, keypoints and masks."""
    sorts = (
        (name for name, kind in group.kinds.items() if isinstance(kind, s)) for s in (Boxes, Keypoints, ObjectMasks)
    )
    return [label_column(group), *(next(names, None) for names in sorts)]


def _objects(group: Group, batch: Batch, slot: int) -> Iterator[Drawn]:
    columns = _drawn_columns(group)
    group.checked(batch)
    classes = group.kinds[columns[0]].classes if columns[0] else None
    for number in range(len(batch[group.anchor][slot])):
        value, *placed = (np.asarray(batch[name][slot][number]) if name else None for name in columns)
        label = "" if value is None else value.tolist()
        if isinstance(label, int):
            # Where no font has a name's letters, the number tells the classes apart.
            name = _name(label, classes)
            yield Drawn(name if is_legible(name) else f"{label}: {name}", colour_of(label), *placed)
        else:
            yield Drawn(redacted_within(str(label)), colour_of(zlib.crc32(ascii(label).encode()) % 1000), *placed)


def _channels_last(pixels: Array) -> Array:
    """The user's code may have laid an image out for torch, or left its one channel out."""
    if pixels.ndim == 2:
        return pixels[..., None]
    is_first = pixels.ndim == 3 and pixels.shape[0] in (1, 3) and pixels.shape[-1] > 4
    return np.moveaxis(pixels, 0, -1) if is_first else pixels


def _name(number: Any, classes: tuple[str, ...] | None) -> str:
    return (classes[number] if classes and 0 <= number < len(classes) else "") or str(number)
