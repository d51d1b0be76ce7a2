"""A file's voxels, as a volume or as class numbers."""

from typing import Any

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from stoker.core.conversion import converted
from stoker.core.errors import Refusal
from stoker.core.values import Array

# A mask that was once saved with a scale factor comes back a little off its whole numbers.
_NEARLY_WHOLE = 0.05
_NEARLY_ZERO = 1e-3


def check_volume(image: Any) -> None:
    if image.get_data_dtype().kind == "c":
        raise Refusal("it holds complex numbers, which float32 cannot. Save their magnitude, or each part by itself")


def volume_of(image: Any) -> Array:
    """float32, shaped (depth, height, width, channels)."""
    return converted(_voxels(image), np.float32, "it", rounding=True)


def class_numbers(image: Any) -> Array:
    """int32, shaped (depth, height, width)."""
    voxels = _voxels(image)[..., 0]
    if voxels.dtype.kind == "f":
        numbers = np.rint(voxels)
        with np.errstate(invalid="ignore"):
            error = abs(voxels - numbers)
        # A mask of 0 and 1 that was divided by 255 must not become all background.
        at_zero = np.clip(0.51 * image.dataobj.slope, _NEARLY_ZERO, None) if image.dataobj.inter else _NEARLY_ZERO
        wrong = ~(error <= _NEARLY_WHOLE) | ((numbers == 0) & (error > at_zero))
        if wrong.any():
            raise Refusal(
                f"a mask holds class numbers, but this holds {voxels[wrong][0]:g}. "
                "To keep fractions, read the masks with a read_nifti of their own"
            )
        voxels = numbers
    return converted(voxels, np.int32, "it")


def _voxels(image: Any) -> Array:
    """The file's axes k, j and i, then all the others as one."""
    voxels = np.asanyarray(image.dataobj)
    grid = voxels.reshape(*(*voxels.shape, 1, 1)[:3], -1, order="F")
    if grid.dtype.names:
        grid = structured_to_unstructured(grid).reshape(*grid.shape[:3], -1)
    return grid.transpose(2, 1, 0, 3)
