"""A seekable file made of requests for ranges."""

import io
from collections.abc import Callable
from typing import Any

_LEAST_AHEAD = 64 << 10
_MOST_AHEAD = 8 << 20


class RemoteFile(io.RawIOBase):
    """Fetches little after a jump, and ever more while reading goes straight on."""

    def __init__(self, fetch: Callable[[int, int], bytes], size: int) -> None:
        self._fetch, self._size = fetch, size
        self._position = self._start = 0
        self._block = b""

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError(f"cannot seek to byte {position}")
        self._position = position
        return position

    def readall(self) -> bytes:
        return bytes(self._next(self._size)) + bytes(self._next(self._size))

    def readinto(self, buffer: Any) -> int:
        target = memoryview(buffer).cast("B")
        data = self._next(len(target))
        target[: len(data)] = data
        return len(data)

    def _next(self, count: int) -> memoryview:
        skip, held = self._position - self._start, len(self._block)
        if self._position < self._size and not 0 <= skip < held:
            ahead = min(2 * held, _MOST_AHEAD) if 0 <= skip <= 2 * held else 0
            stop = min(self._position + max(count, ahead, _LEAST_AHEAD), self._size)
            self._block, self._start, skip = self._fetch(self._position, stop), self._position, 0
        data = memoryview(self._block)[skip : skip + count]
        self._position += len(data)
        return data
