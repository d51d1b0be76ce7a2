"""One sample for each .npy file."""

import os
import stat
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from stoker.core import work
from stoker.core.values import Array, Batch, Indices
from stoker.readers.ndarrays.by_file import ByFile
from stoker.readers.ndarrays.source import batch_of
from stoker.readers.npy.header import Header, plain_header
from stoker.storage.files.reading import FOR_READING, read_at, read_into

# A file up to this size comes with its header, in one read.
_SMALL_BYTES = 32 << 10
_HEADER_BYTES = 4096


class NpyByFile(ByFile):
    """A file that is just an array of the column's type needs no survey, which takes longer than reading it."""

    def read(self, rows: Indices, names: Sequence[str]) -> Batch:
        if tuple(names) != ("array",) or not self._is_plain or not len(rows):
            return super().read(rows, names)
        paths, shapes = self.files.paths(rows), self._probed_shapes["array"]
        usual, dtype = shapes[0], self._dtypes["array"]
        # Large files of one shape are read straight into the batch.
        is_large = self._file_bytes > _SMALL_BYTES and len(set(shapes)) == 1
        out = work.allocate((len(rows), *usual), dtype) if is_large else None

        def samples(start: int, stop: int) -> list[Array]:
            found = []
            for slot in range(start, stop):
                work.checkpoint()
                values = self._array(paths[slot], None if out is None else out[slot])
                found.append(self._values(int(rows[slot]), names)[0] if values is None else values)
            return found

        pieces = work.spread(samples, len(rows), self._worth_a_thread)
        arrays = [values for piece in pieces for values in piece]
        if "array" in self.pictures.names:
            return {"array": self.pictures.pending(arrays)}
        if out is not None and all(np.may_share_memory(values, out) for values in arrays):
            return {"array": out}
        return {"array": batch_of(arrays, keeps_own=out is None)}

    @cached_property
    def _is_plain(self) -> bool:
        is_npy = self.files.name(0).lower().endswith(".npy")
        return is_npy and self.files.on_disk and self._dtypes["array"].kind in "biufc"

    def _array(self, path: str, slot: Array | None) -> Array | None:
        """The file's values, in `slot` if they have its shape. None leaves any doubt or fault to the survey."""
        try:
            descriptor = os.open(path, FOR_READING)
        except OSError:
            return None
        try:
            before = os.fstat(descriptor)
            if not stat.S_ISREG(before.st_mode):
                return None
            size = before.st_size
            start = read_at(descriptor, 0, size if size <= _SMALL_BYTES else _HEADER_BYTES)
            header = plain_header(start, size)
            if header is None or header.dtype != self._dtypes["array"] or len(header.shape) != self._axes["array"]:
                return None
            values = _values(descriptor, header, start, size, slot)
            after = os.fstat(descriptor)
            return values if after.st_size == size and after.st_mtime_ns == before.st_mtime_ns else None
        except OSError:
            return None
        finally:
            os.close(descriptor)


def _values(descriptor: int, header: Header, start: bytes, size: int, slot: Array | None) -> Array | None:
    if len(start) == size:
        return np.ndarray(header.shape, header.dtype, start, header.size)
    values = slot if slot is not None and slot.shape == header.shape else np.empty(header.shape, header.dtype)
    filled = read_into(descriptor, header.size, values.reshape(-1).view(np.uint8).data)
    return values if filled == values.nbytes else None
