"""Running the user's function on some of a sample's columns, and seeing which others it asks for."""

import inspect
from collections.abc import Callable, Mapping
from types import CodeType, FunctionType
from typing import Any, NoReturn


class Unread(BaseException):
    """The columns in `args` are needed, or all if there are none. The user's `except Exception` does not hide it."""


class _Partial(dict[str, Any]):
    """A sample that lacks columns, and never passes for one that has none of that name."""

    def __missing__(self, name: str) -> NoReturn:
        raise Unread(name)

    def get(self, name: str, default: Any = None) -> Any:
        return self[name]

    def __contains__(self, name: Any) -> bool:
        return self[name] is self[name]


class Watched:
    """`fn`, for samples that may lack columns. Of its result, only the column `name` is kept."""

    def __init__(self, fn: Callable[..., Any], name: str) -> None:
        self._fn, self._name = fn, name
        #: It has made other columns too, and not only handed them on.
        self.does_more = False

    def __call__(self, sample: dict[str, Any], *rng: Any) -> Any:
        result = self._fn(_Partial(sample), *rng)
        if not isinstance(result, Mapping):
            return result
        self.does_more = any(key != self._name and result[key] is not sample.get(key, self) for key in result)
        return {key: result[key] for key in result if key == self._name}


def may_name(fn: Any, name: str) -> bool:
    """Whether a function may spell this column's name: in its code, its variables, or its module's functions that
    it calls. Of any other callable, that cannot be seen.

    >>> may_name(lambda sample: {"image": sample["image"] / 255}, "label")
    False
    """
    if not isinstance(fn, FunctionType):
        return True
    waiting: list[Any] = [fn]
    seen = set()
    while waiting:
        part = waiting.pop()
        if isinstance(part, str) and part == name:
            return True
        if isinstance(part, tuple | frozenset):
            waiting += part
        elif isinstance(part, CodeType):
            waiting += part.co_consts
        elif isinstance(part, FunctionType) and part.__module__ == fn.__module__ and part not in seen:
            seen.add(part)
            variables = inspect.getclosurevars(part)
            waiting += [part.__code__, part.__defaults__, *variables.nonlocals.values(), *variables.globals.values()]
    return False
