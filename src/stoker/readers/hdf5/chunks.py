"""Chunks that are plain, or in gzip or lzf, read without h5py.

h5py holds one lock for the whole process, so it is asked only where the chunks lie.
"""

import importlib.util
import itertools
import math
from collections import OrderedDict
from contextlib import suppress
from dataclasses import dataclass
from operator import floordiv
from typing import Any

import numpy as np

from stoker.core import work
from stoker.core.errors import DataError
from stoker.core.locks import Lock
from stoker.core.values import Array, Indices
from stoker.readers.hdf5.through_h5py import opened
from stoker.readers.ndarrays.columns import Box, extent, whole_box
from stoker.readers.ndarrays.spans import Spans

DEFLATE, SHUFFLE, LZF = 1, 2, 32000
FEW_CHUNKS = 128

_OFFSET, _SIZE, _SKIPPED = range(3)
_BYTES_AT_ONCE = 16 << 20
_BYTES_WORTH_A_THREAD = 256 << 10


def can_undo(filters: tuple[int, ...]) -> bool:
    if filters in ((LZF,), (SHUFFLE, LZF)):
        return importlib.util.find_spec("imagecodecs") is not None
    return filters in ((), (DEFLATE,), (SHUFFLE, DEFLATE))


class _Recent:
    """The last chunks that were only partly used, since the next batch often wants the rest."""

    def __init__(self, room: int) -> None:
        self._room = room
        self._chunks: OrderedDict[object, Array] = OrderedDict()
        self._lock = Lock()
        self.get = self._chunks.get

    def keep(self, key: object, chunk: Array) -> None:
        with self._lock:
            if key not in self._chunks:
                self._chunks[key] = chunk
                self._room -= chunk.nbytes
            while self._room < 0 and len(self._chunks) > 1:
                self._room += self._chunks.popitem(last=False)[1].nbytes


_RECENT = _Recent(64 << 20)


@dataclass(eq=False)
class Chunked:
    """A chunked dataset. A batch inflates each chunk that it needs once, on any thread."""

    file: Spans
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    sides: tuple[int, ...]
    filters: tuple[int, ...]
    #: Each chunk's offset, stored size and skipped filters, once known. A chunk that was never written has no size.
    places: Array | None = None
    fill: Any = 0
    is_seekable = True

    def __post_init__(self) -> None:
        self._bytes = math.prod(self.sides) * self.dtype.itemsize
        self._counts = [-(-size // side) for size, side in zip(self.shape, self.sides, strict=True)]
        self._lock, self._token = Lock(), object()

    @classmethod
    def of(cls, file: Spans, name: str, dataset: Any, filters: tuple[int, ...]) -> "Chunked":
        block = cls(file, name, dataset.shape, dataset.dtype, dataset.chunks, filters, fill=dataset.fillvalue)
        if math.prod(block._counts) <= FEW_CHUNKS:
            # This spares opening the file again. Damage is reported if the dataset is read.
            with suppress(OSError, RuntimeError, LookupError, ValueError):
                block.places = block._found_in(dataset)
        return block

    def take(self, rows: Indices) -> Array:
        out = work.allocate((len(rows), *self.shape[1:]), self.dtype)
        bands: dict[int, list[int]] = {}
        for slot, band in enumerate((rows // self.sides[0]).tolist()):
            bands.setdefault(band, []).append(slot)
        within = rows % self.sides[0]
        firsts = [
            (band, within[slots], slots) if len(slots) > 1 else (band, int(within[slots[0]]), slots[0])
            for band, slots in bands.items()
        ]
        self._gather([firsts, *map(_cuts, whole_box(self.shape[1:]), self.sides[1:])], out)
        return out

    def box(self, box: Box) -> Array:
        out = np.empty(extent(box), self.dtype)
        if out.size:
            self._gather(list(map(_cuts, box, self.sides)), out)
        return out

    def _gather(self, cuts: list[Any], out: Array) -> None:
        pieces = [tuple(zip(*piece, strict=True)) for piece in itertools.product(*cuts)]
        places, step = self._where(), 1 + _BYTES_AT_ONCE // self._bytes

        def copy(start: int, stop: int) -> None:
            for first in range(start, stop, step):
                work.checkpoint()
                stored = []
                for place, part, target in pieces[first : min(first + step, stop)]:
                    chunk, entry = _RECENT.get((self._token, place)), places[place].tolist()
                    if chunk is not None or not entry[_SIZE]:
                        out[target] = self.fill if chunk is None else chunk[part]
                    else:
                        stored.append((entry, place, part, target))
                spans = self.file.read([s[0][_OFFSET] for s in stored], [s[0][_SIZE] for s in stored])
                for data, (entry, place, part, target) in zip(spans, stored, strict=True):
                    chunk = self._decoded(data, entry[_SKIPPED], place)
                    out[target] = values = chunk[part]
                    if self.filters and not entry[_SKIPPED] and 2 * values.size <= chunk.size:
                        _RECENT.keep((self._token, place), chunk)

        work.spread(copy, len(pieces), 1 + _BYTES_WORTH_A_THREAD // self._bytes)

    def _decoded(self, data: Any, skipped: int, place: tuple[int, ...]) -> Array:
        import deflate

        applied = [number for position, number in enumerate(self.filters) if not skipped >> position & 1]
        try:
            if DEFLATE in applied:
                data = deflate.zlib_decompress(data, self._bytes)
            if LZF in applied:
                data = _from_lzf(data, self._bytes)
            if SHUFFLE in applied and self.dtype.itemsize > 1:
                data = np.stack(list(np.frombuffer(data, np.uint8).reshape(self.dtype.itemsize, -1)), axis=1)
            return np.frombuffer(data, self.dtype).reshape(self.sides)
        except (deflate.DeflateError, ValueError) as error:
            # A writer may ask for the chunks at the edges to be stored as they are, which no mask records.
            at_edge = any((at + 1) * side > size for at, side, size in zip(place, self.sides, self.shape, strict=True))
            if at_edge and len(data) == self._bytes:
                return np.frombuffer(data, self.dtype).reshape(self.sides)
            row = place[0] * self.sides[0]
            raise DataError(f"the chunk of {self.name!r} at row {row:,} of {self.file.name} is damaged.") from error

    def _where(self) -> Array:
        with self._lock:
            if self.places is None:
                with opened(self.file) as root:
                    self.places = self._found_in(root[self.name])
            return self.places

    def _found_in(self, dataset: Any) -> Array:
        places, sides = np.zeros((*self._counts, 3), np.int64), self.sides

        def note(chunk: Any) -> None:
            places[tuple(map(floordiv, chunk.chunk_offset, sides))] = chunk.byte_offset, chunk.size, chunk.filter_mask

        dataset.id.chunk_iter(note)
        return places


def _from_lzf(data: Any, size: int) -> Any:
    import imagecodecs

    try:
        return imagecodecs.lzf_decode(data, out=size)
    except imagecodecs.LzfError as error:
        raise ValueError(error) from error


def _cuts(cut: slice, side: int) -> list[tuple[int, slice, slice]]:
    """The chunks that a slice meets along one axis: their place, the part wanted, and where that goes."""
    cuts = []
    for place in range(cut.start // side, -(-cut.stop // side)):
        low, high = max(cut.start, place * side), min(cut.stop, (place + 1) * side)
        cuts.append((place, slice(low - place * side, high - place * side), slice(low - cut.start, high - cut.start)))
    return cuts
