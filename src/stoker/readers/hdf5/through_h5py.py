"""Reading through h5py, for what stoker cannot take from the file itself."""

import gc
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, BinaryIO

import numpy as np

from stoker.core import work
from stoker.core.errors import DataError, Refusal
from stoker.core.extras import require
from stoker.core.locks import Lock
from stoker.core.values import Array, Indices
from stoker.readers.ndarrays.columns import Box, extent
from stoker.readers.ndarrays.spans import Spans

_CHUNK_CACHE_BYTES = 32 << 20
_NOT_HDF5 = {
    b"CDF": "classic netCDF. Convert it with nccopy -k nc4",
    b"\x0e\x03\x13\x01": "HDF4. Convert it with h4toh5",
    b"MATLAB 5": "an older MAT-file. Save it with -v7.3, or pass the arrays of scipy.io.loadmat to from_arrays",
}
# HDF5 crashes if one thread closes a file while another reads it. h5py serves one thread at a time anyway.
_ONE_AT_A_TIME = Lock()


@contextmanager
def opened(file: Spans) -> Iterator[Any]:
    """The file in h5py. No handle outlives its use, so none is shared, inherited or counted against a limit."""
    h5py = require("h5py", "hdf5")
    with _ONE_AT_A_TIME, ExitStack() as stack:
        try:
            source = file.path or stack.enter_context(_remote(file))
            yield stack.enter_context(h5py.File(source, "r", rdcc_nbytes=_CHUNK_CACHE_BYTES))
        except BlockingIOError as error:
            raise DataError(f"{file.name} is open for writing in another program. Close it there.") from error
        except (OSError, RuntimeError, KeyError) as error:
            _refuse_older_formats(file)
            raise DataError(f"cannot read {file.name} as HDF5: {error}") from error


def _refuse_older_formats(file: Spans) -> None:
    with suppress(OSError), file.files.open(file.row) as stream:
        head = stream.read(16)
        for start, what in _NOT_HDF5.items():
            if head.startswith(start):
                raise Refusal(f"{file.name} is not HDF5, but {what}.")


@contextmanager
def _remote(file: Spans) -> Iterator[BinaryIO]:
    """h5py keeps its lock while fsspec's thread fetches. If that collected an h5py object, both would wait for ever."""
    with file.files.open(file.row) as stream:
        collecting = gc.isenabled()
        gc.disable()
        try:
            yield stream
        finally:
            if collecting:
                gc.enable()


@dataclass(frozen=True, eq=False)
class ThroughH5py:
    """A dataset of any layout, type and filter. h5py serves one thread at a time."""

    file: Spans
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def take(self, rows: Indices) -> Array:
        distinct, slots = np.unique(rows, return_inverse=True)
        values = np.empty((len(distinct), *self.shape[1:]), self.dtype)
        with opened(self.file) as root:
            dataset = root[self.name]
            if len(self.shape) == 1 and self.dtype.kind == "O" and len(distinct) and not dataset.is_virtual:
                # Text and ragged rows. h5py would work out their type again for each read.
                chosen = dataset.id.get_space()
                chosen.select_elements(distinct[:, None].astype(np.uint64))
                dataset.id.read(require("h5py", "hdf5").h5s.create_simple(values.shape), chosen, values)
                return values[slots]
            # Runs of rows, since HDF5 is slow to select scattered ones together.
            for start, stop in pairwise([0, *(np.flatnonzero(np.diff(distinct) > 1) + 1).tolist(), len(distinct)]):
                work.checkpoint()
                values[start:stop] = dataset[distinct[start] : distinct[stop - 1] + 1]
        return values[slots]

    def box(self, box: Box) -> Array:
        if 0 in extent(box):
            return np.empty(extent(box), self.dtype)
        with opened(self.file) as root:
            dataset = root[self.name]
            if box:
                return np.asarray(dataset[box])
            value = np.empty((), self.dtype)
            value[() if self.dtype.kind == "O" else ...] = dataset[()]
            return value
