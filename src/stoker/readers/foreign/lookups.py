"""Datasets whose items are only looked up, as by `return self.x[row], self.y[row]`, and so can be read by column.

A `__getitem__` is known for one by its instructions, which have no way to call, compute, branch or write. It is then
called on stand-ins, which show what it looks up and refuse whatever could run other code, such as a property.
"""

import dis
import sys
from functools import lru_cache
from types import CellType, CodeType, FunctionType
from typing import Any

import numpy as np

from stoker.core.values import Array, Indices, as_array
from stoker.readers.foreign.introspection import is_dense_tensor

# Beginnings of names, since each version of Python adds variants. One that is unknown only costs speed.
_HARMLESS = (
    *("RESUME", "NOP", "COPY_FREE_VARS", "RETURN_VALUE", "STORE_FAST", "BINARY_SUBSCR"),
    *("LOAD_FAST", "LOAD_CONST", "LOAD_ATTR", "LOAD_GLOBAL", "LOAD_DEREF", "LOAD_SMALL_INT"),
    *("BUILD_TUPLE", "BUILD_MAP", "BUILD_CONST_KEY_MAP"),
)
_ROW = object()

Column = Array | list[Any]


class _Cell:
    """Stands for one row of a column. Nothing can be looked up in it."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __getattribute__(self, name: str) -> Any:
        raise LookupError(name)


class _Held:
    """Stands for something that the dataset holds."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __getattribute__(self, name: str) -> "_Held":
        value = _inside(self)
        kind: Any = type(value)
        # `hasattr` would miss a descriptor that fails when it is asked without an instance.
        if kind.__getattribute__ is not object.__getattribute__ or any(name in vars(base) for base in kind.__mro__):
            raise LookupError(name)
        return _Held(vars(value)[name])

    def __getitem__(self, key: Any) -> "_Held | _Cell":
        value = _inside(self)
        if key is _ROW:
            return _Cell(_column(value))
        if type(value) not in (dict, tuple, list) or type(key) not in (str, int):
            raise LookupError
        return _Held(value[key])


def looked_up(obj: Any, rows: Indices) -> tuple[Any, Indices]:
    """The tuple or dict of whole columns that items are rows of, or None; and these rows' places in the columns."""
    inner, subsets = obj, []
    while _is_torchs(inner, "Subset"):
        subsets.append(inner.indices)
        inner = inner.dataset
    try:
        columns = tuple(map(_column, inner.tensors)) if _is_torchs(inner, "TensorDataset") else _traced(inner)
        for chosen in subsets if columns else ():
            is_array = isinstance(chosen, np.ndarray) or is_dense_tensor(chosen)
            rows = as_array(chosen)[rows] if is_array else np.array([chosen[row] for row in rows.tolist()])
    except (AttributeError, LookupError, RuntimeError, TypeError, ValueError):
        return None, rows
    return columns if rows.dtype.kind == "i" and rows.ndim == 1 else None, rows


def _is_torchs(obj: Any, name: str) -> bool:
    """Whether it is of this very class, and the program has not replaced the class's `__getitem__`."""
    data = sys.modules.get("torch.utils.data.dataset")
    if data is None or type(obj) is not getattr(data, name):
        return False
    return getattr(type(obj).__getitem__, "__globals__", None) is vars(data)


def _traced(obj: Any) -> tuple[Column, ...] | dict[Any, Column] | None:
    function = type(obj).__getitem__
    if type(function) is not FunctionType or (names := _globals_if_harmless(function.__code__)) is None:
        return None
    variables = {name: _Held(function.__globals__[name]) for name in names}
    closure = tuple(CellType(_Held(cell.cell_contents)) for cell in function.__closure__ or ())
    item = FunctionType(function.__code__, variables, closure=closure)(_Held(obj), _ROW)
    # A list's cells may be tuples or dicts, which are items of several parts.
    item = (item,) if type(item) is _Cell and type(_inside(item)) is not list else item
    parts = item.values() if type(item) is dict else item
    if type(item) not in (dict, tuple) or any(type(part) is not _Cell for part in parts):
        return None
    columns = tuple(map(_inside, parts))
    return dict(zip(item, columns, strict=True)) if type(item) is dict else columns


@lru_cache(maxsize=64)
def _globals_if_harmless(code: CodeType) -> list[str] | None:
    steps = list(dis.get_instructions(code))
    others = {(step.opname, step.argrepr) for step in steps if not step.opname.startswith(_HARMLESS)}
    if others - {("BINARY_OP", "[]")}:
        return None
    return [step.argval for step in steps if step.opname == "LOAD_GLOBAL"]


def _inside(standin: _Held | _Cell) -> Any:
    return object.__getattribute__(standin, "value")


def _column(values: Any) -> Column:
    if type(values) is list:
        return values
    if type(values) in (np.ndarray, np.memmap) or is_dense_tensor(values):
        array = as_array(values)
        if array.ndim and array.dtype.kind in "biufc":
            return array
    raise LookupError
