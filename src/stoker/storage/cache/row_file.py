"""The file behind `cache()`: numbered rows of bytes, added in any order by any number of processes.

It holds a description in JSON (4096 bytes), a table with an entry a row, and the rows. Rows are only
ever appended, under a lock, and a row's entry is written after the row. An entry carries a checksum,
so whatever a kill or a power cut leaves half-written counts as missing, and is made again.
"""

import contextlib
import json
import os
import weakref
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from stoker.core.cache_folder import room
from stoker.core.locks import Lock
from stoker.core.redaction import redacted
from stoker.core.values import Indices
from stoker.storage.atomic import atomic_write
from stoker.storage.cache.packing import ALIGNMENT
from stoker.storage.cache.permissions import make_folder, mode_in
from stoker.storage.maps import Map

SUFFIX = ".stoker-cache"

_FORMAT = 1
_HEAD_BYTES = 4096
_ENTRY = np.dtype([("start", "<u8"), ("size", "<u8"), ("checksum", "<u8")])


class RowFile:
    """One process's hold on the file, which goes on working if the file is cleared meanwhile.

    A new file is private, unless its folder is shared with others who may read all its `sources`.
    """

    def __init__(self, path: Path, count: int, about: Mapping[str, str], sources: Iterable[str] | None = None) -> None:
        from fastcrc import crc32
        from filelock import FileLock

        self.path, self._count, self._checksum = path, count, crc32.iscsi
        make_folder(path.parent)
        self._threads = Lock()
        self._processes = FileLock(path.with_name(path.name + ".lock"), mode=mode_in(path.parent))
        if read_head(path).get("rows") != count:
            with self._processes:
                if read_head(path).get("rows") != count:
                    _create(path, count, about, mode_in(path.parent, sources))
        # Someone else's cache can still be read.
        self._file = open(path, "r+b" if os.access(path, os.W_OK) else "rb", buffering=0)  # noqa: SIM115
        # Threads may still be reading while Python exits.
        weakref.finalize(self, self._file.close).atexit = False
        self._mapping = Lock()
        self._maps: list[weakref.ref[Map]] = []
        self._end, self._intact = os.fstat(self._file.fileno()).st_size, True
        self._map = self._mapped()
        self._table = np.frombuffer(self._mapped(_table_end(count)), _ENTRY, count, _HEAD_BYTES)
        self._starts = self._table["start"].view("<i8")
        #: The start and size of each row whose checksum this process has found right.
        self._checked = np.zeros((count, 2), np.int64)
        self._damaged: set[int] = set()

    def intact(self) -> bool:
        """Whether it has never been seen to shrink, or a map of it to fail. Ask before and after using its rows."""
        end = self._end
        size = os.fstat(self._file.fileno()).st_size
        if size < end or any((memory := held()) is not None and memory.broken for held in self._maps):
            self._intact = False
        self._end = max(end, size)
        return self._intact

    def get(self, rows: Indices) -> list[memoryview | None]:
        """Each row's bytes as a view of the map, or None if it is missing."""
        places = self._checked[rows]
        # A row that has moved was made again by another process, or another file was copied over this one.
        for slot in np.flatnonzero((places[:, 0] == 0) | (places[:, 0] != self._starts[rows])).tolist():
            places[slot] = self._check(int(rows[slot]))
        view = self._covering(int(places.sum(axis=1).max(initial=0)))
        return [view[start : start + size] if size else None for start, size in places.tolist()]

    def put(self, packed: Mapping[int, bytes]) -> None:
        """Add rows, except those that someone else has added. After an OSError the file is as good as before."""
        checksums = {row: self._checksum(data) ^ row for row, data in packed.items()}
        with self._threads, self._processes:
            new = {row: data for row, data in packed.items() if not self._table["size"][row] or row in self._damaged}
            if sum(map(len, new.values())) > room(self.path.parent):
                raise OSError("the disk is nearly full")
            start = self._file.seek(0, os.SEEK_END)
            start += -start % ALIGNMENT
            for row, data in new.items():
                self._write(start, data)
                entry = np.array((start, len(data), checksums[row]), _ENTRY)
                self._write(_HEAD_BYTES + row * _ENTRY.itemsize, entry.tobytes())
                self._damaged.discard(row)
                self._checked[row] = start, len(data)
                start += len(data)

    def missing(self) -> int:
        return self._count - int(np.count_nonzero(self._table["size"]))

    def _check(self, row: int) -> tuple[int, int]:
        start, size, checksum = self._table[row].item()
        if not size:
            return 0, 0
        data = self._covering(start + size)[start : start + size]
        if len(data) != size or self._checksum(data) ^ row != checksum:
            self._damaged.add(row)
            return 0, 0
        self._checked[row] = start, size
        return start, size

    def _covering(self, end: int) -> memoryview:
        view = self._map
        if end > len(view):
            view = self._map = self._mapped()
        return view

    def _mapped(self, size: int = 0) -> memoryview:
        with self._mapping:
            memory = Map.of(self._file.fileno(), size)
            self._maps = [*(held for held in self._maps if held() is not None), weakref.ref(memory)]
        return memoryview(memory)

    def _write(self, start: int, data: bytes) -> None:
        # Writing through the map would end the process when the disk is full. This raises instead.
        rest = memoryview(data)
        # On Windows, mapping a file moves its position to the start.
        with self._mapping:
            self._file.seek(start)
            while rest:
                rest = rest[self._file.write(rest) :]


def read_head(path: Path) -> dict[str, Any]:
    """The file's description; nothing if it is missing, damaged or of another version."""
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError), open(path, "rb") as file:
        head: dict[str, Any] = json.loads(file.read(_HEAD_BYTES))
        if head["format"] == _FORMAT and os.fstat(file.fileno()).st_size >= _table_end(head["rows"]):
            return head
    return {}


def filled_rows(path: Path, count: int) -> int:
    return int(np.count_nonzero(np.fromfile(path, _ENTRY, count, offset=_HEAD_BYTES)["size"]))


def _table_end(count: int) -> int:
    return _HEAD_BYTES + count * _ENTRY.itemsize


def _create(path: Path, count: int, about: Mapping[str, str], mode: int) -> None:
    head = {"format": _FORMAT, "rows": count, **{name: redacted(text)[-100:] for name, text in about.items()}}
    with atomic_write(path, mode) as file:
        file.write(json.dumps(head).encode().ljust(_HEAD_BYTES))
        file.write(bytes(count * _ENTRY.itemsize))
