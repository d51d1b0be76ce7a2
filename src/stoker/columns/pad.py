"""Padding sequences to one length."""

import numbers
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import lru_cache
from operator import attrgetter
from typing import Any

import numpy as np

from stoker.core.arguments import one_of, settle, whole
from stoker.core.conversion import converted
from stoker.core.errors import DataError, Refusal
from stoker.core.values import Array, as_array, in_one_type
from stoker.core.work import allocate

_DTYPE, _NDIM = attrgetter("dtype"), attrgetter("ndim")


class Unpaddable(DataError):
    """The sequence in `slot` cannot be padded. `detail` says why, and reads on from the name of its row."""

    def __init__(self, slot: int, detail: str) -> None:
        super().__init__(f"sequence {slot} of the batch {detail}")
        self.slot, self.detail = slot, detail


@dataclass(frozen=True)
class Pad:
    """Collate sequences of different lengths by padding them to the longest of the batch.

    Args:
        value: What the padding holds.
        length: The length of every batch. A longer sequence raises an error, unless `truncate` is set.
        multiple: The padded length is rounded up to a multiple of this.
        side: Whether the padding comes on the "right" or the "left".
        time_major: Give (length, samples) in place of (samples, length).
        truncate: Keep the start of a sequence that is longer than `length`.

    >>> Pad(time_major=True)([[1, 2, 3], [4]])
    array([[1, 4],
           [2, 0],
           [3, 0]])
    """

    value: float = 0
    _: KW_ONLY
    length: int | None = None
    multiple: int = 1
    side: str = "right"
    time_major: bool = False
    truncate: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.value, numbers.Real | np.bool_):
            raise TypeError(f"value must be a number, such as the padding token's; got {self.value!r}.")
        one_of("side", self.side, ("right", "left"))
        settle(self, multiple=whole("multiple", self.multiple, 1))
        if self.length is not None:
            settle(self, length=whole("length", self.length, 1))
        elif self.truncate:
            raise ValueError("truncate=True needs a length.")

    def __call__(self, sequences: Sequence[Any], dtype: Any = None) -> Array:
        """The sequences as one array.

        Args:
            sequences: Arrays or lists of numbers, which may differ along their first axis.
            dtype: The type of a batch whose sequences are all empty.
        """
        rows, dtypes = self._rows(sequences)
        lengths = list(map(len, rows))
        are_flat = set(map(_NDIM, rows)) == {1}
        longest = rows[lengths.index(max(lengths))] if are_flat else max(rows, key=lambda row: (len(row), row.ndim))
        width = -(-(self.length or len(longest)) // self.multiple) * self.multiple
        if len(dtypes) > 1 or not len(longest):
            dtypes = {row.dtype for row in rows if len(row)} or {dtype or longest.dtype}
        value = _padding(self.value, repr(self.value), *dtypes)
        if not are_flat:
            _check_alike(rows, longest)
        shape = (width, len(rows)) if self.time_major else (len(rows), width)
        padded = allocate((*shape, *longest.shape[1:]), value.dtype)
        padded[...] = value
        by_sample, on_the_right = padded.swapaxes(0, 1) if self.time_major else padded, self.side == "right"
        for slot, length in enumerate(lengths):
            if length and on_the_right:
                by_sample[slot, :length] = rows[slot]
            elif length:
                by_sample[slot, -length:] = rows[slot]
        return padded

    def lengths(self, sequences: Sequence[Any]) -> Array:
        """How much of each padded row is real.

        Args:
            sequences: As they were before padding.
        """
        lengths = np.fromiter(map(len, sequences), np.int64, len(sequences))
        return np.minimum(lengths, self.length) if self.truncate and self.length else lengths

    def _rows(self, sequences: Sequence[Any]) -> tuple[list[Array], set[np.dtype[Any]]]:
        """Arrays that fit, and their types. They are looked at one by one only if some need it."""
        rows = list(sequences)
        if set(map(type, rows)) == {np.ndarray} and len(dtypes := set(map(_DTYPE, rows))) == 1:
            are_numbers = rows[0].dtype.kind in "biufc" and all(map(_NDIM, rows))
            if are_numbers and (self.length is None or max(map(len, rows)) <= self.length):
                return rows, dtypes
        rows = in_one_type([self._row(slot, sequence) for slot, sequence in enumerate(rows)], "a sequence")
        return rows, set(map(_DTYPE, rows))

    def _row(self, slot: int, sequence: Any) -> Array:
        row = sequence if type(sequence) is np.ndarray else as_array(sequence, "a sequence")
        if not row.ndim or (row.size and row.dtype.kind not in "biufc"):
            raise Unpaddable(slot, f"is {sequence!r:.60}, not a sequence of numbers. For text, add T.Vocabulary.")
        if self.length is None or len(row) <= self.length:
            return row
        if not self.truncate:
            raise Unpaddable(
                slot, f"has length {len(row)}, and does not fit Pad(length={self.length}). Add truncate=True."
            )
        return row[: self.length]


def _check_alike(rows: list[Array], longest: Array) -> None:
    for slot, row in enumerate(rows):
        if len(row) and row.shape[1:] != longest.shape[1:]:
            raise Unpaddable(
                slot, f"has shape {row.shape} and another {longest.shape}. Only the first axis may differ."
            )


@lru_cache(maxsize=64)
def _padding(value: Any, spelling: str, *dtypes: Any) -> Array:
    """The value in the type that these share. `spelling` tells apart values that are equal, as 0.0 and -0.0 are."""
    dtype = np.result_type(*dtypes)
    try:
        return converted(np.array([value]), dtype, "the padding", rounding=True).reshape(())
    except Refusal:
        raise Refusal(f"sequences of {dtype} cannot be padded with {value}.") from None
