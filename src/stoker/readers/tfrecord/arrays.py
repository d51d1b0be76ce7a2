"""Bytes in a feature that describe their own type and shape: `tf.io.serialize_tensor`'s, and `np.save`'s."""

import io
import math
from typing import Any, NamedTuple

import numpy as np

from stoker.core.values import Array
from stoker.readers.npy.format import MAGIC
from stoker.readers.npy.header import MALFORMED, read_header

# TensorFlow's DataType, where NumPy has the type.
_DTYPES = {1: "f4", 2: "f8", 3: "i4", 4: "u1", 5: "i2", 6: "i1", 8: "c8", 9: "i8", 10: "?"} | {
    17: "u2", 18: "c16", 19: "f2", 22: "u4", 23: "u8"
}  # fmt: skip
# The tags of TensorProto's dtype, tensor_shape, tensor_content and string_val, and of a shape's dim and a dim's size.
_DTYPE, _SHAPE, _CONTENT, _STRING, _DIM, _SIZE = 0x08, 0x12, 0x22, 0x42, 0x12, 0x08


class Stored(NamedTuple):
    """An array whose values end its bytes. It has no `dtype` where they are not laid out as NumPy's."""

    dtype: np.dtype[Any] | None
    shape: tuple[int, ...]
    fortran: bool = False


def described(content: bytes | memoryview) -> Stored | None:
    """What array the bytes are, if its header accounts for all of them."""
    try:
        if content[: len(MAGIC)] != MAGIC:
            return _tensor(content)
        header = read_header(io.BytesIO(content))
    except (IndexError, *MALFORMED):
        return None
    readable = header.dtype.kind in "biufc" and header.end == len(content)
    return Stored(header.dtype if readable else None, header.shape, header.fortran)


def array_of(content: bytes) -> Array:
    stored = described(content)
    assert stored is not None and stored.dtype is not None
    count = math.prod(stored.shape)
    values = np.frombuffer(content, stored.dtype, count, len(content) - count * stored.dtype.itemsize)
    return values.reshape(stored.shape, order="F" if stored.fortran else "C").astype(values.dtype.newbyteorder("="))


def _tensor(content: bytes | memoryview) -> Stored | None:
    if content[0] != _DTYPE or content[2] != _SHAPE:
        return None
    size, at = _varint(content, 3)
    end, shape = at + size, []
    while at < end and content[at] == _DIM:
        # A size of zero is left out.
        shape.append(_varint(content, at + 3)[0] if content[at + 1] and content[at + 2] == _SIZE else 0)
        at += 2 + content[at + 1]
    dtype = np.dtype(_DTYPES[content[1]]).newbyteorder("<") if content[1] in _DTYPES else None
    if at != end or at == len(content):
        return Stored(dtype, tuple(shape)) if at == end and 0 in shape else None
    size, start = _varint(content, at + 1)
    # Each string of a tensor is a field of its own.
    while start + size < len(content) and content[at] == content[start + size] == _STRING:
        size, start = _varint(content, start + size + 1)
    if start + size != len(content):
        return None
    plain = dtype is not None and content[at] == _CONTENT and size == math.prod(shape) * dtype.itemsize
    return Stored(dtype if plain else None, tuple(shape))


def _varint(content: bytes | memoryview, at: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        value, at = value | (content[at] & 0x7F) << shift, at + 1
        if content[at - 1] < 0x80:
            break
    return value, at
