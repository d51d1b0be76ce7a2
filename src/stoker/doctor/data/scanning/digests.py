"""64-bit digests by which equal samples are found. They hold within one process."""

import hashlib
from typing import Any

import numpy as np

from stoker.core.keys import keys_at
from stoker.core.values import Array

_MOST_MIRRORED = 1 << 20
_LEAST_SIDE = 8


def digest_of(value: Any) -> int:
    if isinstance(value, np.ndarray) and value.dtype.kind not in "OT":
        summary = hashlib.sha1(f"{value.shape}{value.dtype.char}".encode(), usedforsecurity=False)
        summary.update(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)
    elif isinstance(value, np.ndarray | list | tuple):
        items = value.ravel().tolist() if isinstance(value, np.ndarray) else value
        return digest_of(np.array([digest_of(item) for item in items], np.uint64))
    elif isinstance(value, dict):
        return digest_of(list(value.items()))
    else:
        summary = hashlib.sha1(value if isinstance(value, bytes) else ascii(value).encode(), usedforsecurity=False)
    return int.from_bytes(summary.digest()[:8], "little")


def mirrored_digest(value: Any) -> int:
    """Equal for a picture and its mirror images, channels first or last."""
    if not isinstance(value, np.ndarray) or value.ndim != 3 or value.size > _MOST_MIRRORED:
        return digest_of(value)
    sides = [axis for axis, size in enumerate(value.shape) if size >= _LEAST_SIDE]
    if len(sides) != 2:
        return digest_of(value)
    return min(digest_of(np.flip(value, axes)) for axes in ((), sides[0], sides[1], tuple(sides)))


def column_digests(values: Array) -> Array:
    """One a row, for a column of single values. A number's does not depend on its type."""
    if values.dtype.kind in "iu" and abs(values).max(initial=0) >= 1 << 53:
        return values.astype(np.uint64)
    if values.dtype.kind in "biuf":
        return np.where(np.isnan(values), np.nan, values.astype(np.float64) + 0.0).view(np.uint64)
    return np.fromiter((hash(str(value)) for value in values.tolist()), np.int64, len(values)).view(np.uint64)


def combined(first: Array, second: Array) -> Array:
    """The digests of pairs, which depend on the order."""
    return keys_at(1, keys_at(2, first) ^ second)
