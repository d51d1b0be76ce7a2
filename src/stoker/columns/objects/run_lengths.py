"""A COCO segmentation as checked run lengths: down each column in turn, starting with pixels that are not the object's.

pycocotools' C code trusts its input, so it only gets polygons that were checked, and never run lengths. It keeps no
state, and so serves any number of threads.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from stoker.core.errors import DataError
from stoker.core.extras import require
from stoker.core.values import Array

#: A list of polygons, each x, y, x, y, ... in pixels; or {"counts": ..., "size": [height, width]}, with the run
#: lengths as numbers or compressed. Without "size", they are of the picture's.
Segmentation = Sequence[Any] | Mapping[str, Any]

#: pycocotools takes 80 bytes for each pixel along a polygon, whether or not that is in the picture.
_FARTHEST, _LONGEST = 1e6, 4e6
#: It has room for run lengths of 30 bits, with their sign.
_MOST_PIXELS = 1 << 29
#: A compressed character holds five bits. Those from 32 are followed by more, and the last has a sign.
_DIGITS = np.r_[0:16, -16:0, 0:32]


def run_lengths(segmentation: Segmentation, height: int, width: int) -> Array:
    """The run lengths on a picture of this size, or a `DataError`.

    >>> run_lengths({"counts": "123"}, 2, 3), run_lengths([[0, 0, 1, 0, 1, 2, 0, 2]], 2, 3)
    (array([1, 2, 3]), array([0, 2, 4]))
    """
    if not isinstance(segmentation, Mapping):
        return _of_polygons(segmentation, height, width)
    counts, size = segmentation.get("counts"), segmentation.get("size")
    if size is not None and np.ravel(size).tolist() != [height, width]:
        raise DataError(f"a mask's run lengths have the size {size!r:.40}, and its picture has {[height, width]}.")
    lengths = decompressed(counts) if isinstance(counts, str | bytes) else _numbers(counts, "run lengths")
    pixels = height * width
    if not (len(lengths) and lengths.min() >= 0 and lengths.max() <= pixels == lengths.sum()) or (lengths % 1).any():
        raise DataError(
            f"a mask's run lengths must be whole numbers from 0 that add up to the {pixels} pixels of its "
            f"{width}x{height} picture; got {counts!r:.60}, which add up to {lengths.sum():.0f}."
        )
    return lengths.astype(np.int64, copy=False)


def decompressed(text: str | bytes) -> Array:
    """The numbers in compressed run lengths, which may not be fit for any picture."""
    codes = np.frombuffer(text.encode(errors="replace") if isinstance(text, str) else text, np.uint8) - np.uint8(48)
    if not len(codes) or codes.max() >= 64 or codes[-1] >= 32:
        raise DataError(f"a mask's compressed run lengths are damaged: {text!r:.60}.")
    bounds = np.concatenate([[0], (codes < 32).nonzero()[0] + 1])
    starts = bounds[:-1]
    places = np.arange(len(codes)) - starts.repeat(bounds[1:] - starts)
    # More digits than seven would overflow. As it is, they give a number that no picture has room for.
    lengths = np.add.reduceat(_DIGITS[codes] << 5 * np.minimum(places, 7), starts)
    # From the fourth on, each is stored as its difference from the last but one.
    lengths[1::2], lengths[2::2] = lengths[1::2].cumsum(), lengths[2::2].cumsum()
    return lengths


def _of_polygons(polygons: Sequence[Any], height: int, width: int) -> Array:
    if height * width >= _MOST_PIXELS:
        raise DataError(f"polygons cannot be drawn on a picture as large as {width}x{height}.")
    # One or two points enclose nothing, and pycocotools would take two for a box.
    points = [polygon.tolist() for polygon in map(_checked, polygons) if len(polygon) > 4]
    if not points:
        return np.array([height * width])
    coco = require("pycocotools.mask", "detection")
    parts = coco.frPyObjects(points, height, width)
    return decompressed((coco.merge(parts) if len(parts) > 1 else parts[0])["counts"])


def _checked(polygon: Any) -> Array:
    points = _numbers(polygon, "polygon")
    farthest = np.abs(points).max(initial=0)
    if len(points) % 2 or not farthest <= _FARTHEST:
        raise DataError(
            f"a mask's polygon must be pairs of finite numbers up to {_FARTHEST:.0f}; got {points.tolist()!r:.80}."
        )
    if farthest * len(points) > _LONGEST and np.abs(points[2:] - points[:-2]).sum() > _LONGEST:
        raise DataError(f"a mask's polygon is over {_LONGEST:.0f} pixels around: {points.tolist()!r:.80}.")
    return points


def _numbers(values: Any, what: str) -> Array:
    try:
        numbers = np.asarray(values, np.float64)
    except (TypeError, ValueError, OverflowError):
        numbers = np.array(0.0)
    if numbers.ndim != 1:
        raise DataError(f"a mask's {what} must be a flat list of numbers; got {values!r:.60}.")
    return numbers
