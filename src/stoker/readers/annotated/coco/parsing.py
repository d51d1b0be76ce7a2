"""From a COCO file to `Annotations`."""

import os
import time
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import chain, repeat
from operator import attrgetter
from typing import Any

import numpy as np

from stoker.core.errors import DataError, Refusal, counted, some
from stoker.core.redaction import redacted
from stoker.core.values import Array, Indices
from stoker.readers.annotated.annotations import Annotations, Flaws, starts_of
from stoker.readers.annotated.coco import categories
from stoker.readers.annotated.coco.document import (
    MOST_BYTES,
    Id,
    Picture,
    document_in,
    opens_an_object,
    plain_id,
    values_of,
)
from stoker.readers.annotated.coco.names import plain_names
from stoker.readers.annotated.coco.shapes import Shapes
from stoker.storage.files.finding import Place, place_at
from stoker.storage.files.listing import SETTLING_SECONDS, joined
from stoker.storage.urls import is_url, split_path

_LARGEST_SIDE = 1 << 24
#: A file up to this size can be written, parsed and written again within one tick of an ordinary disk's clock.
_SMALL_BYTES = 1 << 20


@dataclass(frozen=True)
class CocoFile:
    """A JSON file, and the arguments of `read_coco` that decide what is taken from it."""

    path: str
    masks: bool = False
    keypoints: bool = False
    crowd: bool = False
    area: bool = False
    classes: tuple[str, ...] | None = None
    drops_others: bool = False
    drops_maskless: bool = False

    def version(self) -> object:
        """Its size and times, and its checksum where it could be rewritten without a change of those."""
        place, name = self._located()
        version = place.version(name)
        if is_url(self.path) or version.size > MOST_BYTES:
            return version
        changed = os.stat(self.path).st_ctime
        is_unsettled = changed.is_integer() and abs(time.time() - changed) < SETTLING_SECONDS
        return version, zlib.crc32(place.content(name, None)) if is_unsettled or version.size <= _SMALL_BYTES else None

    def annotations(self) -> Annotations:
        path, flaws = self.path, Flaws()
        document = document_in(path, self._text(), flaws)
        pictures, listed = _distinct(path, document.images), document.annotations or []
        shapes = Shapes(path, listed, flaws)
        names = categories.names_by_id(path, document.categories or [])
        classes, labels_by_id = categories.numbered(path, names, self.classes)
        rows, labels = self._rows(shapes, pictures), _looked_up(shapes.field("category_id"), labels_by_id)
        crowds, notes, warnings = shapes.crowds(), [], []
        if strays := int((rows < 0).sum()):
            notes.append(f"Left out {counted(strays, 'annotation')} whose image_id is not among the images.")
            place = shapes.place(int(rows.argmin()))
            warnings.append(f"Left out {counted(strays, 'annotation')}, such as {place}: its image is not listed.")
        # CVAT marks every mask that was painted with its brush.
        crowds[list(shapes.cvat)] = False
        if not self.crowd and crowds.any():
            if crowds.all():
                raise Refusal(
                    f"all the objects in {path} are marked iscrowd, as some tools mark masks. Pass crowd=True."
                )
            notes.append(f"Left out {counted(int(crowds.sum()), 'crowd region')}, which crowd=True keeps.")
        shapes.kept &= (rows >= 0) & (self.crowd | ~crowds)
        unknown = some(repr(name) for name in classes if name and name not in names.values()) if self.classes else ""
        if others := self._leave_out_others(shapes, labels, names, unknown):
            notes.append(f"Left out {counted(others, 'object')} whose category is not in classes=.")
            warnings += [f"{notes[-1]} {redacted(path)} has no category {unknown}."] * bool(unknown)
        sizes = _sizes(path, pictures)
        boxes = shapes.boxes(sizes[rows])
        if self.masks and (left := shapes.require_masks(boxes, self.drops_maskless)):
            notes.append(f"Left out {counted(left, 'object')} without a segmentation.")
        order = np.flatnonzero(shapes.kept)
        order = order[rows[order].argsort(kind="stable")]
        further: dict[str, Any] = shapes.outlines(order, sizes, rows[order]) if self.masks else {}
        if self.keypoints:
            further |= shapes.keypoints(order, document.categories or [])
        per_object = {"crowd": crowds[order]} if self.crowd else {}
        if self.area:
            stated = values_of([shapes.objects[at].area for at in order.tolist()], float)
            areas = np.array([area if isinstance(area, float) else np.nan for area in stated])
            of_boxes = (boxes[order, 2:] - boxes[order, :2]).prod(axis=1)
            per_object["area"] = np.where(areas >= 0, areas, of_boxes).astype(np.float32)
        return Annotations(
            starts=starts_of(np.bincount(rows[order], minlength=len(pictures))),
            boxes=boxes[order].astype(np.float32),
            labels=labels[order],
            classes=classes,
            category_ids=None if self.classes is None else categories.ids_of(classes, labels_by_id),
            sizes=sizes,
            numbers=shapes.numbers[order] + 1,
            per_object=per_object,
            per_picture={"image_id": _ids(pictures)},
            names=np.frombuffer(joined(_names(path, pictures)), np.uint8),
            notes=notes,
            warnings=warnings,
            flaws=flaws,
            **further,
        )

    def _located(self) -> tuple[Place, str]:
        root, name = split_path(self.path)
        return place_at(root, {name: self.path}), name

    def _text(self) -> bytes:
        place, name = self._located()
        if (version := place.version(name)).size > MOST_BYTES:
            raise DataError(
                f"{self.path} is larger than the limit of {MOST_BYTES >> 30} GiB. Split it, and use concat."
            )
        if not name.lower().endswith(".json"):
            with place.open(name, version) as file:
                if not opens_an_object(file.read(4096)):
                    raise DataError(f"{self.path} is no COCO file. Pass the JSON file, and unpack it if it is packed.")
        return place.content(name, version.size)

    def _leave_out_others(self, shapes: Shapes, labels: Indices, names: Mapping[Any, str], unknown: str) -> int:
        """How many objects were left out, since `classes` lacks their category."""
        advice = f"The file has no {unknown}. " * bool(unknown) + 'Pass other_classes="drop" to leave such objects out.'
        others = []
        for at in np.flatnonzero(shapes.kept & (labels < 0)).tolist():
            if (name := names.get(plain_id(id := shapes.objects[at].category_id))) is None:
                shapes.refuse("class", at, f"its category_id {id!r} is not among the categories.")
            elif self.drops_others:
                others.append(at)
            else:
                shapes.refuse("class", at, f"its category {name!r} is not in classes=. {advice}")
        shapes.kept[others] = False
        return len(others)

    def _rows(self, shapes: Shapes, pictures: list[Picture]) -> Indices:
        """Each object's picture, or -1. People often cut down only the list of images."""
        ids = shapes.field("image_id")
        rows = _looked_up(ids, {picture.id: row for row, picture in enumerate(pictures)})
        record = shapes.flaws.accept if (rows >= 0).any() else shapes.flaws.refuse
        for at in np.flatnonzero(rows < 0).tolist():
            record("picture", shapes.place(at), f"its image_id {ids[at]!r} is not among the images.")
        return rows


