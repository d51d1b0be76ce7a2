"""The files that a reader found: reading them, and telling whether they are still the same."""

import contextlib
import copy
import errno
import os
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import BinaryIO

import numpy as np

from stoker.core.digest import digest
from stoker.core.errors import DataError, Refusal, counted
from stoker.core.redaction import redacted
from stoker.core.values import Indices
from stoker.storage.file_types import FileType
from stoker.storage.files.archives import Archive
from stoker.storage.files.file_names import FileNames
from stoker.storage.files.finding import Arrange, Place, UnwantedError, Where, find, place_at
from stoker.storage.files.listing import Folder, folder_of
from stoker.storage.files.local_copies import copy_of, copy_path
from stoker.storage.places import Disk, Version, changed
from stoker.storage.remote.failures import OutageError
from stoker.storage.remote.place import Remote
from stoker.storage.remote.pool import concurrently
from stoker.storage.urls import is_url, is_web, normal, parted

_PROBED_FILES = 8
_PROBED_BYTES = 4096
_STAMPED_AT_ONCE = 50_000
_LASTING = (errno.ENOENT, errno.EACCES, errno.ELOOP, errno.EINVAL)
# Every batch asks for the same.
_joined = lru_cache(os.path.join)


class Files(FileNames):
    """Numbered files under one root, which is a folder or a URL.

    With `local_copy`, each file is copied to the cache folder when it is first read.
    """

    def __init__(
        self,
        root: str,
        folders: Sequence[Folder],
        local_copy: bool = False,
        versions: Mapping[str, Version | None] | None = None,
        pattern: str = "",
        place: Place | None = None,
    ) -> None:
        super().__init__(folders)
        self.root = root
        #: The glob that chose the files under the root, if one did.
        self.pattern = pattern
        self.local_copy = local_copy
        self.place = place or place_at(root)
        chained = parted(root)[1].removeprefix("::") if is_url(root) and not is_web(root) else ""
        self._archive = Archive(chained) if chained else None
        # Each file's size plus one, and its tag, once they are known. Files that are read in place need none.
        self._versions = np.zeros((0 if self.on_disk else len(self), 2), np.uint64)
        for row, version in enumerate(map(versions.get, self.names()) if versions else ()):
            if version:
                self._versions[row] = version.size + 1, version.tag

    @classmethod
    def named(cls, root: str, names: Sequence[str], local_copy: bool = False) -> "Files":
        """These files, in this order, given relative to `root`."""
        return cls(root, [folder_of(names)], local_copy)

    def only(self, rows: Indices, local_copy: bool) -> "Files":
        """Some of these files, in this order."""
        return Files(self.root, [folder_of(self.names(rows))], local_copy, place=self.place)

    def inside(self, folder: str) -> "Files":
        """The same files, named from a subfolder of the root that holds them all."""
        inner = copy.copy(self)
        inner.root = self.place.locate(folder)
        inner.place = place_at(inner.root)
        if self.pattern and not self.pattern.startswith("**"):
            inner.pattern = self.pattern.partition("/")[2] or "*"
        inner.name_from(f"{folder}/")
        return inner

    def is_root(self, source: Where) -> bool:
        """Whether `source` names the root folder itself, and is no file, glob or list."""
        return isinstance(source, str | os.PathLike) and normal(source).rstrip("/") == self.root.rstrip("/")

    def paths(self, rows: Indices) -> list[str]:
        """Full paths or URLs."""
        if isinstance(self.place, Remote):
            return [self.place.locate(name) for name in self.names(rows)]
        return self.names(rows, _joined(self.root, ""))

    def locate(self, row: int) -> str:
        """A file's full name, for messages."""
        return self.paths(np.array([row]))[0]

    @property
    def on_disk(self) -> bool:
        """Whether `paths` can be given to native code or to `mmap` as they are."""
        return isinstance(self.place, Disk) and not self.local_copy

    def local_path(self, row: int) -> str | None:
        """Where a file can be mapped or opened by name; None if it can only be read through `open`."""
        return self._copy(row) if self.local_copy else self.locate(row) if self.on_disk else None

    def open(self, row: int) -> BinaryIO:
        """A seekable file, for one thread."""
        if self.local_copy:
            return Disk("").open(self._copy(row))
        if self.on_disk:
            return Disk(self.root).open(self.name(row))
        return self.place.open(self.name(row), self.version(row))

    def contents(self, rows: Indices) -> list[bytes]:
        """The whole of each file. Slow storage is asked for many at once."""
        if self.on_disk:
            return [self.place.content(name, None) for name in self.names(rows)]
        held: dict[int, bytes] = {}
        if self.local_copy:
            for row, name in zip(rows.tolist(), self.names(rows), strict=True):
                if version := self._known(row):
                    with contextlib.suppress(OSError):
                        held[row] = copy_path(self.root, name, version).read_bytes()
        rest = sorted(set(rows.tolist()) - held.keys())
        held.update(zip(rest, concurrently(self._content, rest), strict=True))
        return [held[row] for row in rows.tolist()]

    def version(self, row: int) -> Version:
        """A file's size and tag. Slow storage is asked once, so a dataset sees one version of each file."""
        version = self._known(row) or self.place.version(self.name(row))
        if not self.on_disk:
            # The size marks the entry as known, so other threads must see it last.
            self._versions[row, 1] = version.tag
            self._versions[row, 0] = version.size + 1
        return version

    def confirm(self, rows: Sequence[int]) -> None:
        """Refuse remote files that are no longer the version first seen, where reading does not do so by itself.

        Call it after reading them, once for a batch.
        """
        if not rows or not isinstance(self.place, Remote) or self.place.conditional or self.local_copy:
            return
        if self._archive is not None and self._archive.replaced():
            raise self.changed(rows[0])
        for row, now in zip(rows, concurrently(self.place.version, self.names(np.array(rows))), strict=True):
            if now != self.version(row):
                raise self.changed(row)

    def changed(self, row: int) -> DataError:
        return changed(self.locate(row))

    def stamp(self) -> str:
        """A hash of the root and of every file's name, size and time, as they are now."""
        rows = np.arange(len(self))
        pieces = np.array_split(rows, 1 if isinstance(self.place, Remote) else len(rows) // _STAMPED_AT_ONCE + 1)
        stamps = []
        for piece in pieces:
            versions = self.place.versions(self.names(piece))
            # Copies and indexes hold the versions that were first seen, whatever has happened to the files since.
            seen = zip(map(self._known, piece.tolist()), versions, strict=True) if not self.on_disk else ()
            stamps.append(digest(versions, [(old, new) for old, new in seen if old and old != new]))
        return digest(redacted(self.root), self.names_digest(), stamps)

    def fingerprint(self) -> str:
        """A hash of the names and of the first bytes of a few files, which moving the folder does not change."""
        filled = [(prefix, n) for prefix, n in zip(self.prefixes, self.counts.tolist(), strict=True) if n]
        probed = np.unique(np.linspace(0, len(self) - 1, _PROBED_FILES).astype(np.int64))
        heads = concurrently(self._head, probed.tolist()) if len(self) else []
        # A few files may be lost for good. If all are, the storage is away, and the hash would not hold on its return.
        if heads and isinstance(heads[0], DataError) and all(isinstance(head, DataError) for head in heads):
            raise heads[0]
        return digest(filled, self._names.tobytes(), *(head if isinstance(head, bytes) else b"" for head in heads))

    def _known(self, row: int) -> Version | None:
        size, tag = (0, 0) if self.on_disk else self._versions[row].tolist()
        return Version(size - 1, tag) if size else None

    def _head(self, row: int) -> bytes | DataError:
        """A file's first bytes, or the lasting reason why it has none."""
        name = self.name(row)
        try:
            with self.place.open(name, self.place.version(name)) as file:
                return file.read(_PROBED_BYTES)
        except OSError as error:
            raise DataError(f"cannot read {self.locate(row)}: {error.strerror}.") from error
        except DataError as error:
            may_pass = getattr(error.__cause__, "errno", None) not in _LASTING and isinstance(self.place, Disk)
            if may_pass or isinstance(error, OutageError | Refusal):
                raise
            return error

    def _content(self, row: int) -> bytes:
        if self.local_copy:
            return Disk("").content(self._copy(row))
        version = self._known(row)
        return self.place.content(self.name(row), None if version is None else version.size)

    def _copy(self, row: int) -> str:
        return copy_of(self.place, self.root, self.name(row), self.version(row))


def find_files(source: Where, wanted: FileType, local_copy: bool = False, *, arrange: Arrange = list) -> Files:
    """The wanted files of a folder, file, glob or URL, or of each in a list in turn. There is at least one."""
    if not isinstance(local_copy, bool):
        raise TypeError("local_copy is True or False. To choose where copies go, set STOKER_CACHE.")
    found = find(source, wanted, arrange)
    place = place_at(found.root, found.addresses)
    files = Files(found.root, found.folders, local_copy, found.versions, found.pattern, place)
    if not len(files):
        others = f" It holds {left_out(files)}." if files.left_out else ""
        raise UnwantedError(f"there are no {wanted.name} files in {found.root}.{others}")
    return files


def left_out(files: Files) -> str:
    """The files that were not wanted, as a phrase."""
    kinds = files.left_out.most_common(5)
    return f"{counted(files.left_out.total(), 'other file')}, such as {', '.join(files.examples[s] for s, _ in kinds)}"
