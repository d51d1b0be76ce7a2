"""What is made from one file and kept in the cache folder: its copy, its inflated form or its index."""

import contextlib
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from stoker.core.cache_folder import cache_home, writable_home
from stoker.core.digest import digest
from stoker.core.redaction import redacted
from stoker.storage.atomic import atomic_path, atomic_write
from stoker.storage.cache.file_lock import locked
from stoker.storage.cache.permissions import make_folder, mode_in

_FORMAT = 1
ORIGIN = "origin.txt"


def kept_path(kind: str, root: str, name: str, version: Iterable[object]) -> Path:
    """Each version of a file has a path of its own, so none is taken for another. It ends as the name does."""
    stem = digest(name)
    ending = re.sub("[^A-Za-z0-9.]", "_", name[-40:])
    kept = f"{stem}-{digest(_FORMAT, *version)}-{ending}"
    return cache_home().joinpath(kind, digest(redacted(root))[:12], stem[:3], kept)


def inflated_path(root: str, name: str, version: Iterable[object]) -> Path:
    """A compressed file cannot be read without its inflated form, so that goes where it can be written."""
    path = kept_path("inflated", root, name, version)
    return path if os.path.exists(path) else writable_home().joinpath(*path.parts[-4:])


def keep(path: Path, root: str, source: str, write: Callable[[Path], None], durable: bool = True) -> None:
    """Have `write` make the file from `source`, unless it is there or another writer is first. Older versions go."""
    if path.exists():
        return
    make_folder(path.parent)
    with locked(path.parent / ".lock"):
        if path.exists():
            return
        # `stoker cache` lists the folder under the root that it belongs to.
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
        with atomic_path(path, mode_in(path.parent, [source]), durable) as draft:
            write(draft)
