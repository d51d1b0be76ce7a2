"""Reshaping a batch's dict into what the model takes."""

from collections.abc import Callable, Iterator, Mapping
from operator import itemgetter
from typing import Any

from stoker.core.values import Batch

#: The column that a loader makes for a `Form`.
FORMED = "(detection)"


class Form:
    """A field that the loader makes of several columns, as `Detection` is."""


def names_in(fields: Any) -> Iterator[str]:
    """The columns that a nesting of tuples, lists and dicts names."""
    return (FORMED if isinstance(field, Form) else field for field in _fields_in(fields))


def form_in(fields: Any) -> Any:
    """The `Form` among a loader's fields, or None."""
    forms = set() if fields is None else {field for field in _fields_in(fields) if isinstance(field, Form)}
    if len(forms) > 1:
        raise ValueError(f"fields takes only one Detection; got {fields!r}.")
    return next(iter(forms), None)


def _fields_in(fields: Any) -> Iterator[str | Form]:
    if isinstance(fields, str | Form):
        yield fields
    elif isinstance(fields, Mapping | tuple | list) and fields:
        for part in fields.values() if isinstance(fields, Mapping) else fields:
            yield from _fields_in(part)
    else:
        raise TypeError(f"fields takes column names, in tuples, lists or dicts that are not empty; got {fields!r}.")


def arranger(fields: Any) -> Callable[[Batch], Any]:
    """A function that puts each column in the place of its name.

    >>> arranger((("a", "b"), {"y": "c"}))({"a": 1, "b": 2, "c": 3})
    ((1, 2), {'y': 3})
    """
    if isinstance(fields, str | Form):
        return itemgetter(*names_in(fields))
    if isinstance(fields, Mapping):
        named = {key: arranger(part) for key, part in fields.items()}
        return lambda batch: {key: part(batch) for key, part in named.items()}
    if type(fields) is tuple and len(fields) > 1 and all(isinstance(part, str) for part in fields):
        return itemgetter(*fields)
    parts = [arranger(part) for part in fields]
    build = getattr(fields, "_make", type(fields))
    return lambda batch: build([part(batch) for part in parts])
