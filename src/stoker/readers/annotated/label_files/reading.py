"""Reading thousands of small label files, pairing them with pictures, and telling whether any has changed."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import chain
from operator import attrgetter

import numpy as np

from stoker.core.digest import digest
from stoker.core.errors import DataError, Refusal
from stoker.core.progress import progress
from stoker.dataset.joining.names import composed
from stoker.storage.files.finding import place_at
from stoker.storage.files.reading import FOR_READING
from stoker.storage.remote.pool import concurrently
from stoker.storage.urls import is_url, split_path

#: The most that a label file, a list of pictures or of classes may hold.
MOST_BYTES = 64 << 20

_FILES_AT_ONCE = 1024
_STATE = attrgetter("st_size", "st_mtime_ns", "st_ctime_ns")


class LabelFiles:
    """Files under one folder. On disk each costs a `stat` and three calls to read it, which is most of an opening."""

    def __init__(self, folder: str, names: Sequence[str]) -> None:
        self.folder, self.names, self._place = folder, names, place_at(folder)

    def locate(self, row: int) -> str:
        return self._place.locate(self.names[row])

    def stamp(self) -> str:
        """A hash that changes when a file is edited, added or removed."""
        return digest(os.fsencode("\0".join(self.names)), self._states)

    def pieces(self) -> Iterator[tuple[int, list[bytes]]]:
        """The contents of some files at a time, with the row of the first."""
        sizes = self._states[:, 0].tolist()
        if sizes and max(sizes) > MOST_BYTES:
            raise _too_large(self.locate(sizes.index(max(sizes))), MOST_BYTES)
        starts = range(0, len(sizes), _FILES_AT_ONCE)
        for start in progress(starts, f"Reading the labels in {self.folder}", len(starts)):
            names, own = self.names[start : start + _FILES_AT_ONCE], sizes[start : start + _FILES_AT_ONCE]
            if is_url(self.folder):
                yield start, concurrently(lambda file: self._place.content(*file), list(zip(names, own, strict=True)))
            else:
                yield start, self._from_disk(names, own)

    @cached_property
    def _states(self) -> np.ndarray:
        """For each file its size, and numbers that change when it is written."""
        if is_url(self.folder):
            versions = zip(self.names, self._place.versions(self.names), strict=True)
            states = [(*(found or self._place.version(name)), 0) for name, found in versions]
            return np.array(states, np.uint64).reshape(-1, 3)
        with self._paths(self.names) as paths:
            values = chain.from_iterable(map(_STATE, map(os.stat, paths)))
            return np.fromiter(values, np.int64, 3 * len(paths)).reshape(-1, 3)

    def _from_disk(self, names: Sequence[str], sizes: list[int]) -> list[bytes]:
        contents = []
        with self._paths(names) as paths:
            for name, path, size in zip(names, paths, sizes, strict=True):
                descriptor = os.open(path, FOR_READING)
                try:
                    content = os.read(descriptor, size + 1)
                finally:
                    os.close(descriptor)
                contents.append(content if len(content) == size else self._place.content(name, None))
        return contents

    @contextmanager
    def _paths(self, names: Sequence[str]) -> Iterator[list[str]]:
        try:
            yield list(map(os.path.join(self.folder, "").__add__, names))
        except OSError as error:
            raise DataError(f"cannot read {error.filename or self.folder}: {error.strerror}.") from error


def text_of(path: str, most: int = MOST_BYTES) -> str:
    folder, name = split_path(path)
    place = place_at(folder)
    if (size := place.version(name).size) > most:
        raise _too_large(path, most)
    return as_text(path, place.content(name, size))


def as_text(path: str, content: bytes, encoding: str | None = None) -> str:
    with suppress(UnicodeError):
        if encoding is None and b"\0" not in content:
            return content.decode().removeprefix("\ufeff")
    # It imports Arrow, which most openings do not need.
    from stoker.tables.text import as_utf8

    try:
        return str(as_utf8(path, content, encoding), "utf-8")
    except (DataError, LookupError):
        raise Refusal(f"{path} is not text in {encoding or 'UTF-8'}. Save it as UTF-8.") from None


def stems(names: Sequence[str]) -> list[str]:
    return [name.rpartition(".")[0] or name for name in names]


def paired(pictures: Sequence[str], labels: Sequence[str]) -> list[str | None]:
    """For each picture, the label file of its name. That of `a.jpg` may also be `a.jpg.txt` or `A.txt`."""
    if not labels:
        return [None] * len(pictures)
    by_stem, own = dict(zip(stems(labels), labels, strict=True)), stems(pictures)
    found = list(map(by_stem.get, own))
    if None in found and (spare := by_stem.keys() - own):
        loose = {composed(stem).lower(): by_stem[stem] for stem in sorted(spare)}
        for row in [row for row, label in enumerate(found) if label is None]:
            found[row] = loose.get(composed(pictures[row]).lower()) or loose.get(composed(own[row]).lower())
    return found


def _too_large(path: str, most: int) -> DataError:
    return DataError(f"{path} is larger than the limit of {most >> 20} MB for such a file.")
