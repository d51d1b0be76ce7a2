"""Keeping a random collator's draws what they are without stoker, and the same after a resume."""

import json
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from stoker.core.errors import DataError
from stoker.core.values import Batch
from stoker.storage.atomic import atomic_write

_VERSION = 1
States = dict[str, Any]


def draw_loop_seed() -> None:
    """Torch's loader takes a seed at each loop, which moves the later draws of dropout and collators."""
    torch.empty((), dtype=torch.int64).random_()


class Draws:
    """Collates one batch ahead, as Accelerate does.

    So at a checkpoint the next batch has made its draws already, and the Trainer's own file cannot give them again.
    """

    def __init__(self) -> None:
        self._collator: Any = None
        #: The states before the batch that is ahead, and those of the checkpoint that the next loop goes on from.
        self._ahead: States | None = None
        self._loaded: dict[str, Any] | None = None
        self._restored = False

    def loop(
        self, batches: Iterator[Batch], inputs: Callable[[Batch], Any], collator: Any, skipped: int
    ) -> Iterator[Any]:
        """The inputs of an epoch's batches, of which `skipped` came before a checkpoint."""
        first, loaded, self._collator = next(batches), self._loaded, collator
        self._loaded, self._restored = None, bool(loaded and skipped)
        if loaded:
            # A collator may make its generator at its first call.
            inputs(first)
            _restore(collator, loaded["ahead" if skipped else "latest"])
        if loaded and skipped:
            ahead = inputs(first)
            _restore(collator, loaded["latest"])
        else:
            draw_loop_seed()
            ahead = inputs(first)
        for batch in batches:
            self._ahead = _states(collator)
            now, ahead = ahead, inputs(batch)
            yield now
        self._ahead = {}
        yield ahead

    def save(self, path: Path) -> None:
        if self._ahead is not None:
            saved = {"version": _VERSION, "ahead": self._ahead, "latest": _states(self._collator)}
            with atomic_write(path) as file:
                file.write(json.dumps(saved, default=lambda array: array.tolist()).encode())

    def load(self, path: Path | None) -> None:
        """Make the next loop go on from the file's states, if there is one."""
        self._loaded = json.loads(path.read_bytes()) if path and path.is_file() else None
        if self._loaded and self._loaded["version"] != _VERSION:
            raise DataError(f"{path} is of version {self._loaded['version']}. Upgrade stoker to resume from it.")

    @contextmanager
    def kept(self) -> Iterator[None]:
        """The Trainer restores the generators after a resumed loop's first batches, which would undo their draws."""
        states, self._restored = _states(None) if self._restored else {}, False
        yield
        _restore(None, states)


def _states(collator: Any) -> States:
    return {name: get() for name, (get, _) in _generators(collator).items()}


def _restore(collator: Any, states: States) -> None:
    for name, (_, put) in _generators(collator).items():
        if name in states:
            put(states[name])


def _generators(collator: Any) -> dict[str, tuple[Callable[[], Any], Callable[[Any], Any]]]:
    """Those that a collator may draw from: the CPU's global ones, and its attributes."""
    own = {f"collator.{name}": value for name, value in getattr(collator, "__dict__", {}).items()}
    everything = {"python": random, "numpy": np.random, "torch": torch.default_generator, **own}
    return {name: access for name, value in everything.items() if (access := _access(value))}


def _access(one: Any) -> tuple[Callable[[], Any], Callable[[Any], Any]] | None:
    """How to get a generator's state, and to set one that may have been through JSON."""
    if isinstance(one, torch.Generator):
        return one.get_state, lambda state: one.set_state(torch.as_tensor(state, dtype=torch.uint8))
    if isinstance(one, np.random.Generator):
        return partial(getattr, one.bit_generator, "state"), partial(setattr, one.bit_generator, "state")
    if one is np.random or isinstance(one, np.random.RandomState):
        return partial(one.get_state, legacy=False), one.set_state
    if one is random or (isinstance(one, random.Random) and not isinstance(one, random.SystemRandom)):
        return one.getstate, lambda state: one.setstate((state[0], tuple(state[1]), state[2]))
    return None
