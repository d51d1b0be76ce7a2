"""Opening only what is a file. Opening a pipe would wait for ever, and reading a device might never end."""

import errno
import os
import stat
from typing import BinaryIO


def status_of(path: str) -> os.stat_result:
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "it is a folder, a pipe or a device, not a file", path)
    return status


def open_file(path: str) -> BinaryIO:
    status_of(path)
    return open(path, "rb")


def start_of_file(path: str, count: int | None = None) -> bytes:
    """So many bytes of a file, or all. For a small one this takes half the time of `open_file` and `read`."""
    size = status_of(path).st_size
    if count is None or not size:
        with open(path, "rb", buffering=0) as file:
            return file.readall()[:count]
    descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
    try:
        return os.read(descriptor, count)
    finally:
        os.close(descriptor)
