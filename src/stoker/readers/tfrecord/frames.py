"""TFRecord's framing: a length of eight bytes, its checksum, the record, and the record's checksum."""

import os
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import BinaryIO

import numpy as np

from stoker.core.values import Array

HEAD, TAIL = 12, 4
#: Protocol buffers cannot be longer.
LONGEST_RECORD = (1 << 31) - 1

_HEADER = struct.Struct("<QI")
_MASK = 0xA282EAD8
_BYTES_AT_ONCE, _RECORDS_AT_ONCE = 4 << 20, 1 << 15
_SEARCHED_AT_ONCE = 1 << 20


@dataclass
class Frames:
    """Records at their offsets in the file. One with a fault stands for a stretch that is damaged, and is empty."""

    offsets: list[int] = field(default_factory=list)
    records: list[bytes] = field(default_factory=list)
    checksums: list[int] = field(default_factory=list)
    faults: dict[int, str] = field(default_factory=dict)

    def spoil(self, at: int, fault: str) -> None:
        self.records[at], self.checksums[at], self.faults[at] = b"", 0, fault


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
    return _length(head[:HEAD]) is not None


def frames(file: BinaryIO) -> Iterator[Frames]:
    """Every record of a file, a few megabytes at a time. After damage it goes on from the next intact header."""
    size, offset = file.seek(0, os.SEEK_END), file.seek(0)
    while offset < size:
        group, stop = Frames(), min(size, offset + _BYTES_AT_ONCE)
        while offset < stop and len(group.offsets) < _RECORDS_AT_ONCE:
            length = _length(file.read(HEAD))
            data, stored = b"", -1
            if length is not None and length <= LONGEST_RECORD and offset + HEAD + length + TAIL <= size:
                data, stored = file.read(length), int.from_bytes(file.read(TAIL), "little")
            group.offsets.append(offset)
            group.records.append(data)
            group.checksums.append(stored)
            if checksum(data) == stored:
                offset += HEAD + len(data) + TAIL
            else:
                fault, offset = _damage(file, offset, length, size)
                group.spoil(len(group.offsets) - 1, fault)
                file.seek(offset)
        yield group


@lru_cache(maxsize=4096)
def _length(head: bytes) -> int | None:
    """That of the record after an intact header."""
    length, stored = _HEADER.unpack(head) if len(head) == HEAD else (None, None)
    return length if checksum(head[:8]) == stored else None


def _damage(file: BinaryIO, offset: int, length: int | None, size: int) -> tuple[str, int]:
    """What is wrong with the record at this offset, and where the next one starts."""
    end = offset + HEAD + (0 if length is None else length + TAIL)
    if end > size:
        return f"the file is cut short, {size - offset:,} bytes into the record", size
    if length is None:
        end = _next_header(file, offset + 1, size)
        return f"its length has a wrong checksum (CRC), so {end - offset:,} bytes cannot be read", end
    if length > LONGEST_RECORD:
        return "it is longer than the limit of 2 GiB", end
    # Bytes may have been lost as well as changed, so a damaged record's length is only a first guess.
    if end < size and not starts_a_record(file.read(HEAD)):
        end = _next_header(file, offset + 1, size)
    return "its data has a wrong checksum (CRC)", end


def _next_header(file: BinaryIO, offset: int, size: int) -> int:
    for start in range(offset, size - HEAD, _SEARCHED_AT_ONCE):
        file.seek(start)
        piece = file.read(_SEARCHED_AT_ONCE + HEAD - 1)
        lengths = np.ndarray(len(piece) - HEAD + 1, "<u8", piece, strides=(1,))
        for at in np.flatnonzero((lengths > 0) & (lengths < size - start)).tolist():
            if starts_a_record(piece[at : at + HEAD]):
                return start + int(at)
    return size
