"""One pass over the heavy columns, which keeps a few bytes of each sample."""

import sys
import threading
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stoker.columns.deferred import realized
from stoker.columns.kinds import Image, Mask, Volume
from stoker.columns.pending import Pending
from stoker.core.errors import DataError
from stoker.core.values import Array, Batch, Indices
from stoker.doctor.data.checks.text import are_numerals
from stoker.doctor.data.part import Part
from stoker.doctor.data.scanning.digests import digest_of, mirrored_digest
from stoker.doctor.data.scanning.encoded import DamageError, Look, look_at
from stoker.doctor.data.scanning.mask_values import MaskValues
from stoker.doctor.data.scanning.reading import decoding_of, files_in, visit

NAN, INFINITE, NUMERALS = 1, 2, 4

_MOST_FEATURES = 256
_CHANNELS = {1: "grey", 3: "RGB"}


@dataclass(eq=False)
class Seen:
    """What a scan keeps of one column, for each row of the dataset."""

    #: Up to three sides of the value, without a picture's channels; zeros after them.
    sizes: Array
    #: A number in `forms`, from 1; 0 for a value that was not read or is no array.
    codes: Array
    digests: Array
    #: Any of NAN, INFINITE and NUMERALS.
    flags: Array
    #: Digests that are equal for mirror images, where those are sought.
    mirrored: Array | None
    #: (colours, bits or type) for each code.
    forms: dict[tuple[str, str], int] = field(default_factory=dict)
    #: The digests are of a patch of each picture, and need confirming.
    glimpsed: bool = False
    #: The least and the greatest of each feature, for rows of a few numbers.
    bounds: Array | None = None
    mask_values: MaskValues = field(default_factory=MaskValues)


