"""Sending the calls of a function of torchvision's another way, in a thread that is fetching.

The function's code is replaced, not the function. Programs import it by name and pickle it by name, so a wrapper put in
its place would be missed by some and would break others.
"""

import inspect
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from types import FunctionType
from typing import Any

import numpy as np
from torch.compiler import is_compiling

from stoker.core.values import Array

_THEIRS = ("torchvision.", "timm.", "torch.")
_LOCK = threading.Lock()


def fresh(shape: tuple[int, int, int], dtype: Any, planar: bool) -> Array:
    """An array shaped (channels, height, width). Unless it is `planar`, each pixel's channels lie together."""
    return np.empty(shape, dtype) if planar else np.empty((*shape[1:], shape[0]), dtype).transpose(2, 0, 1)


@dataclass
class Fusing:
    """What one thread's fetching has to offer, and what it has met."""

    #: Gives the memory for a tensor, which will refer to that very array.
    empty: Callable[[tuple[int, int, int], Any, bool], Array] = fresh
    tensors: int = 0
    #: A conversion, and the crop or resize of tensors that followed it.
    early: tuple[str, str] | None = None
    #: How many of torchvision's classes have been found unpatched during this batch.
    intact: int | None = None


class _Thread(threading.local):
    fusing: Fusing | None = None


THREAD = _Thread()


def function_at(module: str, path: str) -> Any:
    found: Any = sys.modules.get(module)
    for name in path.split("."):
        found = getattr(found, name, None)
    return found


def is_theirs(function: Any) -> bool:
    """Whether it is the library's own. A wrapper can borrow a function's names, but not its globals."""
    return type(function) is FunctionType and function.__globals__.get("__name__", "").startswith(_THEIRS)


def divert(module: str, path: str, instead: Callable[..., Any]) -> bool:
    """Have it call `instead(fusing, original, ...)` while its thread fuses. False if it is not there to divert."""
    function = function_at(module, path)
    if not is_theirs(function) or function.__closure__:
        return False
    with _LOCK:
        if "_stokers" not in (function.__kwdefaults__ or ()):
            _replace_code(function, instead)
    return True


def _replace_code(function: Any, instead: Callable[..., Any]) -> None:
    original = FunctionType(function.__code__, function.__globals__, function.__name__, function.__defaults__)
    original.__kwdefaults__ = function.__kwdefaults__

    def call(arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        if not is_compiling() and (fusing := THREAD.fusing) is not None:
            return instead(fusing, original, *arguments, **keywords)
        return original(*arguments, **keywords)

    function.__signature__, function.__wrapped__ = inspect.signature(function), original
    function.__kwdefaults__ = {"_stokers": call}
    function.__code__ = _diverted.__code__.replace(co_name=function.__name__)


def _diverted(*arguments: Any, _stokers: Any, **keywords: Any) -> Any:
    return _stokers(arguments, keywords)
