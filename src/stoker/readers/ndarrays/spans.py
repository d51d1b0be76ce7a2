"""The bytes of one file by offset, from a memory map where that is possible."""

import os
import weakref
from bisect import bisect_right
from collections.abc import Sequence
from typing import BinaryIO

import numpy as np

from stoker.core.errors import DataError
from stoker.core.file_check import status_of
from stoker.core.locks import Lock
from stoker.core.values import Array
from stoker.storage.files.found import Files
from stoker.storage.files.reading import FOR_READING, read_into
from stoker.storage.maps import Map
from stoker.storage.places import Disk, Sighting
from stoker.storage.remote.pool import concurrently

# Linux allows a process 65,530 maps of all kinds, so files beyond this many are read instead.
_MOST_MAPS = 8192
_MAPS: "weakref.WeakSet[Map]" = weakref.WeakSet()
_MAPPING = Lock()
_NEAR = 64 << 10
_REQUEST_BYTES = 8 << 20


class Spans:
    """A file as it was when this was made. It keeps nothing open but its map, if it gets one."""

    def __init__(self, files: Files, row: int, may_map: bool) -> None:
        self.files, self.row = files, row
        self.path = files.local_path(row)
        self._may_map = may_map
        self._map: Array | None = None
        self._memory: Map | None = None
        self.state = self._present_state()
        self._mark = self.state and self.state[:3]

    @property
    def name(self) -> str:
        return self.files.locate(self.row)

    @property
    def guarded(self) -> bool:
        """Whether it has a map that is safe to touch, whatever has become of the file."""
        return self._memory is not None and self._memory.guarded

    def changed(self) -> bool:
        """Ask after using its bytes, which are zeros or the new file's if it has changed meanwhile."""
        if self.path is None:
            return False
        try:
            now = os.stat(self.path)
        except OSError:
            return True
        is_same = (now.st_size, now.st_mtime_ns, now.st_ino) == self._mark or not self.differs(Sighting.of(now))
        return not is_same or (self._memory is not None and self._memory.broken)

    def differs(self, state: Sighting | None) -> bool:
        return self.state is not None and state is not None and self.state.differs(state)

    def mapped(self) -> Array | None:
        """The whole file, read-only."""
        if self._map is None and self._may_map and self.path is not None and len(_MAPS) < _MOST_MAPS:
            with Disk("").open(self.path) as file:
                # The map of another file would pass for this one, if this one were put back.
                if self.differs(Sighting.of(os.fstat(file.fileno()))):
                    return None
                try:
                    memory = Map.of(file.fileno())
                except (OSError, ValueError):
                    # Some mounted drives cannot map, and the file may have been emptied.
                    self._may_map = False
                    return None
            # Of two threads that have mapped it at once, both must use the map that is looked at afterwards.
            with _MAPPING:
                if self._map is None:
                    _MAPS.add(memory)
                    self._memory, self._map = memory, np.frombuffer(memory, np.uint8)
        return self._map

    def read(self, offsets: Sequence[int], sizes: Sequence[int]) -> list[Array]:
        """The bytes of each span, which may be read-only."""
        memory = self.mapped()
        if memory is not None:
            spans = [memory[offset : offset + size] for offset, size in zip(offsets, sizes, strict=True)]
        elif self.path is not None:
            spans = self._read_local(self.path, offsets, sizes)
        else:
            spans = self._fetch(offsets, sizes)
        if sum(map(len, spans)) < sum(sizes):
            raise DataError(f"{self.name} is cut short: its values run past its end.")
        return spans

    def _read_local(self, path: str, offsets: Sequence[int], sizes: Sequence[int]) -> list[Array]:
        assert self.state is not None
        try:
            descriptor, spans = os.open(path, FOR_READING), []
            try:
                for offset, size in zip(offsets, sizes, strict=True):
                    span = np.empty(max(min(size, self.state.size - offset), 0), np.uint8)
                    spans.append(span[: read_into(descriptor, offset, span.data)])
            finally:
                os.close(descriptor)
        except OSError as error:
            raise DataError(f"cannot read {path}: {error.strerror}.") from error
        return spans

    def _fetch(self, offsets: Sequence[int], sizes: Sequence[int]) -> list[Array]:
        """Spans that lie close together share a request, and the requests run at once."""
        requests: list[list[int]] = []
        for offset, size in sorted(zip(offsets, sizes, strict=True)):
            if requests and offset - requests[-1][1] <= _NEAR and offset - requests[-1][0] < _REQUEST_BYTES:
                requests[-1][1] = max(requests[-1][1], offset + size)
            else:
                requests.append([offset, offset + size])

        def fetch(request: list[int]) -> Array:
            with self.files.open(self.row) as file:
                return _span(file, request[0], request[1] - request[0])

        fetched, starts = concurrently(fetch, requests), [start for start, _ in requests]
        homes = [bisect_right(starts, offset) - 1 for offset in offsets]
        return [fetched[n][offset - starts[n] :][:size] for n, offset, size in zip(homes, offsets, sizes, strict=True)]

    def _present_state(self) -> Sighting | None:
        if self.path is None:
            return None
        try:
            status = status_of(self.path)
        except OSError as error:
            raise DataError(f"cannot read {self.name}: {error.strerror}.") from error
        return Sighting.of(status)


def _span(file: BinaryIO, offset: int, size: int) -> Array:
    file.seek(offset)
    return np.frombuffer(file.read(size), np.uint8)
