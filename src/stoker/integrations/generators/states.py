"""Saving and restoring a random generator of Python's, NumPy's or torch's."""

import random
import sys
from typing import Any

import numpy as np

from stoker.integrations.generators import of_numpy, of_python


def global_generators() -> list[Any]:
    """Python's, NumPy's and, if the program has imported it, torch's."""
    torch = sys.modules.get("torch")
    return [of_python.GLOBAL, of_numpy.global_generator(), *([torch.default_generator] if torch else [])]


def has_state(value: Any) -> bool:
    torch = sys.modules.get("torch")
    kinds = (random.Random, np.random.RandomState, np.random.Generator, *([torch.Generator] if torch else []))
    return isinstance(value, kinds) and not isinstance(value, random.SystemRandom)


def state_of(generator: Any) -> Any:
    if isinstance(generator, random.Random):
        return generator.getstate()
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    return generator.get_state(legacy=False) if isinstance(generator, np.random.RandomState) else generator.get_state()


def set_state(generator: Any, state: Any) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    else:
        (generator.setstate if isinstance(generator, random.Random) else generator.set_state)(state)
