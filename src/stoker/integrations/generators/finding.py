"""The generators that the user's code keeps, and the salt that sets each one's draws apart."""

import pickle
import sys
from collections import Counter
from collections.abc import Mapping
from functools import cache, partial
from types import BuiltinMethodType, MethodType
from typing import Any, NamedTuple

from stoker.core.digest import digest
from stoker.integrations.generators import of_numpy, of_python
from stoker.integrations.generators.standins import Redirected
from stoker.integrations.reachable import Place, reachable

_METHODS = (BuiltinMethodType, MethodType)
_SHORT = 32


class Kept(NamedTuple):
    generator: Any
    #: Says where it is kept, in the same words in every process.
    label: str
    salt: str
    #: Its `StandIns`, once it is adopted.
    server: Any = None


class Found(NamedTuple):
    #: By the generator's id.
    generators: dict[int, Kept]
    #: The places that may hold a method of one of Python's or torch's generators.
    methods: list[Place]


def find(code: Any, known: Mapping[int, Kept], by_state: bool) -> Found:
    """With `by_state`, a generator that the user has seeded gets a salt that follows from that seed."""
    found, names = Found({}, []), Counter[str]()
    # Most places hold one of a few types, which need to be looked at only once.
    plain: set[type] = set()
    for place in reachable(code):
        if (kind := type(place.value)) in plain:
            continue
        if kind not in (*_METHODS, Redirected, partial, tuple) and not _is_generator(place.value):
            plain.add(kind)
        value = _owner(place.value)
        if value is not place.value or _may_hold_methods(value):
            found.methods.append(place)
        if id(value) not in found.generators and _is_own_generator(value):
            names[name := place.name if type(place.name) is str else ""] += 1
            label = f"{name} {names[name]}"
            if id(value) in known:
                found.generators[id(value)] = known[id(value)]._replace(label=label)
            else:
                salt = _state(value) if by_state and not _is_unseeded(value, place.holder) else label
                found.generators[id(value)] = Kept(value, label, salt)
    return found


def adopted(kept: Kept, salt: str) -> Kept:
    generator = kept.generator
    library = of_torch() if is_torchs(generator) else of_python if of_python.is_generator(generator) else of_numpy
    return kept._replace(salt=salt, server=library.adopt(generator, salt))


def adopt_globals() -> None:
    of_python.adopt(of_python.GLOBAL, "random")
    of_numpy.adopt_global()


@cache
def of_torch() -> Any:
    from stoker.integrations.generators import of_torch

    return of_torch


def is_torchs(value: Any) -> bool:
    """Whether this is a `torch.Generator`, found without importing torch."""
    return issubclass(type(value), getattr(sys.modules.get("torch._C"), "Generator", ()))


def rebound(value: Any) -> Any:
    """A method that was taken from a generator before it was adopted, as it would be taken now. Else the value."""
    kind = type(value)
    if kind in _METHODS and of_python.is_generator(value.__self__):
        return vars(value.__self__).get(value.__name__, value)
    if kind in _METHODS and is_torchs(value.__self__):
        return value if (now := getattr(value.__self__, value.__name__, value)) == value else now
    if kind is partial and (function := rebound(value.func)) is not value.func:
        return partial(function, *value.args, **value.keywords)
    if kind is tuple and len(value) <= _SHORT and any(rebound(part) is not part for part in value):
        return tuple(map(rebound, value))
    return value


def _owner(value: Any) -> Any:
    """The generator of a method such as `rng.random`. Else the value."""
    method = value.original if type(value) is Redirected else value
    owner = method.__self__ if type(method) in _METHODS else None
    return owner if of_python.is_generator(owner) or is_torchs(owner) else value


def _may_hold_methods(value: Any) -> bool:
    return type(value) is partial or (type(value) is tuple and len(value) <= _SHORT)


def _is_own_generator(value: Any) -> bool:
    if is_torchs(value):
        return bool(value._cdata != sys.modules["torch"].default_generator._cdata)
    is_global = value is of_python.GLOBAL or value is of_numpy.global_generator()
    return not is_global and _is_generator(value)


def _is_generator(value: Any) -> bool:
    return is_torchs(value) or of_python.is_generator(value) or of_numpy.is_generator(value)


def _is_unseeded(generator: Any, holder: Any) -> bool:
    """Albumentations and others keep `seed=None` beside generators that the system has seeded."""
    if type(holder) is dict and holder.get("seed", 0) is None:
        return True
    return of_numpy.is_generator(generator) and of_numpy.is_unseeded(generator)


def _state(generator: Any) -> str:
    if of_python.is_generator(generator):
        return digest(generator.getstate())
    if of_numpy.is_generator(generator):
        return digest(pickle.dumps(generator._bit_generator.state["state"], 5))
    return digest(generator.get_state().numpy())
