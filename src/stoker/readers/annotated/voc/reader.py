"""`read_voc`: from its arguments to a dataset."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import count, groupby
from operator import itemgetter

import numpy as np

from stoker.core.arguments import one_of
from stoker.core.digest import digest
from stoker.core.values import Array, Indices
from stoker.dataset.dataset import Dataset
from stoker.readers.annotated.annotations import Annotations, Flaws, members, starts_of
from stoker.readers.annotated.frames import Viewing
from stoker.readers.annotated.label_files.folders import folder_at, gathered, joined, split_word
from stoker.readers.annotated.label_files.opening import Labels, not_among, numbers_among
from stoker.readers.annotated.label_files.reading import LabelFiles, text_of
from stoker.readers.annotated.voc.layout import Holder, Layout
from stoker.readers.annotated.voc.objects import numbered, objects_in
from stoker.readers.annotated.voc.pairs import Pairs
from stoker.storage.cache.index_store import Entry, Index

_FORMAT = 2
_NAME_FILES = ("labelmap.txt", "classes.txt", "labels.txt")


def read_voc(
    folder: str | os.PathLike[str],
    split: str | None = None,
    *,
    images: str | os.PathLike[str] | None = None,
    classes: Sequence[object] | None = None,
    other_classes: str = "raise",
    missing: str = "raise",
    mode: str | None = "RGB",
    exif: bool | None = None,
    resized: bool | None = None,
    fast_decode: bool = False,
    local_copy: bool = False,
) -> Dataset:
    """Pascal VOC annotations as the columns `image`, `path`, `boxes`, `labels` and `difficult`.

    It reads VOCdevkit at any of its levels, and the folders of CVAT, Roboflow, labelImg and Kaggle. An XML file
    belongs to the picture of its own name, and coordinates are taken as they are written. A turned box gives the box
    around it. The files are parsed once, and again when one is edited, added or removed.

    Args:
        folder: The dataset's folder, as a path or a URL.
        split: A list in ImageSets/Main, such as "trainval", or a folder, such as "train". Several years are joined.
            A class's list, such as "dog_val", gives the pictures that have it. None gives every picture that has an
            XML file, and refuses a folder of split folders.
        images: The folder of the pictures, if they are neither beside the XML files nor in JPEGImages/ or images/.
        classes: The class names in the order of their numbers. Without it, all splits get the same: VOC's own 20 for
            its files, or those of labelmap.txt, or else training's names in sorted order and then the others.
        other_classes: "drop" leaves out the objects that are not of the `classes`.
        missing: "drop" leaves out the lines of a split's list whose picture or XML file is not there. "keep" takes
            pictures without an XML file as having no objects. Both leave out XML files without a picture unwarned.
        mode: "RGB" or "L" gives uint8. None keeps the stored channels and type.
        exif: By default photos are upright, and boxes that fit only the stored size turn with them. True says that
            boxes which fit both ways were drawn on upright photos. False keeps photos as they are stored.
        resized: For a picture that has not its stated size, which is refused by default. True scales the boxes to
            it, and False ignores the stated size.
        fast_decode: Decode a JPEG smaller if it is at least twice the size of its resized output, which changes
            pixels a little.
        local_copy: Copy each picture to the cache folder when it is first read.
    """
    viewing = Viewing(mode, exif, resized, fast_decode)
    one_of("missing", missing, ("raise", "drop", "keep"))
    images = None if images is None else folder_at(images)
    return _VocLabels(folder_at(folder), split, missing, classes, other_classes, images).dataset(viewing, local_copy)


@dataclass
class _VocLabels(Labels):
    images: str | None

    unit = "object"

    @cached_property
    def pairs(self) -> Pairs:
        return Pairs(Layout(self.source, self.images), self.split, self.missing)

    @cached_property
    def holders(self) -> list[Holder]:
        """The files to parse. The numbers of the classes depend on those of every split."""
        if self.classes is None:
            return self.pairs.layout.with_siblings()
        runs = groupby(self.pairs.pairs, itemgetter(2))
        return [Holder(folder, [pair[3] for pair in run if pair[3]], None) for folder, run in runs]

    @cached_property
    def files(self) -> LabelFiles:
        return LabelFiles(*gathered([(holder.folder, holder.names) for holder in self.holders]))

    @cached_property
    def rows(self) -> Indices:
        """For each picture, the row of its file. One without a file has the row after the last."""
        numbers, known = count(), dict[str, dict[str | None, int]]()
        for holder in self.holders:
            known.setdefault(holder.folder, {}).update(zip(holder.names, numbers, strict=False))
        last = len(self.files.names)
        return np.array([known[folder].get(name, last) for _, _, folder, name in self.pairs.pairs], np.int64)

    @cached_property
    def maps(self) -> list[list[str]]:
        """The names in each file of classes. A line of CVAT's goes on with a colour."""
        folders = [self.files.folder, *(at for holder in self.holders for at in (holder.way[0], holder.folder))]
        files = [joined(folder, name) for folder in dict.fromkeys(folders) for name in _NAME_FILES]
        texts = map(text_of, filter(self.pairs.layout.folders.is_file, files)) if self.classes is None else ()
        return [[line.partition(":")[0].strip() for line in text.splitlines() if line[:1] != "#"] for text in texts]

    def version(self) -> object:
        return self.files.stamp(), digest(self.rows), self.pairs.flaws, self.pairs.notes, self.maps

    def found(self) -> tuple[tuple[str, list[str]], LabelFiles, Indices]:
        return self.pairs.pictures, self.files, self.rows

    def parsed(self) -> Annotations:
        found, rows, flaws = self._objects(), self.rows, Flaws(self.pairs.flaws)
        wanted = set(rows.tolist())
        for row, error in found.facts["unreadable"]:
            line, _, message = error.partition(": ")
            if row in wanted:
                flaws.refuse("other", self.files.locate(row) + line, message)
        starts, names = found.arrays["starts"], found.facts["names"]
        objects, counts = members(np.append(starts, starts[-1]), rows)
        pictures = np.arange(len(rows)).repeat(counts)
        numbers = objects - starts[rows[pictures]] + 1
        classes = self._classes(found) if self.classes is None else self.classes
        codes, boxes = found.arrays["codes"][objects], found.arrays["boxes"][objects]
        labels = numbers_among(classes, names)[codes]
        kept = np.isfinite(boxes).all(axis=1) & (labels >= 0)
        is_dropped = (labels < 0) & np.array(list(map(bool, names)), bool)[codes] & (self.other_classes == "drop")
        for at in np.flatnonzero((~kept | (boxes[:, 2:] < boxes[:, :2]).any(axis=1)) & ~is_dropped).tolist():
            name = names[codes[at]]
            unknown = "class", not_among(classes, name) if name else "it has no name."
            kind, message = unknown if labels[at] < 0 else _fault(boxes[at])
            flaws.refuse(kind, f"{self.files.locate(rows[pictures[at]])}, object {numbers[at]}", message)
        if len(boxes) and 0 < boxes.max() <= 1 and (boxes % 1).any():
            place = f"{self.files.locate(rows[pictures[0]])}, object 1"
            flaws.refuse("box", place, "all boxes lie between 0 and 1. VOC's are pixels, so multiply them by the size.")
        return Annotations(
            starts=starts_of(np.bincount(pictures[kept], minlength=len(rows))),
            boxes=boxes[kept],
            labels=labels[kept],
            classes=classes,
            sizes=np.append(found.arrays["sizes"], [[0, 0]], axis=0)[rows],
            numbers=numbers[kept],
            per_object={"difficult": found.arrays["difficult"][objects[kept]]},
            notes=self.pairs.notes,
            warnings=self.misspelt(names),
            flaws=flaws,
        )

    def _objects(self) -> Index:
        """What is parsed of other splits is kept for them."""
        if len(self.files.names) <= len(self.rows):
            return objects_in(self.files)
        entry = Entry.of_folder(("voc", self.files.folder), (_FORMAT, self.files.stamp()))
        return entry.get(partial(objects_in, self.files))

    def _classes(self, found: Index) -> list[str]:
        ranks = [2 if not own.split else 0 if split_word(own.split) == "train" else 1 for own in self.holders]
        ends = found.arrays["starts"][starts_of([len(holder.names) for holder in self.holders])]
        rank, codes, names = np.repeat(ranks, np.diff(ends)), found.arrays["codes"], found.facts["names"]
        used = [[names[code] for code in np.flatnonzero(np.bincount(codes[rank == each]))] for each in range(3)]
        return numbered(used, self.maps, found.facts["is_original"], self.files.folder)


def _fault(box: Array) -> tuple[str, str]:
    if not np.isfinite(box).all():
        side = ("xmin", "ymin", "xmax", "ymax")[np.isfinite(box).argmin()]
        return "other", f"its <bndbox> has no number as <{side}>."
    return "box", f"its box {box.tolist()} ends before it begins."
