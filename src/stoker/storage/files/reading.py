"""Reading parts of a local file by its descriptor. Opening a file object takes longer than reading a small file."""

import os
from itertools import repeat

# Opening a pipe would otherwise wait for a writer.
FOR_READING = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)


def _seek_and_read(descriptor: int, size: int, start: int) -> bytes:
    os.lseek(descriptor, start, os.SEEK_SET)
    return os.read(descriptor, size)


_pread = getattr(os, "pread", _seek_and_read)
# macOS refuses a read of 2 GiB.
_MOST_AT_ONCE = 1 << 30


def read_at(descriptor: int, start: int, size: int) -> bytes:
    """Fewer bytes only if the file ends there."""
    data: bytes = _pread(descriptor, size if size < _MOST_AT_ONCE else _MOST_AT_ONCE, start)
    while len(data) < size and (more := _pread(descriptor, min(size - len(data), _MOST_AT_ONCE), start + len(data))):
        data += more
    return data


def read_each(descriptor: int, starts: list[int], sizes: list[int]) -> list[bytes]:
    """`read_at` for many small ranges, with no Python between one and the next."""
    if max(sizes) < _MOST_AT_ONCE:
        found = list(map(_pread, repeat(descriptor), sizes, starts))
        if list(map(len, found)) == sizes:
            return found
    return list(map(read_at, repeat(descriptor), starts, sizes))


def read_into(descriptor: int, start: int, target: memoryview) -> int:
    """How many bytes it filled: all, unless the file ends first."""
    if not hasattr(os, "preadv"):
        data = read_at(descriptor, start, len(target))
        target[: len(data)] = data
        return len(data)
    done = 0
    while done < len(target) and (count := os.preadv(descriptor, [target[done : done + _MOST_AT_ONCE]], start + done)):
        done += count
    return done
