"""Having one of Pillow's functions try a shortcut first. Where that returns None, the function runs as before.

Subclasses would not do, since programs ask whether `type(image) is Image.Image`.
"""

from collections.abc import Callable
from typing import Any

from stoker.integrations.patching import replace_code
from stoker.integrations.pillow.scope import THREAD

Shortcut = Callable[..., Any]


def hook_if_lazy(method: Any, shortcut: Shortcut) -> None:
    """Try it on pictures that have a `_lazy`."""
    # `load` is called several times for each picture, and passing on no arguments is quicker.
    replace_code(method, _load_if_lazy if getattr(method, "__name__", "") == "load" else _if_lazy, shortcut)


def hook_in_scope(function: Any, shortcut: Shortcut) -> None:
    """Try it on threads that are inside `lazily()`."""
    replace_code(function, _in_scope, shortcut, THREAD)


# These run with the globals of the function that they stand in.
def _load_if_lazy(picture: Any, /, *, _stokers: Any) -> Any:
    return (picture._lazy and _stokers[1](picture)) or _stokers[0](picture)


def _if_lazy(picture: Any, /, *args: Any, _stokers: Any, **kwargs: Any) -> Any:
    return (picture._lazy and _stokers[1](picture, *args, **kwargs)) or _stokers[0](picture, *args, **kwargs)


def _in_scope(*args: Any, _stokers: Any, **kwargs: Any) -> Any:
    original, shortcut, thread = _stokers
    return (args and thread.scope and shortcut(*args, **kwargs)) or original(*args, **kwargs)
