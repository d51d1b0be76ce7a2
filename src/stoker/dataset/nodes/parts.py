"""One batch from parts that were made apart."""

from collections.abc import Container
from typing import Any

import numpy as np

from stoker.columns.deferred import Deferred, interleaved
from stoker.core import work
from stoker.core.errors import DataError
from stoker.core.values import Batch, Indices, stacked_pictures

#: The types that Python's own numbers are stacked to.
_OF_PYTHON = tuple(map(np.dtype, (bool, int, float)))


def joined(slots: list[Indices], parts: list[Batch], pixels: Container[str]) -> Batch:
    """Each part at its slots, with the columns in the form that they would have had if they had been made whole."""
    for part in parts:
        if part.keys() != parts[0].keys():
            raise DataError(f"every sample must have the same columns; got {list(parts[0])} and {list(part)}.")
    return {name: _column(slots, [part[name] for part in parts], name in pixels) for name in parts[0]}


def _column(slots: list[Indices], pieces: list[Any], is_pixels: bool) -> Any:
    count = sum(map(len, slots))
    if len(pieces) == 1 or any(isinstance(piece, Deferred) for piece in pieces):
        return interleaved(slots, pieces, count)
    arrays = [piece for piece in pieces if isinstance(piece, np.ndarray)]
    if len(arrays) == len(pieces) and len({(piece.shape[1:], piece.dtype) for piece in arrays}) == 1:
        column = work.allocate((count, *arrays[0].shape[1:]), arrays[0].dtype)
        for at, piece in zip(slots, arrays, strict=True):
            column[at] = piece
        return column
    values = interleaved(slots, list(map(_cells, pieces)), count)
    if is_pixels:
        dtypes = {np.asarray(value).dtype for value in values}
        # Steps scale whole numbers by their type, so one sample's must not take another's.
        if len(dtypes) > 1 and any(dtype.kind != "f" for dtype in dtypes):
            return values
    return stacked_pictures(values) if arrays else values


def _cells(piece: Any) -> list[Any]:
    """A piece's values as they were before they were stacked."""
    is_pythons = isinstance(piece, np.ndarray) and piece.ndim == 1 and piece.dtype in _OF_PYTHON
    return list(piece.tolist() if is_pythons else piece)
