"""What the steps that look at boxes share."""

from typing import Any

import numpy as np

from stoker.columns.deferred import Deferred
from stoker.columns.objects.groups import Group, groups_of
from stoker.columns.objects.kinds import Boxes
from stoker.columns.pending import Pending
from stoker.columns.schema import Schema
from stoker.core.errors import DataError
from stoker.core.protocols import describe
from stoker.core.values import Array


def boxed_groups(step: object, schema: Schema) -> dict[str, Group]:
    """The sets of objects that have boxes, by the column of those. There is at least one."""
    groups = {group.anchor: group for group in groups_of(schema) if isinstance(schema[group.anchor], Boxes)}
    if not groups:
        raise DataError(
            f"{describe(step)} needs boxes, but the columns are {schema}. "
            "Declare them with data.cast(boxes=stoker.Boxes())."
        )
    return groups


def sizes_in(images: Any) -> Array:
    """The heights and widths of a column of images or masks, shaped (2, samples). Nothing is decoded for them."""
    return np.asarray((images if isinstance(images, Deferred) else Pending.around(images)).sizes())
