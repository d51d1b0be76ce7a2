"""What all generators share: knowing which sample a thread is on, and a stand-in that is seeded for it."""

import sys
from collections.abc import Callable, Collection, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache, update_wrapper
from threading import get_ident
from types import ModuleType
from typing import Any

from stoker.core.keys import Keys, key_of
from stoker.core.work import Work

Seed = Callable[[Any, int], object]


@dataclass
class Call:
    """One thread's run of the user's code on a batch. Nothing is computed until that code draws."""

    work: Work
    make_keys: Callable[[], Keys]
    #: What sets apart the draws of each generator that the code keeps, by its stand-ins.
    salts: Mapping[Any, str]
    #: The stand-ins of those `torch.Generator`s that the code had not been seen to use when the call began.
    unused: Collection[Any]
    #: Whether to seed by each library's own, slower method, which gives the numbers that `T.Wrap` was released with.
    as_released: bool

    @cached_property
    def keys(self) -> Keys:
        return _uncompiled()(self.make_keys) if "torch._dynamo" in sys.modules else self.make_keys()

    @cached_property
    def whole(self) -> object:
        """Stands for the sample, in code that takes the whole batch."""
        return object()

    def key(self, salt: str) -> int:
        sample = self.work.sample
        key = self.keys.item(sample[0]) if sample else key_of(self.keys.item(0), "batch")
        return key_of(key, salt) if self.as_released else key ^ _key_of_salt(salt)


_key_of_salt = lru_cache(maxsize=1024)(key_of)


@cache
def _uncompiled() -> Callable[[Callable[[], Keys]], Keys]:
    """A first draw within `torch.compile` would have it turn the keys' NumPy into torch, which cannot add uint64."""
    return sys.modules["torch"].compiler.disable(lambda function: function())


CALL: ContextVar[Call | None] = ContextVar("stoker_call", default=None)


class FirstUse(BaseException):
    """The code was about to draw from one of its `unused` generators, or seed it. `except Exception` lets this pass."""


class StandIns:
    """One generator's stand-ins, a thread each. `salt` sets it apart where the call has none for it."""

    def __init__(self, make: Callable[[], Any], seed: Seed, salt: str, quick_seed: Seed | None = None) -> None:
        self._make, self._seed, self._salt, self._quick_seed = make, seed, salt, quick_seed or seed
        self._threads: dict[int, list[Any]] = {}

    def of(self, call: Call) -> Any:
        """This thread's, seeded at each sample's first draw."""
        entry = self._threads.get(get_ident()) or self._threads.setdefault(get_ident(), [self._make(), None])
        if entry[1] is not (sample := call.work.sample or call.whole):
            seed = self._seed if call.as_released else self._quick_seed
            seed(entry[0], call.key(call.salts.get(self, self._salt)))
            entry[1] = sample
        return entry[0]


class Replacement:
    """Takes the place of a library's function.

    It equals the original, since compilers such as torch's and Numba look such functions up in tables.
    """

    def __init__(self, original: Any, reduced: Any) -> None:
        update_wrapper(self, original)  # type: ignore[arg-type]
        self.original, self._reduced = original, reduced

    def __eq__(self, other: object) -> bool:
        return other is self or bool(self.original == other)

    def __hash__(self) -> int:
        return hash(self.original)

    def __reduce__(self) -> Any:
        return self._reduced

    def replace_in_modules(self, name: str) -> None:
        """Take the original's place in its module, and in those that have imported it by name."""
        for module in list(sys.modules.values()):
            # A lazy module would load itself if it were asked in the usual way.
            names = object.__getattribute__(module, "__dict__") if issubclass(type(module), ModuleType) else {}
            if type(found := names.get(name)) is type(self.original) and found == self.original:
                names[name] = self


class Redirected(Replacement):
    """A function that acts on a generator, and inside the user's code calls `instead` on its stand-in."""

    def __init__(self, original: Any, instead: Callable[..., Any], standins: StandIns, reduced: Any) -> None:
        super().__init__(original, reduced)
        self.standins, self._instead = standins, instead

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        call = CALL.get()
        if call is None:
            return self.original(*arguments, **keywords)
        return self._instead(self.standins.of(call), *arguments, **keywords)
