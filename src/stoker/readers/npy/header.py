"""The header of a .npy file."""

import io
import math
import re
import struct
from functools import lru_cache
from tokenize import TokenError
from typing import IO, Any, NamedTuple

import numpy as np

from stoker.readers.npy.compressed_member import DAMAGE
from stoker.readers.npy.format import MAGIC

#: What reading a damaged file's headers raises.
MALFORMED = (*DAMAGE, TokenError, SyntaxError, TypeError, struct.error)

_MOST_HEADER_BYTES = 1 << 20
# What `np.save` writes for numbers in C order.
_SIDE = rb"(?:0|[1-9]\d{0,17})"
_PLAIN = re.compile(
    rb"\{'descr': '(\|[biu]1|[<>](?:[iuf][248]|c8|c16))', 'fortran_order': False, "
    rb"'shape': \((|%s,|%s(?:, %s){1,31})\), \} *\n" % (_SIDE, _SIDE, _SIDE)
)


class Header(NamedTuple):
    shape: tuple[int, ...]
    fortran: bool
    dtype: np.dtype[Any]
    size: int
    #: Where the values end.
    end: int


def read_header(stream: IO[bytes]) -> Header:
    start = stream.read(8)
    if not start.startswith(MAGIC) or len(start) < 8:
        raise ValueError("it does not begin as one")
    width = 2 if start[6] == 1 else 4
    length = int.from_bytes(stream.read(width), "little")
    if start[6:] not in (b"\1\0", b"\2\0", b"\3\0") or length > _MOST_HEADER_BYTES:
        raise ValueError(f"its header is of version {start[6]}.{start[7]} and {length:,} bytes long")
    return _parsed(stream.read(length), start[6], len(start) + width + length)


def plain_header(start: bytes, size: int) -> Header | None:
    """From the first of `size` bytes, their header, if they are just numbers in C order."""
    end = 10 + int.from_bytes(start[8:10], "little")
    header = _plain(start[10:end], end) if start.startswith(MAGIC + b"\1\0") and end <= len(start) else None
    return header if header is not None and header.end == size else None


@lru_cache(maxsize=4096)
def _plain(text: bytes, size: int) -> Header | None:
    """NumPy's parser takes longer than reading a small file, and ragged files have many headers."""
    if not (found := _PLAIN.fullmatch(text)):
        return None
    shape, dtype = tuple(map(int, found[2].replace(b",", b" ").split())), np.dtype(found[1].decode())
    return Header(shape, False, dtype, size, size + math.prod(shape) * dtype.itemsize)


@lru_cache(maxsize=1024)
def _parsed(text: bytes, version: int, size: int) -> Header:
    if header := _plain(text, size):
        return header
    if version == 3:
        # Version 3 is version 2 in UTF-8, and NumPy has no public reader for it.
        text = text.decode().encode("ascii", "backslashreplace")
    stream = io.BytesIO(len(text).to_bytes(4, "little") + text)
    shape, fortran, dtype = np.lib.format.read_array_header_2_0(stream, max_header_size=_MOST_HEADER_BYTES)
    return Header(shape, fortran, dtype, size, size + math.prod(shape) * dtype.itemsize)
