"""Dropping objects whose boxes are of no use."""

from dataclasses import dataclass
from typing import Any

from stoker.columns.action import Action
from stoker.columns.objects.flat import flattened, samples_of
from stoker.columns.schema import Schema
from stoker.core.arguments import settle
from stoker.core.keys import Keys
from stoker.core.protocols import describe
from stoker.core.values import Array, Batch
from stoker.transforms.detection.boxed import boxed_groups, sizes_in
from stoker.transforms.geometry.moving import Moving
from stoker.transforms.ranges import finite


@dataclass(frozen=True)
class SanitizeBoundingBoxes:
    """Drop the objects whose box is too small or sticks out of its image, from all their columns.

    Geometric transforms already clip boxes and drop those that have nothing left, so it is for the slivers that remain.

    Args:
        min_size: The least width and height of a box, in pixels.
        min_area: Its least area.
        labels_getter: Accepted as in torchvision, and not used. The columns' kinds tell which belong together.
    """

    min_size: float = 1.0
    min_area: float = 1.0
    labels_getter: Any = "default"

    def __post_init__(self) -> None:
        for name in ("min_size", "min_area"):
            (least,) = finite(name, getattr(self, name), "a number of at least 1", 1)
            if least < 1:
                raise ValueError(f"{name} must be a number of at least 1; got {least:g}.")
            settle(self, **{name: least})
        settle(self, labels_getter="default")

    def bind(self, schema: Schema) -> Action:
        groups = boxed_groups(self, schema).values()

        def run(batch: Batch, keys: Keys) -> Batch:
            kept: Batch = {}
            for group in groups:
                if group.anchor in batch:
                    valid = self._valid(batch[group.anchor], sizes_in(batch[group.image]))
                    kept |= group.kept(group.checked(batch), valid)
            return kept

        guides = {name: (group.image, group.anchor) for group in groups for name in group.kinds}
        kinds = Moving(describe(self), schema, [group.image for group in groups]).kinds_after(2, lambda size: size)
        writes = {name: kinds[name] for name in guides}
        return Action(run, tuple(writes), writes, columnwise=True, deferred=True, guides=guides, cheap=True)

    def _valid(self, values: Any, sizes: Array) -> Any:
        boxes, counts = flattened(values)
        sides = boxes[:, 2:] - boxes[:, :2]
        fits = (sides >= self.min_size) & (boxes[:, :2] >= 0) & (boxes[:, 2:] <= sizes[::-1].T[samples_of(counts)])
        return fits.all(axis=1) & (sides[:, 0] * sides[:, 1] >= self.min_area)
