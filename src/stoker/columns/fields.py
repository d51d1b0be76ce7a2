"""Reshaping a batch's dict into what the model takes."""

from collections.abc import Callable, Iterator, Mapping
from operator import itemgetter
from typing import Any

from stoker.core.values import Batch


def names_in(fields: Any) -> Iterator[str]:
    """The columns that a nesting of tuples, lists and dicts names."""
    if isinstance(fields, str):
        yield fields
    elif isinstance(fields, Mapping | tuple | list) and fields:
        for part in fields.values() if isinstance(fields, Mapping) else fields:
            yield from names_in(part)
    else:
        raise TypeError(f"fields takes column names, in tuples, lists or dicts that are not empty; got {fields!r}.")


def arranger(fields: Any) -> Callable[[Batch], Any]:
    """A function that puts each column in the place of its name.

    >>> arranger((("a", "b"), {"y": "c"}))({"a": 1, "b": 2, "c": 3})
    ((1, 2), {'y': 3})
    """
    if isinstance(fields, str):
        return itemgetter(fields)
    if isinstance(fields, Mapping):
        named = {key: arranger(part) for key, part in fields.items()}
        return lambda batch: {key: part(batch) for key, part in named.items()}
    if type(fields) is tuple and len(fields) > 1 and all(isinstance(part, str) for part in fields):
        return itemgetter(*fields)
    parts = [arranger(part) for part in fields]
    build = getattr(fields, "_make", type(fields))
    return lambda batch: build([part(batch) for part in parts])
