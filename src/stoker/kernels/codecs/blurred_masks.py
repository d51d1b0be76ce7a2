"""Masks whose edges hold mixtures of classes, as anti-aliasing, a smooth resize and JPEG leave them."""

import numpy as np

from stoker.core.values import Array

_LEAST_CONTRAST = 64
#: How far from an edge the classes that meet there are looked for.
_REACH = 4


def runs(values: Array) -> tuple[Array, Array]:
    """The value and the length of each run of equal values. A mask has far fewer runs than pixels."""
    flat = values.ravel()
    starts = np.concatenate([[0], np.flatnonzero(flat[1:] != flat[:-1]) + 1])
    return flat[starts], np.diff(starts, append=len(flat))


def is_blurred(grey: Array, least: int) -> bool:
    """Whether a uint8 picture is mostly flat areas, with at least `least` further values that only lead between them.

    Thin or tiny classes differ from those: they stand above or below all their neighbours.
    """
    if int(grey.max()) - int(grey.min()) < _LEAST_CONTRAST or min(grey.shape) < 3:
        return False
    values, lengths = runs(grey)
    counts = np.bincount(values, lengths)
    if np.count_nonzero(counts) < least + 2:
        return False
    # The middle of each run stands for all of it. Looking around every pixel would take eight times the decoding.
    low, high = _around(grey, lengths.cumsum() - (lengths + 1) // 2)
    is_thin = (counts > 0) & (10 * np.bincount(values, (lengths - 2).clip(0) * (low == high)) < counts)
    thin = lengths * is_thin[values]
    between = thin[(low < values) & (values < high)].sum()
    return bool(is_thin.sum() >= least and thin.sum() < 0.6 * grey.size and between > 0.4 * thin.sum())


def _around(grey: Array, places: Array) -> tuple[Array, Array]:
    """The least and the greatest value in the 3x3 square around each of these pixels."""
    rows, columns = np.divmod(places, grey.shape[1])
    starts = [(rows + step).clip(0, grey.shape[0] - 1) * grey.shape[1] for step in (-1, 0, 1)]
    offsets = [(columns + step).clip(0, grey.shape[1] - 1) for step in (-1, 0, 1)]
    flat = grey.ravel()
    near = np.array([flat[start + offset] for start in starts for offset in offsets])
    return near.min(axis=0), near.max(axis=0)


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
    # Areas of 0 and 1 are both near 0, but one class alone would have come through as one value.
    flat = ripple == 0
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
