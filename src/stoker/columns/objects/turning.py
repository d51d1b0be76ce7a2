"""Turning objects with a photo that EXIF turns."""

import numpy as np

from stoker.core.values import Array
from stoker.kernels.codecs.page import reversed_axes

#: For each orientation, whether x and y run backwards.
_REVERSED = np.array([reversed_axes(orientation)[::-1] for orientation in range(9)])


def placed(points: Array, frames: Array, sizes: Array) -> Array:
    """Points shaped (objects, points, 2) in pixels of the delivered picture, given each object's frame and its size.

    A frame is the height and width that the points count in, and the orientation that turns them.
    """
    turns, sides = frames[:, 2], frames[:, 1::-1]
    if (turns != 1).any():
        swapped = (turns > 4)[:, None]
        points, sides = np.where(swapped[:, None], points[..., ::-1], points), np.where(swapped, frames[:, :2], sides)
        points = np.where(_REVERSED[turns, None], sides[:, None] - points, points)
    return np.asarray(points * (sizes[:, ::-1] / sides)[:, None])
