"""Columns that are in memory, or mapped into it."""

import copy
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from operator import methodcaller
from typing import Any

import numpy as np

from stoker.columns.kinds import Kind, Plain
from stoker.columns.widening import check_widening, with_mixed_scales
from stoker.core.buffers import WORTH_REUSING
from stoker.core.digest import digest
from stoker.core.errors import DataError
from stoker.core.values import Array, Batch, Indices, Ragged, object_array
from stoker.core.work import allocate
from stoker.dataset.nodes.stamps import stamp_of
from stoker.dataset.sources.given_columns import category_order, check_aligned, packed
from stoker.dataset.sources.slices import slicer_of
from stoker.tables.table import Column, Lazy, Text

_CHEAP_ROW_BYTES = 4096
_MANY_ROWS = 10_000


class Arrays:
    """A source of cheap columns. Arrays are used where they lie; lists are packed into flat arrays."""

    def __init__(self, columns: Mapping[str, Any], kinds: Mapping[str, Kind] | None = None) -> None:
        if not columns:
            raise DataError("there are no columns. Name them, as in from_arrays(x=features, y=labels).")
        check_aligned(columns)
        made = {name: packed(name, values) for name, values in columns.items()}
        self._columns = {name: values for name, (values, _) in made.items()}
        self.category_orders: dict[str, tuple[tuple[Any, ...], ...]] = {
            name: (order,) for name, values in columns.items() if (order := category_order(values))
        }
        lengths = {name: len(values) for name, values in self._columns.items()}
        if len(set(lengths.values())) > 1:
            raise DataError(f"columns must have one row a sample, but their lengths differ: {lengths}.")
        self._length = max(lengths.values())
        self.schema = {name: (kinds or {}).get(name) or _kind(values) for name, values in self._columns.items()}
        for name, (_, dtypes) in made.items():
            if dtypes and check_widening(f"column {name!r}", dtypes, len(self.schema[name].shape or ())):
                self.schema[name] = with_mixed_scales(self.schema[name])
        self._takers = {name: taker(values) for name, values in self._columns.items()}
        arrays = [values for values in self._columns.values() if isinstance(values, np.ndarray | Ragged)]
        flat = [values.values if isinstance(values, Ragged) else values for values in arrays]
        mapped = any(isinstance(array.base, np.memmap) for array in flat)
        self.in_memory = not mapped and sum(array.nbytes for array in flat) <= _CHEAP_ROW_BYTES * self._length

    def __reduce__(self) -> tuple[Any, ...]:
        columns = {name: _flat(values) for name, values in self._columns.items()}
        return Arrays, (columns, self.schema), {"category_orders": self.category_orders}

    def __len__(self) -> int:
        return self._length

    def read(self, rows: Indices, names: Sequence[str]) -> Batch:
        takers, batch = self._takers, {}
        for name in names:
            batch[name] = takers[name](rows)
        return batch

    def stored(self, name: str) -> Array:
        values = self._in_numpy(name)
        return object_array(self._takers[name](np.arange(len(self)))) if isinstance(values, Ragged) else values

    def lists_at(self, name: str, rows: Indices) -> Array | None:
        """Some rows of `stored`, if the column is of packed lists, which that would unpack for every row."""
        return object_array(self._takers[name](rows)) if isinstance(self._columns.get(name), Ragged) else None

    def shapes(self, name: str) -> Indices | None:
        values = self._in_numpy(name)
        if isinstance(values, Ragged):
            shapes = np.tile(np.array(values.values.shape, np.int64), (len(self), 1))
            shapes[:, 0] = np.diff(values.offsets)
            return shapes
        if values.dtype != object or values.ndim > 1:
            return np.tile(np.array(values.shape[1:], np.int64), (len(self), 1))
        found = [
            v.shape if isinstance(v, np.ndarray) else (len(v),) if isinstance(v, list | tuple) else () for v in values
        ]
        return np.array(found, np.int64) if len(set(map(len, found))) == 1 else None

    def slicer(self, name: str) -> Any:
        return slicer_of(self._columns.get(name))

    def stamp(self, trusting: bool = False) -> str | None:
        return stamp_of((list(map(self._in_numpy, self.schema)), self.schema), trusting)

    def fingerprint(self) -> str:
        return digest(
            *(
                digest(name, values.values, values.offsets) if isinstance(values, Ragged) else digest(name, values)
                for name, values in ((name, self._in_numpy(name)) for name in sorted(self._columns))
            )
        )

    def _in_numpy(self, name: str) -> Array | Ragged:
        values = self._columns[name]
        return values.array if isinstance(values, Lazy) else values


def _flat(values: Column) -> Column:
    """NumPy pickles text a string at a time, so each worker process would get its own copy. Arrow's is shared."""
    if isinstance(values, np.ndarray) and values.dtype == np.dtypes.StringDType() and values.ndim == 1:
        import pyarrow

        return Text(pyarrow.array(values.tolist(), "large_string")) if len(values) >= _MANY_ROWS else values
    return values


def _kind(values: Column) -> Kind:
    if isinstance(values, Text):
        return Plain((), "str")
    if isinstance(values, Lazy):
        return Plain() if values.dtype == object else Plain((), values.dtype)
    if isinstance(values, Ragged):
        return Plain((None, *values.values.shape[1:]), values.values.dtype)
    return Plain() if values.dtype == object else _own(_plain(values.shape[1:], values.dtype))


_plain = lru_cache(maxsize=64)(Plain)


def _own(kind: Plain) -> Plain:
    """A copy, since a step is known to have written a column by its having another kind object.

    Making or copying a kind in the usual ways would be the largest cost of a wide table's column.
    """
    own = object.__new__(Plain)
    vars(own).update(vars(kind))
    return own


def taker(values: Column) -> Callable[[Indices], Any]:
    if isinstance(values, Lazy):
        return values.take
    if isinstance(values, Ragged):
        return partial(_runs, values, methodcaller("tolist" if values.values.dtype.kind in "UT" else "copy"))
    if values.dtype == object:
        return lambda rows: copy.deepcopy(values[rows].tolist())
    if values.dtype.kind in "UTS" and values.ndim == 1:
        # Indexing would copy each string once more.
        return lambda rows: list(map(values.item, rows.tolist()))
    if values.dtype.kind in "UTS":
        return lambda rows: values[rows].tolist()
    if not values.dtype.isnative:
        return lambda rows: values[rows].astype(values.dtype.newbyteorder("="), order="C")
    # `take` is the quickest, but first copies the whole of an array that is not contiguous. It also drops the
    # GIL, which is not worth it for one number a row.
    if values.ndim > 1 and values.flags.c_contiguous and values.flags.aligned:
        return partial(_gathered, values, WORTH_REUSING // max(1, values[:1].nbytes))
    return values.__getitem__


def _gathered(values: Array, many: int, rows: Indices) -> Array:
    if len(rows) < many:
        return values.take(rows, 0)
    # To check the rows itself, `take` would fill a second array first.
    if not -len(values) <= rows.min(initial=0) <= rows.max(initial=0) < len(values):
        return values[rows]
    return values.take(rows, 0, allocate((len(rows), *values.shape[1:]), values.dtype), "wrap")


def _runs(values: Ragged, own: Callable[[Array], Any], rows: Indices) -> list[Any]:
    flat, offsets = values.values, values.offsets
    return [
        own(flat[start:stop]) for start, stop in zip(offsets[rows].tolist(), offsets[rows + 1].tolist(), strict=True)
    ]
