"""The hidden column that notes where each image came from, and how the steps have moved it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stoker.columns.kinds import Kind
from stoker.columns.objects.affine import matrices
from stoker.columns.records import Record
from stoker.core.values import Array

ORIGIN = "(origin)"
#: A sample's origin is 17 floats. The matrix takes the original's (x, y, 1) to the image's. Sizes are 0 until a record
#: tells them. `ROW` is the sample's row in the node where its trail starts, and `INDEX` its row in the dataset.
#: `ID` has the bits of its int64 `image_id`.
MATRIX, ORIGINAL, SIZE, TRAIL, ROW, INDEX, ID = slice(0, 9), slice(9, 11), slice(11, 13), 13, 14, 15, 16
#: In place of a trail's number: the sample is padding or a substitute, or the user's code has moved its pixels.
NOT_REAL, MOVED = -1, -2


@dataclass(frozen=True, repr=False)
class Origin(Kind):
    def follow_batch(self, values: Any, record: Record) -> Any:
        return moved(values, record.before[-2:].T, matrices(record), record.after[-2:].T)


def moved(values: Any, before: Array, matrix: Array, after: Array) -> Array:
    """Origins after one more change, of images with the sizes `before`."""
    origins = sized(values, before)
    origins[:, MATRIX], origins[:, SIZE] = (matrix @ origins[:, MATRIX].reshape(-1, 3, 3)).reshape(-1, 9), after
    return origins


def sized(values: Any, sizes: Array) -> Array:
    """A copy of origins, for images that turn out to have these sizes."""
    origins = np.array(values)
    known = origins[:, SIZE]
    if not known.any():
        origins[:, ORIGINAL] = sizes
    elif (known != sizes).any():
        np.copyto(origins[:, ORIGINAL], sizes, where=known == 0)
        origins[((known != sizes) & (known != 0)).any(axis=1), TRAIL] = MOVED
    known[...] = sizes
    return origins
