"""What the local disk and remote storage have in common, and the local disk."""

import glob
import os
import platform
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from stoker.core.errors import DataError, Refusal
from stoker.core.file_check import open_file, whole_file
from stoker.storage.urls import is_url

_HOST = platform.node()


class Version(NamedTuple):
    """A file's size, and a number that changes whenever it is written."""

    size: int
    tag: int


class Sighting(NamedTuple):
    """How a file on disk looked, to tell later whether it still holds the same."""

    size: int
    modified: int
    inode: int
    status_changed: int
    host: str

    @classmethod
    def of(cls, status: os.stat_result) -> "Sighting":
        return cls(status.st_size, status.st_mtime_ns, status.st_ino, status.st_ctime_ns, _HOST)

    def differs(self, other: "Sighting") -> bool:
        """Another file may have taken its place with the same size and time.

        Neither sign of that is enough alone: chmod changes the status, and some mounts renumber their files.
        """
        if self == other:
            return False
        is_another = self.inode != other.inode and self.status_changed != other.status_changed
        return self[:2] != other[:2] or (is_another and self.host == other.host)


class Disk:
    """A folder of this machine, or one that is mounted on it."""

    def __init__(self, root: str) -> None:
        self._root = os.path.join(root, "")

    def locate(self, name: str) -> str:
        return os.path.join(self._root, name)

    def version(self, name: str) -> Version:
        with self._explained(name):
            return _version(self.locate(name))

    def versions(self, names: Sequence[str]) -> list[Version | None]:
        """As they are now; None for a file that is gone."""
        found: list[Version | None] = []
        for name in names:
            try:
                found.append(_version(self._root + name))
            except OSError:
                found.append(None)
        return found

    def entries(self, folder: str) -> dict[str, bool] | None:
        """The names in a folder, and whether each is a folder. None if it is not there, or may not be listed."""
        with (
            self._explained(folder),
            suppress(FileNotFoundError, NotADirectoryError, PermissionError),
            os.scandir(self.locate(folder)) as entries,
        ):
            return {entry.name: entry.is_dir() for entry in entries}
        return None

    def open(self, name: str, version: Version | None = None) -> BinaryIO:
        with self._explained(name):
            return open_file(self.locate(name))

    def content(self, name: str, size: int | None = None) -> bytes:
        with self._explained(name):
            return whole_file(self.locate(name))

    def download(self, name: str, target: Path) -> None:
        with self.open(name) as source, open(target, "wb") as copy:
            shutil.copyfileobj(source, copy, 1 << 20)

    def glob(self, pattern: str) -> tuple[list[str], list[str]]:
        """The files and the folders that match."""
        if "**" in pattern:
            for folder in glob.glob(pattern.partition("**")[0], root_dir=self._root) or [""] * pattern.startswith("**"):
                _refuse_loops(self.locate(folder), ())
        names = {Path(name).as_posix() for name in glob.glob(pattern, root_dir=self._root, recursive=True)}
        folders = {name for name in names if os.path.isdir(self.locate(name))}
        return list(names - folders), list(folders)

    @contextmanager
    def _explained(self, name: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise DataError(f"cannot read {self.locate(name)}: {error.strerror}.") from error


def changed(path: str) -> DataError:
    """A file on disk may have been cut short. A remote one is replaced whole, which is no damage to a sample."""
    return (Refusal if is_url(path) else DataError)(f"{path} has changed since the dataset was opened. Open it again.")


def link_loop(path: str) -> DataError:
    return DataError(f"{path} is a link to a folder that contains it. Remove the link.")


def _refuse_loops(folder: str, above: tuple[str, ...]) -> None:
    """`glob` would go round a loop some forty times, and give each file as often."""
    real = os.path.realpath(folder)
    if real in above:
        raise link_loop(folder)
    for name in next(os.walk(folder), ("", [], []))[1]:
        if not name.startswith("."):
            _refuse_loops(os.path.join(folder, name), (*above, real))


def _version(path: str) -> Version:
    status = os.stat(path)
    # Copying and unpacking can set a file's time back, but not the time of its last change.
    return Version(status.st_size, (status.st_mtime_ns * 0x9E3779B97F4A7C15 + status.st_ctime_ns) % 2**64)
