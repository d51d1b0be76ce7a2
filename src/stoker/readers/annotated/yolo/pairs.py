"""The pictures of one split of a YOLO dataset, each with its label file."""

import posixpath
from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby, islice
from operator import itemgetter

import numpy as np

from stoker.core.errors import DataError, Refusal, counted
from stoker.readers.annotated.annotations import Flaws
from stoker.readers.annotated.label_files.folders import (
    PICTURE_FOLDERS,
    chosen,
    gathered,
    is_split,
    joined,
    name_of,
    no_split,
    parted_at,
    split_word,
)
from stoker.readers.annotated.label_files.reading import LabelFiles, paired, text_of
from stoker.readers.annotated.yolo.layout import NAME_FILES, Layout
from stoker.readers.images.format import HEIC, UNREAD
from stoker.readers.images.undecodable import check_unread
from stoker.storage.files.found import Files
from stoker.storage.files.listing import folder_of
from stoker.storage.files.split_folders import check_no_split_folders
from stoker.storage.remote.pool import concurrently
from stoker.storage.urls import is_url, split_path

#: A folder, and names in it.
Run = tuple[str, Sequence[str]]


class Pairs:
    def __init__(self, layout: Layout, split: str, missing: str) -> None:
        self._missing, self.notes = missing, list[str]()
        self._layout, self._folders, self.flaws = layout, layout.folders, Flaws()
        self._listed: set[str] = set()
        paths = self._paths(split)
        runs = [run for path in paths for run in self._pictures_in(path)]
        if not runs:
            raise DataError(f"the split {split!r} of {layout.source} has no pictures.")
        wanted: dict[str, list[str]] = defaultdict(list)
        for folder, names in runs:
            wanted[folder] += names
        if is_url(layout.root):
            concurrently(lambda folder: list(layout.label_folders(folder)), list(wanted))
        found = {folder: self._labels_of(folder, names) for folder, names in wanted.items()}
        used = list(dict.fromkeys(folder for folder, _ in found.values() if folder))
        if not used and split_word(split) != "test":
            raise Refusal(
                f"no picture in {runs[0][0]} has a label file: a .txt of its name beside it, or in labels/ in place of "
                "images/. For JSON, use read_coco; for XML, read_voc; and for pictures without labels, read_images."
            )
        if bare := [folder for folder, (labels, _) in found.items() if not labels]:
            self._check_all_used(paths, set(used), bare[0])
        self.description, self.classes = layout.description, layout.classes(used)
        # Beside a dataset's images/ lie plots and predictions.
        if not layout.description.splits and any(parted_at(folder, PICTURE_FOLDERS) for folder in found):
            runs = [run for run in runs if found[run[0]][0] or parted_at(run[0], PICTURE_FOLDERS)]
        rest = {folder: iter(labels) for folder, (_, labels) in found.items()}
        labels = [(found[folder][0] or folder, list(islice(rest[folder], len(names)))) for folder, names in runs]
        #: The folder that holds the pictures, and their names.
        self.pictures = gathered(runs)
        #: For each label file, the row of its picture.
        self.rows = np.flatnonzero([label is not None for _, own in labels for label in own])
        self.labels = LabelFiles(*gathered([(folder, list(filter(None, own))) for folder, own in labels]))

    def _paths(self, split: str) -> list[str]:
        layout = self._layout
        if not (names := chosen(split, layout.splits)):
            raise no_split(split, layout.source, layout.existing())
        paths = {written: layout.found(written) for name in names for written in layout.splits[name]}
        for written, path in paths.items():
            if path is None:
                raise no_split(split, layout.source, layout.existing(), f", since {written} is not there")
        return list(dict.fromkeys(filter(None, paths.values())))

    def _pictures_in(self, path: str) -> list[Run]:
        if name_of(path).lower().endswith(".txt"):
            return self._named_in(path)
        tree = list(self._folders.tree(path))
        if any(self._folders.files(folder, *UNREAD, *HEIC) for _, folder in tree):
            check_unread(path)
        found = [(way, folder, names) for way, folder in tree if (names := self._folders.pictures(folder))]
        if len(found) > 1 and self._layout.splits == self._layout.whole:
            check_no_split_folders(Files(path, [folder_of(names, way) for way, _, names in found]))
        return [(folder, names) for _, folder, names in found]

    def _named_in(self, file: str) -> list[Run]:
        """The pictures of a list, in its order and with its repeats. Each folder is looked for once."""
        lines = [line.strip().strip('"') for line in text_of(file).replace("\\", "/").splitlines()]
        named = {line: posixpath.split(line) for line in lines if line and not line.startswith("#")}
        by_folder: dict[str, list[str]] = defaultdict(list)
        for written, name in named.values():
            by_folder[written].append(name)
        folders, there = {}, {}
        for written, names in by_folder.items():
            for folder in self._layout.places(written or ".", beside=split_path(file)[0]):
                if (entries := self._folders.entries(folder)) and not entries.keys().isdisjoint(names):
                    folders[written], there[written] = folder, entries
                    break
        found, earlier = [], len(self.flaws)
        note = self.flaws.accept if self._missing == "drop" else self.flaws.refuse
        for number, line in enumerate(lines, 1):
            if (parts := named.get(line)) and parts[1] in there.get(parts[0], ()):
                found.append((folders[parts[0]], parts[1]))
            elif parts:
                message = f'the picture {line[:200]!r} is not there. To leave out such lines, pass missing="drop".'
                note("picture", f"{file}, line {number}", message)
        if lost := len(self.flaws) - earlier:
            self.notes.append(f"Left out {counted(lost, 'line')} of {file} without a picture.")
        self._listed.update(folders.values())
        return [(folder, [name for _, name in run]) for folder, run in groupby(found, itemgetter(0))]

    def _check_all_used(self, paths: list[str], used: set[str], bare: str) -> None:
        """A folder of pictures may be all background, but not while a folder of labels is left over."""
        layout = self._layout
        inner = [each for path in paths for each in (path, *self._folders.inner(path, *PICTURE_FOLDERS))]
        tops = [top for path in inner for top in layout.label_folders(path) if top != path and bare.startswith(path)]
        for folder in (folder for top in tops for _, folder in self._folders.tree(top) if folder not in used):
            if self._missing != "drop" and not all(map(_is_no_label, self._folders.files(folder, ".txt"))):
                advice = 'Name the folders alike, or pass missing="drop"'
                self.flaws.refuse("picture", folder, f"these labels have no pictures, and {bare} no labels. {advice}.")

    def _labels_of(self, folder: str, pictures: list[str]) -> tuple[str | None, list[str | None]]:
        """The folder of these pictures' labels, if they have one, and the name of each one's file."""
        unlisted = set(self._folders.pictures(folder)).difference(pictures) if folder in self._listed else ()
        all_of_them = pictures + sorted(unlisted)
        for labels in self._layout.label_folders(folder):
            self._folders.check_listed(labels)
            texts = self._folders.files(labels, ".txt")
            own = paired(all_of_them, texts)
            spare = sorted(name for name in set(texts).difference(own) if not _is_no_label(name))
            lacking = own.count(None)
            matched = len(own) - lacking
            # Pictures may have no objects, and label files may be left over. Much of both means a renaming.
            if min(len(spare), lacking) > matched and (self._missing != "drop" if matched else labels != folder):
                self.flaws.refuse(
                    "picture",
                    joined(labels, spare[0]),
                    f"{matched or 'none'} of the {counted(len(spare) + matched, 'label file')} in its folder can be "
                    f"paired by name with a picture in {folder}, such as {all_of_them[own.index(None)]}."
                    + ' If the others are left over, pass missing="drop".'
                    * bool(matched),
                )
            elif matched:
                for name in spare:
                    self.flaws.accept("picture", joined(labels, name), f"there is no picture of its name in {folder}.")
            if matched or (spare and labels != folder):
                return labels, own[: len(pictures)]
        return None, [None] * len(pictures)


def _is_no_label(name: str) -> bool:
    return name.lower() in NAME_FILES or name.lower().startswith(("readme", "license")) or is_split(name[:-4])
