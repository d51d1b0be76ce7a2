"""Lazy Pillow images and torchvision's fused conversions, for the user's code that turns out to gain by them."""

import sys
from collections.abc import Callable
from functools import partial
from threading import get_ident
from typing import Any, TypeVar

from stoker.integrations.generators.users_code import each_sample

T = TypeVar("T")


class LazyPictures:
    """For one object of the user's. Only its speed depends on this, never its pixels."""

    def __init__(self, gains: bool = False) -> None:
        self._gains = gains

    def tried(self, function: Callable[[Any], T], argument: Any) -> T:
        """`function(argument)`, which shows whether the code opens or converts pictures."""
        if "PIL.Image" not in sys.modules:
            return function(argument)
        result, self._gains = _lazily(function, argument)
        return result

    def call(self, function: Callable[[Any], T], argument: Any) -> T:
        return _lazily(function, argument)[0] if self._gains else function(argument)

    def each_sample(self, task: Callable[[int], T], count: int, shared: bool) -> list[T]:
        """Run `task` on each slot. If they are `shared`, idle threads help."""
        owner = get_ident()

        def on_any_thread(slot: int) -> T:
            return task(slot) if get_ident() == owner else self.call(task, slot)

        run = partial(each_sample, on_any_thread if self._gains else task)
        return self.call(run if shared else partial(run, least=count), count)


def _lazily(function: Callable[[Any], T], argument: Any) -> tuple[T, bool]:
    from stoker.integrations.pillow import lazily

    with lazily() as pictures:
        if "torchvision" not in sys.modules:
            return function(argument), pictures.opened > 0
        from stoker.integrations.torchvision import Fusing, fused

        return fused(fusing := Fusing(), function, argument), pictures.opened + fusing.tensors > 0
