"""Short hashes that tell one dataset from another."""

import hashlib
from collections.abc import Iterable, Iterator

import numpy as np

from stoker.core.values import Array, evenly_spread

_WHOLE_UP_TO = 128 << 20
_SAMPLED_ROWS = 256
_TEXT = np.dtypes.StringDType()
_BYTES_AT_ONCE = 1 << 18


def digest(*parts: object) -> str:
    """Hash text, bytes, numbers and arrays. An array over 128 MB is judged by 256 of its rows."""
    hasher = hashlib.sha256()
    for part in parts:
        size, pieces = _content(part) if isinstance(part, np.ndarray) else _whole(part)
        hasher.update(b"%d:" % size)
        for piece in pieces:
            hasher.update(piece)
    return hasher.hexdigest()[:32]


def _whole(part: object) -> tuple[int, Iterable[bytes]]:
    encoded = part if isinstance(part, bytes) else ascii(part).encode()
    return len(encoded), [encoded]


def _content(array: Array) -> tuple[int, Iterable[bytes]]:
    """How many bytes stand for it, and those bytes."""
    shape = repr(array.shape).encode()
    # Text has one hash, whether it is spelt out or its rows share their strings.
    shared = array.dtype == object and array.size > 0 and set(map(type, array.flat)) - {type(None)} == {str}
    size = array.size * _TEXT.itemsize if shared else array.nbytes
    if size > _WHOLE_UP_TO:
        rows = min(_SAMPLED_ROWS, max(1, _WHOLE_UP_TO // (size // len(array))))
        array = array[evenly_spread(len(array), rows)]
    if shared:
        return _shared_text(shape, array.ravel().tolist())
    if array.dtype.kind in "OTU":
        items = array.ravel().tolist()
        plain = array.dtype.kind == "U" or array.dtype == _TEXT
        return _whole(shape + ascii(items if plain else list(map(_described, items))).encode())
    return _whole(shape + array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes())


def _shared_text(shape: bytes, items: list[str | None]) -> tuple[int, Iterable[bytes]]:
    """What `ascii` gives for the list, which may be gigabytes, a piece at a time."""
    spelt = {item: b", " + ascii(item).encode() for item in set(items)}
    cells = list(map(spelt.__getitem__, items))
    cells[0] = shape + b"[" + cells[0][2:]
    size = sum(map(len, cells)) + 1
    step = max(1, _BYTES_AT_ONCE * len(cells) // size)

    def pieces() -> Iterator[bytes]:
        yield from (b"".join(cells[start : start + step]) for start in range(0, len(cells), step))
        yield b"]"

    return size, pieces()


def _described(item: object) -> object:
    if isinstance(item, np.ndarray):
        return digest(item)
    if isinstance(item, list | tuple):
        return [_described(part) for part in item]
    # Other objects may print their address, which differs from run to run.
    return item if isinstance(item, str | bytes | int | float | None) else type(item).__name__
