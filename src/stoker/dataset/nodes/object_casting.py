"""Declaring that a column holds boxes, keypoints, masks or other values of objects."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from stoker.columns.action import Action
from stoker.columns.kinds import Kind, Mask
from stoker.columns.objects.conforming import conformed, corners, in_flat, items_of, point_shape
from stoker.columns.objects.flat import flattened, samples_of, split
from stoker.columns.objects.groups import image_of, with_owner
from stoker.columns.objects.kinds import IN_LISTS, Boxes, Keypoints, Objects, PerObject, is_in_pipeline_form
from stoker.columns.pending import Pending
from stoker.columns.schema import Schema
from stoker.core.errors import DataError, Refusal
from stoker.core.keys import Keys
from stoker.core.values import Batch, is_missing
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
        image = None
        if not isinstance(kind, PerObject) and (self.needs_sizes or type(old) is not type(kind)):
            with suppress(*(() if self.needs_sizes else (DataError,))):
                image = image_of(name, Schema({**schema, name: kind}))
        if isinstance(kind, PerObject):
            plain = Declare(name, Kind(None, kind.dtype, classes=kind.classes))
            run = partial(self._values, kind, plain, bool(self.kind.classes) and (self.regrouped or not old.classes))
        else:
            run = partial(self._placed, known.shape, image)
        guides = {name: (image,)} if image else None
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

    def _values(self, kind: Objects, plain: Declare, numbers_classes: bool, batch: Batch, keys: Keys) -> Batch:
        values = batch[self.column]
        if numbers_classes:
            # A table may give an image without objects one row of blanks.
            values = [[] if len(cell) == 1 and is_missing(cell[0]) else cell for cell in map(items_of, values)]
        values = conformed(self.column, replace(kind, dtype=None) if numbers_classes else kind, values)

        def converted(objects: Any) -> Any:
            if not len(objects):
                return objects if kind.dtype in IN_LISTS else np.asarray(objects, kind.dtype)
            return plain.converted(objects, numbers_classes)

        return {self.column: in_flat(values, converted) if kind.dtype not in (None, "object") else values}

    def _placed(self, stored: Any, image: str | None, batch: Batch, keys: Keys) -> Batch:
        kind, values = self.kind, conformed(self.column, self.kind, batch[self.column], stored)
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
