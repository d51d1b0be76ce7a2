"""Listing a folder tree, and keeping the listing between runs.

Adding, removing or renaming a file changes its folder's times, so reopening a tree takes one `stat`
a folder, and only the folders that changed are read again.
"""

import contextlib
import json
import os
import re
import time
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from stoker.core.digest import digest
from stoker.core.errors import DataError
from stoker.core.progress import progress
from stoker.core.regular import open_file
from stoker.storage.atomic import atomic_write
from stoker.storage.home import cache_home
from stoker.storage.places import link_loop

_FORMAT = 2
# A folder can change twice within one tick of its file system's clock, which on FAT is two seconds.
SETTLING_SECONDS = 2.0
HEAD_BYTES = 512

# What storage boxes, operating systems, office programs and Spark keep among the data, in lower case.
_HIDDEN = frozenset(
    {"@eadir", "@recycle", "@recently-snapshot", "#recycle", "#snapshot", "~snapshot", "lost+found", "__macosx"}
    | {"$recycle.bin", "system volume information", "thumbs.db", "ehthumbs.db", "desktop.ini", "_vti_cnf"}
    | {"__pycache__", "_temporary", "_success", "_metadata", "_common_metadata"}
)
_HIDDEN_STARTS = (".", "~$", "_started_", "_committed_")
# Backups and unfinished downloads start as the file itself does. Dask's own files are named 0.part.
_LEFTOVER = re.compile(
    r"(~|zone\.identifier|\.(crdownload|filepart|opdownload|!qb|!ut)"
    r"|\.[a-z]\w*(_original|\.(part|partial|download|incomplete|tmp|temp|bak|old|orig)))$",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class FileType:
    """Which files a reader wants: those with one of its suffixes, and others whose first bytes it recognises.

    A damaged file with the right suffix is thus listed, and fails by name when it is read.
    """

    name: str
    suffixes: tuple[str, ...]
    recognises: Callable[[bytes], bool]
    #: Suffixes that are left out whatever the file begins with, as a raw photo begins like a TIFF.
    never: tuple[str, ...] = ()

    def accepts(self, path: str, named: bool = False) -> bool:
        """`named` says that the user asked for this very file."""
        if path.lower().endswith(self.suffixes):
            return True
        if path.lower().endswith(self.never) or (not named and is_leftover(path)):
            return False
        try:
            with open_file(path) as file:
                return self.recognises(file.read(HEAD_BYTES))
        except OSError:
            return False


@dataclass(slots=True)
class Folder:
    """One folder of a tree. It is never changed, but a frozen class takes three times as long to make."""

    #: Relative to the root, and ending in a slash unless it is the root.
    prefix: str
    #: The wanted files, sorted, each followed by a zero byte.
    names: bytes
    count: int
    subfolders: list[str]
    #: For each suffix among the other files, how many have it and the first of them.
    others: dict[str, tuple[int, str]]
    #: The folder's identity and times when it was read; empty if it was too fresh to trust.
    stamp: list[int]


def list_tree(root: str, wanted: FileType, glance: bool = False) -> list[Folder]:
    """Every folder under `root` that is not hidden, in sorted order and each before its subfolders.

    A `glance` leaves each subfolder at its first wanted file, so it tells only which of the root's have any.
    """
    key = digest(os.path.realpath(root), wanted.name, wanted.suffixes, wanted.never, glance, _FORMAT)
    store = cache_home() / "listings" / f"{key}.zip"
    known = _load(store)
    folders = list(progress(_walk(root, wanted, known, glance), f"Listing {root}"))
    if any(folder.stamp and folder is not known.get(folder.prefix) for folder in folders):
        # A listing that cannot be kept only costs time.
        with contextlib.suppress(OSError):
            _save(store, folders)
    return folders


def is_hidden(name: str) -> bool:
    # A web server lists @eaDir as %40eaDir.
    name = unquote(name) if "%" in name else name
    return name.startswith(_HIDDEN_STARTS) or name.lower() in _HIDDEN


def is_leftover(path: str) -> bool:
    """Whether a file is a backup or an unfinished download. It is counted among the files that are left out."""
    return bool(_LEFTOVER.search(path))


def _walk(root: str, wanted: FileType, known: dict[str, Folder], glance: bool) -> Iterator[Folder]:
    stack: list[tuple[str, tuple[tuple[int, int], ...]]] = [("", ())]
    start = os.path.join(root, "")
    while stack:
        prefix, ancestors = stack.pop()
        path = start + prefix
        try:
            status = os.stat(path)
            identity = (status.st_dev, status.st_ino)
            if status.st_ino and identity in ancestors:
                raise link_loop(path)
            stamp = [status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]
            folder = known.get(prefix)
            if folder is None or folder.stamp != stamp:
                settled = time.time() - max(status.st_mtime, status.st_ctime) >= SETTLING_SECONDS
                folder = _scan(path, prefix, wanted, stamp if settled else [], glance and bool(prefix))
        except OSError as error:
            raise DataError(f"cannot list {error.filename or path}: {error.strerror}.") from error
        yield folder
        if folder.subfolders:
            ancestors = (*ancestors, identity)
            stack += [(f"{prefix}{name}/", ancestors) for name in reversed(folder.subfolders)]


def _scan(path: str, prefix: str, wanted: FileType, stamp: list[int], glance: bool) -> Folder:
    names, subfolders = list[str](), list[str]()
    others: dict[str, tuple[int, str]] = {}
    with os.scandir(path) as entries:
        for entry in entries:
            name = entry.name
            if is_hidden(name):
                continue
            if entry.is_dir():
                subfolders.append(name)
            elif name.lower().endswith(wanted.suffixes) or (entry.is_file() and wanted.accepts(entry.path)):
                names.append(name)
                if glance:
                    subfolders.clear()
                    break
            elif entry.is_symlink() and not os.path.exists(entry.path):
                raise DataError(f"{entry.path} is a link to {os.readlink(entry.path)}, which does not exist.")
            else:
                suffix = os.path.splitext(name)[1].lower()
                count, first = others.get(suffix, (0, name))
                others[suffix] = (count + 1, min(first, name))
    packed = os.fsencode("\0".join([*sorted(names), ""]))
    return Folder(prefix, packed, len(names), sorted(subfolders), others, stamp)


def _save(store: Path, folders: list[Folder]) -> None:
    index = [[f.prefix, len(f.names), f.count, f.subfolders, f.others, f.stamp] for f in folders]
    with atomic_write(store) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr("index.json", json.dumps({"version": _FORMAT, "folders": index}))
        archive.writestr("names", b"".join(folder.names for folder in folders))


def _load(store: Path) -> dict[str, Folder]:
    """The kept listing; nothing if it is missing, damaged or of another version."""
    folders, start = {}, 0
    try:
        with zipfile.ZipFile(store) as archive:
            index, names = json.loads(archive.read("index.json")), archive.read("names")
        for prefix, size, count, subfolders, others, stamp in index["folders"] if index["version"] == _FORMAT else ():
            folders[prefix] = Folder(prefix, names[start : start + size], count, subfolders, others, stamp)
            start += size
    except Exception:
        return {}
    return folders
