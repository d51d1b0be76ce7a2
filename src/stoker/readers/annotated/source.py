"""The dataset of pictures and their annotations."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from stoker.columns.kinds import Plain
from stoker.columns.objects.flat import samples_of, split
from stoker.columns.objects.kinds import Boxes, Keypoints, PerObject
from stoker.columns.objects.masks import ObjectMasks
from stoker.columns.objects.turning import placed
from stoker.columns.pending import Pending
from stoker.core import work
from stoker.core.digest import digest
from stoker.core.errors import Refusal, counted, warn
from stoker.core.values import Array, Batch, Indices, evenly_spread, object_array
from stoker.dataset.dataset import Dataset
from stoker.dataset.nodes.columns import Beside
from stoker.dataset.nodes.leaf import Leaf
from stoker.dataset.nodes.rows import Rows
from stoker.kernels.codecs.direct.opening import headers
from stoker.kernels.codecs.options import PixelOptions
from stoker.kernels.codecs.page import Page, turned_size
from stoker.kernels.encoded import Encoded
from stoker.kernels.room import share_of_a_thread
from stoker.readers.annotated.annotations import Annotations, Flaw, members
from stoker.readers.annotated.frames import Viewing
from stoker.readers.annotated.masks import outlines_of
from stoker.readers.each_file import each_file, each_intact_file
from stoker.readers.images.files import ImageFiles
from stoker.readers.late_refusals import early_check
from stoker.readers.paths import Paths
from stoker.storage.files.found import Files

_FILES_SAMPLED = 16
_HELD_BYTES = 256 << 20
_PLACED = frozenset({"boxes", "keypoints", "masks"})

#: Says where an object is written, given its picture's row and its entry in `numbers`. It has to pickle.
Place = Callable[[int, int], str]


def annotated_dataset(
    annotations: Annotations,
    files: Files,
    viewing: Viewing,
    place: Place,
    rows: Indices | None = None,
    notes: Sequence[str] = (),
    flaws: Sequence[Flaw] = (),
) -> Dataset:
    """The pictures in `files`, or those at `rows`, each with the objects of its row of the annotations.

    `notes` and `flaws` are those that are not kept with the annotations, since they depend on the pictures.
    """
    source = Annotated(annotations, files, viewing, place, notes, flaws)
    source.check(rows)
    node = Beside(Leaf(source), Leaf(Paths(files)))
    return Dataset(node if rows is None else Rows(node, rows))


class Annotated(ImageFiles):
    """Pictures and their objects. An object whose box is empty, or wholly outside the stated size, is left out.

    Boxes, keypoints and masks need their picture's header. The other columns are cheap.
    """

    def __init__(
        self,
        annotations: Annotations,
        files: Files,
        viewing: Viewing,
        place: Place,
        notes: Sequence[str],
        flaws: Sequence[Flaw],
    ) -> None:
        super().__init__(files, viewing.mode, viewing.fast_decode, PixelOptions(viewing.exif))
        self.annotations, self.viewing, self._place = annotations, viewing, place
        self._found = notes, flaws
        self.flaws = [*annotations.flaws, *flaws]
        self.schema["boxes"] = Boxes(shape=(None, 4), dtype="float32")
        self.schema["labels"] = PerObject(shape=(None,), dtype="int64", classes=tuple(annotations.classes))
        if annotations.polygon_starts is not None:
            self.schema["masks"] = ObjectMasks(dtype="uint8")
        if annotations.keypoints is not None:
            shape = None, *annotations.keypoints.shape[1:]
            self.schema["keypoints"] = Keypoints(shape=shape, dtype="float32", flip_pairs=annotations.flip_pairs)
        for name, values in annotations.per_object.items():
            self.schema[name] = PerObject(shape=(None, *values.shape[1:]), dtype=values.dtype)
        for name, values in annotations.per_picture.items():
            self.schema[name] = Plain(values.shape[1:], values.dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return Annotated, (self.annotations, self.files, self.viewing, self._place, *self._found)

    def read(self, rows: Indices, names: Sequence[str]) -> Batch:
        own, (objects, counts) = self.annotations, self._objects(rows)
        per_object = {"labels": own.labels, **own.per_object}
        batch: Batch = {name: split(per_object[name][objects], counts) for name in names if name in per_object}
        batch |= {name: own.per_picture[name][rows] for name in names if name in own.per_picture}
        if _PLACED.isdisjoint(names):
            batch |= super().read(rows, names) if "image" in names else {}
            return {name: batch[name] for name in names}
        pages, pictures = self._opened(rows, "image" in names)
        turns = self.viewing.exif is not False
        sizes = np.array([turned_size(page.size, page.orientation if turns else 1) for page in pages]).reshape(-1, 2)
        frames = self._frames(rows, pages, counts)
        if pictures is not None:
            batch["image"] = Pending((replace(Pending.of(pictures, len(rows)).parts[0], sizes=sizes.T),))
        samples = samples_of(counts)
        if "boxes" in names:
            batch["boxes"] = split(_boxes(own.boxes[objects], frames[samples], sizes[samples]), counts)
        if "keypoints" in names and own.keypoints is not None:
            points = own.keypoints[objects].astype(np.float32)
            points[..., :2] = placed(points[..., :2], frames[samples], sizes[samples]) * (points[..., 2:] > 0)
            batch["keypoints"] = split(points, counts)
        if "masks" in names:
            batch["masks"] = outlines_of(own, split(objects, counts), frames, sizes)
        return {name: batch[name] for name in names}

    def stored(self, name: str) -> Array | None:
        if name == "image" or name in _PLACED:
            return None
        if name not in self._stored:
            values = self.read(np.arange(len(self)), [name])[name]
            for each in values if isinstance(values, list) else [values]:
                each.flags.writeable = False
            self._stored[name] = object_array(values) if isinstance(values, list) else values
        return self._stored[name]

    def fingerprint(self) -> str:
        own = self.annotations
        return digest(own.starts, own.labels, own.boxes)

    def stamp(self) -> str:
        return digest(super().stamp(), self.viewing, self.annotations.checksum)

    def place_of(self, at: int) -> str:
        """The file that holds an object of the annotations, and where in it."""
        own = self.annotations
        row = int(own.starts.searchsorted(at, side="right")) - 1
        return self._place(row, int(at - own.starts[row] + 1 if own.numbers is None else own.numbers[at]))

    def frames_of(self, rows: Indices) -> Array:
        """For each picture, the height and width that its coordinates count in, and the orientation that turns them."""
        return self._frames(rows, self._opened(rows, False)[0], self._objects(rows)[1])

    @property
    def notes(self) -> list[str]:
        found = {"whose box is empty": self.empty, "that lie outside their picture": self.outside}
        notes = [f"Left out {counted(int(at.sum()), 'object')} {what}." for what, at in found.items() if at.any()]
        return [*self.annotations.notes, *self._found[0], *notes]

    @property
    def empty(self) -> Array:
        """For each object of the annotations, whether its box has no area."""
        return _is_empty(self.annotations.boxes)

    @property
    def outside(self) -> Array:
        """For each object of the annotations, whether none of its box is within its picture's stated size."""
        own = self.annotations
        return self._is_outside(own.boxes, np.arange(len(own)), np.diff(own.starts)) & ~self.empty

    def check(self, rows: Indices | None = None) -> None:
        super().check(rows)
        own, rows = self.annotations, np.arange(len(self)) if rows is None else rows
        filled = rows[np.diff(own.starts)[rows] > 0]
        # Shares of the sides fit any picture.
        sampled = [] if own.sizes is None else filled[evenly_spread(len(filled), _FILES_SAMPLED)].tolist()

        def check_one(slot: int) -> None:
            try:
                self.viewing.frame(self._header(sampled[slot]), *self._stated(sampled[slot : slot + 1]))
            except Refusal as error:
                raise Refusal(f"cannot read {self.locate(sampled[slot])}: {error}") from None

        with early_check():
            each_intact_file(self.files, check_one, len(sampled))
        for warning in own.warnings:
            warn(warning)
        if (outside := self.outside).any():
            warn(
                f"Left out {counted(int(outside.sum()), 'object')} whose box lies wholly outside its picture, such as "
                f"{self.place_of(int(outside.argmax()))}."
            )
        if len(own.boxes) > 1 and self.empty.all():
            warn(f"Left out all {len(own.boxes):,} objects, since their boxes are empty, such as {self.place_of(0)}.")

    @cached_property
    def _stored(self) -> dict[str, Array]:
        return {}

    def _objects(self, rows: Indices) -> tuple[Indices, list[int]]:
        """The places of the objects that these pictures have, and how many each has."""
        objects, counts = members(self.annotations.starts, rows)
        boxes = self.annotations.boxes[objects]
        if (gone := _is_empty(boxes) | self._is_outside(boxes, rows, counts)).any():
            objects, counts = objects[~gone], np.bincount(samples_of(counts.tolist())[~gone], minlength=len(rows))
        return objects, counts.tolist()

    def _is_outside(self, boxes: Array, rows: Indices, counts: Indices) -> Array:
        outside = (boxes[:, 2] <= 0) | (boxes[:, 3] <= 0)
        if self.annotations.sizes is None:
            return np.asarray(outside | (boxes[:, 0] >= 1) | (boxes[:, 1] >= 1))
        if self.viewing.resized is not False:
            sizes = self.annotations.sizes[rows]
            height, width = np.where(sizes.all(axis=1), sizes.T, np.inf).repeat(counts, axis=1)
            outside |= (boxes[:, 0] >= width) | (boxes[:, 1] >= height)
        return np.asarray(outside)

    def _opened(self, rows: Indices, with_pixels: bool) -> tuple[list[Page], Encoded | None]:
        """The pictures' headers, and if their pixels are wanted, the files that those were read from."""
        files, options = self.files, self.options
        work.enter("read")
        if with_pixels:
            items: Any = _contents(files, rows)
            pages = [headers(item, options, [0])[1][0] for item in items]
            return pages, Encoded(items, self.mode, self.fast_decode, options)
        return each_file(files, lambda slot: self._header(int(rows[slot])), len(rows), least=256), None

    def _header(self, row: int) -> Page:
        files = self.files
        return headers(files.locate(row) if files.on_disk else files.open(row), self.options, [0])[1][0]

    def _stated(self, rows: Indices | list[int]) -> list[Any]:
        sizes = self.annotations.sizes
        return [None] * len(rows) if sizes is None else list(map(tuple, sizes[rows].tolist()))

    def _frames(self, rows: Indices, pages: list[Page], counts: list[int]) -> Array:
        each = zip(pages, self._stated(rows), counts, strict=True)
        frames = [self.viewing.frame(page, size) if count else (1, 1, 1) for page, size, count in each]
        return np.array(frames).reshape(-1, 3)


def _contents(files: Files, rows: Indices) -> list[bytes] | list[str]:
    """The files' bytes, so that each is opened once. If they are too many to hold, their paths."""
    if not files.on_disk:
        return files.contents(rows)
    contents, room = [], min(_HELD_BYTES, share_of_a_thread())
    for name in files.names(rows):
        work.checkpoint()
        contents.append(files.place.content(name, None))
        if (room := room - len(contents[-1])) < 0:
            return files.paths(rows)
    return contents


def _is_empty(boxes: Array) -> Array:
    return np.asarray((boxes[:, 2] <= boxes[:, 0]) | (boxes[:, 3] <= boxes[:, 1]))


def _boxes(boxes: Array, frames: Array, sizes: Array) -> Array:
    corners = np.minimum(np.maximum(placed(boxes.reshape(-1, 2, 2), frames, sizes), 0), sizes[:, None, ::-1])
    first, second = corners[:, 0], corners[:, 1]
    return np.concatenate([np.minimum(first, second), np.maximum(first, second)], axis=1, dtype=np.float32)
