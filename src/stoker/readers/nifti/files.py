"""Reading a NIfTI file with nibabel: its header, and its voxels as a volume or as class numbers."""

import gzip
import io
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from stoker.core.conversion import converted
from stoker.core.errors import DataError, Refusal, reason
from stoker.core.extras import require
from stoker.core.values import Array, Indices
from stoker.readers.each_file import each_intact_file
from stoker.readers.nifti.format import GZIP, version_of
from stoker.readers.nifti.grid import Grid
from stoker.storage.files.found import Files
from stoker.storage.files.inflating import pieces
from stoker.storage.remote.failures import OutageError

_HEAD_BYTES = 540
_MOST_GZIP_GROWTH = 1032
_MOST_VOXELS = 1 << 32
# A mask that was once saved with a scale factor comes back a little off its whole numbers.
_NEARLY_WHOLE = 0.05
_NEARLY_ZERO = 1e-3


def read_file(files: Files, row: int, voxels_of: Callable[[Any], Array] | None) -> tuple[Grid, Any]:
    """A file's header, and its voxels if they are asked for."""
    with opened(files, row, whole=voxels_of is not None) as image:
        if image.get_data_dtype().kind == "c":
            raise Refusal(
                "it holds complex numbers, which float32 cannot. Save their magnitude, or each part by itself"
            )
        return Grid(image.header, files.locate(row)), voxels_of(image) if voxels_of else None


def grids_of(files: Files, rows: Indices) -> list[Grid | None]:
    """These files' headers; None for one that is damaged. No file is copied for the sake of its header."""
    in_place = files.only(rows, local_copy=False)
    return each_intact_file(in_place, lambda slot: read_file(in_place, slot, None)[0], len(rows))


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


def volume_of(image: Any) -> Array:
    """float32, shaped (depth, height, width, channels)."""
    return converted(_voxels(image), np.float32, "it", rounding=True)


def class_numbers(image: Any) -> Array:
    """int32, shaped (depth, height, width)."""
    voxels = _voxels(image)[..., 0]
    if voxels.dtype.kind == "f":
        numbers = np.rint(voxels)
        with np.errstate(invalid="ignore"):
            error = abs(voxels - numbers)
        # A mask of 0 and 1 that was divided by 255 must not become all background.
        at_zero = np.clip(0.51 * image.dataobj.slope, _NEARLY_ZERO, None) if image.dataobj.inter else _NEARLY_ZERO
        wrong = ~(error <= _NEARLY_WHOLE) | ((numbers == 0) & (error > at_zero))
        if wrong.any():
            raise Refusal(
                f"a mask holds class numbers, but this holds {voxels[wrong][0]:g}. "
                "To keep fractions, read the masks with a read_nifti of their own"
            )
        voxels = numbers
    return converted(voxels, np.int32, "it")


def _voxels(image: Any) -> Array:
    """The file's axes k, j and i, then all the others as one."""
    voxels = np.asanyarray(image.dataobj)
    grid = voxels.reshape(*(*voxels.shape, 1, 1)[:3], -1, order="F")
    if grid.dtype.names:
        grid = structured_to_unstructured(grid).reshape(*grid.shape[:3], -1)
    return grid.transpose(2, 1, 0, 3)
