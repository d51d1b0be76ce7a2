"""Making columns of the samples that the user's code gives.

That code may write its next sample over this one, so each value is copied at once. An array or tensor that is like its
column's first goes straight to its row of the batch, and is not copied again.
"""

import ctypes
import sys
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import numpy as np

from stoker.core import work
from stoker.core.nested import UNCHANGING, tensor_type
from stoker.core.values import Array, adopted, as_array, stacked_pictures

#: Takes a copy of one slot's value.
Put = Callable[[int, Any], None]

_PLACED = object()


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
        values = self.unconverted(name)
        return stacked_pictures(values) if isinstance(values, list) else values

    def unconverted(self, name: Any) -> Array | list[Any]:
        """A column that is one array only if its values were arrays of one shape and type."""
        cells, _, block = self._columns[name]
        if block is None:
            return cells
        if not [cell for cell in cells if cell is not _PLACED]:
            return block
        return [block[at, ...].copy("K") if cell is _PLACED else cell for at, cell in enumerate(cells)]

    def _column_like(self, first: Any) -> tuple[list[Any], Put, Array | None]:
        cells, adopt = [_PLACED] * self._count, self._adopt

        def apart(slot: int, value: Any) -> None:
            cells[slot] = adopt(value)

        like = as_array(first) if type(first) in (np.ndarray, tensor_type()) else None
        if like is None or like.dtype.kind not in "biuf" or not like.dtype.isnative:
            return cells, apart, None
        try:
            block = _block(self._count, like)
        except MemoryError:
            # The other rows may be far smaller.
            return cells, apart, None
        put = _arrays(block, apart)
        return cells, put if like is first else (_tensors if like.ndim else _scalars)(first, block, put), block


def _block(count: int, like: Array) -> Array:
    """Room for arrays like this one. Pictures that lie in planes stay so, since they are often delivered that way."""
    if like.ndim == 3 and not like.flags.c_contiguous and (planes := like.transpose(2, 0, 1)).flags.c_contiguous:
        return work.allocate((count, *planes.shape), like.dtype).transpose(0, 2, 3, 1)
    return work.allocate((count, *like.shape), like.dtype)


def _arrays(block: Array, apart: Put) -> Put:
    kind, shape, dtype = np.ndarray, block.shape[1:], block.dtype

    def put(slot: int, value: Any) -> None:
        if type(value) is kind and value.shape == shape and value.dtype == dtype:
            block[slot] = value
        else:
            apart(slot, value)

    return put


def _scalars(first: Any, block: Array, put_array: Put) -> Put:
    kind, dtype = type(first), first.dtype

    def put(slot: int, value: Any) -> None:
        if type(value) is kind and value.dtype is dtype and not value.ndim:
            block[slot] = value.item()
        else:
            put_array(slot, value)

    return put


@cache
def _memory() -> memoryview:
    return memoryview((ctypes.c_ubyte * sys.maxsize).from_address(0)).cast("B").toreadonly()


def _tensors(first: Any, block: Array, put_array: Put) -> Put:
    """Reads a tensor's bytes by address: it has no buffer protocol, and `numpy()` costs more than a small copy."""
    kind, shape, dtype = type(first), first.shape, first.dtype
    size = block.nbytes // len(block) if block.flags.c_contiguous else 0
    rows, memory = block.data.cast("B") if size else memoryview(b""), _memory()

    def put(slot: int, value: Any) -> None:
        if type(value) is not kind:
            return put_array(slot, value)
        try:
            is_like = size and value.dtype is dtype and value.shape == shape and value.is_cpu
            address = is_like and value.is_contiguous() and not value.is_neg() and value.data_ptr()
        except RuntimeError:
            # It is sparse or nested.
            address = 0
        if not address:
            return put_array(slot, as_array(value))
        start = slot * size
        rows[start : start + size] = memory[address : address + size]

    return put
