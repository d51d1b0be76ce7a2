"""The draws that every batch of images makes, in one native call each.

Their twins take dozens of small NumPy calls, which hold the GIL far longer, and many of which drop and retake it.
"""

import math

import numpy as np

from stoker.core import keys as plain
from stoker.core.keys import Keys
from stoker.core.values import Array, Indices
from stoker.kernels import native

_ATTEMPTS = 10


def keys_at(key: int, positions: range | Indices) -> Keys:
    """As `core.keys.keys_at`."""
    if not isinstance(positions, range) or (plans := native.plans()) is None:
        return plain.keys_at(key, positions)
    keys = np.empty(len(positions), np.uint64)
    plans.keys_at(key, positions.start, positions.step, keys)
    return keys


def happens(keys: Keys, probability: float) -> Array:
    """For each key, whether something of this probability does."""
    if (plans := native.plans()) is None:
        return np.asarray(plain.uniform(keys, 1)[0] < probability)
    chosen = np.empty(len(keys), bool)
    plans.happens(keys, probability, chosen)
    return chosen


def random_boxes(
    sizes: Array, keys: Keys, scale: tuple[float, float], ratio: tuple[float, float]
) -> tuple[Array, Array]:
    """The corners and sizes of `RandomResizedCrop`'s boxes, shaped (2, pictures) as `sizes` is."""
    if (plans := native.plans()) is not None:
        both = np.empty((4, len(keys)), np.int64)
        plans.random_boxes(np.asarray(sizes, np.int64), keys, *scale, *ratio, _ATTEMPTS, both)
        return both[:2], both[2:]
    (height, width), (low, high) = sizes, map(math.log, ratio)
    chances = plain.uniform(keys, 2 + 2 * _ATTEMPTS)
    areas = height * width * (scale[0] + (scale[1] - scale[0]) * chances[2::2])
    ratios = np.exp(low + (high - low) * chances[3::2])
    tries = np.rint(np.sqrt([areas / ratios, areas * ratios])).astype(np.int64)
    fits = ((tries > 0) & (tries <= sizes[:, None])).all(axis=0)
    boxes = tries[:, fits.argmax(axis=0), np.arange(len(keys))]
    corners = (chances[:2] * (sizes - boxes + 1)).astype(np.int64)
    found = fits.any(axis=0)
    largest = np.clip(np.rint([width / ratio[0], height * ratio[1]]).astype(np.int64), 1, sizes)
    return np.where(found, corners, (sizes - largest) // 2), np.where(found, boxes, largest)
