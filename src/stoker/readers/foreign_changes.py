"""Noticing a dataset whose `__getitem__` changes the arrays that it stores."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from stoker.core.errors import Refusal
from stoker.core.values import Array
from stoker.readers.foreign_facts import stored_item

_DEPTH = 3
_MOST_PARTS = 64
# A random change, such as a flip, does not come with every read.
_FURTHER_READS = 8


@contextmanager
def refusing_changes(obj: Any) -> Iterator[None]:
    """Around a read of item 0. A change that comes only once, as when a cache fills, is harmless."""
    owner, row = stored_item(obj, 0)
    watched = [
        (name, values, values.tobytes())
        for name, held in getattr(owner, "__dict__", {}).items()
        if _has_rows(held, len(owner))
        for values in _arrays(held[row], _DEPTH)
        # Zeros are room for something that is yet to be written.
        if values.any()
    ]
    yield
    changed = [(name, values, now) for name, values, before in watched if (now := values.tobytes()) != before]
    for _ in range(_FURTHER_READS if changed else 0):
        obj[0]
        for name in (name for name, values, before in changed if values.tobytes() != before):
            raise Refusal(
                f"each read of an item changes the values in {type(owner).__name__}.{name}, so the changes would add "
                "up from epoch to epoch. In __getitem__, take a .copy() or .clone() before you change it in place."
            )


def _is_tensor(value: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and type(value) is torch.Tensor and value.is_cpu and value.layout == torch.strided


def _has_rows(held: Any, rows: int) -> bool:
    if type(held) in (list, tuple):
        return len(held) == rows
    return (isinstance(held, np.ndarray) or _is_tensor(held)) and held.ndim > 0 and len(held) == rows


def _arrays(value: Any, depth: int) -> Iterator[Array]:
    """Views, which show any later change. Single numbers are left out, since a dataset may count its reads."""
    if _is_tensor(value):
        try:
            value = value.numpy()
        except (TypeError, RuntimeError):
            return
    if isinstance(value, np.ndarray):
        if value.ndim and value.dtype.kind in "biufc" and value.flags.writeable:
            yield value
    elif depth and isinstance(value, dict | list | tuple) and len(value) <= _MOST_PARTS:
        for part in value.values() if isinstance(value, dict) else value:
            yield from _arrays(part, depth - 1)
