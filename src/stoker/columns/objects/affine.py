"""Records as matrices, which move the points of a whole batch at once."""

import numpy as np

from stoker.columns.records import DEPTH, Crop, Flip, Pad, Record, Resize, Warp
from stoker.core.values import Array


def matrices(record: Record) -> Array:
    """For each sample, the matrix that takes an (x, y, 1) to its new place. Shaped (samples, 3, 3)."""
    before = record.before[:-3:-1].T
    result = np.zeros((len(before), 9))
    # Views of each matrix's diagonal and of its last column.
    result[:, ::4], scale, shift = 1, result[:, 0:5:4], result[:, 2:6:3]
    match record:
        case Crop():
            shift -= record.corner[:-3:-1].T
        case Pad():
            shift += record.start[:-3:-1].T
        case Resize():
            scale[...] = record.size[:-3:-1].T / before
        case Flip() if record.axis != DEPTH:
            axis = -1 - record.axis
            scale[:, axis] -= 2 * record.chosen
            shift[:, axis] = before[:, axis] * record.chosen
        case Warp():
            chosen = np.broadcast_to(record.chosen, len(before))
            backwards = result.reshape(-1, 3, 3)
            backwards[chosen, :2] = np.broadcast_to(record.matrix.transpose(2, 0, 1), (len(before), 2, 3))[chosen]
            forwards = np.linalg.inv(backwards)
            # A warp's matrix is for a new pixel's column and row, and its centre is half a pixel further.
            forwards[chosen, :2, 2] += 0.5
            return forwards
    return result.reshape(-1, 3, 3)


def moved_points(points: Array, matrix: Array) -> Array:
    """Points shaped (objects, points, 2), after each object's own matrix, as float64."""
    return points[..., :1] * matrix[:, None, :2, 0] + points[..., 1:] * matrix[:, None, :2, 1] + matrix[:, None, :2, 2]


def moved_boxes(boxes: Array, matrix: Array) -> Array:
    """The upright boxes around xyxy boxes, after each one's own matrix, as float64."""
    # Each new coordinate is a sum of a term in x and a term in y, so it is least where both terms are.
    terms = boxes.reshape(-1, 2, 1, 2) * matrix[:, None, :2, :2]
    low, high = np.minimum(terms[:, 0], terms[:, 1]), np.maximum(terms[:, 0], terms[:, 1])
    shift = matrix[:, :2, 2]
    return np.concatenate([low[..., 0] + low[..., 1] + shift, high[..., 0] + high[..., 1] + shift], axis=1)
