"""`read_yolo`: from its arguments to a dataset."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from stoker.core.arguments import one_of
from stoker.core.digest import digest
from stoker.core.errors import DataError
from stoker.core.values import Array, Indices
from stoker.dataset.dataset import Dataset
from stoker.readers.annotated.annotations import Annotations, Flaws, starts_of
from stoker.readers.annotated.frames import Viewing
from stoker.readers.annotated.label_files.folders import folder_at
from stoker.readers.annotated.label_files.opening import Labels, not_among, numbers_among
from stoker.readers.annotated.label_files.reading import LabelFiles
from stoker.readers.annotated.yolo.layout import Layout
from stoker.readers.annotated.yolo.pairs import Pairs
from stoker.readers.annotated.yolo.rows import TRAILING, Form, Rows


def read_yolo(
    source: str | os.PathLike[str],
    split: str = "train",
    *,
    classes: Sequence[object] | None = None,
    other_classes: str = "raise",
    masks: bool | None = None,
    trailing: str | Sequence[str] = (),
    missing: str = "raise",
    mode: str | None = "RGB",
    exif: bool | None = None,
    fast_decode: bool = False,
    local_copy: bool = False,
) -> Dataset:
    """A YOLO dataset as the columns `image`, `path`, `boxes` and `labels`, with `masks` or `keypoints` if it has any.

    It reads the layouts of Ultralytics, Roboflow, CVAT, labelImg and Darknet. A polygon or an oriented box gives the
    box around it. A picture with an empty label file, or with none, has no objects. The labels are parsed once, and
    again when a file is edited, added or removed.

    Args:
        source: The data.yaml or obj.data, or the dataset's folder, as a path or a URL.
        split: Which split to read. "val", "valid" and "validation" are the same. A folder without splits is "train".
        classes: The class names in the order that is to number them.
        other_classes: "drop" leaves out the objects that are not of the `classes`.
        masks: Whether to give `masks`, which are drawn only for batches that want them. By default they are given if
            every object is a polygon. With True, the mask of a box among polygons is its rectangle.
        trailing: What follows the shape in each row, as in saved predictions: "confidence", "track", or both in their
            order. Each becomes a column. An object without a track has -1.
        missing: "drop" leaves out the lines of a split's list whose picture is not there, and lets any number of
            label files lack their picture.
        mode: "RGB" or "L" gives uint8. None keeps the stored channels and type.
        exif: False keeps photos as they are stored, for labels that were drawn so. By default they are upright.
        fast_decode: Decode a JPEG smaller if it is at least twice the size of its resized output, which changes
            pixels a little.
        local_copy: Copy each picture to the cache folder when it is first read.
    """
    viewing = Viewing(mode, exif, None, fast_decode)
    one_of("masks", masks, (None, True, False))
    one_of("missing", missing, ("raise", "drop"))
    trailing = (trailing,) if isinstance(trailing, str) else tuple(dict.fromkeys(trailing))
    for name in trailing:
        one_of("trailing", name, TRAILING)
    split = "train" if split is None else split
    labels = _YoloLabels(folder_at(source), split, missing, classes, other_classes, masks, trailing)
    return labels.dataset(viewing, local_copy)


@dataclass
class _YoloLabels(Labels):
    masks: bool | None
    trailing: tuple[str, ...]

    unit = "line"

    @cached_property
    def pairs(self) -> Pairs:
        return Pairs(Layout(self.source), self.split, self.missing)

    def version(self) -> object:
        pairs = self.pairs
        rows = digest(len(pairs.pictures[1]), pairs.rows)
        return pairs.labels.stamp(), rows, pairs.flaws, pairs.classes, pairs.description

    def found(self) -> tuple[tuple[str, list[str]], LabelFiles, Indices]:
        pairs = self.pairs
        return pairs.pictures, pairs.labels, pairs.rows.searchsorted(np.arange(len(pairs.pictures[1])))

    def parsed(self) -> Annotations:
        pairs, said, flaws = self.pairs, self.pairs.description, Flaws(self.pairs.flaws)
        form = Form(len(pairs.classes or ()) or None, said.keypoints, self.trailing)
        parts = [Rows([], form).arrays]
        for first, contents in pairs.labels.pieces():
            rows = Rows(contents, form)
            for bad in rows.flaws:
                flaws.refuse(bad.kind, f"{pairs.labels.locate(first + bad.file)}, line {bad.line}", bad.message)
            parts.append({**rows.arrays, "files": rows.arrays["files"] + first})
            if self.masks is False:
                parts[-1] |= {"points": parts[0]["points"], "point_counts": 0 * rows.arrays["point_counts"]}
        found = {name: np.concatenate([part.pop(name) for part in parts]) for name in list(parts[0])}
        names = pairs.classes or list(map(str, range(found["labels"].max(initial=-1) + 1)))
        if self.classes is not None:
            labels = numbers_among(self.classes, names)[found["labels"]]
            for at in np.flatnonzero(labels < 0) if self.other_classes != "drop" else ():
                place = f"{pairs.labels.locate(found['files'][at])}, line {found['lines'][at]}"
                flaws.refuse("class", place, not_among(self.classes, names[found["labels"][at]]))
            points = found.pop("points")[(labels >= 0).repeat(found["point_counts"])]
            found = {name: own[labels >= 0] for name, own in (found | {"labels": labels}).items()} | {"points": points}
        return Annotations(
            starts=starts_of(np.bincount(pairs.rows[found["files"]], minlength=len(pairs.pictures[1]))),
            boxes=found["boxes"],
            labels=found["labels"],
            classes=names if self.classes is None else self.classes,
            sizes=None,
            numbers=found["lines"],
            per_object={name: found[name] for name in self.trailing},
            keypoints=found.get("keypoints"),
            flip_pairs=said.flip_pairs,
            notes=pairs.notes,
            warnings=self.misspelt(names),
            flaws=flaws,
            **self._outlines(found["points"], found["point_counts"], found["boxes"]),
        )

    def _outlines(self, points: Array, counts: Array, boxes: Array) -> dict[str, Any]:
        if self.masks and len(counts) and not counts.any():
            raise DataError(f"masks=True needs polygons, and the labels of {self.source} have only boxes.")
        if not (len(counts) and counts.all() if self.masks is None else self.masks):
            return {}
        if (is_box := counts == 0).any():
            corners = boxes[is_box][:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 2)
            points = np.insert(points, starts_of(counts)[:-1][is_box].repeat(4), corners, axis=0)
        starts = starts_of(np.where(is_box, 4, counts))
        return {"points": points, "point_starts": starts, "polygon_starts": np.arange(len(starts))}
