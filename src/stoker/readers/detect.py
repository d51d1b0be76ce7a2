"""Choosing a reader from what is found."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from stoker.core.errors import DataError, Refusal
from stoker.core.values import evenly_spread
from stoker.dataset.dataset import Dataset
from stoker.readers.dicom import DICOM, read_dicom
from stoker.readers.hdf5 import HDF5, read_hdf5
from stoker.readers.images import PICTURES, read_images
from stoker.readers.nifti import NIFTI, read_nifti
from stoker.readers.npy import NPY, read_npy
from stoker.readers.table import TABLES, read_table
from stoker.readers.tfrecord import TFRECORDS, read_tfrecord
from stoker.readers.webdataset import TARS, read_webdataset
from stoker.storage.files.finding import UnwantedError, Where
from stoker.storage.files.found import Files, find_files
from stoker.storage.files.listing import HEAD_BYTES, FileType
from stoker.storage.remote.pool import concurrently

Reader = Callable[..., Dataset]

# Where first bytes fit two formats, the earlier wins: a DICOM file may begin as a TIFF does.
_READERS: dict[FileType, Reader] = {
    DICOM: read_dicom,
    PICTURES: read_images,
    HDF5: read_hdf5,
    NPY: read_npy,
    NIFTI: read_nifti,
    TFRECORDS: read_tfrecord,
    TARS: read_webdataset,
    TABLES: read_table,
}
_ANY = FileType(
    "data",
    tuple(suffix for wanted in _READERS for suffix in wanted.suffixes),
    lambda head: any(wanted.recognises(head) for wanted in _READERS),
)
_FILES_WEIGHED = 1000
_FILES_OPENED = 32
_FEW_FILES = 8
_LARGE_BYTES = 1 << 16


def read(source: Where, **options: Any) -> Dataset:
    """Read a file, folder, glob, list or URL with the reader of its format, which gets the options.

    Of several formats in one folder, the one with by far the most files is read. Tables mostly describe the
    files beside them, so they do not count. Where two formats may each be the data, it raises and names both readers.

    Args:
        source: A file, folder, glob or URL, or a list of them.
        **options: The arguments of the reader that is chosen.
    """
    return reader_for(source)(source, **options)


def reader_for(source: Where) -> Reader:
    try:
        files = find_files(source, _ANY)
    except UnwantedError as error:
        formats = ", ".join(wanted.name for wanted in _READERS)
        raise DataError(
            f"{error} The formats are {formats}. For a table of text with another suffix, use read_table."
        ) from None
    rows = evenly_spread(len(files), _FILES_WEIGHED)
    named = [_by_suffix(name) for name in files.names(rows)]
    counts = {wanted: float(named.count(wanted)) for wanted in _READERS}
    unnamed = rows[[wanted is None for wanted in named]]
    opened = unnamed[evenly_spread(len(unnamed), _FILES_OPENED)].tolist()
    for wanted in concurrently(lambda row: _by_content(files, row), opened):
        if wanted is not None:
            counts[wanted] += len(unnamed) / len(opened)
    # A lone file is what it holds, whatever it is called.
    if len(files) == 1 and named[0] and not named[0].recognises(_head(files, 0)) and (held := _by_content(files, 0)):
        return _READERS[held]
    found = sorted((wanted for wanted in _READERS if counts[wanted] and wanted != TABLES), key=lambda w: -counts[w])
    if not found:
        return _READERS[TABLES]
    first = found[0]
    rivals = [wanted for wanted in found[1:] if 2 * counts[wanted] > counts[first]]
    if not rivals and 0 < named.count(first) <= counts[first] <= _FEW_FILES and len(set(named)) > 1:
        rivals = _larger(files, dict(zip(rows.tolist(), named, strict=True)), first)
    if rivals:
        raise Refusal(
            f"{files.root} holds both {first.name} and {rivals[0].name} files, and either may be the data. "
            f"Choose with {_READERS[first].__name__} or {_READERS[rivals[0]].__name__}, or name the files with a glob."
        )
    return _READERS[first]


def file_type_of(reader: Reader) -> FileType:
    return next(wanted for wanted in _READERS if _READERS[wanted] is reader)


def _larger(files: Files, formats: dict[int, FileType | None], first: FileType) -> list[FileType]:
    """The formats that take more room than the first's few files, which may then be plots beside one large file."""
    sizes = Counter[FileType | None]()
    for row, version in zip(formats, concurrently(files.version, list(formats)), strict=True):
        sizes[formats[row]] += version.size
    return [wanted for wanted in _READERS if sizes[wanted] > max(sizes[first], _LARGE_BYTES)]


def _by_suffix(name: str) -> FileType | None:
    return next((wanted for wanted in _READERS if name.lower().endswith(wanted.suffixes)), None)


def _by_content(files: Files, row: int) -> FileType | None:
    head = _head(files, row)
    return next((wanted for wanted in _READERS if wanted.recognises(head)), None)


def _head(files: Files, row: int) -> bytes:
    with files.open(row) as file:
        return file.read(HEAD_BYTES)
