"""The kind of instance masks."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from stoker.columns.objects.kinds import Objects
from stoker.columns.objects.outlines import Outlines
from stoker.columns.records import Record, as_batch
from stoker.core.values import Array


@dataclass(frozen=True, repr=False)
class ObjectMasks(Objects):
    """A mask for each object, uint8 (objects, height, width), which is 1 on the object and 0 elsewhere.

    Polygons and run lengths are drawn only when a batch wants them, and straight at the final size.

    Args:
        of: The image column, or the boxes of the same objects where the image has several columns of boxes.
        shape, dtype, classes: As in `Kind`.
    """

    of: str | None = field(default="image", kw_only=True)

    def follow(self, value: Any, record: Record) -> Any:
        return self.follow_batch([value], as_batch(record)).realize()[0]

    def follow_batch(self, values: Any, record: Record) -> Any:
        return Outlines.around(values).then(record)

    def _counts(self, values: Any) -> list[int]:
        return values.counts() if isinstance(values, Outlines) else super()._counts(values)

    def _left(self, values: Any) -> Array:
        return Outlines.around(values).visible()

    def _kept(self, values: Any, keep: Sequence[Array]) -> Any:
        return values.kept(keep) if isinstance(values, Outlines) else super()._kept(values, keep)
