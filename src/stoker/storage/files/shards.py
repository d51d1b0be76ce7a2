"""Files that hold many records each: inflated once, indexed once, then read by byte ranges."""

import contextlib
import errno
import io
import lzma
import os
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np

from stoker.core.cache_folder import cache_home, room
from stoker.core.errors import DataError, counted, reason
from stoker.core.file_check import status_of
from stoker.core.progress import progress
from stoker.core.values import Indices
from stoker.storage.cache.derived_files import keep, kept_path
from stoker.storage.cache.home import announce
from stoker.storage.cache.index_store import Entry, Index
from stoker.storage.file_types import HEAD_BYTES
from stoker.storage.files.found import Files
from stoker.storage.files.inflating import pieces
from stoker.storage.places import Sighting
from stoker.storage.remote.place import Remote
from stoker.storage.remote.pool import concurrently

_CODECS = {b"\x1f\x8b": "gzip", b"BZh": "bz2", b"\x28\xb5\x2f\xfd": "zstd", b"\xfd7zXZ\0": "xz"}
_PIECE_BYTES = 4 << 20
_INDEXED_AT_ONCE = 4
_WORTH_A_REQUEST = 64 << 10

#: A start, a size, and the range's number among those asked for.
Range = tuple[int, int, int]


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
        self._versions = concurrently(files.version, range(len(files)))
        self._codecs: list[str | None] = [None] * len(files)
        self._sightings: dict[int, Sighting] = {}
        self._announced = False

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
        return [f"{files} inflated once, into {cache_home() / 'inflated'}."] if count else []

    def read(self, shards: Indices, starts: Indices, sizes: Indices) -> Iterator[tuple[int, memoryview]]:
        """The number and the bytes of each range, in any order. The bytes are valid until the next are asked for."""
        ranges: dict[int, list[Range]] = {}
        for slot, (shard, start, size) in enumerate(zip(shards.tolist(), starts.tolist(), sizes.tolist(), strict=True)):
            ranges.setdefault(shard, []).append((start, size, slot))
        far = [shard for shard in ranges if not self.files.on_disk and not self._codecs[shard]]
        if self.files.local_copy:
            concurrently(self.files.local_path, far)
        else:
            runs = concurrently(self._fetch, [(s, run) for s in far for run in _runs(ranges.pop(s))])
            self.files.confirm(far)
            for fetched in runs:
                yield from fetched
        # One small buffer stays in the processor's cache, so going through it costs next to nothing.
        buffer = np.empty(sizes.max(initial=0), np.uint8).data
        for shard, wanted in ranges.items():
            yield from self._read_local(shard, wanted, buffer)

    def _fetch(self, job: tuple[int, list[Range]]) -> list[tuple[int, memoryview]]:
        shard, run = job
        assert isinstance(self.files.place, Remote)
        first, stop = run[0][0], max(start + size for start, size, _ in run)
        data = memoryview(self.files.place.read(self._names[shard], first, stop, self._versions[shard]))
        return [(slot, data[start - first : start - first + size]) for start, size, slot in run]

    def _read_local(self, shard: int, wanted: list[Range], buffer: memoryview) -> Iterator[tuple[int, memoryview]]:
        # No file stays open, so their number is unlimited. Unlike a map, a read survives a file that shrinks.
        path = self._inflated(shard) if self._codecs[shard] else self.files.local_path(shard)
        try:
            before = Sighting.of(status_of(str(path)))
            if before.differs(self._sightings.get(shard, before)):
                raise self.files.changed(shard)
            with open(str(path), "rb", buffering=0) as file:
                for start, size, slot in wanted:
                    done = 0
                    while done < size:
                        count = _read_at(file, start + done, buffer[done:size])
                        if not count:
                            raise self.files.changed(shard)
                        done += count
                    yield slot, buffer[:size]
                if before.differs(Sighting.of(os.fstat(file.fileno()))):
                    raise self.files.changed(shard)
        except OSError as error:
            raise DataError(f"cannot read {self.files.locate(shard)}: {error.strerror}.") from error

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
        path = kept_path("inflated", self.files.root, self._names[shard], self._versions[shard])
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


def _read_at(file: io.FileIO, start: int, target: memoryview) -> int:
    if hasattr(os, "preadv"):
        return os.preadv(file.fileno(), [target], start)
    file.seek(start)
    return file.readinto(target) or 0
