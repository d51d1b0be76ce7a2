"""The boxes, outlines and keypoints of a COCO file's annotations, checked and as arrays."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, compress
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from stoker.columns.objects.run_lengths import run_lengths
from stoker.core.errors import DataError
from stoker.core.values import Array, Indices
from stoker.readers.annotated.annotations import Flaws, starts_of
from stoker.readers.annotated.coco.categories import flip_pairs
from stoker.readers.annotated.coco.document import (
    NULL,
    Annotation,
    Attributes,
    Category,
    phrase,
    place_in,
    plain_id,
    values_of,
)

#: No coordinate of a real picture is as large.
_FARTHEST = 1e6
_PARSED_AT_ONCE = 512
#: Others are checked when they are drawn, since that takes five times as long as parsing them.
_RUN_LENGTHS_CHECKED = 256
_CROWD = {None: 0, False: 0, True: 1, "": 0, "0": 0, "1": 1, "false": 0, "true": 1}
_NO_OUTLINE = b'[]{}"nul, \t\r\n'


class RunLengths(msgspec.Struct, gc=False):
    counts: list[int] | str
    size: tuple[int, int] | None = None


class Shapes:
    """Each method refuses what is wrong with the objects that are still `kept`."""

    def __init__(self, path: str, listed: list[Annotation | None], flaws: Flaws) -> None:
        self.path, self.flaws = path, flaws
        self.objects: list[Annotation] = list(filter(None, listed)) if flaws else listed  # type: ignore[assignment]
        #: Each one's place among the file's annotations.
        self.numbers = np.flatnonzero(list(map(bool, listed))) if flaws else np.arange(len(listed))
        self.kept = np.ones(len(self.objects), bool)
        #: What CVAT says of those that it wrote, by their places here.
        self.cvat: dict[int, Attributes] = {}
        if places := [at for at, each in enumerate(self.objects) if each.attributes is not NULL]:
            found = zip(places, values_of([self.objects[at].attributes for at in places], Attributes), strict=True)
            self.cvat = {at: own for at, own in found if isinstance(own, Attributes) and own.occluded is not None}

    def field(self, name: str) -> list[Any]:
        return list(map(attrgetter(name), self.objects))

    def place(self, at: int) -> str:
        return place_in(self.path, int(self.numbers[at]), self.objects[at])

    def refuse(self, kind: str, at: int, message: str) -> None:
        self.flaws.refuse(kind, self.place(at), message)
        self.kept[at] &= kind == "box"

    def crowds(self) -> Array:
        values = self.field("iscrowd")
        flags = np.array(list(map(_CROWD.get, values)), np.float32)
        for at in np.flatnonzero(np.isnan(flags)).tolist():
            self.refuse("other", at, f"its iscrowd is {values[at]!r}, and not 0 or 1.")
        return np.asarray(flags == 1)

    def boxes(self, sizes: Array) -> Array:
        """As xyxy, given the height and width of each object's picture."""
        written = self.field("bbox")
        if None in written or set(map(len, written)) != {4}:
            written = [box if box and len(box) == 4 else (0, 0, 0, 0) for box in written]
        boxes = _floats(written, 4 * len(written)).reshape(-1, 4)
        for at in np.flatnonzero(self.kept & ((boxes[:, 2] == 0) | (boxes[:, 3] == 0))).tolist():
            box = self.objects[at].bbox or ()
            if len(box) in (0, 4) and (around := _box_around(self.objects[at], with_outline=not any(box))):
                boxes[at] = around
            elif len(box) != 4:
                self.refuse("other", at, f"its bbox is {list(box)}, and not left, top, width and height.")
        for at in np.flatnonzero(self.kept & ~(np.abs(boxes) <= _FARTHEST).all(axis=1)).tolist():
            self.refuse("other", at, f"its bbox {boxes[at].tolist()} is not four numbers within {_FARTHEST:,.0f} of 0.")
        # Rounding leaves the side of an empty box a little below 0.
        for at in np.flatnonzero(self.kept & (np.minimum(boxes[:, 2], boxes[:, 3]) < -1e-3)).tolist():
            self.refuse("box", at, f"its bbox {boxes[at].tolist()} has a negative width or height.")
        if len(kept := np.flatnonzero(self.kept)) and (other := _other_form(boxes[kept], sizes[kept, ::-1])):
            self.refuse(
                "box",
                at := int(kept[other[1]]),
                f"its bbox {boxes[at].tolist()} seems to be {other[0]}, like the others in the file. COCO has left, "
                "top, width and height, in pixels. Convert them.",
            )
        # CVAT writes a rotated rectangle as it was before it was turned about its centre.
        turned = [at for at, own in self.cvat.items() if own.rotation % 180 > 0 and self._lacks_outline(at)]
        angles, sides = np.radians([self.cvat[at].rotation for at in turned])[:, None], boxes[turned, 2:]
        around = sides * np.abs(np.cos(angles)) + sides[:, ::-1] * np.abs(np.sin(angles))
        boxes[turned] = np.hstack([boxes[turned, :2] + (sides - around) / 2, around])
        boxes[:, 2:] += boxes[:, :2]
        return boxes

    def require_masks(self, boxes: Array, drops: bool) -> int:
        """How many objects have no segmentation, and were left out."""
        outlines = self.field("segmentation")
        short = np.flatnonzero(self.kept & (np.fromiter(map(len, outlines), np.int64, len(outlines)) < 128)).tolist()
        bare = [at for at in short if self._lacks_outline(at)]
        if bare and len(bare) == self.kept.sum():
            raise DataError(f"{self.path} has boxes only, and no segmentation. Leave out masks=True.")
        bare = [at for at in bare if (boxes[at, 2:] > boxes[at, :2]).all()]
        for at in [] if drops else bare:
            self.refuse("other", at, 'it has a box but no segmentation. Pass missing="drop" to leave such objects out.')
        self.kept[bare] = False
        return len(bare)

    def outlines(self, order: Indices, sizes: Array, rows: Indices) -> dict[str, Array]:
        """The fields of `Annotations` for the masks of these objects. A size that is not stated is filled in."""
        points, counts, lengths = [np.zeros(0)], list[int](), list[int]()
        runs, run_bytes = list[bytes](), np.zeros(len(order), np.int64)
        for start, values in self._parsed(order, "segmentation", list[list[float]] | RunLengths | None):
            for slot, value in enumerate(values):
                if type(value) is not list or not (value and len(value[0]) > 2):
                    at, values[slot] = int(order[start + slot]), ()
                    try:
                        if isinstance(value, RunLengths):
                            runs.append(_encoded(value, sizes[rows[start + slot]], len(runs) < _RUN_LENGTHS_CHECKED))
                            run_bytes[start + slot] = len(runs[-1])
                        else:
                            values[slot] = _polygons(self.objects[at])
                    except DataError as error:
                        self.refuse("other", at, str(error))
            own = _floats(polygons := list(chain.from_iterable(values)), sum(sides := list(map(len, polygons))))
            if any(side & 1 for side in sides) or not np.abs(own).max(initial=0) <= _FARTHEST:
                values = [self._sound(int(order[start + slot]), value) for slot, value in enumerate(values)]
                own = _floats(polygons := list(chain.from_iterable(values)), sum(sides := list(map(len, polygons))))
            points.append(own)
            counts += map(len, values)
            lengths += sides
        return {
            "points": np.concatenate(points).reshape(-1, 2),
            "point_starts": starts_of(lengths) // 2,
            "polygon_starts": starts_of(counts),
            "runs": np.frombuffer(b"".join(runs), np.uint8),
            "run_starts": starts_of(run_bytes),
        }

    def keypoints(self, order: Indices, categories: Sequence[Category]) -> dict[str, Any]:
        """The fields of `Annotations` for these objects. Those with fewer points than others get absent ones."""
        named = {plain_id(each.id): each.keypoints for each in categories if each.keypoints}
        pieces, most = [], max(map(len, named.values()), default=0)
        for start, values in self._parsed(order, "keypoints", list[float | None] | None):
            for slot, (value, at) in enumerate(zip(values, order[start:].tolist()[: len(values)], strict=True)):
                names = named.get(plain_id(self.objects[at].category_id)) if value else None
                if isinstance(value, msgspec.ValidationError):
                    self.refuse("other", at, f"its keypoints are no flat list of numbers. {phrase(value)}.")
                elif value and (len(value) % 3 or (names and len(value) != 3 * len(names))):
                    each = f"each of its category's {len(names)} points" if names else "each point"
                    self.refuse(
                        "other", at, f"its keypoints are {len(value)} numbers, not x, y and visibility of {each}."
                    )
                values[slot] = value if value and self.kept[at] else []
            width = max(map(len, values))
            pieces.append(np.array([own + [0] * (width - len(own)) for own in values], np.float32))
            most = max(most, width // 3)
        if not most or (pieces and not any(piece.size for piece in pieces)):
            raise DataError(f"{self.path} has no keypoints. COCO keeps them in person_keypoints_*.json.")
        padded = [np.pad(piece, ((0, 0), (0, 3 * most - piece.shape[1]))) for piece in pieces]
        points = np.concatenate([np.zeros((0, 3 * most), np.float32), *padded]).reshape(len(order), most, 3)
        points[~(points[..., 2] > 0)] = 0
        for slot in np.flatnonzero(~(np.abs(points) <= _FARTHEST).all(axis=(1, 2))).tolist():
            self.refuse("other", int(order[slot]), "a keypoint of it is marked as present, but its place is no number.")
            points[slot] = 0
        pairs = list(map(flip_pairs, named.values()))
        return {"keypoints": points, "flip_pairs": pairs[0] if pairs and pairs.count(pairs[0]) == len(pairs) else None}

    def _parsed(self, order: Indices, name: str, form: Any) -> Iterator[tuple[int, list[Any]]]:
        """A few at a time, since Python's numbers take four times the room of an array's."""
        parts = self.field(name)
        for start in range(0, len(order), _PARSED_AT_ONCE):
            yield start, list(values_of([parts[at] for at in order[start : start + _PARSED_AT_ONCE].tolist()], form))

    def _lacks_outline(self, at: int) -> bool:
        return not bytes(self.objects[at].segmentation).strip(_NO_OUTLINE)

    def _sound(self, at: int, polygons: Sequence[list[float]]) -> list[list[float]]:
        """Without those of fewer than three points, which enclose nothing."""
        polygons = list(compress(polygons, [len(polygon) > 5 for polygon in polygons]))
        if all(len(polygon) % 2 == 0 and np.abs(polygon).max() <= _FARTHEST for polygon in polygons):
            return polygons
        self.refuse("other", at, f"a polygon of it is not pairs of x and y within {_FARTHEST:,.0f} of 0.")
        return []


def _floats(lists: Iterable[Sequence[float]], count: int) -> Array:
    return np.fromiter(chain.from_iterable(lists), np.float64, count)


def _box_around(annotation: Annotation, with_outline: bool) -> tuple[float, ...] | None:
    """Some tools leave out the box, or write zeros. That of a lone keypoint gets a pixel's width, to keep it."""
    with suppress(DataError, ValueError):
        if with_outline:
            points = _bounding_points(annotation)
            return *points.min(axis=0), *np.ptp(points, axis=0)
    with suppress(ValueError):
        points = np.array(msgspec.json.decode(annotation.keypoints, type=list[float | None]), float).reshape(-1, 3)
        low, high = (end(points[points[:, 2] > 0, :2], axis=0) for end in (np.min, np.max))
        return *(low - (low == high) / 2), *(high - low + (low == high))
    return None


def _bounding_points(annotation: Annotation) -> Array:
    (mask,) = values_of([annotation.segmentation], RunLengths)
    if not isinstance(mask, RunLengths) or not mask.size:
        return np.concatenate(_polygons(annotation)).reshape(-1, 2)
    ends = run_lengths({"counts": mask.counts}, *mask.size).cumsum()
    runs = ends[: len(ends) & ~1].reshape(-1, 2)
    xs, ys = np.divmod(runs[runs[:, 0] < runs[:, 1]] - [0, 1], mask.size[0])
    # A run that goes on in the next column touches the top and the bottom.
    ys[xs[:, 0] < xs[:, 1]] = 0, mask.size[0] - 1
    return (np.stack([xs, ys], axis=-1) + np.array([[0], [1]])).reshape(-1, 2)


def _polygons(annotation: Annotation) -> list[list[float]]:
    """Some tools leave out the list around a single polygon, and some write a list for each point."""

    def found(value: Any) -> list[list[float]]:
        if not isinstance(value, list):
            raise TypeError
        if all(isinstance(part, list) for part in value) and not (len(value) > 2 and set(map(len, value)) == {2}):
            return [polygon for part in value for polygon in found(part)]
        return [list(map(float, np.ravel(value).tolist()))]

    try:
        return found(msgspec.json.decode(annotation.segmentation) or [])
    except (TypeError, ValueError, OverflowError, msgspec.DecodeError):
        shown = bytes(annotation.segmentation)[:60].decode(errors="replace")
        raise DataError(f"its segmentation is neither polygons nor run lengths: {' '.join(shown.split())}") from None


def _encoded(mask: RunLengths, size: Array, is_checked: bool) -> bytes:
    if mask.size and not size.all() and 0 < min(mask.size) <= max(mask.size) <= _FARTHEST:
        size[:] = mask.size
    height, width = size.tolist()
    is_odd = mask.size != (height, width) or (isinstance(mask.counts, list) and sum(mask.counts) != height * width)
    if height and (is_checked or is_odd):
        run_lengths({"counts": mask.counts, "size": mask.size}, height, width)
    return msgspec.json.encode(mask.counts)


def _other_form(boxes: Array, sides: Array) -> tuple[str, int] | None:
    """What all the boxes are if they cannot be COCO's, and one that shows it. `sides` are widths and heights."""
    if 0 < boxes[:, 2:].max() <= 1 and boxes.max() <= 1 and (boxes % 1).any() and not (sides == 1).any():
        return "shares of the picture's sides", int(boxes[:, 2].argmax())
    if (boxes[:, 2:] >= boxes[:, :2]).all() and (boxes[:, 2:] <= sides + 1).all():
        beyond = (boxes[:, :2] + boxes[:, 2:] > 1.1 * sides + 2).any(axis=1)
        if beyond.sum() >= max(3, len(boxes) / 5):
            return "left, top, right and bottom", int(beyond.argmax())
    return None
