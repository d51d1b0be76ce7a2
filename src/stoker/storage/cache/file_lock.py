"""Taking turns with other processes and threads."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from stoker.storage.cache.permissions import mode_in


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold the lock of this name, in a folder that exists.

    filelock takes longer than writing a batch of small rows, and sleeps where it could wait. It serves where the
    system or the drive has no `flock`.
    """
    with ExitStack() as stack:
        if not _flock(path, stack):
            from filelock import FileLock

            # On such a drive it locks by making a file, so it needs a name that is free.
            stack.enter_context(FileLock(f"{path}.held", mode=mode_in(path.parent)))
        yield


def _flock(path: Path, stack: ExitStack) -> bool:
    if sys.platform == "win32":
        return False
    import fcntl

    descriptor = _opened(path)
    stack.callback(os.close, descriptor)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
    except OSError as error:
        if error.errno == errno.ENOSYS:
            return False
        raise
    # A child that is forked meanwhile would keep the lock.
    stack.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)
    return True


def _opened(path: Path) -> int:
    flags = os.O_RDWR | os.O_NOFOLLOW
    with suppress(FileNotFoundError):
        return os.open(path, flags)
    mode = mode_in(path.parent)
    descriptor = os.open(path, flags | os.O_CREAT, mode)
    # Some drives have no modes, and another user may have made it first.
    with suppress(OSError):
        os.fchmod(descriptor, mode)
    return descriptor
