"""Noticing a dataset whose `__getitem__` changes the values that it stores."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from stoker.core.errors import Refusal
from stoker.core.values import Array
from stoker.integrations.generators.users_code import has_drawn
from stoker.readers.foreign.introspection import is_dense_tensor, stored_item

_DEPTH = 3
_MOST_PARTS = 64
# A random change, such as a flip, does not come with every read.
_OTHER_DRAWS = 8

#: An attribute's name, and the keys that lead from it to an array.
Path = tuple[Any, ...]


def first_item(obj: Any, probing: Callable[[Callable[[], Any], int], Any]) -> Any:
    """Item 0, unless reading it changes what later reads give. `probing(read, n)` reads with the n-th random draws.

    What is stored must be the same after each read with the same draws. So a cache that fills is harmless, and so is
    keeping the latest result.
    """
    owner, row = stored_item(obj, 0)
    # Zeros are room for something that is yet to be written.
    before = {path: values.tobytes() for path, values in _stored(owner, row) if values.any()}

    def read() -> tuple[Any, dict[Path, bytes], bool]:
        return obj[0], {path: values.tobytes() for path, values in _stored(owner, row) if path in before}, has_drawn()

    item, settled, drew = probing(read, 0)
    for other in range(_OTHER_DRAWS + 1 if settled != before or (before and drew) else 0):
        # The first round has no other read, which would undo a swap of channels.
        if other:
            probing(read, other)
        for path, now in probing(read, 0)[1].items():
            if now != settled.get(path, now):
                raise Refusal(
                    f"each read of an item changes the values in {type(owner).__name__}.{path[0]}, so the changes "
                    "would add up from epoch to epoch. In __getitem__, take a .copy() or .clone() of an array, "
                    "list or dict before you change it in place."
                )
    return item


def _stored(owner: Any, row: int) -> Iterator[tuple[Path, Array]]:
    for name, held in list(getattr(owner, "__dict__", {}).items()):
        for key, column in [(None, held), *_parts(held)]:
            if _has_rows(column, len(owner)):
                yield from _arrays(column[row], (name, key), _DEPTH)


def _has_rows(held: Any, rows: int) -> bool:
    if type(held) in (list, tuple):
        return len(held) == rows
    return (isinstance(held, np.ndarray) or is_dense_tensor(held)) and held.ndim > 0 and len(held) == rows


def _parts(value: Any) -> list[tuple[Any, Any]]:
    if not isinstance(value, dict | list | tuple) or len(value) > _MOST_PARTS:
        return []
    return list(value.items() if isinstance(value, dict) else enumerate(value))


def _arrays(value: Any, path: Path, depth: int) -> Iterator[tuple[Path, Array]]:
    """Single numbers are left out, since a dataset may count its reads."""
    if is_dense_tensor(value):
        try:
            value = value.numpy()
        except (TypeError, RuntimeError):
            return
    elif type(value) is list and len(value) > 1 and all(type(part) in (int, float) for part in value):
        value = np.array(value)
    if isinstance(value, np.ndarray):
        if value.ndim and value.dtype.kind in "biufc" and value.flags.writeable:
            yield path, value
    elif depth:
        for key, part in _parts(value):
            yield from _arrays(part, (*path, key), depth - 1)
