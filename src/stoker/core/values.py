"""A column's values: one array with a row a sample, or a list where they do not stack."""

import numbers
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stoker.core.conversion import converted
from stoker.core.errors import Refusal
from stoker.core.nested import UNCHANGING, is_graph, map_leaves, tensor_type

Array = NDArray[Any]
Indices = NDArray[np.int64]
Batch = dict[str, Any]

_NUMBERS = (numbers.Number, np.number, np.bool_, np.datetime64, np.timedelta64)
_PLAIN_NUMBERS = (int, float, np.number, np.bool_)
#: float64 holds every whole number up to this one.
EXACT_IN_FLOATS = 1 << 53


def stacked(values: list[Any], what: str = "a column") -> Array | list[Any]:
    """One array, if the values are numbers or arrays of one shape; otherwise the list itself.

    >>> stacked([1, 2]), stacked(["a", "b"])
    (array([1, 2]), ['a', 'b'])
    """
    kinds = set(map(type, values))
    if len(kinds) == 1 and (kind := type(values[0])) in UNCHANGING:
        # Only Python's integers may not fit their type.
        with suppress(OverflowError):
            return np.fromiter(values, kind, len(values)) if issubclass(kind, _PLAIN_NUMBERS) else values
    if not (values and all(issubclass(kind, np.ndarray) for kind in kinds)):
        return _exact_array(values, what) if all(issubclass(kind, _NUMBERS) for kind in kinds) else values
    if len({value.shape for value in values}) > 1:
        return values
    dtype, *others = {value.dtype for value in values}
    # `np.stack` runs Python for each array.
    is_plain = not others and kinds == {np.ndarray} and dtype.kind in "biufc" and dtype.isnative
    return np.array(values, dtype) if is_plain else np.stack(in_one_type(values, what))


def stacked_pictures(values: list[Any]) -> Array | list[Any]:
    """`stacked`, for what may be pictures. Steps scale pixels by their type, so uint8 must not take another's."""
    column = stacked(values)
    promoted = isinstance(column, np.ndarray) and column.ndim > 2 and column.dtype != np.uint8
    return values if promoted and np.dtype(np.uint8) in {value.dtype for value in values} else column


def shared_type(dtypes: Iterable[Any], what: str) -> np.dtype[Any]:
    """The type that NumPy gives a mix of these. It would take numbers for durations."""
    found = sorted(set(map(np.dtype, dtypes)), key=str)
    kinds = {dtype.kind for dtype in found}
    if len(kinds) > 1 and not kinds.isdisjoint("mM"):
        raise Refusal(f"{what} mixes {found[0]} and {found[-1]}. Convert them to one type first.")
    return np.result_type(*found)


def in_one_type(arrays: list[Array], what: str) -> list[Array]:
    """The arrays in the type that they share, which has to hold every value. Empty ones have no say in it."""
    dtypes = {array.dtype for array in arrays if array.size}
    if len(dtypes) < 2 or any(dtype.kind not in "biufcmM" for dtype in dtypes):
        return arrays
    dtype = shared_type(dtypes, what)
    return [widened(array, dtype, what) for array in arrays]


def widened(array: Array, dtype: Any, what: str) -> Array:
    """An array in the type that it shares with others."""
    try:
        return converted(array, dtype, what)
    except Refusal as error:
        raise Refusal(
            f"{error} Its other values need that type, or are missing. Keep them apart, fill them in, or use text."
        ) from None


def _exact_array(values: Sequence[Any], what: str = "a column") -> Array:
    """`np.array`, except that it would round large integers, overflow dates and show what a mask hides."""
    array = np.array(values)
    if array.ndim > 1 and _holds_masks(values, array.ndim):
        return _exact_array([as_array(value, what) for value in values], what)
    if array.dtype.kind in "mM":
        in_one_type([np.asarray(value) for value in values], what)
    elif _may_be_rounded(array):
        leaves = np.array(values, object).ravel().tolist()
        if all(isinstance(leaf, int | np.integer) for leaf in leaves):
            whole = list(map(int, leaves))
            dtype = np.int64 if max(whole) < 1 << 63 else np.uint64 if min(whole) >= 0 else object
            return np.array(whole, dtype).reshape(array.shape)
        _check_unrounded(leaves, what)
    elif array.dtype == np.float64 and array.ndim == 1 and values and isinstance(values[0], int | np.integer):
        # Signed and unsigned 64-bit integers make floats, however small they are.
        return array.astype(np.int64) if all(isinstance(value, int | np.integer) for value in values) else array
    return array


def _holds_masks(values: Sequence[Any], axes: int) -> bool:
    if any(type(value) not in (list, np.ndarray) and np.ma.is_masked(value) for value in values):
        return True
    return axes > 2 and any(isinstance(value, list | tuple) and _holds_masks(value, axes - 1) for value in values)


def _may_be_rounded(array: Array) -> bool:
    return array.dtype == np.float64 and bool(np.count_nonzero(np.abs(array) >= EXACT_IN_FLOATS))


def _check_unrounded(leaves: Iterable[Any], what: str) -> None:
    for leaf in leaves:
        if isinstance(leaf, int | np.integer):
            widened(np.asarray(leaf), np.float64, what)


def is_missing(value: Any) -> bool:
    """Whether this is None, NaN, NaT, pandas' NA or NumPy's masked value."""
    if isinstance(value, float | np.floating | np.datetime64 | np.timedelta64):
        return bool(value != value)
    return value is None or type(value).__name__ in ("NAType", "NaTType", "MaskedConstant")


