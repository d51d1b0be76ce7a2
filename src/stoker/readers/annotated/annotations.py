"""The objects of all of a dataset's pictures, as flat arrays."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from stoker.core.digest import digest
from stoker.core.errors import Refusal
from stoker.core.values import Array, Indices
from stoker.readers.late_refusals import early_check


class Flaw(NamedTuple):
    """Something wrong with one annotation."""

    #: "picture" if that is not there, "class", "box" if only its numbers are at fault, or "other".
    kind: str
    #: Such as "labels/a.txt, line 3".
    place: str
    message: str
    #: Whether it keeps all but the doctor from opening the dataset.
    is_refused: bool = True


class Flaws(list[Flaw]):
    """The flaws that a reader meets."""

    def refuse(self, kind: str, place: str, message: str) -> None:
        """This returns only for the doctor. An object whose "box" is at fault then stays, and others are left out."""
        self.append(Flaw(kind, place, message))
        with early_check():
            raise Refusal(f"{place}: {message}")

    def accept(self, kind: str, place: str, message: str) -> None:
        self.append(Flaw(kind, place, message, False))


@dataclass(frozen=True, eq=False, kw_only=True)
class Annotations:
    """What the files say, before any picture is looked at. Each picture has a run of the objects."""

    #: Picture i has the objects from `starts[i]` up to `starts[i + 1]`.
    starts: Indices
    #: (objects, 4): left, top, right and bottom, as written. They may be empty, or reach outside.
    boxes: Array
    labels: Indices
    classes: Sequence[str]
    #: The file's own number for each class, or -1, if labels are not those numbers.
    category_ids: Sequence[int] | None = None
    #: (pictures, 2): the stated height and width, or 0. None if coordinates are shares of the upright picture's sides.
    sizes: Array | None
    #: Where each object stands in its file, such as its line, counted from 1.
    numbers: Indices | None = None
    #: Further columns, with a value for each object and for each picture.
    per_object: Mapping[str, Array] = field(default_factory=dict)
    per_picture: Mapping[str, Array] = field(default_factory=dict)
    #: (objects, points, 3): x, y and visibility.
    keypoints: Array | None = None
    flip_pairs: Sequence[Sequence[int]] | None = None
    #: For masks, the (x, y) of all polygons. Polygon j begins at `point_starts[j]`, and object k's first polygon is
    #: `polygon_starts[k]`. Like `starts`, both have a last entry for the end.
    points: Array | None = None
    point_starts: Indices | None = None
    polygon_starts: Indices | None = None
    #: For masks that are run lengths, the JSON text of COCO's "counts", and where each object's begins.
    runs: Array | None = None
    run_starts: Indices | None = None
    #: The pictures' names, as `listing.joined` packs them, where the annotations give them.
    names: Array | None = None
    #: Sentences on what was left out, and those of them that every opening warns of.
    notes: Sequence[str] = ()
    warnings: Sequence[str] = ()
    flaws: Sequence[Flaw] = ()
    #: How another process finds them in the index store: a function and its arguments.
    reopening: tuple[Any, ...] | None = field(default=None, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.reopening or super().__reduce_ex__(protocol)

    def flat(self) -> dict[str, Any]:
        """Every value by a name of its own, such as "per_object.crowd"."""
        values = {each.name: getattr(self, each.name) for each in fields(self) if each.init}
        for group in ("per_object", "per_picture"):
            values |= {f"{group}.{name}": column for name, column in values.pop(group).items()}
        return values

    @cached_property
    def checksum(self) -> str:
        """Differs for other annotations. SHA-256 would take seconds over all the points."""
        values = {name: value for name, value in self.flat().items() if name not in ("notes", "warnings", "flaws")}
        numbers = {
            name for name, value in values.items() if isinstance(value, np.ndarray) and value.dtype.kind in "biuf"
        }
        return digest(*(zlib.crc32(values[name].ravel().data) if name in numbers else values[name] for name in values))


def starts_of(counts: Any) -> Indices:
    """Where runs of these lengths begin, and where the last one ends.

    >>> starts_of([2, 0, 1])
    array([0, 2, 2, 3])
    """
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])


def members(starts: Indices, chosen: Indices) -> tuple[Indices, Indices]:
    """The places of all that some runs hold, and the length of each.

    >>> members(np.array([0, 2, 2, 3]), np.array([2, 0]))
    (array([2, 0, 1]), array([1, 2]))
    """
    first = starts[chosen]
    counts = starts[chosen + 1] - first
    places = (first + counts - counts.cumsum()).repeat(counts)
    return places + np.arange(len(places)), counts
