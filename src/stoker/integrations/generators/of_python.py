"""Stand-ins for `random.Random`, and so for the functions of `random`.

`random` has one generator for all threads, and no hook. So the methods are replaced on each generator, and in the
modules that have imported them by name.
"""

import random
from typing import Any

from stoker.integrations.generators.standins import Redirected, StandIns

GLOBAL: random.Random = vars(random)["_inst"]
# Every other method is written in terms of these.
_METHODS = ("random", "getrandbits", "gauss", "seed", "getstate", "setstate")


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
