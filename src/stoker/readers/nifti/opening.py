"""Opening a NIfTI file with nibabel."""

import gzip
import io
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

from stoker.core.errors import DataError, Refusal, reason
from stoker.core.extras import require
from stoker.readers.nifti.format import GZIP, version_of
from stoker.storage.files.found import Files
from stoker.storage.files.inflating import pieces
from stoker.storage.remote.failures import OutageError

_HEAD_BYTES = 540
_MOST_GZIP_GROWTH = 1032
_MOST_VOXELS = 1 << 32


@contextmanager
def opened(files: Files, row: int, whole: bool) -> Iterator[Any]:
    """nibabel's image. With `whole`, all of the file is read, and gzip's checksum is verified."""
    nibabel = require("nibabel", "nifti")
    with files.open(row) as file:
        try:
            packed = file.read(2) == GZIP
            file.seek(0)
            stream: Any = gzip.GzipFile(fileobj=file) if packed else file
            head = stream.read(_HEAD_BYTES)
            version = version_of(head)
            if not version:
                raise DataError("it does not begin as one")
            kind = nibabel.Nifti1Image if version == 1 else nibabel.Nifti2Image
            if whole:
                end = _end(kind.header_class(head[: kind.header_class.sizeof_hdr], check=False))
                if end > file.seek(0, io.SEEK_END) * (_MOST_GZIP_GROWTH if packed else 1):
                    raise DataError(f"it is cut short, or damaged: its header claims {end:,} bytes")
                stream = _inflated(file, end) if packed else file
            stream.seek(0)
            yield kind.from_file_map(kind.make_file_map({"image": stream}), mmap=False)
        except OutageError:
            raise
        except Exception as error:
            failure = Refusal if isinstance(error, Refusal) else DataError
            raise failure(f"cannot read the NIfTI file {files.locate(row)}: {reason(error).rstrip('.')}.") from error


def _end(header: Any) -> int:
    """Where the voxels end."""
    count = math.prod(map(int, header.get_data_shape()))
    if count > _MOST_VOXELS:
        raise DataError(f"it has {count:,} values, and the limit is {_MOST_VOXELS:,}")
    return max(int(header.get_data_offset()), header.single_vox_offset) + count * header.get_data_dtype().itemsize


def _inflated(file: BinaryIO, end: int) -> BinaryIO:
    file.seek(0)
    stream = gzip.GzipFile(fileobj=file)
    content = stream.read(end)
    # Its checksum is verified at its end.
    for _ in pieces("what follows its voxels", file, stream):
        pass
    return io.BytesIO(content)
