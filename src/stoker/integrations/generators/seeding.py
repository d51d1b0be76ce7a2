"""The NumPy generators that the user's code is handed, each equal to `np.random.default_rng(key)`.

Most of the cost of one is `SeedSequence`'s hashing of its key, so a batch's keys are hashed together.
"""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import PCG64, Generator, SeedSequence
from numpy.random.bit_generator import ISpawnableSeedSequence

from stoker.core.keys import Keys
from stoker.core.values import Array

_FEWEST_TOGETHER = 5
_WORDS = 4


def _powers(first: int, factor: int, count: int) -> Array:
    return np.array([first * factor**power % (1 << 32) for power in range(count + 1)], np.uint32)[:, None]


# The constants of `SeedSequence`, whose results NumPy promises to keep. Each hash uses the next power.
_INTO_POOL, _OUT_OF_POOL = _powers(0x43B0D7E5, 0x931E8875, 16), _powers(0x8B51F9DD, 0x58F38DED, 8)
_LEFT, _RIGHT, _16 = (np.array(number, np.uint32) for number in (0xCA01F9DD, 0x4973F715, 16))
_OTHERS = [np.delete(np.arange(_WORDS), word) for word in range(_WORDS)]


def generator(key: int) -> Generator:
    return Generator(PCG64(int(key)))


def generators(keys: Keys) -> list[Generator]:
    """A new generator for each key.

    >>> generators(np.arange(8, dtype=np.uint64))[3].random() == np.random.default_rng(3).random()
    True
    """
    if len(keys) < _FEWEST_TOGETHER:
        return list(map(generator, keys))
    return list(map(Generator, map(PCG64, map(Hashed, keys.tolist(), _states(keys)))))


class Hashed(ISpawnableSeedSequence):
    """Passes for `SeedSequence(key)`, and already has the state that PCG64 asks it for."""

    def __init__(self, key: int, state: Array) -> None:
        self._key, self._state = key, [state]

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Any:
        return self._state.pop() if self._state else self._real.generate_state(n_words, dtype)

    def spawn(self, n_children: int) -> Any:
        return self._real.spawn(n_children)

    @cached_property
    def _real(self) -> SeedSequence:
        return SeedSequence(self._key)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._real.__reduce_ex__(protocol)


def _states(keys: Keys) -> Array:
    """A row of `SeedSequence(key).generate_state(4, np.uint64)` for each key."""
    pool = np.zeros((_WORDS, len(keys)), np.uint32)
    pool[0], pool[1] = keys, keys >> np.uint64(32)
    pool = _hashed(pool, _INTO_POOL[: _WORDS + 1])
    for word, others in enumerate(_OTHERS):
        start = _WORDS + word * len(others)
        mixed = pool.take(others, 0) * _LEFT - _hashed(pool[word], _INTO_POOL[start : start + _WORDS]) * _RIGHT
        pool[others] = mixed ^ (mixed >> _16)
    words = _hashed(np.concatenate([pool, pool]), _OUT_OF_POOL)
    return np.ascontiguousarray(words.T, "<u4").view("<u8").astype(np.uint64, copy=False)


def _hashed(words: Array, powers: Array) -> Array:
    words = (words ^ powers[:-1]) * powers[1:]
    return words ^ (words >> _16)
