"""Where a VOC dataset keeps its XML files, its pictures and its splits."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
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
    names = Layout(path).main_splits()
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
        if not (found := list(self._holders_in(self.root, None))):
            raise DataError(f"there are no XML files in {self.root}.")
        if len({holder.split for holder in found} - {None}) > 1:
            return found
        own = [name for name, folder in self._beside.items() if folder == self.root]
        own += filter(is_split, [name_of(self.root)])
        return [replace(holder, split=own[0]) for holder in found] if own else found

    def with_siblings(self) -> list[Holder]:
        """Where the root is one split's folder, or lies in one, also those of the other splits."""
        others = {name: folder for name, folder in self._beside.items() if folder != self.root}
        siblings = [holder for name, folder in others.items() for holder in self._holders_in(folder, name)]
        return sorted(self.holders + siblings, key=lambda holder: holder.folder)

    def lists(self, holder: Holder) -> dict[str, str]:
        """The files that list a split's pictures, by its name."""
        for sets in self.folders.inner(holder.way[0], "imagesets"):
            for folder in [*self.folders.inner(sets, "main"), sets]:
                if names := self.folders.files(folder, ".txt"):
                    return {name[:-4]: joined(folder, name) for name in sorted(names)}
        return {}

    def splits(self) -> list[str]:
        names = [name for holder in self.holders for name in [*self.lists(holder), holder.split] if name]
        # VOC has three lists for each class, such as dog_train.
        return sorted(dict.fromkeys(names), key=lambda name: (not is_split(name), split_word(name) != "train"))

    def main_splits(self) -> list[str]:
        folders = {holder.split for holder in self.holders}
        return [name for name in self.splits() if is_split(name) or name in folders]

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
    def _beside(self) -> dict[str, str]:
        return self.folders.splits_beside(self.root)

    def _holders_in(self, root: str, split: str | None) -> Iterator[Holder]:
        splits: dict[str, str | None] = {}
        for way, folder in self.folders.tree(root):
            above, name = split_path(folder)
            splits[folder] = splits.get(above, split)
            if way and not splits[folder] and split_word(name) and name in self.folders.splits_in(above):
                splits[folder] = name
            if names := self.folders.files(folder, ".xml"):
                yield Holder(folder, sorted(names), splits[folder])
