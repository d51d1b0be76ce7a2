"""The rows of YOLO's label files, parsed for many files at once."""

import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stoker.core.errors import Refusal
from stoker.core.values import Array, Indices
from stoker.readers.annotated.annotations import members, starts_of
from stoker.readers.annotated.label_files.numbers import numbers_in
from stoker.readers.annotated.label_files.reading import as_text
from stoker.readers.annotated.yolo.description import MOST_CLASSES

TRAILING = ("confidence", "track")

# Exporters let boxes and the corners of turned ones reach over the edge. Pixels reach much further.
_OVERHANG = 0.5
_ORDINARY = b"0123456789.+-eE \t\n\0"


@dataclass(frozen=True)
class Form:
    """What a row holds, and what of it is wanted."""

    class_count: int | None
    keypoints: tuple[int, int] | None
    trailing: tuple[str, ...]


class BadRow(NamedTuple):
    file: int
    line: int
    kind: str
    message: str


class Rows:
    """The objects in some files. `arrays` has a value for each, but for `points`, which has all polygons' points."""

    def __init__(self, contents: list[bytes], form: Form) -> None:
        self.form = form
        self.flaws: list[BadRow] = []
        self._text = self._joined(contents)
        self._cut()
        self._usable = np.ones(len(self._firsts), bool)
        self.arrays = self._objects()
        self.flaws.sort()

    def _joined(self, contents: list[bytes]) -> bytes:
        """A zero byte on a line of its own follows each file."""
        text = b"\n\0\n".join([b"", *contents, b""])[2:]
        if b"\r" in text:
            text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if not text.translate(None, _ORDINARY) and text.count(b"\0") == len(contents):
            return text
        return b"\n\0\n".join([b"", *map(self._tidy, range(len(contents)), contents), b""])[2:]

    def _tidy(self, file: int, content: bytes) -> bytes:
        """In another encoding, with comments, or with commas between the numbers or within them."""
        if not content.translate(None, _ORDINARY[:-1]):
            return content
        try:
            lines = as_text("it", content).splitlines()
        except Refusal as error:
            self.flaws.append(BadRow(file, 1, "other", str(error)))
            return b""
        rows = [line.partition("#")[0].replace(", ", " ").split() for line in lines]
        text = "\n".join(" ".join(row).replace(",", "." if len(row) > 4 else " ") for row in rows)
        return re.sub("[\0-\t\v-\x1f]", "?", text).encode()

    def _cut(self) -> None:
        """Find every word and its value, and for each row its first word, its length, its file and its line."""
        codes = np.frombuffer(self._text, np.uint8)
        solid = codes > 32
        edges = np.flatnonzero(solid[1:] != solid[:-1]) + 1
        self._starts, self._stops = edges[::2], edges[1::2]
        breaks = np.flatnonzero(codes == 10)
        before = self._starts.searchsorted(breaks)
        lines = np.flatnonzero(np.diff(before))
        self._firsts, self._widths = before[lines], np.diff(before)[lines]
        ends = np.flatnonzero(codes[breaks[:-1] + 1] == 0)
        self._files = ends.searchsorted(lines)
        self._lines = lines - np.append(-1, ends)[self._files]
        self._values = numbers_in(self._text, len(self._starts))

    def _objects(self) -> dict[str, Array]:
        self._check_words()
        sizes = self._sizes()
        self._check_classes()
        self._check_trailing(sizes)
        self._firsts, self._widths, self._files, self._lines, sizes = (
            each[self._usable] for each in (self._firsts, self._widths, self._files, self._lines, sizes)
        )
        self._usable = self._usable[self._usable]
        values, firsts = self._values, self._firsts
        is_polygon = sizes > 5 if self.form.keypoints is None else np.zeros(len(sizes), bool)
        x, y, width, height = (values[firsts + at] for at in range(1, 5))
        boxes = np.stack([x - width / 2, y - height / 2, x + width / 2, y + height / 2], axis=1)
        is_far = (_is_far(x) | _is_far(y) | _is_far(width) | _is_far(height)) & ~is_polygon
        counts = np.where(is_polygon, sizes // 2, 0)
        spans = np.stack([firsts + 1, firsts + 1 + 2 * counts], axis=1).ravel()
        points = values[members(spans, 2 * np.flatnonzero(is_polygon))[0]]
        if len(points):
            starts = starts_of(counts[is_polygon])[:-1]
            sides = [way.reduceat(points[axis::2], starts) for way in (np.minimum, np.maximum) for axis in (0, 1)]
            boxes[is_polygon] = np.stack(sides, axis=1)
            is_far |= _is_far(boxes).any(axis=1) & is_polygon
        arrays = {"files": self._files, "lines": self._lines, "labels": values[firsts].astype(np.int64), "boxes": boxes}
        arrays |= {"point_counts": counts, "points": points.reshape(-1, 2)}
        if self.form.keypoints:
            arrays["keypoints"] = keypoints = self._keypoints(sizes > 5, *self.form.keypoints)
            is_far |= _is_far(keypoints[..., :2]).any(axis=(1, 2))
        for at, name in enumerate(self.form.trailing):
            given = np.where(sizes < self._widths, values[np.minimum(firsts + sizes + at, len(values) - 1)], -1)
            arrays[name] = given.astype(np.int64 if name == "track" else np.float32)
        advice = "Divide them by the picture's width and height"
        self._refuse(is_far & is_polygon, "box", f"are not between 0 and 1. {advice}, or for keypoints give kpt_shape")
        self._refuse(is_far, "box", f"are not between 0 and 1, so they may be pixels. {advice}")
        self._refuse(((width < 0) | (height < 0)) & ~is_polygon, "box", "give a negative width or height")
        return arrays

    def _check_words(self) -> None:
        if not (is_number := np.isfinite(self._values)).all():
            self._refuse(~np.logical_and.reduceat(is_number, self._firsts), "other", "are not all numbers")

    def _sizes(self) -> Indices:
        """How many of each row's numbers are its class and its shape."""
        widths, trailing, shape = self._widths, len(self.form.trailing), self.form.keypoints

        def fits(sizes: Indices) -> Array:
            return (sizes == 5) | (sizes == 5 + shape[0] * shape[1] if shape else (sizes > 5) & (sizes % 2 == 1))

        # CVAT gives a track only to the objects that have one.
        sizes = np.where(fits(widths), widths, widths - 1) if self.form.trailing == ("track",) else widths - trailing
        more = f"{shape[0]} keypoints of {shape[1]}" if shape else ""
        rule = f"a class, a box of 4 and {more}" if shape else "a class and then a box of 4, or three points or more"
        advice = 'If rows end with a confidence or a track id, pass trailing="confidence" or trailing="track"'
        advice = f"Then comes its {' and '.join(self.form.trailing)}" if trailing else advice
        hint = "" if shape else ". Keypoints need kpt_shape in data.yaml"
        self._refuse(~fits(sizes), "other", f"are too few or too many. A row has {rule}. {advice}{hint}")
        return sizes

    def _check_classes(self) -> None:
        labels, count = self._values[self._firsts], self.form.class_count
        self._refuse((labels < 0) | (labels != np.floor(labels)), "class", "do not begin with a class, counted from 0")
        known = f"the {count:,} that are named, which count from 0" if count else f"the limit of {MOST_CLASSES:,}"
        self._refuse(labels >= (count or MOST_CLASSES), "class", f"begin with a class beyond {known}")

    def _check_trailing(self, sizes: Indices) -> None:
        for at, name in enumerate(self.form.trailing):
            value = self._values[np.clip(self._firsts + sizes + at, 0, len(self._values) - 1)]
            wrong = (value != np.floor(value)) | (abs(value) > 2**53) if name == "track" else (value < 0) | (value > 1)
            rule = "a track id, which is a whole number" if name == "track" else "a confidence between 0 and 1"
            self._refuse(wrong & (sizes < self._widths), "other", f"do not end with {rule}")

    def _keypoints(self, has_any: Array, count: int, each: int) -> Array:
        points = np.zeros((len(has_any), count, 3), np.float32)
        given = self._values[self._firsts[has_any, None] + np.arange(5, 5 + count * each)]
        points[has_any, :, :each] = given.reshape(-1, count, each)
        if each == 2:
            # Without a visibility, a point that was not labelled is written as zeros, or as negative numbers.
            points[..., 2] = 2 * ((points[..., :2] >= 0).all(axis=2) & points[..., :2].any(axis=2))
        points[points[..., 2] <= 0] = 0
        return points

    def _refuse(self, rows: Array, kind: str, fault: str) -> None:
        """Note each row's first flaw."""
        for row in np.flatnonzero(rows & self._usable).tolist():
            first, width = self._firsts[row], self._widths[row]
            text = self._text[self._starts[first] : self._stops[first + width - 1]][:200].decode(errors="replace")
            shown = text if len(text) <= 60 else f"{text[:57]}..."
            message = f"the {width} values {shown!r} {fault}." if width > 1 else f"{shown!r} is no row of labels."
            self.flaws.append(BadRow(int(self._files[row]), int(self._lines[row]), kind, message))
        self._usable &= ~rows


def _is_far(shares: Array) -> Array:
    return np.asarray(np.abs(shares - 0.5) > 0.5 + _OVERHANG)
