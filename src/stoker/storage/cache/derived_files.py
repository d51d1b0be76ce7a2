"""What is made from one file and kept in the cache folder: its copy or its inflated form."""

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


def path_for(kind: str, root: str, name: str, version: str = "") -> Path:
    """What is made from the files of one root has a folder of its own. The path ends as the name does."""
    stem = digest(name)
    ending = "".join(c if c.isascii() and (c.isalnum() or c == ".") else "_" for c in name[-40:])
    return cache_home().joinpath(kind, digest(redacted(root))[:12], stem[:3], f"{stem}-{version}-{ending}")


def kept_path(kind: str, root: str, name: str, version: Version) -> Path:
    """Each version of a file has a path of its own, so none is taken for another."""
    return path_for(kind, root, name, digest(_FORMAT, *version))


def note_origin(path: Path, root: str) -> None:
    """Make the path's folder, and write down for `stoker cache` which root that belongs to."""
    make_folder(path.parent)
    origin = path.parents[1] / ORIGIN
    if not origin.exists():
        with atomic_write(origin, mode_in(origin.parent)) as file:
            file.write(os.fsencode(redacted(root)))


def keep(path: Path, root: str, source: str, write: Callable[[Path], None]) -> None:
    """Have `write` make the file from `source`, unless another thread or process does first. Older versions go."""
    from filelock import FileLock

    note_origin(path, root)
    with FileLock(path.parent / ".lock", mode=mode_in(path.parent)):
        if path.exists():
            return
        stem = path.name.partition("-")[0]
        for name in os.listdir(path.parent):
            # Under the lock, a draft can only be left from a process that was killed.
            if name.startswith(stem) or (name.startswith(".") and name.endswith(".part")):
                with contextlib.suppress(OSError):
                    os.unlink(path.parent / name)
        with atomic_path(path, mode_in(path.parent, [source])) as draft:
            write(draft)
