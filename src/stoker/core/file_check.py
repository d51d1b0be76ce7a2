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
