"""The file behind `cache()`: numbered rows of bytes, added in any order by any number of processes.

It holds a description in JSON (4096 bytes), a table with an entry a row, and the rows. Rows are only
ever appended, under a lock, and a row's entry is written after the row. An entry carries a checksum,
so whatever a kill or a power cut leaves half-written counts as missing, and is made again.
"""

import contextlib
import json
import os
import sys
import weakref
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np

from stoker.core.cache_folder import room
from stoker.core.locks import Lock
from stoker.core.redaction import redacted
from stoker.core.values import Indices
from stoker.storage.atomic import atomic_path
from stoker.storage.cache.file_lock import locked
from stoker.storage.cache.packing import ALIGNMENT, Packed
from stoker.storage.cache.permissions import make_folder, mode_in
from stoker.storage.maps import Map

SUFFIX = ".stoker-cache"

_FORMAT = 1
_HEAD_BYTES = 4096
_ENTRY = np.dtype([("start", "<u8"), ("size", "<u8"), ("checksum", "<u8")])
_WRITTEN_AT_ONCE = 64 << 10


class RowFile:
    """One process's hold on the file, which is maps alone, so that thousands may be in use.

    A new file is private, unless its folder is shared with others who may read all its `sources`.
    """

    def __init__(self, path: Path, count: int, about: Mapping[str, str], sources: Iterable[str] | None = None) -> None:
        from fastcrc import crc32

        self.path, self._count, self._checksum = path, count, crc32.iscsi
        make_folder(path.parent)
        self._lock = path.with_name(path.name + ".lock")
        if read_head(path).get("rows") != count:
            with locked(self._lock):
                if read_head(path).get("rows") != count:
                    _create(path, count, about, mode_in(path.parent, sources))
        self._mapping = Lock()
        self._maps: list[weakref.ref[Map]] = []
        # A container copies a file of its image once that is opened for writing, which earlier maps never see.
        with open(path, "r+b" if os.access(path, os.W_OK) else "rb", buffering=0) as file:
            # While the file is mapped, no other can get its number.
            self._status = os.fstat(file.fileno())
            self._map, table = self._mapped(file), self._mapped(file, _table_end(count))
        self._end, self._intact, self._has_path = len(self._map), True, True
        self._table = np.frombuffer(table, _ENTRY, count, _HEAD_BYTES)
        self._starts = self._table["start"].view("<i8")
        #: The start and size of each row whose checksum this process has found right.
        self._checked = np.zeros((count, 2), np.int64)
        self._damaged: set[int] = set()

    def intact(self) -> bool:
        """Whether it has never been seen to shrink, or a map of it to fail. Ask before and after using its rows."""
        end = size = self._end
        try:
            status = os.stat(self.path)
        except OSError:
            status = None
        if status and os.path.samestat(status, self._status):
            size = status.st_size
        elif self._has_path:
            # Its size is no longer to be had, and it may have been cut before it was deleted or replaced.
            # A page that is gone breaks the map when it is touched. A cut within one shows in the checksums.
            self._checked[:], _ = 0, self._map[-1]
            self._has_path = False
        for held in self._maps:
            if (memory := held()) is not None and memory.broken:
                self._intact = False
        if size < end:
            self._intact = False
        self._end = max(end, size)
        return self._intact

    def get(self, rows: Indices) -> list[memoryview | None]:
        """Each row's bytes as a view of the map, or None if it is missing."""
        places, starts = self._checked[rows].tolist(), self._starts[rows].tolist()
        # A row that has moved was made again by another process, or another file was copied over this one.
        if unchecked := [slot for slot, (start, _) in enumerate(places) if start != starts[slot]]:
            for slot, place in zip(unchecked, self._check(rows[unchecked]), strict=True):
                places[slot] = place
        view = self._covering(max(map(sum, places), default=0))
        end = len(view)
        return [view[start : start + size] if 0 < size <= end - start else None for start, size in places]

    def put(self, packed: Mapping[int, Packed]) -> None:
        """Add rows, except those that someone else has added. After an OSError the file is as good as before.

        FileNotFoundError says that it has been cleared or replaced.
        """
        checksums = {row: self._checksum(data) ^ row for row, data in packed.items()}
        # The file is closed before the lock is given up, since only then does a network drive show it to others.
        with locked(self._lock), self._opened("r+b") as file:
            held = zip(packed, self._table[list(packed)].tolist(), strict=True)
            rows = [row for row, (start, size, _) in held if not (start and size) or row in self._damaged]
            sizes = np.array([len(packed[row]) for row in rows], np.int64)
            if sizes.sum() > room(self.path.parent):
                raise OSError("the disk is nearly full")
            end = file.seek(0, os.SEEK_END)
            end += -end % ALIGNMENT
            starts = end + sizes.cumsum() - sizes
            step = 1 + _WRITTEN_AT_ONCE // int(sizes.max(initial=1))
            for first in range(0, len(rows), step):
                some = [packed[row] for row in rows[first : first + step]]
                _write(file, int(starts[first]), b"".join(some) if step > 1 else some[0])
            entries = np.stack([starts, sizes, np.array([checksums[row] for row in rows], np.int64)], 1).astype("<u8")
            for row, entry in zip(rows, entries.view(f"V{_ENTRY.itemsize}").ravel().tolist(), strict=True):
                _write(file, _HEAD_BYTES + row * len(entry), entry)
            self._damaged.difference_update(rows)
            self._checked[rows] = entries[:, :2]

    def missing(self) -> int:
        return self._count - int(np.count_nonzero(self._table["size"]))

    def _check(self, rows: Indices) -> list[tuple[int, int]]:
        """The start and size of each row, or zeros if its checksum is wrong."""
        entries = self._table[rows].tolist()
        view, places = self._covering(max(start + size for start, size, _ in entries)), []
        for row, (start, size, checksum) in zip(rows.tolist(), entries, strict=True):
            data = view[start : start + size]
            is_right = size and len(data) == size and self._checksum(data) ^ row == checksum
            places.append((start, size) if is_right else (0, 0))
            if size and not is_right:
                self._damaged.add(row)
        self._checked[rows] = places
        return places

    def _covering(self, end: int) -> memoryview:
        """It falls short if the file does, or has been cleared."""
        view = self._map
        if end > len(view):
            with contextlib.suppress(FileNotFoundError), self._opened("rb") as file:
                view = self._map = self._mapped(file)
        return view

    @contextlib.contextmanager
    def _opened(self, mode: str) -> Iterator[IO[bytes]]:
        with open(self.path, mode, buffering=0) as file:
            if not os.path.samestat(os.fstat(file.fileno()), self._status):
                raise FileNotFoundError(f"another file has taken the place of {self.path}")
            yield file

    def _mapped(self, file: IO[bytes], size: int = 0) -> memoryview:
        with self._mapping:
            memory = Map.of(file.fileno(), size)
            self._maps = [*(held for held in self._maps if held() is not None), weakref.ref(memory)]
        return memoryview(memory)


def _write(file: IO[bytes], start: int, data: Packed) -> None:
    # Writing through the map would end the process when the disk is full. This raises instead.
    while data:
        if sys.platform == "win32":
            file.seek(start)
            count = file.write(data)
        else:
            count = os.pwrite(file.fileno(), data, start)
        start, data = start + count, data[count:]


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
    with atomic_path(path, mode, durable=False) as draft, open(draft, "wb") as file:
        file.write(json.dumps(head).encode().ljust(_HEAD_BYTES))
        file.write(bytes(count * _ENTRY.itemsize))