class Scan:
    """The stored values of some of a part's rows. `failures` has the column and the reason for those that fail."""

    def __init__(self, part: Part, rows: Indices, mirrors: bool = False) -> None:
        self.part, self.failures = part, dict[int, tuple[str, str]]()
        self.damaged: set[int] = set()
        self._lock = threading.Lock()
        count = part.length
        self.columns = {
            name: Seen(
                np.zeros((count, 3), np.uint32),
                np.zeros(count, np.uint16),
                np.zeros(count, np.uint64),
                np.zeros(count, np.uint8),
                np.zeros(count, np.uint64) if mirrors else None,
            )
            for name in part.heavy
        }
        if part.heavy:
            failures = visit(part.raw, part.heavy, rows, self._take, f"Checking {part.name or 'samples'}")
            self.failures = {row: (part.heavy[0], why) for row, why in failures.items()} | self.failures
        #: The rows that were read without a failure.
        self.rows = np.setdiff1d(rows, list(self.failures), assume_unique=True) if self.failures else rows

    def failed_column(self, row: int) -> str:
        """One reader may give a scan and its mask, and then its message tells which failed."""
        column, why = self.failures[row]
        named = (name for name in reversed(self.part.heavy) if (file := self.part.file(row, name)) and file in why)
        return next(named, column)

    def is_optional(self, name: str) -> bool:
        """Whether each value is a list of one item or none, as records store a number that may be missing."""
        sizes = self.columns[name].sizes
        longest = sizes[:, 0].max(initial=0)
        return not sizes[:, 1].any() and bool(longest == 1 if longest else self.part.schema[name].shape == (None,))

    def _take(self, rows: Indices, batch: Batch) -> int:
        decoded = {}
        for name in self.columns:
            try:
                decoded[name] = None if files_in(batch[name]) else realized(batch[name])
            except DataError as error:
                if len(rows) == 1:
                    self.failures[int(rows[0])] = name, str(error)
                raise
        return sum(
            self._take_files(name, rows, batch[name]) if values is None else self._take_values(name, rows, values)
            for name, values in decoded.items()
        )

    def _take_files(self, name: str, rows: Indices, pictures: Pending) -> int:
        seen = self.columns[name]
        seen.glimpsed, seen.mirrored = True, None
        whole: dict[int, Look] = {}
        for row, look in zip(rows.tolist(), look_at(files_in(pictures) or [], decoding_of(pictures)), strict=True):
            if isinstance(look, DataError):
                self.failures[row] = name, str(look)
                self.damaged.update([row] * isinstance(look, DamageError))
            else:
                whole[row] = look
        rows, looks = np.array(list(whole), np.int64), whole.values()
        forms = [(look.colours, look.bits) for look in looks]
        codes = {form: self.code(seen, form[0], f"{form[1]}-bit") for form in set(forms)}
        seen.sizes[rows, :2] = np.reshape([look.size for look in looks], (-1, 2))
        seen.codes[rows] = [codes[form] for form in forms]
        seen.digests[rows] = np.array([hash((look.size, look.glimpse)) for look in looks], np.int64).view(np.uint64)
        return int(seen.sizes[rows, :2].prod(axis=1).sum())

    def _take_values(self, name: str, rows: Indices, values: Any) -> int:
        seen, kind = self.columns[name], self.part.schema[name]
        seen.digests[rows] = [digest_of(value) for value in values]
        if (mirrored := seen.mirrored) is not None:
            mirrored[rows] = [mirrored_digest(value) for value in values]
        seen.flags[rows] = flags_of(values)
        if isinstance(kind, Mask):
            for row, mask in zip(rows.tolist(), values, strict=True):
                seen.mask_values.add(row, mask)
        is_block = isinstance(values, np.ndarray)
        for at, value in [(rows, values[0])] if is_block else zip(rows.tolist(), values, strict=True):
            if isinstance(value, bytes):
                seen.sizes[at, 0], seen.codes[at] = len(value), self.code(seen, "", "bytes")
            elif isinstance(value, np.ndarray):
                shape, colours = value.shape, ""
                if isinstance(kind, Image | Volume):
                    shape, colours = shape[:-1], _CHANNELS.get(shape[-1], f"{shape[-1]}-channel")
                seen.sizes[at, : min(3, len(shape))] = shape[-3:]
                seen.codes[at] = self.code(seen, colours, value.dtype.name)
        are_features = is_block and values.ndim == 2 and values.dtype.kind in "biuf" and not self.part.pictures
        if are_features and 0 < values.shape[1] <= _MOST_FEATURES:
            self._widen(seen, values)
        return size_of(values)

    def code(self, seen: Seen, colours: str, depth: str) -> int:
        with self._lock:
            return seen.forms.setdefault((colours, depth), len(seen.forms) + 1)

    def _widen(self, seen: Seen, values: Array) -> None:
        with self._lock:
            if seen.bounds is not None and seen.bounds.shape[1] == values.shape[1]:
                values = np.concatenate([seen.bounds, values])
            seen.bounds = np.stack([values.min(axis=0), values.max(axis=0)])


def flags_of(values: Any) -> Array:
    """For each value of a batch, whether it holds NaN, infinities, or numbers as text."""
    if not isinstance(values, np.ndarray) or values.dtype.kind in "OTU":
        return np.array([_flag(value) for value in values], np.uint8)
    if values.dtype.kind not in "fc" or np.isfinite(values).all():
        return np.zeros(len(values), np.uint8)
    flat = values.reshape(len(values), -1)
    return np.asarray(NAN * np.isnan(flat).any(axis=1) + INFINITE * np.isinf(flat).any(axis=1), np.uint8)


def size_of(values: Any) -> int:
    if isinstance(values, list):
        return sum(getattr(value, "nbytes", None) or sys.getsizeof(value) for value in values)
    return int(getattr(values, "nbytes", 0))


def _flag(value: Any) -> int:
    if value is None:
        return NAN
    if isinstance(value, np.ndarray | float | np.floating) and np.asarray(value).dtype.kind in "fc":
        return int(flags_of(np.asarray(value)[None])[0])
    words = value.ravel().tolist() if isinstance(value, np.ndarray) and value.dtype.kind in "OTU" else value
    words = words if isinstance(words, list | tuple) else [words]
    return NUMERALS if words and all(isinstance(word, str) for word in words) and are_numerals(words).all() else 0
