"""Short hashes that tell one dataset from another."""

import hashlib

import numpy as np

from stoker.core.values import Array, evenly_spread

_WHOLE_UP_TO = 128 << 20
_SAMPLED_ROWS = 256


def digest(*parts: object) -> str:
    """Hash text, bytes, numbers and arrays. An array over 128 MB is judged by 256 of its rows."""
    hasher = hashlib.sha256()
    for part in parts:
        data = _content(part) if isinstance(part, np.ndarray) else part
        encoded = data if isinstance(data, bytes) else ascii(data).encode()
        hasher.update(b"%d:" % len(encoded))
        hasher.update(encoded)
    return hasher.hexdigest()[:32]


def _content(array: Array) -> bytes:
    shape = repr(array.shape).encode()
    if array.nbytes > _WHOLE_UP_TO:
        rows = min(_SAMPLED_ROWS, max(1, _WHOLE_UP_TO // (array.nbytes // len(array))))
        array = array[evenly_spread(len(array), rows)]
    if array.dtype.kind in "OTU":
        return shape + ascii([_described(item) for item in array.ravel().tolist()]).encode()
    return shape + array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()


def _described(item: object) -> object:
    if isinstance(item, np.ndarray):
        return digest(item)
    if isinstance(item, list | tuple):
        return [_described(part) for part in item]
    # Other objects may print their address, which differs from run to run.
    return item if isinstance(item, str | bytes | int | float | None) else type(item).__name__
