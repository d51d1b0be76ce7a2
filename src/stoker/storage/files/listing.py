"""Listing a folder tree, and keeping the listing between runs.

Adding, removing or renaming a file changes its folder's times, so reopening a tree takes one `stat`
a folder, and only the folders that changed are read again. That holds on the file systems that
`mounts` knows. On others, such as a mounted bucket, every folder is read.
"""

import contextlib
import io
import itertools
import json
import os
import re
import time
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from stoker.core.digest import digest
from stoker.core.errors import DataError
from stoker.core.file_check import open_file
from stoker.core.progress import progress
from stoker.storage.atomic import atomic_write
from stoker.storage.cache.home import cache_home
from stoker.storage.cache.permissions import PRIVATE
from stoker.storage.files.mounts import keeps_folder_times
from stoker.storage.files.places import Disk, link_loop

_FORMAT = 3
_READ_BYTES = 1 << 16
# A folder can change twice within one tick of its file system's clock, which on FAT is two seconds.
SETTLING_SECONDS = 2.0
HEAD_BYTES = 512
# A file server may stand for storage that has no folder times. So many names are quick to compare all the same.
_COMPARED_NAMES = 3000
_NAMES_WORTH_A_FOLDER = 30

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
    #: A hash of the folder's identity and times when it was read; 0 if they cannot be trusted.
    stamp: int


def list_tree(root: str, wanted: FileType) -> list[Folder]:
    """Every folder under `root` that is not hidden, in sorted order and each before its subfolders."""
    store = _store(root, wanted, "zip")
    known = _load(store)
    with _held_open(root) as held:
        folders = list(progress(_walk(root, wanted, known, held), f"Listing {root}"))
    if any(folder.stamp and folder is not known.get(folder.prefix) for folder in folders):
        # A listing that cannot be kept only costs time.
        with contextlib.suppress(OSError):
            _save(store, folders)
    return folders


def filled_subfolders(root: str, wanted: FileType) -> list[str]:
    """The subfolders of `root` that have a wanted file at any depth, in any order.

    One such file of each is kept in mind. Asking whether it is still there costs less than a look at its folder.
    """
    store, start, kept = _store(root, wanted, "firsts"), os.path.join(root, ""), list[str]()
    with contextlib.suppress(OSError, zlib.error):
        kept = os.fsdecode(zlib.decompress(store.read_bytes())).split("\0")
    known = dict(zip(kept[::2], kept[1::2], strict=False))
    entries = Disk(root).entries("") or {}
    with _held_open(root) as held:
        here = start if held is None else ""
        firsts = {n: path for n, path in known.items() if n in entries and os.access(here + path, os.F_OK, dir_fd=held)}
    for name in entries.keys() - firsts.keys():
        inside = _walk(start + name, wanted, {}, glance=True) if entries[name] and not is_hidden(name) else ()
        if folder := next((folder for folder in inside if folder.count), None):
            firsts[name] = f"{name}/{folder.prefix}{os.fsdecode(folder.names[:-1])}"
    if firsts != known:
        with contextlib.suppress(OSError), atomic_write(store, PRIVATE) as file:
            file.write(zlib.compress(os.fsencode("\0".join(itertools.chain(*sorted(firsts.items()))))))
    return list(firsts)


def is_hidden(name: str) -> bool:
    return name.startswith(_HIDDEN_STARTS) or name.lower() in _HIDDEN


def is_leftover(path: str) -> bool:
    """Whether a file is a backup or an unfinished download. It is counted among the files that are left out."""
    return bool(_LEFTOVER.search(path))


@contextlib.contextmanager
def _held_open(root: str) -> Iterator[int | None]:
    """The root as a `dir_fd`, where that works. The system then need not follow its path for each name under it."""
    try:
        held = os.open(root, os.O_RDONLY | os.O_DIRECTORY) if os.stat in os.supports_dir_fd else None
    except OSError:
        held = None
    try:
        yield held
    finally:
        if held is not None:
            os.close(held)


def _store(root: str, wanted: FileType, suffix: str) -> Path:
    key = digest(os.path.realpath(root), wanted.name, wanted.suffixes, wanted.never, _FORMAT)
    return cache_home() / "listings" / f"{key}.{suffix}"


def _walk(
    root: str, wanted: FileType, known: dict[str, Folder], held: int | None = None, glance: bool = False
) -> Iterator[Folder]:
    """A `glance` leaves each folder at its first wanted file. `held` is the root, if it is open."""
    stack: list[tuple[str, tuple[tuple[int, int], ...]]] = [("", ())]
    start, budget = os.path.join(root, ""), _COMPARED_NAMES
    trusted: dict[int, bool] = {}
    while stack:
        prefix, ancestors = stack.pop()
        path = start + prefix
        try:
            status = os.stat(path) if held is None else os.stat(prefix or ".", dir_fd=held)
            identity = (status.st_dev, status.st_ino)
            if status.st_ino and identity in ancestors:
                raise link_loop(path)
            if status.st_dev not in trusted:
                trusted[status.st_dev] = not glance and keeps_folder_times(path)
            # Unlike that of text, the hash of numbers is the same in every process.
            times = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            stamp = hash(times) if trusted[status.st_dev] else 0
            folder = known.get(prefix)
            is_fresh = folder is not None and folder.stamp == stamp != 0
            if folder is not None and is_fresh and budget > 0 and (size := _size(folder)) < budget:
                budget -= size + _NAMES_WORTH_A_FOLDER
                is_fresh = _is_current(folder, path)
            if folder is None or not is_fresh:
                settled = time.time() - max(status.st_mtime, status.st_ctime) >= SETTLING_SECONDS
                folder = _scan(path, prefix, wanted, stamp if settled else 0, glance)
        except OSError as error:
            raise DataError(
                f"cannot list {os.path.join(start, error.filename or prefix)}: {error.strerror}."
            ) from error
        yield folder
        if folder.subfolders:
            ancestors = (*ancestors, identity)
            stack += [(f"{prefix}{name}/", ancestors) for name in reversed(folder.subfolders)]


def _size(folder: Folder) -> int:
    return folder.count + len(folder.subfolders) + sum(count for count, _ in folder.others.values())


def _is_current(folder: Folder, path: str) -> bool:
    rest = set(os.listdir(path))
    kept = [*os.fsdecode(folder.names).split("\0")[:-1], *folder.subfolders]
    return rest.issuperset(kept) and len(kept) + sum(not is_hidden(n) for n in rest.difference(kept)) == _size(folder)


def _scan(path: str, prefix: str, wanted: FileType, stamp: int, glance: bool) -> Folder:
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
    # Columns are quicker to load than rows.
    rows = [(f.prefix, f.count, f.subfolders, f.others, f.stamp, len(f.names)) for f in folders]
    with atomic_write(store, PRIVATE) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr("index.json", json.dumps({"version": _FORMAT, "columns": list(zip(*rows, strict=True))}))
        archive.writestr("names", b"".join(folder.names for folder in folders))


def _load(store: Path) -> dict[str, Folder]:
    """The kept listing; nothing if it is missing, damaged or of another version."""
    try:
        with zipfile.ZipFile(store) as archive, archive.open("names") as member:
            index = json.loads(archive.read("index.json"))
            if index["version"] != _FORMAT:
                return {}
            prefixes, *rest, sizes = index["columns"]
            # Reading all names at once would cost as much again in fresh memory.
            names = io.BufferedReader(cast(io.RawIOBase, member), _READ_BYTES)
            return dict(zip(prefixes, map(Folder, prefixes, map(names.read, sizes), *rest), strict=True))
    except Exception:
        return {}
