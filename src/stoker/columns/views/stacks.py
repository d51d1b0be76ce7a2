"""The kind of a column that stacks several views of each sample, and how later steps reach those."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from stoker.columns.action import Action, Step
from stoker.columns.deferred import Stacked
from stoker.columns.kinds import Image, Kind
from stoker.columns.pairs.kinds import Unrelated
from stoker.columns.running import Bound
from stoker.columns.schema import Schema
from stoker.columns.traits import traits_of
from stoker.core.errors import DataError
from stoker.core.keys import Keys, key_of, keys_at
from stoker.core.protocols import describe
from stoker.core.values import Batch


class View(Unrelated):
    """One view of an image. Later transforms draw anew for it."""


class _ByView:
    def channels_first(self, values: Any) -> Any:
        if not isinstance(values, np.ndarray):
            return [Image().channels_first(np.asarray(views)) for views in values]
        turned = Image().channels_first(values.reshape(-1, *values.shape[2:]))
        return turned.reshape(*values.shape[:2], *turned.shape[1:])


class ImageStack(_ByView, Image):
    """Views of one image, shaped (views, height, width, channels). Channels first puts those after the views."""

    def with_view(self, view: Kind) -> "ImageStack":
        return ImageStack((self.shape[0] if self.shape else None, *(view.shape or (None,) * 3)), view.dtype)

    @property
    def view(self) -> Image:
        return Image(self.shape and self.shape[1:], self.dtype)


def view_keys(name: str, places: Iterable[int], keys: Keys) -> Keys:
    """For each sample in turn, the key of each of these views."""
    return np.stack([keys_at(key_of("view", name, place), keys) for place in places], axis=1).ravel()


def bound_to(step: Step, schema: Schema) -> Action:
    """`step.bind`. A step for images gets each view of a stack as an image, with random draws of its own."""
    action = step.bind(schema)
    stacks = {
        name: kind
        for name, after in (action.writes or {}).items()
        if isinstance(after, ImageStack) and isinstance(kind := schema.get(name), ImageStack)
    }
    if not stacks or not (action.deferred or traits_of(step).code):
        return action
    if not (action.deferred and action.columnwise) or Bound("", action).asks_for_rows:
        raise DataError(
            f"{describe(step)} cannot act on {next(iter(stacks))!r}, which stacks several views. "
            "Put it in the chains of T.Views, or name other images in columns=."
        )
    for name, guides in (action.guides or {}).items():
        if owners := sorted(stacks.keys() & guides):
            raise DataError(f"{name!r} cannot follow {owners[0]!r}, which stacks several views. Give each view a name.")
    inner = step.bind(Schema({**schema, **{name: kind.view for name, kind in stacks.items()}}, schema))

    def run(batch: Batch, keys: Keys) -> Batch:
        others = {name: values for name, values in batch.items() if name not in stacks}
        made = inner.run(others, keys) if others else {}
        for name in stacks.keys() & batch.keys():
            views, count = (stack := Stacked.around(batch[name])).views, stack.count
            made[name] = Stacked(inner.run({name: views}, view_keys(name, range(count), keys))[name], count)
        return made

    writes = dict(inner.writes or {})
    writes |= {name: kind.with_view(writes[name]) for name, kind in stacks.items()}
    return replace(inner, run=run, writes=writes)
