"""Where the native decoder remembers the starts of JPEGs' blocks, so that later epochs skip to the crop.

Every process of one user on one machine opens the same two files, which native/index/index.h describes. The index
changes only the speed, so whatever keeps it from opening just leaves it off.
"""

import os
import re
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from stoker.core.cache_folder import cache_home, room
from stoker.core.errors import Refusal

_SETTING = "STOKER_JPEG_INDEX"
# ImageNet takes half of this.
_DEFAULT_LIMIT = 4 * 10**9
_DEFAULT_SHARE_OF_ROOM = 0.1
_LEAST_LIMIT = 1 << 20
_FILES = {"slots-1": 0, "entries-1": os.O_APPEND}
_SECRET_BYTES = 16


def current(index_class: Any, setting: Callable[[str], str | None] = os.environ.get) -> Any:
    """This process's index, or None."""
    return _opened(index_class, setting(_SETTING) or "", setting("STOKER_CACHE"), os.getpid())


def folders() -> Iterator[Path]:
    """Where the index may be: in the cache folder, or for one that is on a network or read-only, in a stand-in."""
    if sys.platform != "win32":
        home = cache_home().absolute()
        yield home / f"jpegs-{os.geteuid()}"
        with suppress(FileNotFoundError):
            yield Path(tempfile.gettempdir(), f"stoker-jpegs-{os.geteuid()}-{zlib.crc32(bytes(home)):08x}")


def limit_in(setting: str) -> int | None:
    """The bytes that `$STOKER_JPEG_INDEX` allows; None for the default.

    >>> limit_in("1.5GB"), limit_in("500 mb"), limit_in("2 GiB"), limit_in("off"), limit_in("")
    (1500000000, 500000000, 2147483648, 0, None)
    """
    text = setting.strip().lower()
    if text in ("", "0", "off", "no", "false"):
        return 0 if text else None
    if not (size := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([mg])(i?)b?", text)):
        raise Refusal(f"{_SETTING} is {setting!r}. Give a size, such as 500MB or 8GB, or off.")
    return int(float(size[1]) * (1024 if size[3] else 1000) ** (2 if size[2] == "m" else 3))


@lru_cache(maxsize=1)
def _opened(index_class: Any, setting: str, cache: str | None, process: int) -> Any:
    limit = limit_in(setting)
    # A user may have no home, which is a RuntimeError, and the working folder may be gone.
    with suppress(RuntimeError, OSError):
        for folder in folders() if limit != 0 else ():
            with suppress(OSError):
                if index_class.is_local(bytes(next(parent for parent in folder.parents if parent.is_dir()))):
                    return _open_in(folder, limit, index_class)
    return None


def _open_in(folder: Path, limit: int | None, index_class: Any) -> Any:
    folder.parent.mkdir(0o700, parents=True, exist_ok=True)
    folder.mkdir(0o700, exist_ok=True)
    with ExitStack() as stack:

        def opened(name: str | Path, flags: int, within: int | None = None) -> int:
            descriptor = os.open(name, flags | os.O_NOFOLLOW, 0o600, dir_fd=within)
            stack.callback(os.close, descriptor)
            return descriptor

        # Whoever could read the secret could forge entries, and the entries hold a trace of each picture.
        private = opened(folder, os.O_RDONLY | os.O_DIRECTORY)
        if os.fstat(private).st_uid != os.geteuid() or os.fstat(private).st_mode & 0o077:
            raise PermissionError(folder)
        slots, entries = (opened(name, os.O_RDWR | os.O_CREAT | flags, private) for name, flags in _FILES.items())
        used = os.fstat(entries).st_size
        if used < _SECRET_BYTES:
            # If several processes do this at once, they all take the one that was appended first.
            os.write(entries, os.urandom(_SECRET_BYTES))
        secret = memoryview(os.pread(entries, _SECRET_BYTES, 0).ljust(_SECRET_BYTES)).cast("Q").tolist()
        most = used + room(folder)
        limit = min(limit, most) if limit else min(_DEFAULT_LIMIT, int(most * _DEFAULT_SHARE_OF_ROOM))
        return index_class(os.dup(slots), os.dup(entries), secret, limit) if limit >= _LEAST_LIMIT else None
