"""Finding the way among the folders of a dataset, on disk or behind a URL."""

import os
from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import compress, filterfalse

from stoker.core.errors import DataError, some
from stoker.core.redaction import redacted
from stoker.readers.images.format import PICTURES
from stoker.storage.file_types import is_hidden
from stoker.storage.files.finding import entries_at, place_at
from stoker.storage.files.split_names import family, splits_among, words_in
from stoker.storage.places import link_loop
from stoker.storage.remote.pool import concurrently
from stoker.storage.urls import decoded, is_url, is_web, normal, parted, split_path

PICTURE_FOLDERS = ("jpegimages", "images", "image", "imgs", "img")

_FILES_TRIED = 8
_HEAD_BYTES = 4096


def folder_at(path: str | os.PathLike[str]) -> str:
    """A path or URL in the one spelling that the functions here give."""
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"expected a path or a URL; got {type(path).__name__}. To read several, use concat.")
    if (found := normal(path)).lower().endswith(".zip") and os.path.isfile(found):
        raise DataError(f"{found} is an archive. Unpack it, or pass {'zip://::' + found!r}.")
    if not is_url(found):
        return found
    head, tail = parted(found)
    return (head if head.endswith("://") else head.rstrip("/")) + tail


def joined(folder: str, *names: str) -> str:
    for name in filter(None, names):
        if name == "..":
            folder = split_path(folder)[0]
        elif name != ".":
            folder = place_at(folder).locate(name.rstrip("/")) if is_url(folder) else os.path.join(folder, name)
    return folder if is_url(folder) else os.path.normpath(folder)


def name_of(path: str) -> str:
    return split_path(path)[1]


def is_picture_name(name: str) -> bool:
    return name.lower().endswith(PICTURES.suffixes)


