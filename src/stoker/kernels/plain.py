"""The fused kernel's plain twin, on NumPy and Pillow.

It also serves pixels that are not uint8, whose resizing passes are native where they can be.
"""

import numpy as np

from stoker.core.values import Array
from stoker.kernels import native
from stoker.kernels.geometry import BEFORE, EXTENT, FILTERS, FLIP, LENGTH, MIRROR, OFFSET, SIZE, START, TOTAL
from stoker.kernels.levels import in_rows


def reshape(picture: Array, axes: Array, filter: str, reduction: int = 1) -> Array:
    """Apply one row of a geometry table to a (height, width, channels) picture.

    `reduction` says how many times smaller than the table assumes the picture was decoded.
    """
    spans, rows = [], axes.tolist()
    for axis, row in enumerate(rows):
        first, last = row[START] / reduction, (row[START] + row[LENGTH]) / reduction
        low, high = int(first), -int(-last // 1)
        picture = _cut(picture, axis, low, high - low, row[MIRROR])
        spans.append((high - last, high - first) if row[MIRROR] else (first - low, last - low))

    # Each pass rounds, so their order matters. This is Pillow 13's, whichever Pillow is installed.
    shrinks = [side - row[SIZE] for side, row in zip(picture.shape, rows, strict=False)]
    for axis in (0, 1) if shrinks[0] > max(0, 2 * shrinks[1]) else (1, 0):
        picture = _resize(picture, axis, spans[axis], rows[axis][SIZE], filter)

    for axis, row in enumerate(rows):
        picture = _cut(picture, axis, row[OFFSET], row[EXTENT], row[FLIP])
    margins = [(row[BEFORE], row[TOTAL] - row[BEFORE] - row[EXTENT]) for row in rows]
    return np.pad(picture, [*margins, (0, 0)]) if any(map(any, margins)) else picture


def _cut(picture: Array, axis: int, start: int, length: int, reverse: int) -> Array:
    piece = picture[:, start : start + length] if axis else picture[start : start + length]
    return piece if not reverse else piece[:, ::-1] if axis else piece[::-1]


def _resize(picture: Array, axis: int, span: tuple[float, float], size: int, filter: str) -> Array:
    if span == (0, size):
        return picture
    if filter == "nearest":
        # Pillow adds the step up pixel by pixel, and its rounding decides the ties.
        step = (span[1] - span[0]) / size
        centres = np.cumsum([span[0] + step / 2, *[step] * (size - 1)])
        return picture.take(centres.astype(np.int64), axis, mode="clip")

    engine = native.engine()
    if picture.dtype == np.uint8 or engine is None:
        resized = _by_pillow(picture, axis, span, size, filter)
    else:
        resized = np.empty((*picture.shape[:axis], size, *picture.shape[axis + 1 :]), np.float32)
        engine.resize_floats(
            in_rows(picture.astype(np.float32, copy=False)), axis, *span, FILTERS.index(filter), resized
        )
    if picture.dtype.kind in "iu" and picture.dtype != np.uint8:
        limits = np.iinfo(picture.dtype)
        resized = np.clip(np.rint(resized, dtype=np.float64), limits.min, limits.max)
    return resized >= 0.5 if picture.dtype == bool else resized.astype(picture.dtype, copy=False)


def _by_pillow(picture: Array, axis: int, span: tuple[float, float], size: int, filter: str) -> Array:
    from PIL import Image

    height, width, channels = picture.shape
    box = (0, span[0], width, span[1]) if axis == 0 else (span[0], 0, span[1], height)
    shape = (width, size) if axis == 0 else (size, height)
    resampling = Image.Resampling[filter.upper()]
    if picture.dtype == np.uint8 and channels == 3:
        return np.asarray(Image.fromarray(picture).resize(shape, resampling, box))
    planes = np.ascontiguousarray(picture.transpose(2, 0, 1), np.uint8 if picture.dtype == np.uint8 else np.float32)
    return np.stack([np.asarray(Image.fromarray(plane).resize(shape, resampling, box)) for plane in planes], 2)
