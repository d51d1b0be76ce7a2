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
        self._cells: dict[Any, list[Any]] = {}
        #: For each column that has had a value to copy: what copies one, and the array that it fills, if any.
        self._copiers: dict[Any, tuple[Put, Array | None]] = {}

    def add(self, slot: int, parts: Iterable[tuple[Any, Any]]) -> None:
        """Take one sample's values, each with its column's name."""
        cells, copiers = self._cells, self._copiers
        for name, value in parts:
            if type(value) in UNCHANGING:
                (cells.get(name) or self._cells_of(name))[slot] = value
            else:
                (copiers.get(name) or copiers.setdefault(name, self._copier(name, value)))[0](slot, value)

    def __getitem__(self, name: Any) -> Array | list[Any]:
        """A column to which every sample has added: one array if its values stack."""
        values = self.unconverted(name)
        return stacked_pictures(values) if isinstance(values, list) else values

    def unconverted(self, name: Any) -> Array | list[Any]:
        """A column that is one array only if its values were arrays of one shape and type."""
        cells = self._cells[name]
        if name not in self._copiers or (block := self._copiers[name][1]) is None:
            return cells
        if not [cell for cell in cells if cell is not _PLACED]:
            return block
        return [block[at, ...].copy("K") if cell is _PLACED else cell for at, cell in enumerate(cells)]

    def _cells_of(self, name: Any) -> list[Any]:
        return self._cells.setdefault(name, [_PLACED] * self._count)

    def _copier(self, name: Any, first: Any) -> tuple[Put, Array | None]:
        cells, adopt = self._cells_of(name), self._adopt

        def apart(slot: int, value: Any) -> None:
            cells[slot] = adopt(value)

        like = first if type(first) is np.ndarray else as_array(first) if type(first) is tensor_type() else None
        if like is None or like.dtype.kind not in "biuf" or not like.dtype.isnative:
            return apart, None
        try:
            block = _block(self._count, like)
        except MemoryError:
            # The other rows may be far smaller.
            return apart, None
        copier = _arrays if like is first else _tensors if like.ndim else _scalars
        return copier(first, block, apart), block


def _block(count: int, like: Array) -> Array:
    """Room for arrays like this one. Pictures that lie in planes stay so, since they are often delivered that way."""
    if like.ndim == 3 and not like.flags.c_contiguous and (planes := like.transpose(2, 0, 1)).flags.c_contiguous:
        return work.allocate((count, *planes.shape), like.dtype).transpose(0, 2, 3, 1)
    return work.allocate((count, *like.shape), like.dtype)


def _arrays(first: Any, block: Array, apart: Put) -> Put:
    kind, shape, dtype = type(first), first.shape, first.dtype

    def put(slot: int, value: Any) -> None:
        if type(value) is kind and value.shape == shape and value.dtype == dtype:
            block[slot] = value
        else:
            apart(slot, value)

    return put


def _scalars(first: Any, block: Array, apart: Put) -> Put:
    kind, dtype = type(first), first.dtype

    def put(slot: int, value: Any) -> None:
        if type(value) is kind and value.dtype is dtype and not value.ndim:
            block[slot] = value.item()
        else:
            apart(slot, value)

    return put


@cache
def _memory() -> memoryview:
    return memoryview((ctypes.c_ubyte * sys.maxsize).from_address(0)).cast("B").toreadonly()


def _tensors(first: Any, block: Array, apart: Put) -> Put:
    """Reads a tensor's bytes by address: it has no buffer protocol, and `numpy()` costs more than a small copy."""
    kind, shape, dtype = type(first), first.shape, first.dtype
    size = block.nbytes // len(block) if block.flags.c_contiguous else 0
    rows, memory = block.data.cast("B") if size else memoryview(b""), _memory()

    def put(slot: int, value: Any) -> None:
        try:
            is_like = type(value) is kind and value.dtype is dtype and value.shape == shape
            is_dense = is_like and size and value.is_cpu and value.is_contiguous() and not value.is_neg()
            address = is_dense and value.data_ptr()
        except RuntimeError:
            # It is sparse or nested.
            is_like = address = False
        if address:
            start = slot * size
            rows[start : start + size] = memory[address : address + size]
        elif is_like:
            block[slot] = as_array(value)
        else:
            apart(slot, value)

    return put