def is_tensor(value: Any) -> bool:
    """Whether this is a framework's tensor, found without importing one."""
    return not isinstance(value, np.ndarray) and hasattr(value, "__dlpack__") and hasattr(value, "shape")


def as_array(value: Any, what: str = "a column") -> Array:
    """NumPy's view of an array, tensor, picture, series or list. Masked floats are NaN."""
    if type(value) is np.ndarray:
        return value
    if isinstance(value, np.ndarray):
        return _unmasked(value, what) if np.ma.is_masked(value) else np.asarray(value)
    if isinstance(value, list | tuple):
        return _exact_array(value, what)
    if type(value) is tensor_type() and value.is_cpu and not value.requires_grad:
        return value.numpy()
    array = np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)
    if hasattr(value, "to_numpy") and _may_be_rounded(array):
        # Data frames make floats of whole numbers that have gaps, or floats beside them.
        for series in [value[name] for name in value.columns] if hasattr(value, "columns") else [value]:
            cells = series.to_pylist() if hasattr(series, "to_pylist") else list(series)
            _check_unrounded(np.array(cells, object).ravel().tolist(), what)
    return array


def _unmasked(values: Any, what: str) -> Array:
    if values.dtype.kind not in "fcmM":
        raise Refusal(
            f"{what} has masked values, which {values.dtype} cannot show. "
            "Use its filled() method, or astype(float) to make them NaN."
        )
    return np.asarray(values.filled(np.array("NaT" if values.dtype.kind in "mM" else np.nan, values.dtype)))


def adopted(value: Any) -> Any:
    """A private NumPy copy of what the user's code gave, since that code may reuse its buffer.

    Arrays, tensors, Pillow pictures and lists of numbers become arrays, and so do the first three inside tuples,
    dicts and dataclasses. Masked floats become NaN, and pandas' NA and NaT None. Anything else stays as it is.
    """
    if isinstance(value, list) and not (value and isinstance(value[0], str | dict)):
        try:
            array = _exact_array(value)
        except (ValueError, TypeError, KeyError):
            return _copied(value)
        return array if array.dtype.kind in "biufc" else _copied(value)
    return _copied(value)


def _copied(value: Any) -> Any:
    """The commonest types are told apart first, since this runs for each value of each sample."""
    kind = type(value)
    if kind is np.ndarray and value.dtype.isnative:
        return value.copy("K")
    if kind is dict:
        return {key: part if type(part) in UNCHANGING else _copied(part) for key, part in value.items()}
    if kind is list or kind is tuple:
        return kind([part if type(part) in UNCHANGING else _copied(part) for part in value])
    if kind is tensor_type():
        return (value.numpy() if value.is_cpu and not value.requires_grad else as_array(value)).copy("K")
    return map_leaves(_copied_leaf, value)


def _copied_leaf(value: Any) -> Any:
    if isinstance(value, str | int | float | np.generic) or is_graph(value):
        return value
    # A picture would copy its pixels to answer for itself.
    if hasattr(type(value), "__array_interface__") or hasattr(value, "__array_interface__") or is_tensor(value):
        array = as_array(value)
        if value is not array and is_missing(value):
            return np.nan
        return array.astype(array.dtype.newbyteorder("=")) if array.dtype.kind in "biufc" else array.copy()
    return None if is_missing(value) else value


@dataclass(frozen=True, eq=False)
class Ragged:
    """Arrays that differ in their first axis, kept end to end.

    >>> Ragged.of([[1, 2], [], [3]])[0]
    array([1, 2])
    """

    values: Array
    offsets: Indices

    @classmethod
    def of(cls, rows: Sequence[Any]) -> "Ragged":
        filled = [as_array(row) for row in rows if len(row)]
        offsets = np.cumsum([0, *map(len, rows)], dtype=np.int64)
        return cls(np.concatenate(filled) if filled else np.empty(0), offsets)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int) -> Array:
        return self.values[self.offsets[row] : self.offsets[row + 1]].copy()

    def __iter__(self) -> Iterator[Array]:
        return (self[row] for row in range(len(self)))


def whole_column(values: Any) -> Array:
    """A column as one array: of numbers if they stack, of text, or else of objects."""
    column = values if isinstance(values, np.ndarray) else stacked(list(values))
    if isinstance(column, np.ndarray):
        return column
    return np.array(column, np.dtypes.StringDType()) if all(type(v) is str for v in column) else object_array(column)


def evenly_spread(length: int, most: int) -> Indices:
    """Up to `most` of so many rows, from the first to the last.

    >>> evenly_spread(10, 4), evenly_spread(2, 4)
    (array([0, 3, 6, 9]), array([0, 1]))
    """
    return np.linspace(0, length - 1, min(length, most)).astype(np.int64)


def object_array(values: Sequence[Any]) -> Array:
    """A one-dimensional array of the values as they are."""
    return np.fromiter(values, object, len(values))


def common_shape(shapes: Iterable[Sequence[int | None]]) -> tuple[int | None, ...]:
    """The size of each axis on which all the shapes agree, and None for the others.

    >>> common_shape([(2, 5, 3), (2, 7, 3)])
    (2, None, 3)
    """
    return tuple(sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*shapes, strict=True))


@lru_cache(maxsize=256)
def counting(start: int, stop: int) -> Indices:
    """`np.arange` for a batch's slots, only to be read. That would drop the GIL, however few the numbers are."""
    slots = np.arange(start, stop)
    slots.flags.writeable = False
    return slots


def picked(values: Array, slots: Indices) -> Array:
    """`values[slots]`, only to be read. It costs nothing if `counting` gave them all."""
    return values if slots is counting(0, len(values)) else values[slots]
