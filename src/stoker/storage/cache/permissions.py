"""Who may read what stoker keeps: its owner, and others only in a folder that is shared with them."""

import contextlib
import os
import stat
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from stoker.core.cache_folder import cache_home, claim_stand_in
from stoker.storage.atomic import PRIVATE
from stoker.storage.urls import is_url, is_web, normal, parted


def make_folder(folder: Path) -> None:
    """A new cache folder is private, and the folders inside it are shared as it is."""
    claim_stand_in(folder)
    if folder.is_dir():
        return
    inside = cache_home() in folder.parents
    if inside:
        make_folder(folder.parent)
    folder.mkdir(0o700, parents=True, exist_ok=True)
    if inside and (shared := _shared(folder.parent)):
        # Another user may have made it first.
        with contextlib.suppress(OSError):
            folder.chmod(stat.S_IMODE(folder.stat().st_mode) | shared)


def mode_in(folder: Path, sources: Iterable[str] | None = ()) -> int:
    """The mode for a file in a cache folder that is made from these files. If they are not known, it is private."""
    shared = 0 if sources is None else _shared(folder)
    return PRIVATE | 0o666 & (shared and shared & readers_of(sources or (), folder))


def mode_showing(sources: Iterable[str], path: Path) -> int | None:
    """The mode for a picture or page that shows these files: private, unless all are local and anyone may read them."""
    sources, folder = set(sources), next(each for each in path.absolute().parents if each.is_dir())
    is_public = not any("://" in source for source in sources) and readers_of(sources, folder) == 0o777
    return None if is_public else PRIVATE


def readers_of(sources: Iterable[str], folder: Path) -> int:
    """The permission bits that a copy in `folder` may have, so that nobody reads it who cannot read all the sources.

    Remote files leave that to the folder.
    """
    group, around = folder.stat().st_gid, Path(os.path.realpath(folder), "copy").parents

    def granted(path: Path, needed: int) -> int:
        try:
            status = path.stat()
        except OSError:
            return 0o700
        by_group = status.st_gid == group and status.st_mode >> 3 & needed
        return 0o777 if status.st_mode & needed else 0o770 if by_group else 0o700

    @cache
    def reached(path: Path) -> int:
        # A folder that holds the copy as well guards it as it does the source.
        return 0o777 if path in around or path == path.parent else granted(path, stat.S_IXOTH) & reached(path.parent)

    bits = 0o777
    for path in (Path(os.path.realpath(source)) for source in map(_on_disk, sources) if source):
        bits &= granted(path, stat.S_IROTH) & reached(path.parent)
    return bits


def _on_disk(source: str) -> str | None:
    """A file on this machine, or the archive here that holds it, as in "zip://a.png::pets.zip"."""
    if is_web(source):
        return None
    if not is_url(source):
        return source
    tail = parted(source)[1].removeprefix("::")
    if tail or source.startswith(("file://", "local://")):
        return _on_disk(normal(tail or source.removeprefix("local://")))
    return None


def _shared(folder: Path) -> int:
    """A folder is shared with those who may write in it. A sticky one, such as /tmp, only lends them room."""
    mode = folder.stat().st_mode
    return 0 if mode & stat.S_ISVTX else (mode & (stat.S_IWGRP | stat.S_IWOTH)) // 2 * 7
