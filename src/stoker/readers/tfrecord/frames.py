"""TFRecord's framing: a length of eight bytes, its checksum, the record, and the record's checksum."""

import os
import struct
from collections.abc import Callable, Iterator
from functools import cache
from typing import BinaryIO, NamedTuple

import numpy as np

from stoker.core.values import Array

HEAD, TAIL = 12, 4
#: Protocol buffers cannot be longer.
LONGEST_RECORD = (1 << 31) - 1

_HEADER = struct.Struct("<QI")
_MASK = 0xA282EAD8
_SEARCHED_AT_ONCE = 1 << 20


class Frame(NamedTuple):
    """A record at its offset in the file; or, with a `fault`, a stretch of the file that is damaged."""

    offset: int
    data: bytes = b""
    checksum: int = 0
    fault: str | None = None


def checksum(data: bytes | memoryview) -> int:
    """CRC-32C, masked as TensorFlow does.

    >>> hex(checksum(bytes(32)))
    '0xfd7fffa'
    """
    crc = crc32c()(data)
    return int(((crc >> 15 | crc << 17) + _MASK) & 0xFFFFFFFF)


def plain_crcs(checksums: Array) -> list[int]:
    """These checksums without their mask, which is quicker than masking the CRC of each record."""
    turned = checksums.astype(np.uint32) - np.uint32(_MASK)
    crcs: list[int] = (turned << 15 | turned >> 17).tolist()
    return crcs


@cache
def crc32c() -> Callable[[bytes | memoryview], int]:
    # Every format's record is imported, also where `make gpu-check` runs without this library.
    from fastcrc import crc32

    return crc32.iscsi


def starts_a_record(head: bytes) -> bool:
    return len(head) >= HEAD and checksum(head[:8]) == _HEADER.unpack_from(head)[1]


def frames(file: BinaryIO) -> Iterator[Frame]:
    """Every record of a file. After damage it goes on from the next intact header."""
    size, offset = file.seek(0, os.SEEK_END), file.seek(0)
    while offset < size:
        head = file.read(HEAD)
        intact = starts_a_record(head)
        end = offset + HEAD + (_HEADER.unpack(head)[0] + TAIL if intact else 0)
        if end > size:
            yield Frame(offset, fault=f"the file is cut short, {size - offset:,} bytes into the record")
            return
        if end - offset - HEAD - TAIL > LONGEST_RECORD:
            yield Frame(offset, fault="it is longer than the limit of 2 GiB")
            offset = file.seek(end)
            continue
        if intact:
            data, stored = file.read(end - offset - HEAD - TAIL), int.from_bytes(file.read(TAIL), "little")
            if checksum(data) == stored:
                yield Frame(offset, data, stored)
                offset = end
                continue
        # Bytes may have been lost as well as changed, so a damaged record's length is only a first guess.
        if not intact or not (end == size or starts_a_record(file.read(HEAD))):
            end = _next_header(file, offset + 1, size)
        fault = f"its length has a wrong checksum (CRC), so {end - offset:,} bytes cannot be read"
        yield Frame(offset, fault="its data has a wrong checksum (CRC)" if intact else fault)
        offset = file.seek(end)


def _next_header(file: BinaryIO, offset: int, size: int) -> int:
    for start in range(offset, size - HEAD, _SEARCHED_AT_ONCE):
        file.seek(start)
        piece = file.read(_SEARCHED_AT_ONCE + HEAD - 1)
        lengths = np.ndarray(len(piece) - HEAD + 1, "<u8", piece, strides=(1,))
        for at in np.flatnonzero((lengths > 0) & (lengths < size - start)).tolist():
            if starts_a_record(piece[at : at + HEAD]):
                return start + int(at)
    return size
