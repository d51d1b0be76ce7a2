"""Resampling volumes to a spacing."""

from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np

from stoker.columns import records
from stoker.columns.action import Action
from stoker.columns.belonging import axes_of, followers_of
from stoker.columns.kinds import Mask
from stoker.columns.schema import Schema
from stoker.columns.traits import Traits
from stoker.columns.volumes import derived
from stoker.core.arguments import one_of, settle
from stoker.core.errors import DataError, Refusal
from stoker.core.keys import Keys
from stoker.core.values import Array, Batch, stacked
from stoker.kernels.volumes.resampling import Resampled
from stoker.kernels.volumes.voxels import Voxels
from stoker.transforms.geometry.alignment import SizeCheck, check_movable
from stoker.transforms.geometry.moving import Moving
from stoker.transforms.geometry.spacing import SPACING, spaced_volume, spacing_type
from stoker.transforms.ranges import finite

_MOST_VOXELS = 1 << 32


@dataclass(frozen=True, eq=False)
class Respace(records.Resize):
    """A resize in which a new voxel is exactly `steps` old ones long, so the far edge may move by half a voxel."""

    steps: Array

    def _moved(self, places: Array) -> Array:
        return places / self.steps

    def _scaled(self, ratios: Array) -> dict[str, Any]:
        size = super()._scaled(ratios)["size"]
        return {"size": size, "steps": self.steps * (ratios * self.size / size)}


@dataclass(frozen=True)
class Resample:
    """Give volumes and their masks this voxel spacing, which the column `spacing` then holds.

    The new grid begins at the same corner, and has the whole number of voxels that comes nearest to the same extent.
    Nothing is smoothed first. A crop after it is all that gets interpolated.

    Args:
        spacing: Millimetres, as one number or (depth, height, width). That is the order of `spacing`, and the reverse
            of nibabel's. None leaves an axis as it is.
        interpolation: "linear" or "nearest". Masks always take the nearest value.

    >>> import stoker
    >>> scans = stoker.from_arrays(volume=np.zeros((1, 10, 64, 64, 1)), spacing=[[3, 0.5, 0.5]])
    >>> sample = scans.cast(volume=stoker.Volume()).transform(Resample((1.5, 1, 1)))[0]
    >>> sample["volume"].shape, sample["spacing"].tolist()
    ((20, 32, 32, 1), [1.5, 1.0, 1.0])
    """

    spacing: Any
    interpolation: str = "linear"

    def __post_init__(self) -> None:
        wanted = "millimetres above zero: one number, or (depth, height, width)"
        given = list(self.spacing) if np.ndim(self.spacing) else [self.spacing] * 3
        sides = tuple(None if side is None else finite("spacing", side, wanted, 1)[0] for side in given)
        if len(sides) != 3 or min((side for side in sides if side is not None), default=0) <= 0:
            raise ValueError(f"spacing must be {wanted}; got {self.spacing!r}.")
        one_of("interpolation", self.interpolation, ("linear", "nearest"))
        settle(self, spacing=sides)

    def bind(self, schema: Schema) -> Action:
        check_movable(self, schema)
        axes, spaced = axes_of(schema), spaced_volume(schema)
        if spaced is None:
            raise DataError(
                f"Resample needs a volume and its `spacing`, in millimetres along (depth, height, width), but the "
                f"columns are {schema}. read_nifti and read_dicom(series=True) give both. For other data, use "
                "cast(volume=stoker.Volume(), spacing=stoker.Plain((3,))). with_columns(spacing=...) adds that column."
            )
        names = [name for name in axes if axes[name] == 3]
        moving, owners = Moving("Resample", schema, names, respaces=True), followers_of(schema, names)
        if spaced in owners:
            raise DataError(f"`spacing` is that of {spaced!r}, which belongs to {owners[spaced]!r}. Swap their of=.")
        writes = moving.kinds_after(3, lambda size: (None,) * 3)
        dtype = spacing_type(schema[SPACING].dtype)

        def run(batch: Batch, keys: Keys) -> Batch:
            old = np.array(batch[SPACING], dtype)
            new = np.where([side is None for side in self.spacing], old, np.array(self.spacing, dtype))
            columns = {name: moving.deferred(name, batch) for name in names if name in batch}
            if not columns:
                self._steps(old, new)
                return {SPACING: new}
            record, check = self._record(columns[spaced].sizes(), self._steps(old, new)), SizeCheck(equal=True)

            def record_of(name: str) -> Respace:
                # A closure that called itself would keep the volumes alive until the next garbage collection.
                line = [name]
                while line[0] in owners:
                    line.insert(0, owners[line[0]])
                sizes = record.before if line[0] == spaced else columns[line[0]].sizes()
                check.add(isinstance(schema[line[0]], Mask), sizes, np.arange(len(old)))
                return reduce(Respace.scaled, (columns[follower].sizes() for follower in line[1:]), record)

            made: Batch = {SPACING: new}
            for name, column in columns.items():
                own, linear = record_of(name), self.interpolation == "linear" and not column.is_mask
                made[name] = derived(column, partial(_resampled, own, linear), own.size)
            for name in owners.keys() & batch.keys() - columns.keys():
                values = schema[name].follow_batch(batch[name], record_of(owners[name]))
                was_stacked = isinstance(batch[name], np.ndarray) and isinstance(values, list)
                made[name] = stacked(values, f"column {name!r}") if was_stacked else values
            return made

        guides = {name: (owners[name],) if name in owners else (spaced, SPACING) for name in writes if name != SPACING}
        return Action(run, tuple(writes), writes, columnwise=True, deferred=True, guides=guides)

    @property
    def __traits__(self) -> Traits:
        return Traits(shrinks=True)

    def _steps(self, old: Array, new: Array) -> Array:
        kept = np.array([side is None for side in self.spacing])
        if (unknown := ~(kept | (np.isfinite(old) & (old > 0)))).any():
            raise Refusal(
                f"its spacing is {tuple(old[unknown.any(axis=1)][0].tolist())}, so the size of its voxels is unknown. "
                "Give it with with_columns(spacing=...), or leave that axis alone, as in Resample((None, 1, 1))."
            )
        steps = np.divide(new, old, out=np.ones(old.shape), where=~kept, dtype=np.float64)
        # A header's float32 is seldom the very number that was meant.
        return np.where(abs(steps - 1) < 1e-6, 1, steps).T

    def _record(self, sizes: Array, steps: Array) -> Respace:
        after = np.maximum(np.rint(sizes / steps), 1)
        if (most := after.prod(axis=0).max()) > _MOST_VOXELS:
            raise Refusal(f"it would have {most:,.0f} voxels. Are its spacing and {self.spacing} both in millimetres?")
        return Respace(sizes, after.astype(np.int64), self.interpolation.replace("linear", "bilinear"), steps)


def _resampled(record: Respace, linear: bool, voxels: Voxels, slot: int) -> Voxels:
    if list(voxels.shape) != record.before[:, slot].tolist():
        raise DataError("its voxels have another size than its header gave. Has the file just been replaced?")
    steps = record.steps[:, slot].tolist()
    return voxels if steps == [1, 1, 1] else Resampled(voxels, record.size[:, slot].tolist(), steps, linear)
