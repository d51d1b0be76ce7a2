"""Declaring that a column holds boxes, keypoints, masks or other values of objects."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from stoker.columns.action import Action
from stoker.columns.kinds import Kind, Mask
from stoker.columns.objects.conforming import conformed, corners, items_of, point_shape
from stoker.columns.objects.flat import flattened, samples_of, split
from stoker.columns.objects.groups import Group, anchor_of, image_of, with_owner
from stoker.columns.objects.kinds import IN_LISTS, Boxes, Keypoints, Objects, PerObject, is_in_pipeline_form
from stoker.columns.pending import Pending
from stoker.columns.schema import Schema
from stoker.core.errors import DataError, Refusal
from stoker.core.keys import Keys
from stoker.core.values import Array, Batch, is_missing
from stoker.dataset.nodes.casting import Declare
from stoker.dataset.nodes.leaf import Leaf
from stoker.dataset.nodes.node import Node
from stoker.dataset.nodes.stepped import Stepped
from stoker.dataset.sources.turned_objects import upright

#: Shares of a size may stick out of the image, but not as far as pixels would.
_LARGEST_SHARE = 2


class DeclareObjects(Declare):
    """Brings the values to the form that the kind has in a pipeline, which is what the schema then says."""

    kind: Objects

    @property
    def needs_sizes(self) -> bool:
        return isinstance(self.kind, Boxes) and self.kind.normalized

    def only_names_the_kind(self, old: Kind) -> bool:
        return False

    def bind(self, schema: Schema) -> Action:
        name, old = self.column, schema.kind(self.column)
        known = Kind() if schema.stale else old
        kind = with_owner(name, self._kind_after(old, known), schema)
        # What a new column is laid on or counted against. That may be cast later.
        guide, find = None, anchor_of if isinstance(kind, PerObject) else image_of
        if self.needs_sizes or type(old) is not type(kind):
            with suppress(*(() if self.needs_sizes else (DataError,))):
                guide = find(name, Schema({**schema, name: kind}))
        if isinstance(kind, PerObject):
            plain = Declare(name, Kind(None, kind.dtype, classes=kind.classes))
            numbers_classes = bool(self.kind.classes) and (self.regrouped or not old.classes)
            group = Group("", guide, {guide: schema[guide], name: kind}) if guide else None  # type: ignore[dict-item]
            run = partial(self._values, kind, plain, numbers_classes, group)
        else:
            run = partial(self._placed, known.shape, guide)
        guides = {name: (guide,)} if guide else None
        return Action(run, (name,), {name: kind}, deferred=True, guides=guides, cheap=True)

    def _kind_after(self, old: Kind, known: Kind) -> Objects:
        new = self.kind
        self.check_classes(replace(old, classes=None) if self.regrouped else old)
        if type(old) is type(new) and new.of == type(new)().of:
            new = replace(new, of=old.of)
        if isinstance(new, Boxes):
            if isinstance(known, Boxes) and is_in_pipeline_form(known) and not is_in_pipeline_form(new):
                raise Refusal(
                    f"column {self.column!r} already holds Boxes, which are always xyxy in pixels. A format says how "
                    "the column was stored, and not what it becomes. To deliver another, use stoker.Detection."
                )
            return replace(new, format="xyxy", normalized=False, shape=(None, 4), dtype="float32")
        if isinstance(new, Keypoints):
            each = point_shape(self.column, None, new.shape, known.shape)
            pairs = getattr(old, "flip_pairs", None) if new.flip_pairs is None else new.flip_pairs
            return replace(new, shape=(None, each and each[0], 3), dtype="float32", flip_pairs=pairs)
        if not isinstance(new, PerObject):
            return replace(new, shape=(None, None, None), dtype="uint8")
        is_text = known.dtype in ("str", "bytes") and known.shape == ()
        shape = new.shape or (None if is_text else known.shape if known.shape != () else (None,))
        # One cell's text may be a list of numbers.
        dtype = new.dtype or ("int64" if new.classes else None if is_text else known.dtype)
        return replace(new, shape=shape and (None, *shape[1:]), dtype=dtype, classes=new.classes or old.classes)

    def _values(
        self, kind: Objects, plain: Declare, numbers_classes: bool, group: Group | None, batch: Batch, keys: Keys
    ) -> Batch:
        values = list(map(items_of, batch[self.column]))
        # A table may have rows for an image without objects. They are blank, or say "no finding" beside blank boxes.
        if group and group.anchor in batch:
            values = [cell if count else cell[:0] for cell, count in zip(values, group.counts(batch), strict=True)]
            group.checked({**batch, self.column: values})
        elif numbers_classes:
            values = [[] if len(cell) == 1 and is_missing(cell[0]) else cell for cell in values]
        values = conformed(self.column, replace(kind, dtype=None) if numbers_classes else kind, values)
        if kind.dtype in (None, "object"):
            return {self.column: values}
        objects: Any = flattened(values)[0] if set(map(type, values)) == {np.ndarray} else list(chain(*values))
        if len(objects):
            objects = plain.converted(objects, numbers_classes)
        elif kind.dtype not in IN_LISTS:
            objects = np.asarray(objects, kind.dtype)
        return {self.column: split(objects, list(map(len, values)))}

    def _placed(self, stored: Any, image: str | None, batch: Batch, keys: Keys) -> Batch:
        kind, values = self.kind, conformed(self.column, self.kind, batch[self.column], stored)
        if image and not self.needs_sizes and isinstance(kind, Boxes | Keypoints):
            _check_in_pixels(self.column, values)
        if isinstance(kind, Boxes):
            boxes, counts = flattened(values)
            made = corners(self.column, boxes.astype(np.float64), kind.format)
            if kind.normalized:
                if made.max(initial=0) > _LARGEST_SHARE:
                    raise Refusal(
                        f"column {self.column!r} holds {boxes.max():g}, which is no share of an image's size. "
                        "For pixels, leave out normalized=True."
                    )
                made *= Pending.around(batch[str(image)]).sizes()[[1, 0, 1, 0]].T[samples_of(counts)]
            values = split(made.astype(np.float32), counts)
        return {self.column: upright(self.column, kind, values, batch.get(image or ""))}


def _check_in_pixels(name: str, values: list[Array]) -> None:
    """Refuse an image whose objects all lie within its first pixel. Whole numbers may stand for no object there."""
    objects, counts = flattened(values)
    places = objects if objects.ndim == 2 else objects[..., :2].max(axis=1, initial=0)
    if (places.max(axis=1) <= 1).any():
        for own in split(places, counts):
            if (own <= 1).all() and (own % 1).any():
                advice = "Pass normalized=True" if objects.ndim == 2 else "Multiply them by its size in a map"
                raise Refusal(f"column {name!r} has no value above 1, so it holds shares of the image. {advice}.")


def declaration(name: str, kind: Kind, regrouped: bool = False) -> Declare:
    return (DeclareObjects if isinstance(kind, Objects) else Declare)(name, kind, regrouped)


def owners_first(kinds: Mapping[str, Kind]) -> list[tuple[str, Kind]]:
    """Masks and objects are laid on their image, and labels belong to objects, so those are declared first."""
    return sorted(kinds.items(), key=lambda item: isinstance(item[1], Mask | Objects) + isinstance(item[1], PerObject))


def with_objects_cast(leaf: Leaf) -> Node:
    """A source of the user's may give its objects in any form that `cast` takes."""
    node: Node = leaf
    for name, kind in () if type(leaf.source).__module__.startswith("stoker.") else owners_first(leaf.schema):
        if isinstance(kind, Objects):
            node = Stepped(node, declaration(name, kind))
    return node
