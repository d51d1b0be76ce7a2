"""Having one of Pillow's functions try a shortcut first. Where that returns None, the function runs as before.

The function's code is replaced, not the function, which programs import and pickle by name. Subclasses would not do
either: programs ask whether `type(image) is Image.Image`.
"""

import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any

from stoker.integrations.pillow.scope import THREAD

Shortcut = Callable[..., Any]


def is_theirs(function: Any) -> bool:
    """Whether it is not the program's own version. A wrapper can borrow a function's names, but not its globals."""
    return getattr(function, "__globals__", {}).get("__name__", "").startswith(("PIL.", "torchvision."))


def hook_if_lazy(method: Any, shortcut: Shortcut) -> None:
    """Try it on pictures that have a `_lazy`."""
    # `load` is called several times for each picture, and passing on no arguments is quicker.
    _hook(method, shortcut, _load_if_lazy if getattr(method, "__name__", "") == "load" else _if_lazy)


def hook_in_scope(function: Any, shortcut: Shortcut) -> None:
    """Try it on threads that are inside `lazily()`."""
    _hook(function, shortcut, _in_scope)


def _hook(function: Any, shortcut: Shortcut, stub: Any) -> None:
    if not is_theirs(function) or function.__closure__ or function.__kwdefaults__:
        return
    original = FunctionType(function.__code__, function.__globals__, function.__name__, function.__defaults__)
    function.__signature__ = inspect.signature(function)
    original = vars(function).setdefault("__wrapped__", original)
    function.__kwdefaults__ = {"_stokers": (original, shortcut, THREAD)}
    function.__code__ = stub.__code__.replace(co_name=function.__name__)


# These run with the globals of the function that they stand in.
def _load_if_lazy(picture: Any, /, *, _stokers: Any) -> Any:
    return (picture._lazy and _stokers[1](picture)) or _stokers[0](picture)


def _if_lazy(picture: Any, /, *args: Any, _stokers: Any, **kwargs: Any) -> Any:
    return (picture._lazy and _stokers[1](picture, *args, **kwargs)) or _stokers[0](picture, *args, **kwargs)


def _in_scope(*args: Any, _stokers: Any, **kwargs: Any) -> Any:
    original, shortcut, thread = _stokers
    return (args and thread.scope and shortcut(*args, **kwargs)) or original(*args, **kwargs)
