"""Hashing arguments and columns in full, so that a cache is never served for other ones."""

import dataclasses
import enum
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from stoker.core.added_fields import used_fields
from stoker.core.digest import digest
from stoker.core.values import Array

# Well under the size at which `digest` starts to sample.
_BYTES_AT_ONCE = 16 << 20
_LITERALS = (str, bytes, int, float, complex, type(None), range, np.generic, np.dtype)


class _Opaque(Exception):
    """The value holds code, or an object whose state cannot be seen."""


def stamp_of(value: object, trusting: bool = False) -> str | None:
    """A hash of plain values, arrays and stoker's own dataclasses, however nested.

    Anything else makes it None, or with `trusting` counts by its name alone.
    """
    try:
        return digest(_spelt(value, trusting))
    except _Opaque:
        return None


def _spelt(value: Any, trusting: bool) -> object:
    if isinstance(value, enum.Enum):
        return type(value).__name__, value.name
    if isinstance(value, _LITERALS):
        return value
    if isinstance(value, np.ndarray):
        return str(value.dtype), value.shape, _content(value, trusting)
    if isinstance(value, list | tuple):
        return [_spelt(item, trusting) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(ascii(_spelt(item, trusting)) for item in value)
    if isinstance(value, Mapping):
        return "mapping", _spelt(list(value.items()), trusting)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, type) and (issubclass(value, np.generic) or value in (bool, int, float, str, bytes)):
        return "type", value.__name__
    if dataclasses.is_dataclass(value) and type(value).__module__.startswith("stoker."):
        fields = {field.name: getattr(value, field.name, None) for field in used_fields(value)}
        return type(value).__qualname__, _spelt(fields, trusting)
    if trusting:
        return getattr(value, "__qualname__", type(value).__qualname__)
    raise _Opaque


def _content(array: Array, trusting: bool) -> object:
    if array.dtype == object:
        return digest(_spelt(array.ravel().tolist(), trusting))
    if array.nbytes <= _BYTES_AT_ONCE or array.size == 1:
        return digest(array)
    if len(array) == 1:
        return _content(array[0], trusting)
    rows = max(1, _BYTES_AT_ONCE // (array.nbytes // len(array)))
    return [_content(array[start : start + rows], trusting) for start in range(0, len(array), rows)]
