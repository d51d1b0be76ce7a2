"""Keypoints after one of another library's transforms, which neither swaps left and right nor hides a point."""

import numpy as np

from stoker.columns.objects.kinds import Keypoints
from stoker.columns.records import HORIZONTAL, Flip
from stoker.core.values import Array

_CORNERS = np.array([[0, 0], [1, 0], [0, 1]])


def probes(height: int, width: int) -> Array:
    """Six (x, y) to be moved with the keypoints: a large triangle and a tiny one. Only a mirror turns both over."""
    size = np.array([width, height])
    return np.concatenate([(0.25 + _CORNERS / 2) * size, 0.37 * size + _CORNERS / 4]).astype(np.float32)


def settled(kind: Keypoints, points: Array, moved_probes: Array, size: tuple[int, ...]) -> Array:
    """Moved points as any step leaves them: swapped after a mirror, and absent if they are outside or NaN."""
    triangles = moved_probes.reshape(2, 3, 2)
    first, second = (triangles[:, 1:] - triangles[:, :1]).transpose(1, 2, 0)
    is_mirrored = (first[0] * second[1] < first[1] * second[0]).all()
    # The kind does both when it mirrors points itself, so they are mirrored back for it.
    before = points * (-1, 1, 1) + (size[1], 0, 0) if is_mirrored else points
    return np.asarray(kind.follow(before, Flip(np.array(size), HORIZONTAL, np.array(is_mirrored))))
