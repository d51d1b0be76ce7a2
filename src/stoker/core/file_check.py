"""Opening only what is a file. Opening a pipe would wait for ever, and reading a device might never end."""

import errno
import os
import stat
from typing import BinaryIO

_AT_ONCE = os.O_RDONLY | getattr(os, "O_BINARY", 0) | getattr(os, "O_NONBLOCK", 0)


def status_of(path: str, descriptor: int | None = None) -> os.stat_result:
    status = os.stat(path if descriptor is None else descriptor)
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "it is a folder, a pipe or a device, not a file", path)
    return status


def open_file(path: str) -> BinaryIO:
    status_of(path)
    return open(path, "rb")


def start_of_file(path: str, count: int) -> bytes:
    """So many bytes of a file, in half the time of `open_file` and `read`. A pipe is not waited for."""
    descriptor = os.open(path, _AT_ONCE)
    try:
        status_of(path, descriptor)
        return os.read(descriptor, count)
    finally:
        os.close(descriptor)


def whole_file(path: str) -> bytes:
    """In half the system calls of `open_file` and `read`, each of which lets another thread take the GIL."""
    descriptor = os.open(path, _AT_ONCE)
    try:
        size, pieces = status_of(path, descriptor).st_size, []
        # Asking for a byte too many finds the end without another call. macOS refuses a read of 2 GiB.
        while piece := os.read(descriptor, min(max(size + 1, 1 << 16), 1 << 30)):
            pieces.append(piece)
            if not (size := size - len(piece)):
                break
        return b"".join(pieces)
    finally:
        os.close(descriptor)
