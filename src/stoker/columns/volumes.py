"""Columns of volumes as opened `Voxels`, for work that needs a whole volume or serves several boxes from one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from stoker.columns.pending import Pending
from stoker.core.values import Array, Indices
from stoker.kernels.pictures import Decoded, InMemory, unwrapped
from stoker.kernels.volumes.voxels import Box, Held, Opened, VolumeSource, Voxels


def voxels_at(column: Pending, slot: int) -> Voxels:
    """Open one sample. Its voxels are copied only if changes are queued on it."""
    own = column if len(column) == 1 else Pending.around(column.take(np.array([slot])), column.is_mask, 3)
    (part,) = own.parts
    if not (part.moves or part.tone or own.edits):
        source, rows = unwrapped(part.pictures, np.zeros(1, np.int64))
        if isinstance(source, VolumeSource):
            return source.open(int(rows[0]))
        if isinstance(source, InMemory):
            ((_, group),) = source.groups(rows)
            assert isinstance(group, Decoded)
            return Held(group.arrays[0]) if source.check is None else _Mapped(group.arrays[0], source.check)
    array = own.realize()[0]
    return Held(array[..., None] if column.is_mask else array)


def opened_in(values: Any) -> Opened | None:
    """The volumes of a column that is nothing but opened ones."""
    if not isinstance(values, Pending) or len(values.parts) > 1 or values.edits:
        return None
    (part,) = values.parts
    return part.pictures if isinstance(part.pictures, Opened) and not (part.moves or part.tone) else None


def derived(column: Pending, change: Callable[[Voxels, int], Voxels], sizes: Array | None = None) -> Pending:
    """The column with `change(voxels, slot)` made of each sample as it is opened. `sizes` are the new ones, if any."""
    return Pending.of(_Derived(column, change, sizes), len(column), column.is_mask, 3)


@dataclass(frozen=True, eq=False)
class _Derived(VolumeSource):
    #: The column that they are made from, by the name under which `Pending` counts its memory.
    items: Pending
    change: Callable[[Voxels, int], Voxels]
    new_sizes: Array | None

    def open(self, row: int) -> Voxels:
        return self.change(voxels_at(self.items, row), row)

    def sizes(self, rows: Indices) -> Array:
        if self.new_sizes is not None:
            return self.new_sizes.T[rows]
        return np.asarray(self.items.take(rows).sizes().T)


class _Mapped(Voxels):
    """A view of a memory map, which counts only if `check` finds afterwards that it has held still."""

    def __init__(self, array: Array, check: Callable[[], object]) -> None:
        super().__init__(array.shape[:3], array.shape[3], array.dtype)
        self._array, self._check = array, check

    def _read(self, box: Box) -> Array:
        voxels = self._array[box].copy()
        self._check()
        return voxels
