"""Masks whose edges hold mixtures of classes, as anti-aliasing, a smooth resize and JPEG leave them."""

from typing import Any

import numpy as np

from stoker.core.values import Array

#: Between values closer than this, blur is believed only where it is a thin line. JPEG's ripples cover more.
_HIGH_CONTRAST = 64
#: How many of the 9 pixels around one share its value: 3 along a straight edge, and 4 in the smallest square.
_TOGETHER = 3.7
#: Fewer than line the edge of any object.
_FEWEST_RUNS = 24
#: How far from an edge the classes that meet there are looked for.
_REACH = 4
_STEPS = np.array([[-1], [0], [1]])
#: Among so few, finding the runs would not pay.
_FEW_PIXELS = 8192
_LEVELS = bytes(range(256))


def runs(values: Array) -> tuple[Array, Array]:
    """The value and the length of each run of equal values. A mask has far fewer runs than pixels."""
    flat = values.ravel()
    is_edge = np.ones(len(flat) + 1, bool)
    np.not_equal(flat[1:], flat[:-1], out=is_edge[1:-1])
    (edges,) = is_edge.nonzero()
    return flat[edges[:-1]], edges[1:] - edges[:-1]


def distinct(values: Array) -> list[Any]:
    """The values that a mask holds, in rising order."""
    if values.size > _FEW_PIXELS:
        flat = values.ravel()
        values = np.concatenate([flat[:1], flat[1:][flat[1:] != flat[:-1]]])
    if values.dtype != np.uint8:
        return list(np.unique(values).tolist())
    return list(_LEVELS.translate(None, _LEVELS.translate(None, values.tobytes())))


def is_blurred(grey: Array, least: int) -> bool:
    """Whether the edges in a uint8 picture are lined with at least `least` values that only lead between others.

    Small objects differ from those in that their pixels lie together, and thin ones in that they stand above or
    below their neighbours, and line few of the edges.
    """
    if len(distinct(grey)) < least + 2 or min(grey.shape) < 3:
        return False
    values, lengths = runs(grey)
    counts = np.bincount(values, lengths)
    # The middle of each run stands for all of it. Looking around every pixel would take eight times the decoding.
    near = _around(grey, lengths.cumsum() - (lengths + 1) // 2)
    is_scattered = np.bincount(values, lengths * (near == values).sum(axis=0)) < _TOGETHER * counts
    scattered = lengths * is_scattered[values]
    between = scattered[(near.min(axis=0) < values) & (values < near.max(axis=0))].sum()
    return bool(
        is_scattered.sum() >= least
        and np.count_nonzero(scattered) > max(0.25 * len(values), _FEWEST_RUNS)
        and 0.4 * scattered.sum() < between
        and scattered.sum() < (0.6 if np.ptp(values) >= _HIGH_CONTRAST else 0.15) * grey.size
    )


def _around(grey: Array, places: Array) -> Array:
    """The 3x3 square around each of these pixels, shaped (9, places)."""
    rows, columns = np.divmod(places, grey.shape[1])
    starts = np.minimum(np.maximum(rows + _STEPS, 0), grey.shape[0] - 1) * grey.shape[1]
    offsets = np.minimum(np.maximum(columns + _STEPS, 0), grey.shape[1] - 1)
    return grey.ravel().take((starts[:, None] + offsets).reshape(9, -1))


def nearest_colours(pixels: Array, colours: Array, tolerance: float) -> tuple[Array, Array]:
    """Which of the colours each pixel stands for, and where a flat area is near none of them.

    Where two areas meet, only their colours count: between black and white lies grey, which may be a class too.
    """
    signed = pixels.astype(np.int32)

    def distance(colour: Array) -> Array:
        return np.abs(signed - colour).max(axis=2)

    nearby = [spread(spread(distance(colour) <= tolerance, 1, np.minimum), _REACH, np.maximum) for colour in colours]
    on_edge = sum(nearby) > 1
    best, least = np.zeros(pixels.shape[:2], np.intp), np.full(pixels.shape[:2], np.inf)
    for number, colour in enumerate(colours):
        apart = np.where(on_edge & ~nearby[number], np.inf, distance(colour))
        best[apart < least] = number
        least = np.minimum(least, apart)
    ripple = (spread(signed, 1, np.maximum) - spread(signed, 1, np.minimum)).max(axis=2)
    strange = (least > tolerance) & (ripple <= tolerance / 4)
    # JPEG moves an area that is wider than its blocks far less than it moves an edge.
    flat = ripple == 0
    strange |= spread(flat, _REACH, np.minimum) & (least > max(tolerance / 3, 4))
    # Areas of 0 and 1 are both near 0, but one class alone would have come through as one value.
    if best.min() == best.max() and (signed[flat] != signed[flat][:1]).any():
        strange |= flat & (least > 0)
    return best, strange


def spread(values: Array, reach: int, pick: np.ufunc) -> Array:
    """The least or the greatest value in the square around each pixel."""
    for axis in (0, 1):
        values = values.swapaxes(0, axis)
        wide = values.copy()
        for step in range(1, reach + 1):
            pick(wide[step:], values[:-step], out=wide[step:])
            pick(wide[:-step], values[step:], out=wide[:-step])
        values = wide.swapaxes(0, axis)
    return values
