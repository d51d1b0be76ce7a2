"""Running the user's code on a batch, with its draws decided by the samples' keys."""

import sys
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Any, TypeVar

import numpy as np

from stoker.core import work
from stoker.core.keys import Keys
from stoker.core.locks import Lock
from stoker.core.nested import parts_of
from stoker.core.values import Array
from stoker.core.work import CURRENT, Work
from stoker.integrations.generators.finding import (
    Found,
    Kept,
    adopt_globals,
    adopted,
    find,
    is_torchs,
    of_torch,
    rebound,
)
from stoker.integrations.generators.standins import CALL, Call, FirstUse

T = TypeVar("T")

_LOOPS_AT_ONCE = 8
_ADOPTING = Lock()


class UsersCode:
    """A function or an object of the user's, and the generators that it can reach.

    `salts` are those that the generators had in the process that this copy came from, by their labels. For
    `as_released`, see `Call`.
    """

    def __init__(self, code: Any, salts: Mapping[str, str] | None = None, as_released: bool = False) -> None:
        self.code, self._given, self._as_released = code, salts or {}, as_released
        self._kept: dict[int, Kept] = {}
        #: The salt of each generator's stand-ins, and those of torch's generators that no call has used yet.
        self._salts: dict[Any, str] = {}
        self._unused: frozenset[Any] = frozenset()
        #: A call has ended without making a generator that is unknown.
        self._settled = False
        self._loops: deque[Any] = deque(maxlen=_LOOPS_AT_ONCE)
        self._search()

    def __reduce__(self) -> tuple[Any, ...]:
        self._search()
        return UsersCode, (self.code, {kept.label: kept.salt for kept in self._kept.values()}, self._as_released)

    def run(self, function: Callable[[], T], keys: Callable[[], Keys], epoch: int | None, inputs: Any = None) -> T:
        """`function()`, which calls the code on a whole batch, or through `each_sample` on its samples.

        It is called again if it turns out to have drawn from a generator that was not ready, with the arrays in
        `inputs` as they were. An `epoch` of None marks a read that is the same in every process.
        """
        current = CURRENT.get()
        if current is None:
            token = CURRENT.set(Work())
            try:
                return self.run(function, keys, epoch, inputs)
            finally:
                CURRENT.reset(token)
        if not current.keyed:
            return function()
        if (loop := (epoch, current.crew and weakref.ref(current.crew))) not in self._loops:
            with _ADOPTING:
                # Between loops the program may have given the code other generators.
                if loop not in self._loops:
                    self._search()
                    self._loops.append(loop)
        if self._settled and not self._unused:
            return _call(function, Call(current, keys, self._salts, (), self._as_released))
        attempt = partial(self._attempt, function, keys, current, [(array, array.copy()) for array in _arrays(inputs)])
        return attempt() if self._settled else self._settling(attempt, by_state=epoch is None)

    def _attempt(
        self, function: Callable[[], T], keys: Callable[[], Keys], current: Work, saved: list[tuple[Array, Array]]
    ) -> T:
        while True:
            for array, values in saved:
                array[...] = values
            current.sample = None
            try:
                return _call(function, Call(current, keys, self._salts, self._unused, self._as_released))
            except FirstUse as first:
                # What the call has read of that generator so far was not its stand-in's.
                with _ADOPTING:
                    self._unused -= set(first.args)

    def _settling(self, attempt: Callable[[], T], by_state: bool) -> T:
        """The first call may make a generator, or import torch."""
        salts, had_torch = self._salts, "torch" in sys.modules
        result = attempt()
        if made := {at: kept for at, kept in self._find(False).generators.items() if not kept.server}:
            # One that is made anew for each sample has the user's own seed, and is left alone.
            result = attempt()
            with _ADOPTING:
                generators, methods = self._find(by_state)
                lasting = {at: kept for at, kept in generators.items() if kept.server or at in made}
                self._adopt(Found(lasting, methods))
        if salts is not self._salts or had_torch != ("torch" in sys.modules):
            result = attempt()
        self._settled = True
        return result

    def _search(self) -> None:
        # The states that are wanted are the generators' own, even if other code of the user's is running.
        token = CALL.set(None)
        try:
            with _ADOPTING:
                adopt_globals()
                self._adopt(self._find(by_state=True))
        finally:
            CALL.reset(token)

    def _find(self, by_state: bool) -> Found:
        with _ADOPTING:
            return find(self.code, self._kept, by_state)

    def _adopt(self, found: Found) -> None:
        changed = found.generators.keys() != self._kept.keys()
        self._kept = {
            at: kept if kept.server else adopted(kept, self._given.get(kept.label, kept.salt))
            for at, kept in found.generators.items()
        }
        for place in found.methods:
            if (method := rebound(place.value)) is not place.value:
                place.put(method)
        if changed:
            torchs = {kept.server for kept in self._kept.values() if is_torchs(kept.generator)}
            self._settled, self._unused = False, frozenset(torchs - (self._salts.keys() - self._unused))
            self._salts = {kept.server: kept.salt for kept in self._kept.values()}


def each_sample(task: Callable[[int], T], count: int, least: int = 4) -> list[T]:
    """`work.each_sample`, for the function given to `UsersCode.run`."""
    call = CALL.get()
    if call is None or call.work is not CURRENT.get():
        return work.each_sample(task, count, least=least)
    return work.each_sample(task, count, partial(_helping, call), least)


def has_drawn() -> bool:
    """Whether the function that `UsersCode.run` is running has drawn a number so far."""
    call = CALL.get()
    return call is not None and "keys" in vars(call)


def _watching() -> AbstractContextManager[Any]:
    return of_torch().watching() if "torch" in sys.modules else nullcontext()


def _call(function: Callable[[], T], call: Call) -> T:
    token = CALL.set(call)
    try:
        with _watching():
            return function()
    finally:
        CALL.reset(token)


@contextmanager
def _helping(call: Call, helper: Work) -> Iterator[None]:
    token = CALL.set(Call(helper, lambda: call.keys, call.salts, call.unused, call.as_released))
    try:
        with _watching():
            yield
    finally:
        CALL.reset(token)


def _arrays(value: Any) -> Iterator[Array]:
    if isinstance(value, np.ndarray) and value.flags.writeable:
        yield value
    for part in (parts_of(value) or {}).values():
        yield from _arrays(part)
