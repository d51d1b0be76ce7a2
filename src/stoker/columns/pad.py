"""Padding sequences to one length."""

import numbers
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from stoker.core.arguments import one_of, settle, whole
from stoker.core.conversion import converted
from stoker.core.errors import DataError, Refusal
from stoker.core.values import Array, as_array, in_one_type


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
        rows = in_one_type([self._row(slot, sequence) for slot, sequence in enumerate(sequences)], "a sequence")
        longest = max(rows, key=lambda row: (len(row), row.ndim))
        width = -(-(self.length or len(longest)) // self.multiple) * self.multiple
        dtype = np.result_type(*({row.dtype for row in rows if len(row)} or {dtype or longest.dtype}))
        try:
            value = converted(np.array([self.value]), dtype, "the padding", rounding=True)[0]
        except Refusal:
            raise Refusal(f"sequences of {dtype} cannot be padded with {self.value}.") from None
        shape = (width, len(rows)) if self.time_major else (len(rows), width)
        padded = np.full((*shape, *longest.shape[1:]), value, dtype)
        by_sample = padded.swapaxes(0, 1) if self.time_major else padded
        for slot, row in enumerate(rows):
            if len(row):
                if row.shape[1:] != longest.shape[1:]:
                    raise Unpaddable(
                        slot, f"has shape {row.shape} and another {longest.shape}. Only the first axis may differ."
                    )
                start = 0 if self.side == "right" else width - len(row)
                by_sample[slot, start : start + len(row)] = row
        return padded

    def lengths(self, sequences: Sequence[Any]) -> Array:
        """How much of each padded row is real.

        Args:
            sequences: As they were before padding.
        """
        lengths = np.fromiter(map(len, sequences), np.int64, len(sequences))
        return np.minimum(lengths, self.length) if self.truncate and self.length else lengths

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
