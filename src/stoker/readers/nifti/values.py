"""From a file's stored values to a volume or to class numbers, for only the box that is read."""

from collections.abc import Sequence

import numpy as np

from stoker.core import work
from stoker.core.conversion import converted
from stoker.core.errors import Refusal
from stoker.core.extras import require
from stoker.core.values import Array
from stoker.kernels.volumes.voxels import Box, Held, Voxels, slabs
from stoker.readers.nifti.files import blaming
from stoker.readers.nifti.grid import Grid

# A mask that was once saved with a scale factor comes back a little off its whole numbers.
_NEARLY_WHOLE = 0.05
_NEARLY_ZERO = 1e-3


def values_of(grid: Grid, stored: Voxels, is_mask: bool) -> Voxels:
    """float32 as the header scales them, or a mask's int32."""
    values = _Values(grid, stored, is_mask)
    # Fractions anywhere show that it is no mask, even where a patch has none.
    return Held(values.whole(), values.dtype) if is_mask and not values.is_as_stored else values


class _Values(Voxels):
    def __init__(self, grid: Grid, stored: Voxels, is_mask: bool) -> None:
        super().__init__(stored.shape, stored.channels, np.int32 if is_mask else np.float32)
        self._grid, self._stored, self._is_mask = grid, stored, is_mask
        self.is_as_stored = (grid.slope, grid.inter) == (1, 0) and np.can_cast(stored.dtype, self.dtype)

    def _read(self, box: Box) -> Array:
        stored, grid = self._stored.read(box), self._grid
        work.enter("decode")
        if self.is_as_stored:
            return stored.astype(stored.dtype.newbyteorder("="), copy=False)
        is_shift = grid.slope == 1 and float(grid.inter).is_integer() and abs(grid.inter) < 1 << 23
        if is_shift and not self._is_mask and stored.dtype.kind in "iu" and stored.itemsize <= 2:
            # As in CT. float32 holds every such sum.
            return np.add(stored, np.float32(grid.inter), dtype=np.float32)
        scaled = require("nibabel.volumeutils", "nifti").apply_read_scaling
        out = np.empty(stored.shape, self.dtype)
        with blaming(grid.path):
            for slab in slabs(stored.shape):
                values = scaled(stored[slab], np.float64(grid.slope), np.float64(grid.inter))
                values = self._class_numbers(values) if self._is_mask else values
                out[slab] = converted(values, self.dtype, "it", rounding=not self._is_mask)
        return out

    def _class_numbers(self, voxels: Array) -> Array:
        if voxels.dtype.kind != "f":
            return voxels
        numbers = np.rint(voxels)
        with np.errstate(invalid="ignore"):
            error = abs(voxels - numbers)
        if not error.any():
            return numbers
        # A mask of 0 and 1 that was divided by 255 must not become all background.
        at_zero = max(0.51 * self._grid.slope, _NEARLY_ZERO) if self._grid.inter else _NEARLY_ZERO
        wrong = ~(error <= _NEARLY_WHOLE) | ((numbers == 0) & (error > at_zero))
        if wrong.any():
            raise Refusal(
                f"a mask holds class numbers, but this holds {voxels[wrong][0]:g}. "
                "To keep fractions, read the masks with a read_nifti of their own"
            )
        return numbers


class Channels(Voxels):
    """Volumes on one grid, as the channels of one."""

    def __init__(self, parts: Sequence[Voxels]) -> None:
        super().__init__(parts[0].shape, sum(part.channels for part in parts), np.float32)
        self._parts = parts

    def _read(self, box: Box) -> Array:
        parts = [part.read(box) for part in self._parts]
        # Each channel stays in one piece, as statistics and torch take it.
        return np.concatenate([part.transpose(3, 0, 1, 2) for part in parts]).transpose(1, 2, 3, 0)
