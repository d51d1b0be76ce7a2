"""Keeping a random collator's draws what they are without stoker, and the same after a resume."""

import json
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from stoker.core.errors import DataError
from stoker.core.values import Batch
from stoker.integrations.generators.states import global_generators, has_state, set_state, state_of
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
    return {name: state_of(generator) for name, generator in _generators(collator).items()}


def _restore(collator: Any, states: States) -> None:
    for name, generator in _generators(collator).items():
        if name in states:
            set_state(generator, _from_json(generator, states[name]))


def _generators(collator: Any) -> dict[str, Any]:
    """Those that a collator may draw from: the CPU's global ones, and its attributes."""
    own = {f"collator.{name}": value for name, value in getattr(collator, "__dict__", {}).items() if has_state(value)}
    return dict(zip(("python", "numpy", "torch"), global_generators(), strict=True)) | own


def _from_json(generator: Any, state: Any) -> Any:
    """Torch's and Python's generators do not take the lists that JSON makes of their states."""
    if isinstance(generator, torch.Generator):
        return torch.as_tensor(state, dtype=torch.uint8)
    return (state[0], tuple(state[1]), state[2]) if isinstance(generator, random.Random) else state
