"""What is made from one file and kept in the cache folder: its copy, its inflated form or its index."""

import contextlib
import os
from collections.abc import Callable
from pathlib import Path

from stoker.core.digest import digest
from stoker.core.redaction import redacted
from stoker.storage.atomic import atomic_path, atomic_write
from stoker.storage.cache.home import cache_home
from stoker.storage.cache.permissions import make_folder, mode_in
from stoker.storage.files.places import Version

_FORMAT = 1
ORIGIN = "origin.txt"


def kept_path(kind: str, root: str, name: str, version: Version) -> Path:
    """Each version of a file has a path of its own, so none is taken for another. It ends as the name does."""
    stem = digest(name)
    ending = "".join(c if c.isascii() and (c.isalnum() or c == ".") else "_" for c in name[-40:])
    return cache_home().joinpath(
        kind, digest(redacted(root))[:12], stem[:3], f"{stem}-{digest(_FORMAT, *version)}-{ending}"
    )


def keep(path: Path, root: str, source: str, write: Callable[[Path], None]) -> None:
    """Have `write` make the file from `source`, unless another thread or process does first. Older versions go."""
    from filelock import FileLock

    make_folder(path.parent)
    with FileLock(path.parent / ".lock", mode=mode_in(path.parent)):
        if path.exists():
            return
        origin = path.parents[1] / ORIGIN
        if not origin.exists():
            with atomic_write(origin, mode_in(origin.parent)) as file:
                file.write(os.fsencode(redacted(root)))
        stem = path.name.partition("-")[0]
        for name in os.listdir(path.parent):
            # Under the lock, a draft can only be left from a process that was killed.
            if name.startswith(stem) or (name.startswith(".") and name.endswith(".part")):
                with contextlib.suppress(OSError):
                    os.unlink(path.parent / name)
        with atomic_path(path, mode_in(path.parent, [source])) as draft:
            write(draft)
