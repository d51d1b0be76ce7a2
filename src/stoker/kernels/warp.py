"""Affine resampling, and its plain twin. `native/augment/warp.h` does the same sums in the same order.

A matrix is shaped (2, 3). It takes an output pixel's (column, row, 1) to the (x, y) where it is read,
in a frame whose origin is the source's top left corner, so that the first pixel's centre is (0.5, 0.5).
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from stoker.core import work
from stoker.core.values import Array
from stoker.kernels import native
from stoker.kernels.levels import float_for, rounded

WARP_FILTERS = ("nearest", "bilinear", "bicubic")
#: What lies outside a picture `abcd`: kkkk|abcd, aaaa|abcd, dcba|abcd and abcd|abcd.
FILL_MODES = ("constant", "nearest", "reflect", "wrap")

_PAD_MODES = {"constant": "constant", "nearest": "edge", "reflect": "symmetric", "wrap": "wrap"}
# Positions are folded to within 1.5 pixels of the picture, so no tap reaches past a border this wide.
_BORDER = 4


def warp(
    pictures: list[Array],
    matrices: Array,
    sizes: Array,
    filter: str,
    mode: str,
    fill: Array,
    corners: Sequence[Sequence[int]] = (),
) -> list[Array]:
    """Resample pictures of one type to `sizes`, shaped (2, pictures). `fill` is one pixel of that type.

    With a (top, left) for each in `corners`, the results are those boxes of larger ones. Shifted matrices would round
    differently.
    """
    dtype, channels = fill.dtype, len(fill)
    kernels = native.augment_kernels()
    direct = filter == "nearest" or (dtype == np.uint8 and channels <= 4)
    if kernels is None or not (direct or float_for(dtype) == np.float32):
        jobs = zip(pictures, matrices, corners or [(0, 0)] * len(pictures), sizes.T.tolist(), strict=True)
        return [_plain(*job, filter, mode, fill) for job in jobs]
    working = dtype if direct else np.dtype(np.float32)
    outs = [np.empty((*size, channels), working) for size in sizes.T.tolist()]
    kernels.warp(
        [np.ascontiguousarray(picture, working).view(np.uint8) for picture in pictures],
        [out.view(np.uint8) for out in outs],
        np.ascontiguousarray(matrices, np.float64),
        WARP_FILTERS.index(filter),
        FILL_MODES.index(mode),
        fill.astype(working).tobytes(),
        not direct,
        corners,
    )
    return outs if direct else [rounded(out, dtype) for out in outs]


def warp_as_pillow(
    pictures: list[Array], coefficients: Array, filter: str, fill: Array, size: tuple[int, int] | None = None
) -> list[Array]:
    """What `Image.transform(..., AFFINE)` makes of grey or RGB uint8 pictures.

    Args:
        pictures: Shaped (height, width, channels).
        coefficients: Pillow's six for each picture. Unlike `warp`'s matrices, they act on the centres of pixels.
        filter: One of `WARP_FILTERS`.
        fill: The pixel that stands outside the pictures.
        size: The (height, width) of the results. By default each has its picture's.
    """
    kernels, matrices = native.augment_kernels(), np.ascontiguousarray(coefficients, np.float64).reshape(-1, 2, 3)
    sizes = [size or picture.shape[:2] for picture in pictures]
    if kernels is None:
        return [_by_pillow(*job, filter, fill) for job in zip(pictures, sizes, matrices, strict=True)]
    # Repeating bytes is many times quicker than broadcasting a pixel.
    pixel = bytearray(fill.data)
    outs = [np.ndarray((height, width, len(fill)), np.uint8, pixel * (height * width)) for height, width in sizes]
    kernels.affine([np.ascontiguousarray(picture) for picture in pictures], outs, matrices, WARP_FILTERS.index(filter))
    return outs


def _by_pillow(picture: Array, size: tuple[int, int], matrix: Array, filter: str, fill: Array) -> Array:
    from PIL import Image

    work.checkpoint()
    source = Image.fromarray(picture[..., 0] if len(fill) == 1 else picture)
    six, resample = matrix.ravel().tolist(), Image.Resampling[filter.upper()]
    made = source.transform(size[::-1], Image.Transform.AFFINE, six, resample, fillcolor=tuple(fill.tolist()))
    return np.atleast_3d(np.array(made))


def padded(array: Array | list[Array], before: Sequence[int], after: Sequence[int], mode: str, pixel: Array) -> Array:
    """Pictures of one size, or a volume, with margins along each axis but the channels. Constant ones hold `pixel`."""
    *sides, channels = (len(array), *array[0].shape) if isinstance(array, list) else array.shape
    inside: list[Any] = [slice(int(start), int(start) + side) for start, side in zip(before, sides, strict=True)]
    shape = [span.stop + int(end) for span, end in zip(inside, after, strict=True)]
    canvas = work.allocate((*shape, channels), (array[0] if isinstance(array, list) else array).dtype)
    if isinstance(array, list):
        np.stack(array, out=canvas[tuple(inside)])
    else:
        canvas[tuple(inside)] = array
    # A pixel is one item, since NumPy is slow on an innermost axis of three.
    items = canvas.view(f"V{channels * canvas.itemsize}")[..., 0]
    # From the last axis to the first, so that each copies the margins of those before it.
    for axis in reversed(range(len(sides))):
        span, length = inside[axis], shape[axis]
        for margin in (slice(span.start), slice(span.stop, None)) if length > sides[axis] else ():
            if mode == "constant":
                target = canvas[(*inside[:axis], margin)]
                target[...] = np.tile(pixel, (target.shape[-2], 1))
            else:
                sources = _padded_range(sides[axis], (span.start, length - span.stop), mode)[margin] + span.start
                items[(*inside[:axis], margin)] = items[(*inside[:axis], sources)]
    return canvas


@lru_cache(maxsize=64)
def _padded_range(length: int, margins: tuple[int, int], mode: str) -> Array:
    return np.pad(np.arange(length), margins, mode)  # type: ignore[call-overload]


def _plain(
    picture: Array, matrix: Array, corner: Sequence[int], size: list[int], filter: str, mode: str, fill: Array
) -> Array:
    work.checkpoint()
    height, width, channels = picture.shape
    bordered = padded(picture, (_BORDER, _BORDER), (_BORDER, _BORDER), _PAD_MODES[mode], fill)
    pixels, stride = bordered.reshape(-1, channels), bordered.shape[1]
    grid = [np.arange(start, start + side) for start, side in zip(corner, size, strict=True)]
    x, y = _positions(matrix[0], grid, width, mode), _positions(matrix[1], grid, height, mode)
    if filter == "nearest":
        return pixels.take((y + _BORDER).astype(np.int64) * stride + (x + _BORDER).astype(np.int64), axis=0)

    pixels = pixels.astype(float_for(picture.dtype))
    (across, left), (down, top) = np.modf(x + (_BORDER - 0.5)), np.modf(y + (_BORDER - 0.5))
    places = top.astype(np.int64) * stride + left.astype(np.int64)
    between, taps = (_linear, (0, 1)) if filter == "bilinear" else (_cubic, (-1, 0, 1, 2))
    rows = [
        between([pixels.take(places + (row * stride + column), axis=0) for column in taps], across[..., None])
        for row in taps
    ]
    return rounded(between(rows, down[..., None]), picture.dtype)


def _positions(line: Array, grid: list[Array], length: int, mode: str) -> Array:
    starts = (line[1] * grid[0] + line[2]).astype(np.float32)
    positions = np.float32(line[0]) * grid[1].astype(np.float32) + starts[:, None]
    if mode in ("reflect", "wrap"):
        period = np.float32(2 * length if mode == "reflect" else length)
        positions -= np.floor(positions * (1 / period)) * period
        if mode == "reflect":
            positions = np.minimum(positions, period - positions)
    return np.clip(positions, -1.5, length + 1.5)


def _linear(taps: list[Array], share: Array) -> Array:
    return taps[0] + (taps[1] - taps[0]) * share


def _cubic(taps: list[Array], share: Array) -> Array:
    """Catmull-Rom, which is the bicubic filter of `Resize`."""
    a, b, c, d = taps
    before, after = a - b, c - b
    third = (d - a) - 3 * after
    return b + 0.5 * share * ((after - before) + share * (((before + after) - third) + share * third))
