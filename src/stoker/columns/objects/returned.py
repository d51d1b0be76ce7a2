"""Holding what a `map` returns to the kinds of objects."""

from contextlib import suppress

import numpy as np

from stoker.columns.objects.conforming import conformed
from stoker.columns.objects.groups import image_of
from stoker.columns.objects.kinds import Keypoints, Objects, PerObject
from stoker.columns.schema import Schema
from stoker.core.errors import DataError, Refusal
from stoker.core.values import Batch


def with_objects_in_form(schema: Schema, given: Batch, made: Batch) -> Batch:
    """The columns that a function has `made`, with lists and tensors as arrays, and `[]` as no objects."""
    for name, kind in schema.items():
        if not isinstance(kind, Objects):
            continue
        if name in made:
            try:
                # Points without their visibility may be in a model's own units.
                if isinstance(kind, Keypoints) and any(np.shape(cell)[-1:] == (2,) for cell in made[name]):
                    raise Refusal(f"column {name!r} has lost the visibility of its points.")
                made[name] = conformed(name, kind, made[name])
            except Refusal as error:
                raise Refusal(f"{error} Return values of another form under another name.") from None
        elif not isinstance(kind, PerObject) and (image := _resized(name, schema, given, made)):
            raise Refusal(
                f"the function changes the size of {image!r}, and leaves {name!r} as it was. Return that column too, "
                "or use stoker's transforms or T.Wrap, which move it."
            )
    return made


def _resized(name: str, schema: Schema, given: Batch, made: Batch) -> str | None:
    """A column's image, if it has another height or width now. Its channels may have moved to the front."""
    with suppress(DataError):
        if (image := image_of(name, schema)) in given and image in made:
            for old, new in zip(map(np.shape, given[image]), map(np.shape, made[image]), strict=False):
                if len(new) > 1 and not {old[:2], old[1:]} & {new[:2], new[-2:]}:
                    return image
    return None
