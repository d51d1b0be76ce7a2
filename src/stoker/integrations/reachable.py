"""Finding what the user's code can reach: its attributes, closures and defaults, and the globals that it names."""

import sys
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from types import BuiltinMethodType, CellType, CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from stoker.core.nested import UNCHANGING, tensor_type
from stoker.integrations.libraries import is_library

_MOST_PLACES = 20_000
_FIRST_ITEMS = 64
# Their classes have thousands of members, and nothing of the user's is among them.
_LARGE_LIBRARIES = ("albumentations.", "numpy.", "pandas.", "PIL.", "pyarrow.", "pydantic.", "torch.", "torchvision.")
_ATTRIBUTES: dict[type, tuple[str, ...]] = {
    CellType: ("cell_contents",),
    MethodType: ("__self__", "__func__"),
    BuiltinMethodType: ("__self__",),
    partial: ("func", "args", "keywords"),
    property: ("fget",),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
}


class Place(NamedTuple):
    """Where a value is kept: under a key of a dict or list, or else in an attribute."""

    holder: Any
    name: Any
    value: Any

    def put(self, value: Any) -> None:
        """Replace the value, unless it is read-only."""
        with suppress(AttributeError, TypeError):
            if issubclass(type(self.holder), dict | list):
                self.holder[self.name] = value
            else:
                setattr(self.holder, self.name, value)


def reachable(code: Any) -> Iterator[Place]:
    """The nearest places first, up to a limit. Libraries' functions are not followed."""
    waiting: deque[Iterable[Place]] = deque([[Place(None, "", code)]])
    # The far ends of long lists, which are mostly data, wait until all else is done.
    later: deque[Iterable[Place]] = deque()
    seen: dict[int, Any] = {}
    left, atoms = _MOST_PLACES, {*UNCHANGING, np.ndarray, tensor_type()}
    while left and (waiting or later):
        for place in islice((waiting or later).popleft(), left):
            left -= 1
            yield place
            value = place.value
            if type(value) in atoms or id(value) in seen or _is_library_global(place):
                continue
            seen[id(value)] = value
            waiting.append(_parts(value))
            if issubclass(type(value), dict | list | tuple):
                items = _items(value, _FIRST_ITEMS)
                waiting.append(items)
                last = type(items[-1].value if len(items) == _FIRST_ITEMS else None)
                if last not in atoms and last.__module__ not in ("builtins", "numpy"):
                    later.append(_items(value, _MOST_PLACES)[_FIRST_ITEMS:])


def is_library_module(module: str | None) -> bool:
    """Whether the module of this name is Python's, stoker's or an installed package's."""
    file = getattr(sys.modules.get(module or ""), "__file__", None) or ""
    return _is_closed(module) or is_library(file)


def _is_closed(module: str | None) -> bool:
    package = str(module).partition(".")[0]
    return package == "stoker" or package in sys.stdlib_module_names


def _is_library_global(place: Place) -> bool:
    return type(place.holder) is dict and "__spec__" in place.holder and is_library_module(place.holder.get("__name__"))


def _items(value: Any, most: int) -> list[Place]:
    # The copies are made in one step, since another thread may be adding to the container.
    if issubclass(type(value), dict):
        return [Place(value, key, part) for key, part in list(islice(dict.items(value), most))]
    parts = (list if issubclass(type(value), list) else tuple).__getitem__(value, slice(most))
    return [Place(value, at, part) for at, part in enumerate(parts)]


def _parts(value: Any) -> Iterator[Place]:
    kind = type(value)
    if kind is FunctionType:
        yield from _attributes(value, ("__closure__", "__defaults__", "__kwdefaults__", "__wrapped__"))
        if not _is_closed(value.__module__):
            yield from _named(value.__globals__, _names(value.__code__), set())
    elif kind in _ATTRIBUTES:
        yield from _attributes(value, _ATTRIBUTES[kind])
    elif issubclass(kind, type):
        for base in value.__mro__:
            if not _is_closed(base.__module__) and not f"{base.__module__}.".startswith(_LARGE_LIBRARIES):
                yield from (Place(base, name, part) for name, part in list(vars(base).items()))
    elif not issubclass(kind, ModuleType) and not str(kind.__module__).startswith(("stoker.", "logging", "tempfile")):
        with suppress(AttributeError):
            yield from _items(object.__getattribute__(value, "__dict__"), _MOST_PLACES)
        if kind.__module__ != "builtins":
            if slots := getattr(kind, "__slots__", ()):
                yield from _attributes(value, [s for s in slots if type(getattr(kind, s, 0)) is MemberDescriptorType])
            yield Place(None, "", kind)


def _attributes(value: Any, names: Iterable[str]) -> Iterator[Place]:
    for name in names:
        with suppress(AttributeError, ValueError):
            if (part := getattr(value, name)) is not None:
                yield Place(value, name, part)


def _named(variables: dict[str, Any], names: list[str], modules: set[str]) -> Iterator[Place]:
    for name in names:
        if name in variables:
            value = variables[name]
            if type(value) is not ModuleType:
                yield Place(variables, name, value)
            elif value.__name__ not in modules and not is_library_module(value.__name__):
                yield from _named(vars(value), names, {*modules, value.__name__})


def _names(code: CodeType) -> list[str]:
    inner = (name for part in code.co_consts if type(part) is CodeType for name in _names(part))
    return list(dict.fromkeys((*code.co_names, *inner)))