def _distinct(path: str, pictures: list[Picture]) -> list[Picture]:
    """Merged files may list a picture twice."""
    by_id: dict[Id, Picture] = {}
    for number, picture in enumerate(pictures):
        if (other := by_id.setdefault(picture.id, picture)) != picture:
            raise DataError(
                f"{path}, images[{number}]: {picture.file_name!r} has the id {picture.id!r} of an earlier image, "
                f"{other.file_name!r}, so their annotations cannot be told apart."
            )
    if not by_id:
        raise DataError(f"{path} lists no images.")
    return list(by_id.values())


def _looked_up(ids: list[Id], numbers: Mapping[Any, int]) -> Indices:
    """The number of each id, or -1. One that is spelt in another way is found, if only one is like it."""
    found = np.fromiter(map(numbers.get, ids, repeat(-1)), np.int64, len(ids))
    if len(lost := np.flatnonzero(found < 0)):
        alike: dict[int | str, int] = {}
        for id, number in numbers.items():
            alike[plain_id(id)] = -1 if plain_id(id) in alike else number
        found[lost] = [alike.get(plain_id(ids[at]), -1) for at in lost.tolist()]
    return found


def _sizes(path: str, pictures: list[Picture]) -> Array:
    sides: Iterable[Any] = chain.from_iterable(map(attrgetter("height", "width"), pictures))
    sizes = np.array(list(sides), np.float64).reshape(-1, 2)
    # Tools that do not know a size write null, 0 or -1.
    sizes[~(sizes > 0).all(axis=1)] = 0
    for at in np.flatnonzero((sizes > _LARGEST_SIDE).any(axis=1))[:1].tolist():
        raise DataError(f"{path}, images[{at}]: a side is longer than the limit of {_LARGEST_SIDE:,} pixels.")
    return np.asarray(sizes.round(), np.int64)


def _ids(pictures: list[Picture]) -> Array:
    """As the file spells them, since COCO's evaluation compares them so."""
    ids = [plain_id(each.id) if isinstance(each.id, float) else each.id for each in pictures]
    is_whole = all(isinstance(id, int) and abs(id) < 1 << 63 for id in ids)
    return np.array(ids, np.int64) if is_whole else np.array(list(map(str, ids)), np.dtypes.StringDType())


def _names(path: str, pictures: list[Picture]) -> list[str]:
    """LVIS has only the address of each picture, which ends as its name in COCO's folder does."""
    names = plain_names([picture.file_name or picture.coco_url or "" for picture in pictures])
    if not all(names) or "\0" in "".join(names):
        number = next(at for at, name in enumerate(names) if not name or "\0" in name)
        raise DataError(
            f"{path}, images[{number}] (id {pictures[number].id!r}): it has no file_name that names a file."
        )
    return names
