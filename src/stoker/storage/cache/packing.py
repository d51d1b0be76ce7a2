"""One sample as bytes, and back. Nothing is pickled.

A packed sample is the length of a JSON description (four bytes), that description, and then the
bytes of its arrays, each aligned so that it can be used where it lies.
"""

import json
import struct
from collections.abc import Mapping
from typing import Any

import numpy as np

from stoker.core.errors import DataError
from stoker.core.values import object_array

ALIGNMENT = 16

_LENGTH = struct.Struct("<I")
_DECODE = json.JSONDecoder().raw_decode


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

    head = json.dumps({name: describe(value, name) for name, value in sample.items()}, separators=(",", ":")).encode()
    head += b" " * (-(_LENGTH.size + len(head)) % ALIGNMENT)
    return b"".join([_LENGTH.pack(len(head)), head, *parts])


def unpack(packed: memoryview, wanted: frozenset[str] | None = None) -> dict[str, Any]:
    """A column that is an array is a view of `packed`. All other values are fresh."""
    start = _LENGTH.size + _LENGTH.unpack_from(packed)[0]
    body = packed[start:]
    columns, _ = _DECODE(str(packed[_LENGTH.size : start], "ascii"))
    return {name: _value(form, body, True) for name, form in columns.items() if wanted is None or name in wanted}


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
