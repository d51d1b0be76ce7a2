"""Files that hold many records each: inflated once, indexed once, then read by byte ranges."""

import contextlib
import errno
import lzma
import os
import zlib
from collections.abc import Callable, Iterator
from itertools import groupby
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from stoker.core.cache_folder import room, writable_home
from stoker.core.errors import DataError, counted, reason
from stoker.core.progress import progress
from stoker.core.values import Indices
from stoker.storage.cache.derived_files import inflated_path, keep
from stoker.storage.cache.home import announce
from stoker.storage.cache.index_store import Entry, Index
from stoker.storage.file_types import HEAD_BYTES
from stoker.storage.files.found import Files
from stoker.storage.files.inflating import pieces
from stoker.storage.files.reading import FOR_READING, read_each, read_into
from stoker.storage.places import Sighting
from stoker.storage.remote.place import Remote
from stoker.storage.remote.pool import concurrently

_CODECS = {b"\x1f\x8b": "gzip", b"BZh": "bz2", b"\x28\xb5\x2f\xfd": "zstd", b"\xfd7zXZ\0": "xz"}
_PIECE_BYTES = 4 << 20
# Larger ranges go one by one through a buffer, which stays in the processor's cache.
_SMALL_BYTES = 32 << 10
_INDEXED_AT_ONCE = 4
_WORTH_A_REQUEST = 64 << 10

#: A start, a size, and the range's number among those asked for.
Range = tuple[int, int, int]
#: The numbers of some ranges, and the bytes of each.
Group = tuple[list[int], list[Any]]


def codec_of(head: bytes) -> str | None:
    is_zlib = len(head) > 1 and head[0] & 0x8F == 8 and int.from_bytes(head[:2]) % 31 == 0
    return next((codec for magic, codec in _CODECS.items() if head.startswith(magic)), "gzip" if is_zlib else None)


def inflated_head(head: bytes) -> bytes:
    """What the first bytes of a gzip or zlib file stand for, to recognise it by."""
    with contextlib.suppress(zlib.error):
        return zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(head, HEAD_BYTES)
    return b""


