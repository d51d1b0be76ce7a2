"""The kinds that hold a value for each object. In a batch, such a column is a list with an array for each sample."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import numpy as np

from stoker.columns.kinds import Kind
from stoker.columns.objects.affine import matrices, moved_boxes, moved_points
from stoker.columns.objects.flat import flattened, samples_of, split
from stoker.columns.pad import Pad
from stoker.columns.records import Record, as_batch
from stoker.core.arguments import one_of, settle, whole
from stoker.core.errors import Refusal
from stoker.core.values import Array

#: Rounding may leave a point on the edge of an image this many pixels to either side of it.
_ROUNDING = 1e-3
#: A sample has its values of these types in a list, and not an array.
IN_LISTS = ("str", "bytes", "object")


@dataclass(frozen=True, repr=False)
class Objects(Kind):
    """A value for each object, along the first axis. Batches pad it."""

    shape: tuple[int | None, ...] | None = field(default=None, kw_only=True)
    dtype: Any = field(default=None, kw_only=True)

    collate = Pad()

    def follow(self, value: Any, record: Record) -> Any:
        return self.follow_batch([value], as_batch(record))[0]

    def follow_batch(self, values: Any, record: Record) -> Any:
        return values

    def _counts(self, values: Any) -> list[int]:
        """How many objects each sample has."""
        return list(map(len, values))

    def _left(self, values: Any) -> Array | None:
        """For each object of a batch, whether any of it is in its image. None if this kind cannot tell."""
        return None

    def _kept(self, values: Any, keep: Sequence[Array]) -> Any:
        """The values with only some objects. `keep` has the flags of each sample."""
        return [
            value[flags] if isinstance(value, np.ndarray) else list(compress(value, flags))
            for value, flags in zip(values, keep, strict=True)
        ]


@dataclass(frozen=True, repr=False)
class Boxes(Objects):
    """A box around each object. In a pipeline they are float32 (objects, 4): left, top, right, bottom, in pixels.

    Every geometric transform moves them and clips them to the image. An object with nothing left goes from all its
    columns at once.

    Args:
        format: How the column that is given to `cast` holds them: "xyxy", "xywh" or "cxcywh".
        normalized: Whether it holds them as shares of the image's width and height.
        of: The image column.
        shape, dtype, classes: As in `Kind`.
    """

    format: str = "xyxy"
    normalized: bool = field(default=False, kw_only=True)
    of: str | None = field(default="image", kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        settle(self, format=str(getattr(self.format, "value", self.format)).lower())
        one_of("format", self.format, ("xyxy", "xywh", "cxcywh"))
        one_of("normalized", self.normalized, (False, True))

    def __repr__(self) -> str:
        stored = "" if is_in_pipeline_form(self) else f"{self.format!r}, normalized={self.normalized}, "
        return super().__repr__().replace("(", f"({stored}", 1)

    def follow_batch(self, values: Any, record: Record) -> Any:
        boxes, counts = flattened(values)
        samples = samples_of(counts)
        # What sticks out of the image has no pixels, so must not come into view.
        moved = moved_boxes(_clipped(boxes.reshape(-1, 2, 2), record.before, samples), matrices(record)[samples])
        moved = _clipped(moved.reshape(-1, 2, 2), record.after, samples).reshape(-1, 4)
        return split(moved.astype(np.float32), counts)

    def _left(self, values: Any) -> Array:
        boxes = flattened(values)[0]
        return (boxes[:, 2] - boxes[:, 0] > _ROUNDING) & (boxes[:, 3] - boxes[:, 1] > _ROUNDING)


@dataclass(frozen=True, repr=False)
class Keypoints(Objects):
    """Points of each object, float32 (objects, points, 3): x, y and visibility, which is 0 for a point that is absent.

    A point that leaves the image becomes (0, 0, 0), and stays so. A mirror takes x to width - x, as it does for boxes.
    Its object goes only if that has a box or mask, and nothing of it is left.

    Args:
        of: The image column, or the boxes of the same objects where the image has several columns of boxes.
        flip_pairs: The numbers of the points that a mirror swaps, such as a left and a right eye. Pass () if there
            are none. While they are unknown, flips are refused.
        shape: (None, points, 2 or 3), for `cast`, where a column's flat lists could be read in several ways.
        dtype, classes: As in `Kind`.
    """

    of: str | None = field(default="image", kw_only=True)
    flip_pairs: Sequence[Sequence[int]] | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.flip_pairs is not None:
            if any(np.shape(pair) != (2,) for pair in self.flip_pairs):
                raise ValueError(f"flip_pairs must be pairs of numbers, such as [(1, 2)]; got {self.flip_pairs!r}.")
            pairs = tuple(tuple(whole("flip_pairs", point) for point in pair) for pair in self.flip_pairs)
            if len({point for pair in pairs for point in pair}) < 2 * len(pairs):
                raise ValueError(f"flip_pairs must name each point only once; got {self.flip_pairs!r}.")
            settle(self, flip_pairs=pairs)

    def follow_batch(self, values: Any, record: Record) -> Any:
        points, counts = flattened(values)
        samples = samples_of(counts)
        matrix, old = matrices(record)[samples], points[..., :2]
        places = moved_points(old, matrix)
        clipped = _clipped(places, record.after, samples)
        outside = np.abs(places - clipped) + np.abs(old - _clipped(old, record.before, samples))
        present = (points[..., 2] > 0) & (outside <= _ROUNDING).all(axis=-1)
        moved = np.where(present[..., None], np.concatenate([clipped, points[..., 2:]], axis=-1), 0).astype(np.float32)
        mirrored = matrix[:, 0, 0] * matrix[:, 1, 1] < matrix[:, 0, 1] * matrix[:, 1, 0]
        if mirrored.any():
            moved[mirrored] = moved[mirrored][:, self._mirror_order(moved.shape[1])]
        return split(moved, counts)

    def _mirror_order(self, count: int, name: str = "keypoints") -> Array:
        """For each of `count` points, the one that takes its place in a mirror."""
        if self.flip_pairs is None and count > 1:
            raise Refusal(
                "a flip swaps left and right keypoints, and it is not known which these are. Name them, as in "
                f"cast({name}=stoker.Keypoints(flip_pairs=[(1, 2)])), or pass flip_pairs=() if none swap. "
                "If they are not needed, drop them with select."
            )
        order = np.arange(count)
        for left, right in self.flip_pairs or ():
            if max(left, right) >= count:
                raise Refusal(f"flip_pairs names point {max(left, right)}, and there are {count}, numbered from 0.")
            order[[left, right]] = right, left
        return order


@dataclass(frozen=True, repr=False)
class PerObject(Objects):
    """Any other value that each object has, such as its class. It goes when its object does.

    With `classes`, names become numbers. Without, text stays text.

    Args:
        of: The column of boxes, masks or keypoints that it belongs to.
        classes: The names that its class numbers stand for, in their order.
        shape, dtype: As in `Kind`.
    """

    of: str | None = field(default="boxes", kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.dtype == "object":
            settle(self, collate=list)


def _clipped(points: Array, sizes: Array, samples: Array) -> Array:
    """Points shaped (objects, points, 2), each brought within the image of its object."""
    return np.asarray(np.minimum(np.maximum(points, 0), sizes[:-3:-1].T[samples, None]))


def is_in_pipeline_form(kind: Kind) -> bool:
    """Whether a kind names no way of storing its values that `cast` would have to undo."""
    return not isinstance(kind, Boxes) or (kind.format == "xyxy" and not kind.normalized)