class Folders:
    """Each folder is listed once, and only when it is asked for."""

    def __init__(self) -> None:
        self._entries: dict[str, dict[str, bool] | None] = {}
        self._sorted: dict[str, tuple[list[str], set[str], list[str]]] = {}

    def entries(self, folder: str) -> dict[str, bool] | None:
        """The names in a folder, and whether each is a folder. None if there is no such folder."""
        if folder not in self._entries:
            self._entries[folder] = entries_at(folder)
        return self._entries[folder]

    def files(self, folder: str, *suffixes: str) -> list[str]:
        """Those with one of these suffixes in any letter case, in any order."""
        names, found, _ = self._contents(folder)
        if found.isdisjoint(suffixes) or found.issubset(suffixes):
            return [] if found.isdisjoint(suffixes) else names.copy()
        return [name for name in names if name.lower().endswith(suffixes)]

    def pictures(self, folder: str) -> list[str]:
        return sorted(self.files(folder, *PICTURES.suffixes))

    def subfolders(self, folder: str) -> list[str]:
        return self._contents(folder)[2]

    def tree(self, top: str, above: tuple[str, ...] = ()) -> Iterator[tuple[str, str]]:
        """Each folder from this one down, in sorted order: the way to it, which ends in a slash, and its path."""
        real = top if is_url(top) else os.path.realpath(top)
        if real in above:
            raise link_loop(top)
        self.check_listed(top)
        yield "", top
        inner = {name: joined(top, name) for name in self.subfolders(top)}
        if is_url(top):
            concurrently(self.entries, list(inner.values()))
        for name, folder in inner.items():
            yield from ((f"{name}/{way}", path) for way, path in self.tree(folder, (*above, real)))

    def check_listed(self, folder: str) -> None:
        """A folder that may not be listed must not pass for an empty one."""
        if self.entries(folder) is None and not is_url(folder):
            raise DataError(f"cannot list {folder}: it is not there, or may not be read.")

    def _contents(self, folder: str) -> tuple[list[str], set[str], list[str]]:
        """The files that are not hidden, their suffixes, and the subfolders. Most files have the first one's suffix."""
        if folder not in self._sorted:
            entries = self.entries(folder) or {}
            inner = set(compress(entries, entries.values()))
            names = [name for name in entries if name[0] != "." and name not in inner]
            usual = os.path.splitext(names[0])[1] if names else ""
            others = [name for name in names if not name.endswith(usual)] if usual else names
            suffixes = {usual.lower(), *(name[name.rfind(".") :].lower() for name in others)}
            self._sorted[folder] = names, suffixes, sorted(filterfalse(is_hidden, inner))
        return self._sorted[folder]

    def inner(self, folder: str, *names: str) -> list[str]:
        """The subfolders that have one of these names in any letter case, in the order of the names."""
        found = self.subfolders(folder)
        return [joined(folder, own) for name in names for own in found if own.lower() == name]

    def is_file(self, path: str) -> bool:
        if not is_url(path):
            return os.path.isfile(path)
        folder, name = split_path(path)
        return (self.entries(folder) or {}).get(name) is False

    def is_folder(self, path: str) -> bool:
        return self.entries(path) is not None if is_url(path) else os.path.isdir(path)

    def heads(self, folder: str, names: Sequence[str]) -> Iterator[bytes]:
        """The first bytes of a few of these files."""
        place = place_at(folder)
        for name in names[:: len(names) // _FILES_TRIED + 1]:
            with place.open(name, place.version(name)) as file:
                yield file.read(_HEAD_BYTES)

    def splits_in(self, folder: str) -> list[str]:
        """The subfolders that are splits: `train` even alone, and `pets_train` beside `pets_val`."""
        names = self.subfolders(folder)
        alike = splits_among(names)
        return [name for name in names if is_split(name) or (name in alike and split_word(name))]

    def splits_beside(self, folder: str, levels: int = 3) -> dict[str, str]:
        """If a folder is one of several splits, or lies in one, then by each one's name its folder that is like it."""
        above, name = split_path(folder)
        word = split_word(name)
        if word and name in (names := self.splits_in(above)) and len(names) > 1:
            return {own: joined(above, own) for own in names}
        outer = self.splits_beside(above, levels - 1) if name and levels > 1 else {}
        found = {
            split: joined(top, own)
            for split, top in outer.items()
            for own in self.subfolders(top)
            if (split_word(own) == split_word(split) if word else own == name)
        }
        return found if len(found) > 1 and folder in found.values() else {}

    def near(self, folder: str, starts: tuple[str, ...], depth: int) -> Iterator[str]:
        """A folder, and those under it that are splits, have names that start so, or hold an unpacked archive."""
        yield folder
        names = self.subfolders(folder) if depth else []
        splits = list(filter(split_word, names))
        # Among other words, "train" is a class.
        splits *= len(splits) > 1 or len(names) < 3
        for name in names:
            if name in splits or name.lower().startswith(starts) or (len(names) == 1 and not self.pictures(folder)):
                yield from self.near(joined(folder, name), starts, depth - 1)


def gathered(runs: Sequence[tuple[str, Sequence[str]]]) -> tuple[str, list[str]]:
    """The folder that holds some runs of files, each a folder and names in it, and the files' names from there."""
    starts = {folder: parted(folder)[0] if is_url(folder) else folder.replace(os.sep, "/") for folder, _ in runs}
    starts = {folder: redacted(start.removesuffix("/") + "/") for folder, start in starts.items()}
    shared = os.path.commonprefix(list(starts.values())).rfind("/") + 1  # noqa: RUF071
    root = joined(runs[0][0], *[".."] * starts[runs[0][0]][shared:].count("/"))
    ways = {folder: decoded(start[shared:]) if is_web(root) else start[shared:] for folder, start in starts.items()}
    names: list[str] = []
    for folder, own in runs:
        names += [ways[folder] + name for name in own] if ways[folder] else own
    return root, names


def parted_at(folder: str, names: Container[str]) -> tuple[str, list[str]] | None:
    """The folder that holds the last step of a path with one of these names, and the way on from that step.

    >>> parted_at("s3://b/pets/Images/train/day", ["images"])
    ('s3://b/pets', ['train', 'day'])
    """
    below: list[str] = []
    while True:
        folder, name = split_path(folder)
        if not name or name.lower() in names:
            return (folder, below) if name else None
        below.insert(0, name)


def is_split(name: str) -> bool:
    """Whether a name is only a split's. That of `bullet_train` is a class's."""
    return split_word(name) is not None and family(name) in ("", "obj", "zip", "annotations", "labels")


def split_word(name: str) -> str | None:
    """The split that a name mentions, in one spelling.

    >>> split_word("Validation"), split_word("obj_valid_data"), split_word("images")
    ('val', 'val', None)
    """
    words = words_in(name)
    return words[0][0] if len(words) == 1 else None


def chosen(split: str, names: Iterable[str]) -> list[str]:
    """The name that is the split's, or else those that spell it in another way.

    >>> chosen("val", ["train", "valid"]), chosen("train", ["train2014", "train2017"]), chosen("val2", ["val"])
    (['valid'], ['train2014', 'train2017'], [])
    """
    names = list(names)
    words = words_in(split)
    is_bare = len(words) == 1 and words[0][1:] == (0, len(split))
    return [split] if split in names else [name for name in names if is_bare and split_word(name) == words[0][0]]


def no_split(split: str, where: str, names: Iterable[str], cause: str = "") -> DataError:
    there = some(map(repr, dict.fromkeys(names)), 20) or "no splits"
    return DataError(f"{where} has no split {split!r}{cause}. It has {there}.")
