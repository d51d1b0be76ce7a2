"""All of stoker's randomness: stateless hashes that never change from release to release.

NumPy does not promise that its generators' methods keep their streams, so orders, splits and
steps draw from SplitMix64 instead.
"""

import hashlib

import numpy as np
from numpy.typing import ArrayLike, NDArray

Keys = NDArray[np.uint64]

# Arrays without axes, since NumPy would make one of a scalar at every use.
_GOLDEN, _FIRST, _SECOND, _11, _27, _30, _31 = (
    np.array(number, np.uint64)
    for number in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB, 11, 27, 30, 31)
)
_CACHE_SIZED = 16_384


def _offsets(count: int) -> Keys:
    return np.arange(1, count + 1, dtype=np.uint64)[:, None] * _GOLDEN


_FEW_OFFSETS = _offsets(64)


def key_of(*parts: int | str) -> int:
    """Hash a few integers and words to 64 bits.

    >>> key_of(0, 1) == key_of(1, 0)
    False
    """
    text = repr([part if isinstance(part, str) else int(part) for part in parts])
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), "little")


def keys_at(key: int, positions: ArrayLike) -> Keys:
    """A key of its own for each position."""
    numbers = np.arange(positions.start, positions.stop, positions.step) if isinstance(positions, range) else positions
    return _mix(_mix(np.asarray(numbers).astype(np.uint64) + _GOLDEN) ^ np.uint64(key))


def uniform(keys: Keys, count: int) -> NDArray[np.float64]:
    """`count` numbers in [0, 1) from each key, shaped (count, len(keys))."""
    offsets = _FEW_OFFSETS[:count] if count <= len(_FEW_OFFSETS) else _offsets(count)
    return (_mix(offsets + keys) >> _11) * 2.0**-53


def uniforms(key: int, count: int) -> NDArray[np.float64]:
    """`count` numbers in [0, 1) from one key."""
    return uniform(np.array([key], np.uint64), count)[:, 0]


def permutation(key: int, count: int) -> NDArray[np.int64]:
    """The numbers below `count`, in a random order."""
    # Each number rides in the low bits of its own hash: sorting values is several times as fast as argsort.
    low = np.uint64((1 << count.bit_length()) - 1)
    tagged = np.arange(count, dtype=np.uint64)
    for start in range(0, count, _CACHE_SIZED):
        piece = tagged[start : start + _CACHE_SIZED]
        piece |= _mix(piece * _GOLDEN + np.uint64(key)) & ~low
    tagged.sort()
    tagged &= low
    return tagged.view(np.int64)


def _mix(x: Keys) -> Keys:
    x ^= x >> _30
    x *= _FIRST
    x ^= x >> _27
    x *= _SECOND
    x ^= x >> _31
    return x
