"""Where a YOLO dataset keeps its splits, pictures, labels and class names."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from stoker.core.errors import DataError, Refusal, some
from stoker.readers.annotated.label_files.folders import (
    PICTURE_FOLDERS,
    Folders,
    folder_at,
    is_picture_name,
    is_split,
    joined,
    name_of,
    parted_at,
    split_word,
)
from stoker.readers.annotated.label_files.reading import paired, text_of
from stoker.readers.annotated.yolo.description import MOST_BYTES, SUFFIXES, Description, description_in, is_description
from stoker.storage.remote.failures import NotFoundError, if_readable
from stoker.storage.urls import is_url, split_path

NAME_FILES = ("classes.txt", "Classes.txt", "classes.TXT", "CLASSES.TXT", "labels.txt")
NAME_SUFFIXES = (".names", ".labels")

_USUAL = ("data.yaml", "dataset.yaml")
_MOST_DESCRIPTIONS = 32
_ROW = re.compile(rb"\W*\d+(\.0*)?([ \t]+-?\d*\.?\d+(e[-+]?\d+)?){4}(?!\S)")


def is_yolo(path: str) -> bool:
    """Whether a file describes a YOLO dataset, or a folder has such a file, or rows of labels for its pictures."""
    with if_readable():
        layout = Layout(path)
        return bool(layout.descriptions) if layout.is_file else layout.has_labels()
    return False


def splits_of(path: str) -> dict[str, tuple[str, dict[str, str]]]:
    layout = Layout(path)
    return {name: (path, {"split": name}) for name in layout.existing()} if layout.splits != layout.whole else {}


class Layout:
    def __init__(self, source: str | os.PathLike[str]) -> None:
        self.source, self.folders = folder_at(source), Folders()
        self.is_file = name_of(self.source).lower().endswith(SUFFIXES) and not self.folders.is_folder(self.source)
        self.root = split_path(self.source)[0] if self.is_file else self.source
        if not self.is_file and (entries := self.folders.entries(self.root)) is None:
            if self.folders.is_file(self.source):
                raise DataError(f"{self.source} is no YAML file. Pass the dataset's data.yaml, or its folder.")
            raise NotFoundError(f"there is no file or folder at {self.source}.")
        # An archive is often unpacked into a folder of its own.
        inner = self.folders.subfolders(self.root) if not self.is_file and entries and len(entries) < 4 else []
        if len(inner) == 1 and not self._described_in(self.root) and self._described_in(joined(self.root, inner[0])):
            self.root = joined(self.root, inner[0])
        #: The splits of a folder that has none.
        self.whole = {name: ["."] for name in ["train", split_word(name_of(self.root)) or "train"]}

    @cached_property
    def descriptions(self) -> list[str]:
        if self.is_file:
            return [self.source] * is_description(text_of(self.source, MOST_BYTES))
        return self._described_in(self.root)

    @cached_property
    def description(self) -> Description:
        if self.is_file:
            return description_in(self.source)
        for folder in self._upwards():
            found = self._described_in(folder)
            if len(found) > 1:
                raise Refusal(f"{folder} has several descriptions: {some(map(name_of, found))}. Pass the one to read.")
            if found:
                said = description_in(found[0])
                return said if folder == self.root else replace(said, base="", splits={})
        return Description()

    @cached_property
    def splits(self) -> dict[str, list[str]]:
        """The folders and lists of each split, as they are written."""
        return self.description.splits or self._splits_by_name() or self.whole

    def existing(self) -> list[str]:
        return [name for name, written in self.splits.items() if all(map(self.found, written))]

    def found(self, written: str) -> str | None:
        """Where a split's folder or list is. If the ends of a/images and b/images lead to one folder, it is neither."""
        path, own = self._found(written), _steps(written)[::-1]
        others = (each for split in self.splits.values() for each in split)
        rivals = (each for each in others if any(map(str.__ne__, own, _steps(each)[::-1])))
        return None if path in map(self._found, rivals) else path

    def _found(self, written: str) -> str | None:
        if written == "." and not self.description.base:
            return self.root
        exists = self.folders.is_file if written.lower().endswith(".txt") else self.folders.is_folder
        return next(filter(exists, self.places(written)), None)

    def places(self, written: str, beside: str | None = None) -> Iterator[str]:
        """Where a path may lead. Most were written on another machine, or for another working folder.

        So if a path is not there, its end is looked for in the dataset's folder. Roboflow's `../train` is inside too.
        """
        base, root = self.description.base.replace("\\", "/"), self.root
        written = written.replace("\\", "/")
        path = written if _is_absolute(written) or not base else f"{base}/{written}"
        parts = _steps(path)
        if _is_absolute(path):
            yield from [os.path.normpath(os.path.expanduser(path))] * (not is_url(root) and not is_url(path))
        else:
            yield from [joined(beside, *written.split("/"))] if beside else ()
            yield from [joined(root, *parts)] * (not base)
            yield joined(root, *path.split("/"))
        # The end of valid/images is not just any folder of images.
        shortest = 2 if len(parts) > 1 and split_word(parts[-2]) and not split_word(parts[-1]) else 0 if beside else 1
        for start in range(len(parts) - shortest + 1):
            yield joined(root, *parts[start:])
        if base.strip("./") and not is_url(root) and not is_url(path):
            yield os.path.abspath(path)

    def label_folders(self, folder: str) -> Iterator[str]:
        """Where the labels of a folder's pictures may be: in labels/ in place of images/, or beside the pictures."""
        if way := parted_at(folder, PICTURE_FOLDERS):
            tops = self.folders.inner(way[0], "labels", "label", "annotations")
            yield from filter(self.folders.is_folder, (joined(top, *way[1]) for top in tops))
        yield folder
        if not self.folders.inner(folder, *PICTURE_FOLDERS):
            yield from self.folders.inner(folder, "labels")

    def has_labels(self) -> bool:
        """A data.yaml is not enough, since folders of classes come with one too."""
        tops = [self.root]
        with suppress(ModuleNotFoundError), if_readable():
            written = [each for own in self.description.splits.values() for each in own] if self.descriptions else []
            tops += filter(None, map(self.found, written))
        if any(name_of(top).lower().endswith(".txt") for top in tops):
            return True
        for folder in (each for top in tops for each in self.folders.near(top, PICTURE_FOLDERS, 2)):
            for labels in self.label_folders(folder):
                if texts := self.folders.files(labels, ".txt"):
                    own = list(filter(None, paired(self.folders.pictures(folder), texts)))
                    if own and (len(tops) > 1 or any(map(_ROW.match, self.folders.heads(labels, own)))):
                        return True
        return False

    def classes(self, used: list[str]) -> list[str] | None:
        said = self.description
        if isinstance(said.names, list):
            return said.names
        named = said.names and next(filter(self.folders.is_file, self.places(said.names)), None)
        lists = {file: _lines(file) for file in ([named] if named else self._name_files(used))}
        longest = max(lists, key=lambda file: len(lists[file]), default="")
        for file, names in lists.items():
            if names != lists[longest][: len(names)]:
                raise Refusal(
                    f"{file} and {longest} number the classes differently. Make them agree, or give the names in a "
                    "data.yaml."
                )
        return lists.get(longest) or list(map(str, range(said.class_count or 0))) or None

    def _name_files(self, used: list[str]) -> list[str]:
        """Those in the label folders that are `used` and in other splits', since labelImg writes one into each."""
        tops = [self.found(written) for own in self.splits.values() for written in own if not written.endswith(".txt")]
        inner = [each for top in tops if top for each in (top, *self.folders.inner(top, *PICTURE_FOLDERS))]
        holders = [*self._upwards(), *self.folders.inner(self.root, "labels"), *used]
        holders += [labels for top in inner for labels in self.label_folders(top)]
        holders += self.folders.splits_beside(used[0]).values() if used else ()
        return [
            joined(folder, name)
            for folder in dict.fromkeys(holders)
            for name in [*sorted(self.folders.files(folder, *NAME_SUFFIXES)), *NAME_FILES]
            if name in (self.folders.entries(folder) or ())
        ]

    def _upwards(self) -> list[str]:
        """The root, and if it is only a part of a dataset, such as valid/images, the folders up to the dataset's."""
        found = [self.root]
        while len(found) < 3 and (name_of(found[-1]).lower() in PICTURE_FOLDERS or self._is_split(found[-1])):
            found.append(split_path(found[-1])[0])
        return found

    def _is_split(self, folder: str) -> bool:
        return is_split(name_of(folder)) or bool(self.folders.splits_beside(folder, 1))

    def _described_in(self, folder: str) -> list[str]:
        names = sorted(self.folders.files(folder, *SUFFIXES), key=lambda name: (name not in _USUAL, name))
        found = []
        for name in names[:_MOST_DESCRIPTIONS]:
            if name == _USUAL[0]:
                return [joined(folder, name)]
            with if_readable():
                found += [joined(folder, name)] * is_description(text_of(joined(folder, name), MOST_BYTES))
        return [file for file in found if name_of(file) in _USUAL] or found

    def _splits_by_name(self) -> dict[str, list[str]]:
        """Lists such as train.txt, or else folders such as train and images/train."""
        entries = self.folders.entries(self.root) or {}
        texts = [name for name in self.folders.files(self.root, ".txt") if len(name) < 16 and is_split(name[:-4])]
        lists = {name[:-4]: [name] for name in sorted(texts) if _lists_pictures(joined(self.root, name))}
        if lists or any(is_picture_name(name) and f"{name.rpartition('.')[0]}.txt" in entries for name in entries):
            return lists
        for holder in [*map(name_of, self.folders.inner(self.root, *PICTURE_FOLDERS)), "."]:
            if names := self.folders.splits_in(joined(self.root, holder)):
                return {name: [f"{holder}/{name}"] for name in names}
        return {}


def _steps(path: str) -> list[str]:
    return [step for step in re.split(r"[/\\]", path) if step not in ("", ".", "..")]


def _is_absolute(path: str) -> bool:
    return bool(re.match(r"/|~/|[A-Za-z]:/|\w+://", path))


def _lines(file: str) -> list[str]:
    return [line.strip() for line in text_of(file).strip().splitlines()]


def _lists_pictures(file: str) -> bool:
    return any(map(is_picture_name, _lines(file)[:3]))
