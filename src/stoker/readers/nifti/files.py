"""Reading a NIfTI file: its header, which nibabel parses, and its voxels as they are stored."""

import gzip
import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import BinaryIO

import deflate
import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from stoker.core import work
from stoker.core.errors import DataError, Refusal, reason
from stoker.core.extras import require
from stoker.core.values import Array, Indices
from stoker.kernels.volumes.voxels import Box, Held, Voxels
from stoker.readers.each_file import each_intact_file
from stoker.readers.nifti.format import GZIP, version_of
from stoker.readers.nifti.grid import Grid
from stoker.storage.files.found import Files
from stoker.storage.files.inflating import pieces
from stoker.storage.remote.failures import OutageError

_HEAD_BYTES = 540
_MOST_GZIP_GROWTH = 1032
_MOST_VOXELS = 1 << 32
#: Reading this much takes as long as opening a file again, and skipping this much is worth another call.
_WORTH_OPENING, _WORTH_SKIPPING = 1 << 19, 1 << 14


def read_grid(files: Files, row: int) -> Grid:
    with _opened(files, row) as (_, grid):
        return grid


def grids_of(files: Files, rows: Indices) -> list[Grid | None]:
    """These files' headers; None for one that is damaged. No file is copied for the sake of its header."""
    in_place = files.only(rows, local_copy=False)
    return each_intact_file(in_place, lambda slot: read_grid(in_place, slot), len(rows))


def read_file(files: Files, row: int, lazily: bool) -> tuple[Grid, Voxels]:
    """A file's header and its stored values. `lazily`, those of a large uncompressed file are read box by box."""
    with _opened(files, row) as (file, grid):
        if (count := grid.count) > _MOST_VOXELS:
            raise DataError(f"it has {count:,} values, and the limit is {_MOST_VOXELS:,}")
        if not count:
            raise DataError("it has no voxels")
        if grid.end > file.seek(0, io.SEEK_END) * (_MOST_GZIP_GROWTH if grid.packed else 1):
            raise _cut_short(grid)
        if grid.packed:
            flat = np.frombuffer(_inflated(file, grid), grid.dtype, count, grid.offset)
        elif lazily and grid.end > _WORTH_OPENING:
            return grid, _InFile(files, row, grid)
        else:
            _fill(flat := np.empty(count, grid.dtype), file, grid, 0)
        return grid, Held(_channels_last(flat.reshape(-1, *grid.shape)))


@contextmanager
def blaming(path: str) -> Iterator[None]:
    """Name the file in any error."""
    try:
        yield
    except OutageError:
        raise
    except Exception as error:
        failure = Refusal if isinstance(error, Refusal) else DataError
        raise failure(f"cannot read the NIfTI file {path}: {reason(error).rstrip('.')}.") from error


class _InFile(Voxels):
    def __init__(self, files: Files, row: int, grid: Grid) -> None:
        super().__init__(grid.shape, grid.channels, grid.dtype[0] if grid.dtype.names else grid.dtype)
        self._files, self._row, self._grid = files, row, grid

    def _read(self, box: Box) -> Array:
        work.enter("read")
        grid, (depth, height, width), (slices, rows, columns) = self._grid, self.shape, box
        skipped = (height - (rows.stop - rows.start)) * width * grid.dtype.itemsize
        by_slice = skipped >= _WORTH_SKIPPING and (self._files.on_disk or self._files.local_copy)
        times, first, count = grid.channels // len(grid.dtype.names or (0,)), slices.start, slices.stop - slices.start
        with _opened(self._files, self._row) as (file, now):
            if now.head != grid.head:
                raise DataError("it has changed since it was opened")
            if by_slice:
                lines = np.empty((rows.stop - rows.start, width), grid.dtype)
                out = np.empty((times, count, len(lines), columns.stop - columns.start), grid.dtype)
                for time, at in np.ndindex(times, count):
                    _fill(lines, file, grid, ((time * depth + first + at) * height + rows.start) * width)
                    out[time, at] = lines[:, columns]
                return _channels_last(out)
            out = work.allocate((times, count, height, width), grid.dtype)
            for time in range(times):
                _fill(out[time], file, grid, (time * depth + first) * height * width)
            return _channels_last(out[:, :, rows, columns])


@contextmanager
def _opened(files: Files, row: int) -> Iterator[tuple[BinaryIO, Grid]]:
    path = files.locate(row)
    with files.open(row) as file, blaming(path):
        packed = file.read(2) == GZIP
        file.seek(0)
        yield file, _parsed((gzip.GzipFile(fileobj=file) if packed else file).read(_HEAD_BYTES), path, packed)


@lru_cache(maxsize=4096)
def _parsed(head: bytes, path: str, packed: bool) -> Grid:
    """Parsing a header takes longer than reading a small volume, and a sample's is asked for several times."""
    nibabel, version = require("nibabel", "nifti"), version_of(head)
    if not version:
        raise DataError("it does not begin as one")
    kind = (nibabel.Nifti1Image if version == 1 else nibabel.Nifti2Image).header_class
    header = kind(head[: kind.sizeof_hdr])
    if header.get_data_dtype().kind == "c":
        raise Refusal("it holds complex numbers, which float32 cannot. Save their magnitude, or each part by itself")
    # This refuses a malformed qform, unless there is an sform.
    header.get_best_affine()
    slope, inter = header.get_slope_inter()
    return Grid(header, path, head, packed, 1.0 if slope is None else slope, inter or 0.0)


def _fill(out: Array, file: BinaryIO, grid: Grid, first: int) -> None:
    """Read the values from number `first` on."""
    file.seek(grid.offset + first * out.itemsize)
    if file.readinto(out.view(np.uint8)) < out.nbytes:  # type: ignore[attr-defined]
        raise _cut_short(grid)


def _inflated(file: BinaryIO, grid: Grid) -> bytes | bytearray:
    """The file up to the end of its voxels. gzip's checksum is verified."""
    file.seek(0)
    packed = file.read()
    # libdeflate is over twice as fast as zlib, but takes only a stream of one member and of known size.
    if int.from_bytes(packed[-4:], "little") == grid.end:
        with suppress(deflate.DeflateError):
            whole: bytearray = deflate.gzip_decompress(packed, grid.end)
            if len(whole) == grid.end:
                return whole
    stream = gzip.GzipFile(fileobj=(file := io.BytesIO(packed)))
    content = stream.read(grid.end)
    for _ in pieces("what follows its voxels", file, stream):
        pass
    if len(content) < grid.end:
        raise _cut_short(grid)
    return content


def _cut_short(grid: Grid) -> DataError:
    return DataError(f"it is cut short, or damaged: its header claims {grid.end:,} bytes")


def _channels_last(stored: Array) -> Array:
    """The file's axes k, j and i, then all the others and any colours as one."""
    voxels = stored.transpose(1, 2, 3, 0)
    return structured_to_unstructured(voxels).reshape(*voxels.shape[:3], -1) if voxels.dtype.names else voxels
