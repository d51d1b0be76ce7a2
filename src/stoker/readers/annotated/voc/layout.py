"""Where a VOC dataset keeps its XML files, its pictures and its splits."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from stoker.core.errors import DataError
from stoker.readers.annotated.label_files.folders import (
    PICTURE_FOLDERS,
    Folders,
    folder_at,
    is_split,
    joined,
    name_of,
    parted_at,
    split_word,
)
from stoker.readers.annotated.label_files.reading import paired
from stoker.storage.remote.failures import if_readable
from stoker.storage.urls import split_path

XML_FOLDERS = ("annotations", "annotation", "annots", "labels", "xmls", "xml")

_HEAD = re.compile(rb"<annotation[\s>].*<(size|object)[\s>]", re.DOTALL)


def is_voc(path: str) -> bool:
    """Whether a folder has VOC's XML files for its pictures, in one of the usual places."""
    with if_readable():
        layout = Layout(path)
        for folder in layout.folders.near(layout.root, (*XML_FOLDERS, *PICTURE_FOLDERS, "voc"), 4):
            if names := layout.folders.files(folder, ".xml"):
                own = list(filter(None, layout.pictures_of(Holder(folder, names, None))[2]))
                if any(_HEAD.search(head.replace(b"\0", b"")) for head in layout.folders.heads(folder, own)):
                    return True
    return False


def splits_of(path: str) -> dict[str, tuple[str, dict[str, str]]]:
    names = [name for name in Layout(path).splits() if is_split(name)]
    if {"train", "val"} <= set(map(split_word, names)):
        names = [name for name in names if split_word(name) != "trainval"]
    return {name: (path, {"split": name}) for name in names}


@dataclass(frozen=True)
class Holder:
    """A folder with XML files, and the split that the way to it names."""

    folder: str
    names: list[str]
    split: str | None

    @cached_property
    def way(self) -> tuple[str, list[str]]:
        """The folder that has Annotations/ and ImageSets/, and the way here from within Annotations/."""
        return parted_at(self.folder, XML_FOLDERS[:2]) or parted_at(self.folder, XML_FOLDERS) or (self.folder, [])


class Layout:
    def __init__(self, folder: str | os.PathLike[str], images: str | None = None) -> None:
        self.root, self.images, self.folders = folder_at(folder), images, Folders()
        while name_of(self.root) in ("JPEGImages", "ImageSets") or name_of(split_path(self.root)[0]) == "ImageSets":
            self.root = split_path(self.root)[0]

    @cached_property
    def holders(self) -> list[Holder]:
        if not self.folders.is_folder(self.root):
            raise DataError(f"there is no folder at {self.root}. Pass the one that has the XML files.")
        if not (found := self._holders_in(self.root, self._own_split[1])):
            raise DataError(f"there are no XML files in {self.root}.")
        return found

    def siblings(self) -> list[Holder]:
        """Where the root is one split's folder, or lies in one, those of the other splits."""
        top, own, below = self._own_split
        names = [name for name in self.folders.subfolders(top) if name != own and is_split(name)] if own else []
        roots = {name: joined(top, name, *below) for name in names}
        return [
            each
            for name, root in roots.items()
            if self.folders.is_folder(root)
            for each in self._holders_in(root, name)
        ]

    def lists(self, holder: Holder) -> dict[str, str]:
        """The files that list a split's pictures, by its name."""
        for sets in self.folders.inner(holder.way[0], "imagesets"):
            for folder in [*self.folders.inner(sets, "main"), sets]:
                if names := self.folders.files(folder, ".txt"):
                    return {name[:-4]: joined(folder, name) for name in sorted(names)}
        return {}

    def splits(self) -> list[str]:
        names = [name for holder in self.holders for name in self.lists(holder) or [holder.split] if name]
        # VOC has three lists for each class, such as dog_train.
        return sorted(dict.fromkeys(names), key=lambda name: (not is_split(name), split_word(name) != "train"))

    def pictures_of(self, holder: Holder) -> tuple[str, list[str], list[str | None]]:
        """The folder of the pictures that these files describe, its pictures, and the XML file of each."""
        for folder in self._picture_folders(holder):
            pictures = self.folders.pictures(folder)
            if any(own := paired(pictures, holder.names)):
                return folder, pictures, own
        return holder.folder, [], []

    def _picture_folders(self, holder: Holder) -> Iterator[str]:
        home, below = holder.way
        if self.images is None:
            yield holder.folder
            tops = [
                top for at in (home, split_path(holder.folder)[0]) for top in self.folders.inner(at, *PICTURE_FOLDERS)
            ]
        else:
            tops, below = [self.images], below or [holder.split or ""]
        for top in tops:
            yield from (joined(top, *below), top)
        yield from [joined(home, *below)] * (self.images is None)

    @cached_property
    def _own_split(self) -> tuple[str, str | None, list[str]]:
        """For ds/valid/annotations, that is ds, "valid" and the way on."""
        above, name = split_path(self.root)
        if is_split(name):
            return above, name, []
        if name.lower() in (*XML_FOLDERS, *PICTURE_FOLDERS) and is_split(name_of(above)):
            return *split_path(above), [name]
        return above, None, []

    def _holders_in(self, root: str, split: str | None) -> list[Holder]:
        return [
            Holder(folder, sorted(names), split or next(filter(is_split, way.split("/")), None))
            for way, folder in self.folders.tree(root)
            if (names := self.folders.files(folder, ".xml"))
        ]
