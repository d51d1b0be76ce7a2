"""Telling rounding that is harmless from rounding that makes different values one."""

import numpy as np

from stoker.core.values import Array

_EPSILON = float(np.finfo(np.float64).eps)


def is_noise(low: Array, high: Array, dtype: str | None = None) -> Array:
    """Where two numbers differ only as two ways of working out one number do, like 0.3 and 0.1 + 0.2."""
    share = 4 * np.finfo(np.float32).eps if dtype == "float32" else 100 * _EPSILON
    with np.errstate(over="ignore", invalid="ignore"):
        gap = high - low
        # What is left of a zero, like 0.1 + 0.2 - 0.3, has only a few bits. A small measurement has them all.
        leftovers = (gap < 10 * _EPSILON) & (np.fmod(low, 2.0**-64) == 0) & (np.fmod(high, 2.0**-64) == 0)
        return np.asarray(((gap <= share * np.maximum(abs(low), abs(high))) & (gap < 1)) | leftovers)


def is_large(values: Array, dtype: str) -> Array:
    """Where `dtype` may not tell a whole number from the next."""
    return np.asarray(np.abs(values, dtype=np.float64) > 2 ** np.finfo(dtype).nmant)


def merged_neighbours(values: Array, dtype: str, scaled: bool) -> tuple[float, float] | None:
    """Two neighbours that become one, from a feature that loses many. `values` is shaped (rows, features)."""
    if values.dtype == bool or not (scaled or is_large(values, dtype).any()):
        return None
    ordered = np.sort(values, axis=0)
    low, high = ordered[:-1], ordered[1:]
    with np.errstate(over="ignore", invalid="ignore"):
        made = ordered.astype(dtype)
        spread = np.fmax.reduce(ordered).astype(np.float64) - ordered[0]
        coarse = np.spacing(abs(made[1:])) > (np.minimum(1, spread / 1e5) if scaled else 1)
    apart = coarse & (~is_noise(low, high) if values.dtype.kind == "f" else low != high)
    lost = apart & (made[:-1] == made[1:])
    for row, feature in np.argwhere(lost & (4 * lost.sum(axis=0) >= apart.sum(axis=0)))[:1]:
        return low[row, feature], high[row, feature]
    return None
