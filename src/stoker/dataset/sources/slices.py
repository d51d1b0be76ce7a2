"""Cutting pieces from signals that are in memory, without copying the rest of each."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from stoker.core.values import Array, Indices, Ragged, stacked


def slicer_of(values: object) -> Callable[[Indices, int, Indices, int], Any] | None:
    """A `Slicer` for a column of numbers or of lists of words, as `Arrays` holds it."""
    if isinstance(values, Ragged):
        if values.values.dtype.kind in "UT" and values.values.ndim == 1:
            return partial(_of_packed_words, values)
        return partial(_of_lists, values) if _are_numbers(values.values) else None
    if isinstance(values, np.ndarray) and values.dtype == object and values.ndim == 1:
        first = next(iter(values), None)
        if isinstance(first, list) and set(map(type, first)) == {str}:
            return partial(_of_words, values)
        return partial(_one_by_one, values) if _are_numbers(first) else None
    return partial(_of_block, values) if isinstance(values, np.ndarray) and _are_numbers(values) else None


def _are_numbers(values: object) -> bool:
    return isinstance(values, np.ndarray) and values.dtype.kind in "biufcmM" and values.dtype.isnative


def _every_piece(values: Array, axis: int, length: int) -> Array:
    """A view with a first axis for where the piece starts."""
    shape = (values.shape[axis] - length + 1, *values.shape[:axis], length, *values.shape[axis + 1 :])
    return as_strided(values, shape, (values.strides[axis], *values.strides), writeable=False)


def _of_block(values: Array, rows: Indices, axis: int, starts: Indices, length: int) -> Array:
    return np.ascontiguousarray(_every_piece(values, axis + 1, length)[starts, rows])


def _of_lists(lists: Ragged, rows: Indices, axis: int, starts: Indices, length: int) -> Any:
    if axis:
        return _one_by_one(lists, rows, axis, starts, length)
    return np.ascontiguousarray(_every_piece(lists.values, 0, length)[lists.offsets[rows] + starts])


def _of_packed_words(lists: Ragged, rows: Indices, axis: int, starts: Indices, length: int) -> Any:
    return lists.values[(lists.offsets[rows] + starts)[:, None] + np.arange(length)].tolist()


def _of_words(lists: Array, rows: Indices, axis: int, starts: Indices, length: int) -> Any:
    return [words[start : start + length] for words, start in zip(lists[rows].tolist(), starts.tolist(), strict=True)]


def _one_by_one(values: Any, rows: Indices, axis: int, starts: Indices, length: int) -> Any:
    before, places = (slice(None),) * axis, zip(rows.tolist(), starts.tolist(), strict=True)
    return stacked(
        [np.array(np.asarray(values[row])[(*before, slice(start, start + length))]) for row, start in places]
    )
