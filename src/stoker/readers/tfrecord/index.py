"""One pass over a TFRecord file: where its records lie, and what their features look like."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import BinaryIO

import numpy as np

from stoker.core.errors import DataError
from stoker.core.values import Array
from stoker.kernels.pillow import is_picture
from stoker.readers.tfrecord.arrays import described
from stoker.readers.tfrecord.frames import Frames, frames
from stoker.readers.tfrecord.protobuf import Feature, MalformedError, parse
from stoker.storage.cache.index_store import Index

FORMAT = "tfrecord3"

_LONGEST_CHEAP_TEXT = 128
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1f\x7f]")


@dataclass
class Traits:
    """What has been seen of one feature. A step is one record's list of values, or one item of a feature list."""

    kind: str = ""
    #: How many steps there are, and the numbers of values that they have (the least and the most).
    steps: int = 0
    widths: list[int] = field(default_factory=list)
    values: int = 0
    pictures: int = 0
    is_text: bool = True
    #: How many strings are serialised arrays, their types ("" for one that is not read), and a shape for each number
    #: of axes, with None for a size that varies.
    arrays: int = 0
    dtypes: list[str] = field(default_factory=list)
    shapes: list[list[int | None]] = field(default_factory=list)

    def absorb(self, other: "Traits", name: str, where: str) -> None:
        if self.values and other.values and self.kind != other.kind:
            raise _mixed(name, where, self.kind, other.kind)
        self.kind = other.kind if other.values or not self.kind else self.kind
        self.steps += other.steps
        self.widths = sorted(self.widths + other.widths)
        del self.widths[1:-1]
        self.values += other.values
        self.pictures += other.pictures
        self.is_text &= other.is_text
        self.add_arrays(other.arrays, other.dtypes, other.shapes)

    def add_arrays(self, count: int, dtypes: Iterable[str], shapes: Iterable[Sequence[int | None]]) -> None:
        self.arrays += count
        self.dtypes = sorted({*self.dtypes, *dtypes})
        by_axes = {len(shape): shape for shape in self.shapes}
        for shape in shapes:
            known = by_axes.get(len(shape), shape)
            by_axes[len(shape)] = [size if size == other else None for size, other in zip(shape, known, strict=True)]
        self.shapes = list(by_axes.values())


def key_of_feature(name: str, listed: bool) -> str:
    return f"{'list' if listed else 'feature'}:{name}"


def scan(file: BinaryIO, where: str) -> Index:
    """Of a feature with at most one value a record, the index holds the values if they are numbers or short texts,
    and where each lies in its record if they are bytes. Of a list of numbers it holds each record that has one, and
    where. Reading such features then parses nothing.

    It also holds which records have a feature, unless all the intact ones do.
    """
    places: list[Array] = [np.empty((0, 3), np.int64)]
    faults: dict[int, str] = {}
    traits: dict[str, Traits] = {}
    columns: dict[str, list[Array]] = {}
    scattered: set[str] = set()
    count = 0
    for group in frames(file):
        features = _parsed(group)
        faults.update((count + at, fault) for at, fault in sorted(group.faults.items()))
        places.append(np.array([group.offsets, list(map(len, group.records)), group.checksums], np.int64).T)
        firsts = places[-1][:, 1].cumsum() - places[-1][:, 1]
        span = f"records {count} to {count + len(firsts) - 1} of {where}"
        for (name, listed), feature in features.items():
            key = key_of_feature(name, listed)
            if len(feature.kinds) > 1:
                raise _mixed(name, span, *sorted(feature.kinds)[:2])
            seen, values = _looked_at(feature)
            traits.setdefault(key, Traits()).absorb(seen, name, span)
            if listed:
                continue
            columns.setdefault(f"holders of {key}", []).append(count + feature.records[feature.counts > 0])
            if values is not None and len(values):
                columns.setdefault(f"values of {key}", []).append(values)
            if seen.kind == "bytes" and seen.widths == [1, 1]:
                spans = np.stack([feature.runs.starts, feature.runs.stops], axis=1) - firsts[feature.records, None]
                columns.setdefault(f"spans of {key}", []).append(spans)
            if seen.kind in ("float32", "int64") and key not in scattered:
                owners = feature.records[feature.runs.owners]
                starts, stops = feature.runs.starts - firsts[owners], feature.runs.stops - firsts[owners]
                # Single numbers would take several times their own memory. A list need not be packed in one run.
                if (np.diff(owners) > 0).all() and traits[key].widths[1:] > [1]:
                    columns.setdefault(f"runs of {key}", []).append(np.stack([count + owners, starts, stops], axis=1))
                elif seen.values:
                    scattered.add(key)
        count += len(firsts)

    arrays = {"places": np.concatenate(places)}
    for key, pieces in columns.items():
        what, _, feature_key = key.partition(" of ")
        size = sum(map(len, pieces))
        is_whole = feature_key not in scattered if what == "runs" else size == traits[feature_key].values
        if size < count - len(faults) if what == "holders" else is_whole:
            arrays[key] = np.concatenate(pieces)
    return Index({"faults": list(faults.items()), "traits": {key: vars(t) for key, t in traits.items()}}, arrays)


def _parsed(group: Frames) -> dict[tuple[str, bool], Feature]:
    """The features of the intact records. Those that do not parse get a fault."""
    try:
        return parse(group.records)
    except MalformedError:
        _mark_malformed(group, 0, len(group.records))
        return parse(group.records)


def _mark_malformed(group: Frames, start: int, stop: int) -> None:
    try:
        parse(group.records[start:stop])
    except MalformedError as error:
        if stop - start == 1:
            group.spoil(start, str(error))
        else:
            _mark_malformed(group, start, (start + stop) // 2)
            _mark_malformed(group, (start + stop) // 2, stop)


def _looked_at(feature: Feature) -> tuple[Traits, Array | None]:
    counts, kind = feature.counts, min(feature.kinds, default="")
    widths = [int(counts.min()), int(counts.max())] if len(counts) else []
    traits = Traits(kind, len(counts), widths, int(counts.sum()))
    if kind != "bytes":
        return traits, feature.numbers(kind) if widths[1:] == [1] else None
    items = feature.items()
    traits.pictures = sum(len(item) > 16 and is_picture(bytes(item[:32])) for item in items)
    if items and described(items[0]):
        found = Counter(filter(None, map(described, items)))
        dtypes = (array.dtype.name if array.dtype is not None else "" for array in found)
        traits.add_arrays(found.total(), dtypes, (array.shape for array in found))
    traits.is_text = not any(_CONTROL.search(item) for item in items[:4]) and _is_text(b"\n".join(items))
    if widths == [1, 1] and traits.is_text and max(map(len, items)) <= _LONGEST_CHEAP_TEXT:
        return traits, np.array([bytes(item) for item in items], "S")
    return traits, None


def _is_text(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return not _CONTROL.search(data)


def _mixed(name: str, where: str, first: str, second: str) -> DataError:
    return DataError(f"feature {name!r} is {first} in some records and {second} in others; see {where}.")
