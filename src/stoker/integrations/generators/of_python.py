"""Stand-ins for `random.Random`, and so for the functions of `random`."""

import random
from functools import partial
from types import BuiltinMethodType, MethodType
from typing import Any

from stoker.integrations.generators.standins import Redirected, StandIns

GLOBAL: random.Random = vars(random)["_inst"]
# Every other method is written in terms of these.
_METHODS = ("random", "getrandbits", "gauss", "seed", "getstate", "setstate")
_SHORT = 32


def is_generator(value: Any) -> bool:
    """One with an algorithm of its own, such as `SystemRandom`, is left alone."""
    kind = type(value)
    return issubclass(kind, random.Random) and all(getattr(kind, n) is getattr(random.Random, n) for n in _METHODS)


def adopt(generator: random.Random, salt: str) -> StandIns:
    """Give it stand-ins, unless it has them."""
    if isinstance(known := vars(generator).get("random"), Redirected):
        return known.standins
    standins = StandIns(random.Random, random.Random.seed, salt)
    for name in _METHODS:
        original = getattr(generator, name)
        method = Redirected(original, getattr(random.Random, name), standins, (getattr, (generator, name)))
        setattr(generator, name, method)
        if generator is GLOBAL:
            method.replace_in_modules(name)
    return standins


def owner(value: Any) -> Any:
    """The generator of a method such as `rng.random`. Else the value."""
    method = value.original if type(value) is Redirected else value
    return (
        method.__self__ if type(method) in (BuiltinMethodType, MethodType) and is_generator(method.__self__) else value
    )


def rebound(value: Any) -> Any:
    """A method that was taken from a generator before it was adopted, as it would be taken now. Else the value."""
    kind = type(value)
    if kind in (BuiltinMethodType, MethodType) and is_generator(value.__self__):
        return vars(value.__self__).get(value.__name__, value)
    if kind is partial and (function := rebound(value.func)) is not value.func:
        return partial(function, *value.args, **value.keywords)
    if kind is tuple and len(value) <= _SHORT and any(rebound(part) is not part for part in value):
        return tuple(map(rebound, value))
    return value


def may_hold_methods(value: Any) -> bool:
    return type(value) is partial or (type(value) is tuple and len(value) <= _SHORT)
