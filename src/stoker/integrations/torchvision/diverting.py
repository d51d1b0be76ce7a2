"""Sending the calls of a function of torchvision's another way, in a thread that is fetching."""

import os
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from stoker.core.values import Array
from stoker.integrations.patching import replace_code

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
if hasattr(os, "register_at_fork"):
    # A process that a dataset forks must not write to the rows of its parent's batch.
    os.register_at_fork(after_in_child=lambda: setattr(THREAD, "fusing", None))


def function_at(module: str, path: str) -> Any:
    found: Any = sys.modules.get(module)
    for name in path.split("."):
        found = getattr(found, name, None)
    return found


def divert(module: str, path: str, instead: Callable[..., Any], passed: set[type] | None = None) -> bool:
    """Have it call `instead(fusing, original, arguments, keywords)` while its thread fuses. False if it is missing.

    A `Compose` calls `instead(fusing, transforms, image)` from the first step whose class is not among the `passed`,
    unless the image is a tensor there.
    """
    body, more = (_diverted, ()) if passed is None else (_composed, (passed, Tensor))
    with _LOCK:
        return replace_code(function_at(module, path), body, THREAD, is_dynamo_compiling, instead, *more)


# These two run with torchvision's globals.
def _diverted(*arguments: Any, _stokers: Any, **keywords: Any) -> Any:
    original, thread, is_compiling, instead = _stokers
    if is_compiling() or (fusing := thread.fusing) is None:
        return original(*arguments, **keywords)
    return instead(fusing, original, arguments, keywords)


def _composed(self: Any, img: Any, *others: Any, _stokers: Any) -> Any:
    """`Compose`'s own loop, since one of cheap functions would feel the cost of any further call."""
    original, thread, is_compiling, instead, passed, tensor = _stokers
    if others:
        return original(self, img, *others)
    steps = iter(transforms := self.transforms)
    for step in steps:
        is_plain = type(img) is tensor or is_compiling() or type(step) in passed
        # Another kind of iterable may draw its next step at random.
        if not is_plain and thread.fusing and type(transforms) in (list, tuple):
            return instead(thread.fusing, [step, *steps], img)
        img = step(img)
    return img
