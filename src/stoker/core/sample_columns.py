"""Making columns of the samples that the user's code gives.

That code may write its next sample over this one, so each value is copied at once. An array or tensor that is like its
column's first goes straight to its row of the batch, and is not copied again.
"""

import ctypes
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from stoker.core import work
from stoker.core.nested import UNCHANGING, tensor_type
from stoker.core.values import Array, adopted, as_array, stacked_pictures

#: Takes a copy of one slot's value.
Put = Callable[[int, Any], None]

_PLACED = object()
# A tensor has no buffer protocol, and making an array of a small one takes as long as the dataset took to make it.
# So its bytes are read by their address.
_MEMORY = memoryview((ctypes.c_ubyte * sys.maxsize).from_address(0)).cast("B").toreadonly()


class SampleColumns:
    """The columns of `count` samples, which several threads may add. `adopt` copies any value that is not an array.

    >>> columns = SampleColumns(2)
    >>> for slot in range(2):
    ...     columns.add(slot, {"x": np.full(2, slot), "name": "ab"[slot]}.items())
    >>> columns["x"].tolist(), columns["name"]
    ([[0, 0], [1, 1]], ['a', 'b'])
    """

    def __init__(self, count: int, adopt: Callable[[Any], Any] = adopted) -> None:
        self._count, self._adopt = count, adopt
        self._columns: dict[Any, tuple[list[Any], Put, Array | None]] = {}

    def add(self, slot: int, parts: Iterable[tuple[Any, Any]]) -> None:
        """Take one sample's values, each with its column's name."""
        columns = self._columns
        for name, value in parts:
            try:
                column = columns[name]
            except KeyError:
                column = columns.setdefault(name, self._column_like(value))
            if type(value) in UNCHANGING:
                column[0][slot] = value
            else:
                column[1](slot, value)

    def __getitem__(self, name: Any) -> Array | list[Any]:
        """A column to which every sample has added: one array if its values stack."""
        cells, _, block = self._columns[name]
        if block is None:
            return stacked_pictures(cells)
        if not [cell for cell in cells if cell is not _PLACED]:
            return block
        return stacked_pictures([block[at, ...].copy() if cell is _PLACED else cell for at, cell in enumerate(cells)])

    def _column_like(self, first: Any) -> tuple[list[Any], Put, Array | None]:
        cells, adopt = [_PLACED] * self._count, self._adopt

        def apart(slot: int, value: Any) -> None:
            cells[slot] = adopt(value)

        is_tensor = type(first) is tensor_type()
        if is_tensor or type(first) is np.ndarray:
            like = as_array(first)
            # If the rows differ in size, there may be no room for so many like the first.
            with suppress(MemoryError):
                if like.dtype.kind in "biuf" and like.dtype.isnative:
                    block = work.allocate((self._count, *like.shape), like.dtype)
                    return cells, _tensors(first, block, apart) if is_tensor else _arrays(block, apart), block
        return cells, apart, None


def _arrays(block: Array, apart: Put) -> Put:
    kind, shape, dtype = np.ndarray, block.shape[1:], block.dtype

    def put(slot: int, value: Any) -> None:
        if type(value) is kind and value.shape == shape and value.dtype == dtype:
            block[slot] = value
        else:
            apart(slot, value)

    return put


def _tensors(first: Any, block: Array, apart: Put) -> Put:
    kind, shape, dtype = type(first), first.shape, first.dtype
    size, rows, put_array = block.nbytes // len(block), block.ravel().view(np.uint8).data, _arrays(block, apart)
    may_be_negated = block.dtype.kind == "f"

    def put(slot: int, value: Any) -> None:
        if type(value) is not kind:
            return apart(slot, value)
        try:
            is_like = value.dtype is dtype and value.shape == shape and value.is_cpu and value.is_contiguous()
            address = is_like and not (may_be_negated and value.is_neg()) and value.data_ptr()
        except RuntimeError:
            # It is sparse or nested.
            address = 0
        if not address:
            return put_array(slot, as_array(value))
        start = slot * size
        rows[start : start + size] = _MEMORY[address : address + size]

    return put
