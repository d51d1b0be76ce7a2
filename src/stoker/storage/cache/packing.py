"""Samples as bytes, and back. Nothing is pickled.

A packed sample is the length of a JSON description (four bytes), that description, and then the
bytes of its arrays, each aligned so that it can be used where it lies.
"""

import json
import math
import struct
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from stoker.core import work
from stoker.core.errors import DataError
from stoker.core.values import Batch, object_array

ALIGNMENT = 16

_LENGTH = struct.Struct("<I")
_DECODE = json.JSONDecoder().raw_decode
_ENCODE = json.JSONEncoder(separators=(",", ":")).encode
# Larger arrays are better copied straight into the loader's memory.
_JOINED_BYTES = 8 << 10

Packed = bytes | memoryview


def pack(sample: Mapping[str, Any]) -> bytes:
    """
    >>> unpack(memoryview(pack({"x": np.arange(2), "words": ["a", None]})))
    {'x': array([0, 1]), 'words': ['a', None]}
    """
    parts: list[Any] = []
    size = 0

    def place(data: Any) -> int:
        nonlocal size
        start, padding = size, -len(data) % ALIGNMENT
        parts.extend((data, bytes(padding)))
        size += len(data) + padding
        return start

    def describe(value: Any, column: str) -> Any:
        if value is None or type(value) in (bool, int, float) or isinstance(value, str):
            return value
        if isinstance(value, bytes):
            return ["bytes", place(value), len(value)]
        if isinstance(value, np.ndarray) and value.dtype.kind in "OT":
            return ["objects", value.dtype.kind, value.shape, [describe(item, column) for item in value.ravel()]]
        if isinstance(value, np.ndarray | np.generic) and value.dtype.kind != "V":
            start = place(np.ascontiguousarray(value).reshape(-1).view(np.uint8))
            return ["array" if isinstance(value, np.ndarray) else "number", start, value.dtype.str, value.shape]
        if type(value) in (list, tuple):
            return [type(value).__name__, [describe(item, column) for item in value]]
        if type(value) is dict:
            return ["dict", [[describe(part, column) for part in pair] for pair in value.items()]]
        raise DataError(
            f"column {column!r} holds a {type(value).__name__}, which cannot be cached. A cache keeps arrays, numbers, "
            "text, bytes, and lists, tuples and dicts of those. Make such objects after cache(), or select the rest."
        )

    head = _ENCODE({name: describe(value, name) for name, value in sample.items()}).encode()
    head += b" " * (-(_LENGTH.size + len(head)) % ALIGNMENT)
    return b"".join([_LENGTH.pack(len(head)), head, *parts])


def pack_rows(batch: Batch, count: int) -> list[Packed]:
    """`pack` of each row. Those of arrays of numbers share their description, and are laid out together."""
    columns = batch.values()
    if not all(type(own) is np.ndarray and own.dtype.kind in "biufc" and own.dtype.isnative for own in columns):
        return [pack({name: column[at] for name, column in batch.items()}) for at in range(count)]
    first = pack({name: column[0] for name, column in batch.items()})
    table, start = work.allocate((count, len(first)), np.uint8), _LENGTH.size + _LENGTH.unpack_from(first)[0]
    table[:, :start] = np.frombuffer(first, np.uint8, start)
    for column in columns:
        size = column.nbytes // count
        table[:, start : start + size] = np.ascontiguousarray(column).reshape(-1).view(np.uint8).reshape(count, size)
        start += size
        table[:, start : start + -size % ALIGNMENT] = 0
        start += -size % ALIGNMENT
    view = table.reshape(-1).data
    return [view[at : at + len(first)] for at in range(0, len(view), len(first))]


def unpack_rows(rows: Sequence[memoryview], wanted: frozenset[str] | None, may_join: Callable[[str], bool]) -> Batch:
    """Each column as a list of what `unpack` gives; or, if it is small numbers of one form, as a fresh array."""
    length, skip = _LENGTH.unpack_from, _LENGTH.size
    starts = [skip + length(row)[0] for row in rows]
    heads = [row[skip:start].tobytes() for row, start in zip(rows, starts, strict=True)]
    distinct = dict.fromkeys(heads)
    described = dict(zip(distinct, _DECODE(f"[{b','.join(distinct).decode('ascii')}]")[0], strict=True))
    first = described[heads[0]]
    names = first.keys() if wanted is None else first.keys() & wanted
    if any((own.keys() if wanted is None else own.keys() & wanted) != names for own in described.values()):
        raise DataError("every sample must have the same columns, but the cached ones differ.")
    batch: Batch = {}
    for name in filter(names.__contains__, first):
        form = first[name]
        is_array = type(form) is list and form[0] in ("array", "number") and np.dtype(form[2]).kind in "biufc"
        size = math.prod(form[3]) * np.dtype(form[2]).itemsize if is_array else 0
        if 0 < size <= _JOINED_BYTES and may_join(name) and all(own[name] == form for own in described.values()):
            low, high = form[1], form[1] + size
            joined = bytearray().join([row[at + low : at + high] for row, at in zip(rows, starts, strict=True)])
            batch[name] = np.frombuffer(joined, form[2]).reshape(len(rows), *form[3])
        else:
            each = zip(rows, starts, heads, strict=True)
            batch[name] = [_value(described[head][name], row[start:], True) for row, start, head in each]
    return batch


def unpack(packed: memoryview) -> dict[str, Any]:
    """A column that is an array is a view of `packed`. All other values are fresh."""
    start = _LENGTH.size + _LENGTH.unpack_from(packed)[0]
    body = packed[start:]
    columns, _ = _DECODE(str(packed[_LENGTH.size : start], "ascii"))
    return {name: _value(form, body, True) for name, form in columns.items()}


def _value(form: Any, body: memoryview, as_view: bool = False) -> Any:
    if type(form) is not list:
        return form
    kind = form[0]
    if kind in ("array", "number"):
        array = np.ndarray(form[3], form[2], body, form[1])
        if array.dtype.hasobject:
            raise ValueError("the bytes of a cache were to be taken for pointers")
        return array[()] if kind == "number" else array if as_view else array.copy()
    if kind == "bytes":
        return bytes(body[form[1] : form[1] + form[2]])
    if kind == "dict":
        return {_value(key, body): _value(item, body) for key, item in form[1]}
    items = [_value(item, body) for item in form[-1]]
    if kind == "objects":
        return object_array(items).astype(form[1]).reshape(form[2])
    return tuple(items) if kind == "tuple" else items
