"""A volume's `spacing`, which changes when its voxels are resampled."""

from typing import Any

import numpy as np

from stoker.columns.belonging import axes_of
from stoker.columns.kinds import Kind, Volume
from stoker.columns.records import Record, Resize, Warp
from stoker.columns.schema import Schema
from stoker.core.values import Array

SPACING = "spacing"


class Spacing(Kind):
    """A voxel's (depth, height, width)."""

    def follow(self, value: Any, record: Record) -> Array:
        spacing = np.array(value, np.float64)
        if isinstance(record, Resize):
            spacing[-len(record.size) :] *= record.before / record.size
        elif isinstance(record, Warp) and record.chosen:
            # How far one step along each new axis goes in the scan.
            spacing[:0:-1] = np.hypot(spacing[2] * record.matrix[0, :2], spacing[1] * record.matrix[1, :2])
        return spacing.astype(spacing_type(np.asarray(value).dtype.name))


def spaced_volume(schema: Schema) -> str | None:
    """The column whose voxels `spacing` measures: `volume`, or else the first volume, or else the first mask."""
    if SPACING not in schema or schema[SPACING].shape != (3,):
        return None
    axes = axes_of(schema)
    return next((name for name in ("volume", *schema.named(Volume), *schema) if axes.get(name) == 3), None)


def spacing_type(dtype: str | None) -> str:
    return "float32" if dtype == "float32" else "float64"
