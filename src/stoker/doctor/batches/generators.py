"""Finding the random generators that a pipeline holds, and leaving them as they were."""

import contextlib
import functools
import inspect
import pickle
import sys
from collections import deque
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from stoker.doctor.user_code import is_users, is_users_class
from stoker.integrations.generators.states import global_generators, has_state, set_state, state_of

# A list of a million samples holds no transform that its first few do not.
_ITEMS = 64
_OBJECTS = 20_000
_PLAIN = (str, bytes, int, float, type(None), np.ndarray, np.generic, type, type(sys))


class Held(NamedTuple):
    value: Any
    #: The object or function that refers to the value, and the name that it has there.
    holder: Any
    name: str


def reachable(*roots: Any) -> Iterator[Held]:
    """What the roots refer to, nearest first, through attributes, containers, closures and the user's globals."""
    queue = deque(Held(root, None, "") for root in roots)
    seen: dict[int, Any] = {}
    while queue and len(seen) < _OBJECTS:
        held = queue.popleft()
        if not issubclass(type(held.value), _PLAIN) and id(held.value) not in seen:
            seen[id(held.value)] = held.value
            yield held
            queue.extend(_parts(held))


def _parts(held: Held) -> Iterator[Held]:
    value = held.value
    if isinstance(value, list | tuple | dict):
        items = value.values() if isinstance(value, dict) else value
        yield from (held._replace(value=item) for item in islice(items, _ITEMS))
    elif inspect.ismethod(value):
        yield from (held._replace(value=value.__self__), held._replace(value=value.__func__))
    elif inspect.isbuiltin(value):
        yield held._replace(value=value.__self__)
    elif isinstance(value, functools.partial):
        yield held._replace(value=(value.func, value.args, value.keywords))
    elif inspect.isgenerator(value):
        namespace = getattr(value.gi_frame, "f_globals", {})
        named = {**_globals_of(value.gi_code, namespace), **inspect.getgeneratorlocals(value)}
        yield from (Held(item, value, name) for name, item in named.items())
    elif inspect.isfunction(value):
        yield Held((value.__defaults__, value.__kwdefaults__), value, "a default argument")
        for name, cell in zip(value.__code__.co_freevars, value.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):
                yield Held(cell.cell_contents, value, name)
        yield from (Held(item, value, name) for name, item in _globals_of(value.__code__, value.__globals__).items())
    else:
        yield from (Held(item, value, name) for name, item in list(getattr(value, "__dict__", {}).items()))
        for kind in type(value).__mro__:
            if is_users_class(kind):
                yield from (Held(item, value, name) for name, item in vars(kind).items())


def _globals_of(code: Any, namespace: dict[str, Any]) -> dict[str, Any]:
    return {name: namespace[name] for name in code.co_names if name in namespace} if is_users(code.co_filename) else {}


def own_generators(*roots: Any) -> list[Held]:
    shared = global_generators()
    return [held for held in reachable(*roots) if has_state(held.value) and held.value not in shared]


def mark_of(generator: Any) -> bytes:
    """Bytes that differ once the generator has been drawn from."""
    state = state_of(generator)
    return state.numpy().tobytes() if hasattr(state, "numpy") else pickle.dumps(state)


def advance(generator: Any) -> None:
    if hasattr(generator, "random"):
        generator.random()
    else:
        sys.modules["torch"].rand(1, generator=generator, device=generator.device)


@contextlib.contextmanager
def generators_kept(*roots: Any) -> Iterator[Callable[[], None]]:
    """Put back the global generators, and those that the roots hold. Gives a function that does so sooner."""
    generators = [*global_generators(), *(held.value for held in own_generators(*roots))]
    states = [state_of(generator) for generator in generators]

    def rewind() -> None:
        for generator, state in zip(generators, states, strict=True):
            set_state(generator, state)

    try:
        yield rewind
    finally:
        rewind()
