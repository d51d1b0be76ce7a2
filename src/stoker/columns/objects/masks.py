"""The kind of instance masks."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stoker.columns.objects.flat import samples_of
from stoker.columns.objects.kinds import Objects
from stoker.columns.pending import Pending
from stoker.columns.records import Record
from stoker.core import work
from stoker.core.values import Array


@dataclass(frozen=True, repr=False)
class ObjectMasks(Objects):
    """A mask for each object, uint8 (objects, height, width), which is 1 on the object and 0 elsewhere.

    Args:
        of: The image column, or the boxes of the same objects where the image has several columns of boxes.
        shape, dtype, classes: As in `Kind`.
    """

    of: str | None = field(default="image", kw_only=True)

    def follow_batch(self, values: Any, record: Record) -> Any:
        counts, masks = self._counts(values), [mask for value in values for mask in value]
        own = record.take(samples_of(counts))
        moved = iter(Pending.around(masks, True).then(own, work.current().stage).realize() if masks else ())
        return [
            np.array([next(moved) for _ in range(count)], np.uint8).reshape(count, *size)
            for count, size in zip(counts, record.after.T.tolist(), strict=True)
        ]

    def _left(self, values: Any) -> Array:
        return np.concatenate([value.any(axis=(1, 2)) for value in values])
