"""Reading the headers of .npy and .npz files. Nothing is ever unpickled."""

import io
import math
import struct
import zipfile
from dataclasses import dataclass
from functools import lru_cache
from tokenize import TokenError
from typing import IO, Any, ClassVar, NamedTuple

import numpy as np

from stoker.core.errors import DataError, Refusal
from stoker.readers.format import Format
from stoker.readers.ndarrays.columns import Block, Contents
from stoker.readers.ndarrays.flat import Flat
from stoker.readers.ndarrays.spans import Spans
from stoker.readers.ndarrays.sparse import join_sparse
from stoker.readers.npy.compressed_member import DAMAGE, Packed
from stoker.readers.npy.format import MAGIC, NPY

#: What reading a damaged file's headers raises.
MALFORMED = (*DAMAGE, TokenError, SyntaxError, TypeError, struct.error)

_MOST_HEADER_BYTES = 1 << 20
_ZIP_ENTRY = struct.Struct("<26xHH")


class _Header(NamedTuple):
    shape: tuple[int, ...]
    fortran: bool
    dtype: np.dtype[Any]
    size: int

    @property
    def end(self) -> int:
        return self.size + math.prod(self.shape) * self.dtype.itemsize


@dataclass(frozen=True)
class NpySurvey:
    format: ClassVar[Format] = NPY

    encoding: str

    def options(self) -> dict[str, Any]:
        return {"encoding": self.encoding}

    def __call__(self, file: Spans) -> Contents:
        contents = Contents(file, self.encoding)
        try:
            with file.files.open(file.row) as stream:
                is_archive = stream.read(2) == b"PK"
                stream.seek(0)
                (_add_members if is_archive else _add_array)(contents, stream)
        except MALFORMED as error:
            raise DataError(f"cannot read {file.name} as a NumPy file: {error}.") from error
        if is_archive:
            join_sparse(contents)
        return contents


def _add_array(contents: Contents, stream: IO[bytes]) -> None:
    header = read_header(stream)
    block = Flat(contents.file, header.size, header.shape, header.dtype, header.fortran)
    size = stream.seek(0, io.SEEK_END)
    _add(contents, "" if header.dtype.names else "array", block, header, size)
    if size > header.end and not header.dtype.hasobject:
        stream.seek(header.end)
        check_one_array(stream, contents.file.name)


def check_one_array(rest: IO[bytes], name: str) -> None:
    """`np.load` gives only the first array of a file that `np.save` has written to several times."""
    if rest.read(len(MAGIC)) == MAGIC:
        raise Refusal(
            f"{name} holds several arrays, one after another. Call np.load on the open file once for each, "
            "and save them with np.savez, or joined with np.concatenate."
        )


def _add_members(contents: Contents, stream: IO[bytes]) -> None:
    with zipfile.ZipFile(stream) as archive:
        for member in archive.infolist():
            if member.filename.endswith(".npy") and archive.getinfo(member.filename).CRC != member.CRC:
                raise Refusal(
                    f"{contents.file.name} holds different arrays under the one name {member.filename}. "
                    "Save it again with a name for each. np.load gives the last of them."
                )
            if not member.filename.endswith(".npy"):
                contents.unread[member.filename] = "it is not an array"
                continue
            with archive.open(member) as inner:
                header = read_header(inner)
            block: Block
            if member.compress_type == zipfile.ZIP_STORED:
                stream.seek(member.header_offset)
                start = member.header_offset + _ZIP_ENTRY.size + sum(_ZIP_ENTRY.unpack(stream.read(_ZIP_ENTRY.size)))
                block = Flat(contents.file, start + header.size, header.shape, header.dtype, header.fortran)
            else:
                block = Packed(contents.file, member, header.size, header.shape, header.dtype, header.fortran)
            _add(contents, member.filename.removesuffix(".npy"), block, header, member.file_size)


def _add(contents: Contents, name: str, block: Block, header: _Header, size: int) -> None:
    if header.dtype.hasobject:
        why = "it holds pickled Python objects, which could run code. Save numbers or text instead"
        contents.unread[name or "array"] = why
    elif min(header.shape, default=0) < 0:
        raise ValueError(f"it claims the shape {header.shape}")
    elif size < header.end:
        raise ValueError(f"it is cut short, with {size:,} of {header.end:,} bytes")
    else:
        contents.add(name, block)


def read_header(stream: IO[bytes]) -> _Header:
    start = stream.read(8)
    if not start.startswith(MAGIC) or len(start) < 8:
        raise ValueError("it does not begin as one")
    width = 2 if start[6] == 1 else 4
    length = int.from_bytes(stream.read(width), "little")
    if start[6:] not in (b"\1\0", b"\2\0", b"\3\0") or length > _MOST_HEADER_BYTES:
        raise ValueError(f"its header is of version {start[6]}.{start[7]} and {length:,} bytes long")
    return _Header(*_parsed(stream.read(length), start[6]), len(start) + width + length)


@lru_cache(maxsize=1024)
def _parsed(text: bytes, version: int) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """A folder's files mostly share one header, and parsing it takes longer than reading a small file."""
    if version == 3:
        # Version 3 is version 2 in UTF-8, and NumPy has no public reader for it.
        text = text.decode().encode("ascii", "backslashreplace")
    stream = io.BytesIO(len(text).to_bytes(4, "little") + text)
    return np.lib.format.read_array_header_2_0(stream, max_header_size=_MOST_HEADER_BYTES)