class Shards:
    """`is_plain` knows the format's first bytes, so that they are not taken for those of a compressed file."""

    def __init__(self, files: Files, is_plain: Callable[[bytes], bool]) -> None:
        self.files, self._is_plain = files, is_plain
        self._names = files.names()
        numbers = range(len(files))
        self._versions = list(map(files.version, numbers)) if files.on_disk else concurrently(files.version, numbers)
        self._codecs: list[str | None] = [None] * len(files)
        self._sightings: dict[int, Sighting] = {}
        self._announced = False
        #: The files on this machine that have been read from, and how they looked.
        self._paths: dict[int, tuple[str, Sighting]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_paths": {}}

    def indexes(self, format: str, scan: Callable[[BinaryIO, str], Index]) -> list[Index]:
        """Each file's kept index, or `scan(file, its name)`. `format` names the layout of what `scan` gives."""
        numbers = range(len(self.files))
        groups = [numbers[start : start + 4 * _INDEXED_AT_ONCE] for start in numbers[:: 4 * _INDEXED_AT_ONCE]]
        return [
            index
            for group in progress(groups, f"Indexing {self.files.root}", len(groups))
            for index in concurrently(lambda shard: self._index(shard, format, scan), group, _INDEXED_AT_ONCE)
        ]

    def notes(self) -> list[str]:
        count = len(self._codecs) - self._codecs.count(None)
        files = counted(count, "compressed file is", "compressed files are")
        return [f"{files} inflated once, into {writable_home() / 'inflated'}."] if count else []

    def read(self, shards: Indices, starts: Indices, sizes: Indices) -> Iterator[Group]:
        """The ranges in groups, in any order. Their bytes are valid until the next group is asked for."""
        order = np.argsort(shards, kind="stable")
        far = [] if self.files.on_disk else [shard for shard in np.unique(shards).tolist() if not self._codecs[shard]]
        if self.files.local_copy:
            concurrently(self.files.local_path, far)
        elif far:
            ranges = np.stack([starts, sizes, np.arange(len(shards))], axis=1)
            jobs = [(shard, run) for shard in far for run in _runs(ranges[shards == shard].tolist())]
            fetched = concurrently(self._fetch, jobs)
            self.files.confirm(far)
            yield from fetched
            order = order[~np.isin(shards[order], far)]
        most = int(sizes.max(initial=0))
        buffer = np.empty(most, np.uint8).data if most > _SMALL_BYTES else None
        slots, own_starts, own_sizes, stop = order.tolist(), starts[order].tolist(), sizes[order].tolist(), 0
        for shard, run in groupby(shards[order].tolist()):
            first, stop = stop, stop + len(list(run))
            yield from self._read_local(shard, slots[first:stop], own_starts[first:stop], own_sizes[first:stop], buffer)

    def _fetch(self, job: tuple[int, list[Range]]) -> Group:
        shard, run = job
        assert isinstance(self.files.place, Remote)
        first, stop = run[0][0], max(start + size for start, size, _ in run)
        data = self.files.place.read(self._names[shard], first, stop, self._versions[shard])
        return [slot for _, _, slot in run], [data[at - first : at - first + size] for at, size, _ in run]

    def _read_local(
        self, shard: int, slots: list[int], starts: list[int], sizes: list[int], buffer: memoryview | None
    ) -> Iterator[Group]:
        # No file stays open, so their number is unlimited. Unlike a map, a read waits for the disk without the GIL.
        try:
            path, before = self._local(shard)
            descriptor = os.open(path, FOR_READING)
            try:
                found = read_each(descriptor, starts, sizes) if buffer is None else []
                if before.differs(Sighting.of(os.fstat(descriptor))) or (found and list(map(len, found)) != sizes):
                    raise self.files.changed(shard)
                if buffer is None:
                    yield slots, found
                    return
                for slot, start, size in zip(slots, starts, sizes, strict=True):
                    if read_into(descriptor, start, buffer[:size]) < size:
                        raise self.files.changed(shard)
                    yield [slot], [buffer[:size]]
                if before.differs(Sighting.of(os.fstat(descriptor))):
                    raise self.files.changed(shard)
            finally:
                os.close(descriptor)
        except OSError as error:
            raise DataError(f"cannot read {self.files.locate(shard)}: {error.strerror}.") from error

    def _local(self, shard: int) -> tuple[str, Sighting]:
        if known := self._paths.get(shard):
            # A copy in the cache folder may have been cleared, and whatever has its name now is not to be trusted.
            with contextlib.suppress(FileNotFoundError):
                if shard in self._sightings or not known[1].differs(Sighting.of(os.stat(known[0]))):
                    return known
        path = str(self._inflated(shard) if self._codecs[shard] else self.files.local_path(shard))
        known = self._paths[shard] = path, self._sightings.get(shard) or Sighting.of(os.stat(path))
        return known

    def _index(self, shard: int, format: str, scan: Callable[[BinaryIO, str], Index]) -> Index:
        files = self.files

        def scanned() -> Index:
            with files.open(shard) as file:
                head = file.read(HEAD_BYTES)
            codec = self._codecs[shard] = None if self._is_plain(head) else codec_of(head)
            with open(self._inflated(shard), "rb") if codec else files.open(shard) as file:
                found = scan(file, files.locate(shard))
            files.confirm([shard])
            return Index({**found.facts, "codec": codec}, found.arrays)

        name, source = f"{self._names[shard]}.{format}", files.locate(shard)
        index = Entry.of_file(files.root, name, source, tuple(map(int, self._versions[shard]))).get(scanned)
        self._codecs[shard] = index.facts["codec"]
        if self.files.on_disk and not self._codecs[shard]:
            self._sightings[shard] = Sighting.of(os.stat(source))
        return index

    def _inflated(self, shard: int) -> Path:
        path = inflated_path(self.files.root, self._names[shard], self._versions[shard])
        try:
            keep(path, self.files.root, self.files.locate(shard), lambda draft: self._inflate(shard, draft))
        except (OSError, EOFError, lzma.LZMAError) as error:
            cause = "the disk is full or cannot be written" if getattr(error, "errno", None) else "it may be damaged"
            raise DataError(
                f"cannot inflate {self.files.locate(shard)} into {path.parents[2]}: {cause} ({reason(error)})."
            ) from error
        return path

    def _inflate(self, shard: int, draft: Path) -> None:
        import pyarrow

        if not self._announced:
            self._announced = True
            announce(f"inflating the compressed files of {self.files.root} once, into {draft.parents[2]}.")
        codec = self._codecs[shard]
        with (
            self.files.open(shard) as file,
            lzma.open(file) if codec == "xz" else pyarrow.CompressedInputStream(file, codec) as stream,
            open(draft, "wb") as inflated,
        ):
            for piece in pieces(self.files.locate(shard), file, stream):
                if len(piece) > room(draft.parent):
                    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
                inflated.write(piece)
        self.files.confirm([shard])
        if self.files.version(shard) != self._versions[shard]:
            raise self.files.changed(shard)


def _runs(wanted: list[Range]) -> list[list[Range]]:
    """Ranges that lie so close together that one request for all of them is the quicker."""
    runs: list[list[Range]] = []
    end = 0
    for start, size, slot in sorted(wanted):
        if not runs or start - end > _WORTH_A_REQUEST or start - runs[-1][0][0] > _PIECE_BYTES:
            runs.append([])
        runs[-1].append((start, size, slot))
        end = start + size
    return runs
