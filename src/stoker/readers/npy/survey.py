"""Reading the headers of .npy and .npz files. Nothing is ever unpickled."""

import io
import struct
import zipfile
from dataclasses import dataclass
from typing import IO, Any, ClassVar

from stoker.core.errors import DataError, Refusal
from stoker.readers.format import Format
from stoker.readers.ndarrays.columns import Block, Contents
from stoker.readers.ndarrays.flat import Flat
from stoker.readers.ndarrays.spans import Spans
from stoker.readers.ndarrays.sparse import join_sparse
from stoker.readers.npy.compressed_member import Packed
from stoker.readers.npy.format import MAGIC, NPY
from stoker.readers.npy.header import MALFORMED, Header, read_header

_ZIP_ENTRY = struct.Struct("<26xHH")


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
            stream.seek(member.header_offset)
            start = member.header_offset + _ZIP_ENTRY.size + sum(_ZIP_ENTRY.unpack(stream.read(_ZIP_ENTRY.size)))
            if member.compress_type == zipfile.ZIP_STORED:
                block = Flat(contents.file, start + header.size, header.shape, header.dtype, header.fortran)
            else:
                block = Packed(contents.file, member, start, header.size, header.shape, header.dtype, header.fortran)
            _add(contents, member.filename.removesuffix(".npy"), block, header, member.file_size)


def _add(contents: Contents, name: str, block: Block, header: Header, size: int) -> None:
    if header.dtype.hasobject:
        why = "it holds pickled Python objects, which could run code. Save numbers or text instead"
        contents.unread[name or "array"] = why
    elif min(header.shape, default=0) < 0:
        raise ValueError(f"it claims the shape {header.shape}")
    elif size < header.end:
        raise ValueError(f"it is cut short, with {size:,} of {header.end:,} bytes")
    else:
        contents.add(name, block)
