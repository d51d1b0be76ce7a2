"""Handing a step's records to the columns that it moves, and to those that belong to them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from stoker.columns.belonging import axes_of, followers_of
from stoker.columns.deferred import Draw
from stoker.columns.kinds import Kind, Mask, Raster
from stoker.columns.objects.groups import groups_of
from stoker.columns.objects.kinds import Boxes, Keypoints, Objects
from stoker.columns.objects.masks import ObjectMasks
from stoker.columns.pairs.grid import after_step, grid_of, on_grid, scaled
from stoker.columns.pairs.kinds import Paired
from stoker.columns.pending import Pending
from stoker.columns.records import Record
from stoker.columns.schema import Schema
from stoker.core.errors import DataError
from stoker.core.values import Array, Batch, Indices, stacked
from stoker.transforms.geometry.spacing import SPACING, Spacing, spaced_volume, spacing_type
from stoker.transforms.kinds import Unmovable

Size = tuple[int | None, ...]


class Moving:
    """The columns of one geometric step. Each of `leaders` draws from its own sizes, and the rest follow one.

    Args:
        step: Its name.
        schema: The columns before it.
        names: The images, volumes and masks that it was asked to move.
        respaces: Whether a volume's `spacing` follows.
        alone: The step keeps the whole area, so pairs that are not among the `names` stay as they are.
    """

    def __init__(
        self, step: str, schema: Schema, names: Sequence[str], respaces: bool = False, alone: bool = False
    ) -> None:
        self._step, self._schema, self._kinds = step, schema, dict(schema)
        self._axes, self._owners = axes_of(schema), followers_of(schema, names)
        for name in self._owners.keys() & schema.named(Unmovable):
            raise DataError(
                f"{step} would move {self._owners[name]!r} and leave {name!r} behind, which was made from a column "
                f"that follows it. Put {step} before the transform that made {name!r}, or declare its kind with cast."
            )
        self._names, self._respaces = names, respaces
        left = [name for name in schema.named(Paired) if alone and name not in names]
        self._still = {name: followers_of(schema, [name]) for name in left}
        self.leaders = tuple(name for name in names if name not in self._owners)
        self._grids = {name: grid for name in self.leaders if (grid := grid_of(schema, name)) > 1}
        if respaces and (spaced := spaced_volume(schema)) in (*self.leaders, *self._owners):
            self._owners[SPACING], self._kinds[SPACING] = str(spaced), Spacing()
        #: For each follower, the column whose sizes it needs. The runner adds that one's guide in turn.
        self.guides: dict[str, tuple[str, ...]] = {name: (owner,) for name, owner in self._owners.items()}
        #: The sets of objects in the images that are moved, by their anchors.
        self.groups = {group.anchor: group for group in groups_of(schema) if group.anchor in self._owners}
        for anchor, group in self.groups.items():
            self.guides |= {name: (group.image, anchor) for name in group.kinds if name != anchor}

    def kinds_after(self, axes: int, size_after: Callable[[Size], Size]) -> dict[str, Kind]:
        """What the step writes, given how it changes the last `axes` of a leader's size."""
        kinds: dict[str, Kind] = {}
        for name in (*self.leaders, *self._owners):
            kind = self._schema[name]
            if isinstance(kind, Raster):
                last = self._axes[name]
                shape = kind.shape or (None,) * (last if isinstance(kind, Mask) else last + 1)
                size = size_after(shape[last - axes : last]) if name in self.leaders else (None,) * axes
                kinds[name] = replace(kind, shape=(*shape[: last - axes], *size, *shape[last:]))
                if isinstance(own := kind if name in self._still else kinds[name], Paired):
                    if name in self._still or name in self.leaders:
                        own = replace(own, coarser=1, scale=0)
                    kinds[name] = after_step(self._step, name, own, size_after((None,) * axes), self._respaces)
            elif isinstance(kind, Objects):
                each = (None,) * 3 if isinstance(kind, ObjectMasks) else kind.shape and (None, *kind.shape[1:])
                is_placed = isinstance(kind, Boxes | Keypoints)
                kinds[name] = replace(kind, shape=each, dtype="float32" if is_placed else kind.dtype)
            elif isinstance(self._kinds[name], Spacing):
                kinds[name] = replace(kind, dtype=spacing_type(kind.dtype))
            else:
                # Its own code may drop or add values, and whole numbers become fractions.
                kinds[name] = replace(kind, shape=None, dtype=None)
        return kinds

    def deferred(self, name: str, batch: Batch) -> Pending:
        return Pending.around(batch[name], isinstance(self._kinds[name], Mask), self._axes[name])

    def moved(self, name: str, batch: Batch, draw: Draw) -> Batch:
        """One column of pixels with the records of `draw`, and those of the batch that follow it."""
        column, is_named = self.deferred(name, batch), name in self._names
        if name in self._grids:
            draw = partial(on_grid, draw, self._grids[name])
        followers = self._owners and [each for each, owner in self._owners.items() if owner == name and each in batch]
        if not followers:
            return {name: column.then(draw if is_named else partial(_records, draw), self._step)}
        changes = list(draw(column.sizes(), np.arange(len(column))))
        records = [change for change in changes if isinstance(change, Record)]
        for change in changes if is_named else records:
            column = column.then(change, self._step)
        moved: Batch = {name: column}
        for follower in followers:
            if follower in self._still:
                moved |= {each: batch[each] for each in (follower, *self._still[follower]) if each in batch}
                continue
            if follower in self._axes:
                own = partial(scaled, changes, follower, self._kinds[follower], name)
                moved.update(self.moved(follower, batch, own))
                continue
            if isinstance(self._kinds[follower], Objects):
                moved.update(self.groups[follower].moved(batch, records) if follower in self.groups else {})
                continue
            values = batch[follower]
            for record in records:
                values = self._kinds[follower].follow_batch(values, record)
            was_stacked = isinstance(batch[follower], np.ndarray) and isinstance(values, list)
            moved[follower] = stacked(values, f"column {follower!r}") if was_stacked else values
        return moved


def _records(draw: Draw, sizes: Array, slots: Indices) -> list[Record]:
    """An image that only follows one that the step was given keeps its colours."""
    return [change for change in draw(sizes, slots) if isinstance(change, Record)]
