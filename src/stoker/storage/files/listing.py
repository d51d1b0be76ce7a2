"""Listing a folder tree, and keeping the listing between runs.

Adding, removing or renaming a file changes its folder's times, so reopening a tree takes one `stat`
a folder, and only the folders that changed are read again. That holds on the file systems that
`mounts` knows. On others, such as a mounted bucket, every folder is read.
"""

import contextlib
import itertools
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from stoker.core.errors import DataError
from stoker.core.progress import progress
from stoker.storage.cache.index_store import Entry, Index
from stoker.storage.file_types import FileType, is_hidden
from stoker.storage.files.mounts import keeps_folder_times
from stoker.storage.places import Disk, link_loop

_FORMAT = 4
# A folder can change twice within one tick of its file system's clock, which on FAT is two seconds.
SETTLING_SECONDS = 2.0
# A file server may stand for storage that has no folder times. So many names are quick to compare all the same.
_COMPARED_NAMES = 3000
_NAMES_WORTH_A_FOLDER = 30


@dataclass(slots=True)
class Folder:
    """One folder of a tree. It is never changed, but a frozen class takes three times as long to make."""

    #: Relative to the root, and ending in a slash unless it is the root.
    prefix: str
    #: The wanted files, sorted, each followed by a zero byte.
    names: bytes | memoryview
    count: int
    subfolders: list[str]
    #: For each suffix among the other files, how many have it and the first of them.
    others: dict[str, tuple[int, str]]
    #: A hash of the folder's identity and times when it was read; 0 if they cannot be trusted.
    stamp: int

    def files(self) -> list[str]:
        return os.fsdecode(bytes(self.names)).split("\0")[:-1]


def joined(names: Iterable[str]) -> bytes:
    """Names as a folder keeps them."""
    return os.fsencode("\0".join([*names, ""]))


def folder_of(
    names: Sequence[str], prefix: str = "", others: Iterable[str] = (), subfolders: Sequence[str] = (), stamp: int = 0
) -> Folder:
    """These names as a folder, with `others` as the files that were left out."""
    left: dict[str, tuple[int, str]] = {}
    for name in others:
        suffix = os.path.splitext(name)[1].lower()
        count, first = left.get(suffix, (0, name))
        left[suffix] = (count + 1, min(first, name))
    return Folder(prefix, joined(names), len(names), sorted(subfolders), left, stamp)


def list_tree(root: str, wanted: FileType) -> list[Folder]:
    """Every folder under `root` that is not hidden, in sorted order and each before its subfolders."""
    entry = _entry(root, wanted, "tree")
    known = _folders_in(kept) if (kept := entry.load()) else {}
    with _held_open(root) as held:
        folders = list(progress(_walk(root, wanted, known, held), f"Listing {root}"))
    if any(folder.stamp and folder is not known.get(folder.prefix) for folder in folders):
        entry.save(_index_of(folders))
    return folders


def filled_subfolders(root: str, wanted: FileType) -> list[str]:
    """The subfolders of `root` that have a wanted file at any depth, in any order.

    One such file of each is kept in mind. Asking whether it is still there costs less than a look at its folder.
    """
    entry, start = _entry(root, wanted, "firsts"), os.path.join(root, "")
    known: dict[str, str] = kept.facts if (kept := entry.load()) else {}
    entries = Disk(root).entries("") or {}
    with _held_open(root) as held:
        here = start if held is None else ""
        firsts = {n: path for n, path in known.items() if n in entries and os.access(here + path, os.F_OK, dir_fd=held)}
    for name in entries.keys() - firsts.keys():
        inside = _walk(start + name, wanted, {}, glance=True) if entries[name] and not is_hidden(name) else ()
        if folder := next((folder for folder in inside if folder.count), None):
            firsts[name] = f"{name}/{folder.prefix}{folder.files()[0]}"
    if firsts != known:
        entry.save(Index(dict(sorted(firsts.items())), {}))
    return list(firsts)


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


def _entry(root: str, wanted: FileType, what: str) -> Entry:
    return Entry.of_folder((what, os.path.realpath(root), wanted.name, wanted.suffixes, wanted.never), _FORMAT)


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
    kept = [*folder.files(), *folder.subfolders]
    return rest.issuperset(kept) and len(kept) + sum(not is_hidden(n) for n in rest.difference(kept)) == _size(folder)


def _scan(path: str, prefix: str, wanted: FileType, stamp: int, glance: bool) -> Folder:
    names, subfolders, others = list[str](), list[str](), list[str]()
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
                others.append(name)
    return folder_of(sorted(names), prefix, others, subfolders, stamp)


def _index_of(folders: list[Folder]) -> Index:
    # Columns are quicker to load than rows.
    rows = [(f.prefix, f.count, f.subfolders, f.others, f.stamp, len(f.names)) for f in folders]
    names = np.frombuffer(b"".join(folder.names for folder in folders), np.uint8)
    return Index({"columns": list(zip(*rows, strict=True))}, {"names": names})


def _folders_in(index: Index) -> dict[str, Folder]:
    prefixes, *rest, sizes = index.facts["columns"]
    # Copies of the names would cost as much again in fresh memory.
    ends = list(itertools.accumulate(sizes))
    names = map(index.arrays["names"].data.__getitem__, map(slice, [0, *ends], ends))
    return dict(zip(prefixes, map(Folder, prefixes, names, *rest), strict=True))
