"""Stand-ins for NumPy's `Generator` and `RandomState`, and so for the functions of `np.random`.

NumPy's generators are shared by all threads, and have no hook. So each gets a `_Switch` in place of its bit generator.
"""

import ctypes
import os
import threading
from dataclasses import dataclass
from functools import cache, cached_property
from pkgutil import resolve_name
from typing import Any

import numpy as np

from stoker.core.keys import keys_at
from stoker.core.values import Array
from stoker.integrations.generators.seeding import Hashed
from stoker.integrations.generators.standins import CALL, Replacement, StandIns

_NO_SPARE = {"bit_generator": "", "state": None, "has_gauss": 0, "gauss": 0.0}
# NumPy takes 128 bits from the system where it is given no seed.
_FEWEST_SYSTEM_BITS = 96
_TWISTERS_WORDS = 624
# The upper halves of a key's products with random odd numbers are as many hashes of it. The last gives the position, 0.
_FACTORS = np.append(keys_at(0, range(_TWISTERS_WORDS)) | np.uint64(1), np.uint64(0))

_TURN: Any = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_TURN.acquire, after_in_parent=_TURN.release, after_in_child=_TURN._at_fork_reinit)


def global_generator() -> Any:
    return vars(np.random.mtrand)["_rand"]


def is_generator(value: Any) -> bool:
    return issubclass(type(value), np.random.Generator | np.random.RandomState)


def is_unseeded(generator: Any) -> bool:
    entropy = getattr(generator._bit_generator.seed_seq, "entropy", None)
    return isinstance(entropy, int) and entropy.bit_length() >= _FEWEST_SYSTEM_BITS


def adopt(generator: Any, salt: str) -> StandIns:
    """Give it stand-ins, unless it has them."""
    bits = generator._bit_generator
    if not (isinstance(bits, _Switch) and bits.owner is generator):
        bits = object.__new__(_switch_for(bits.__class__))
        bits.__init__(generator, salt)
    standins: StandIns = bits.standins
    return standins


def adopt_global() -> None:
    adopt(global_generator(), "numpy")
    # Earlier versions reach for the spare number without taking the lock.
    if np.lib.NumpyVersion(np.__version__) < "2.4.0":
        for name in ("seed", "get_state", "set_state"):
            if not isinstance(original := getattr(np.random, name), _Locked):
                _Locked(original, (resolve_name, (f"numpy.random:{name}",))).replace_in_modules(name)


class _Locked(Replacement):
    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        with global_generator()._bit_generator.lock:
            return self.original(*arguments, **keywords)


@dataclass
class _Stream:
    bits: Any
    #: `RandomState` makes normal numbers in pairs, and keeps the second outside its bit generator.
    spare: Any
    fresh: bool = True

    @cached_property
    def twisters_state(self) -> Array:
        """The words of an `MT19937`, and its position among them, in its own memory."""
        # This drops its seed sequence, whose children would be the same for many samples.
        self.bits._legacy_seeding(0)
        words: Any = (ctypes.c_uint32 * (_TWISTERS_WORDS + 1)).from_address(self.bits.ctypes.state_address)
        return np.frombuffer(words, np.uint32)


def _seed(stream: _Stream, key: int) -> None:
    if isinstance(stream.bits, np.random.MT19937):
        stream.bits._legacy_seeding(divmod(key, 1 << 32))
    else:
        stream.bits = type(stream.bits)(key)
    stream.spare, stream.fresh = _NO_SPARE, True


def _fill(stream: _Stream, key: int) -> None:
    """`_seed`, several times as fast: the key is a hash already, so it is only spread over the state."""
    kind = type(stream.bits)
    if kind is np.random.MT19937:
        stream.twisters_state[:] = _words(_FACTORS, key)
    elif kind is np.random.PCG64:
        stream.bits = kind(Hashed(key, _words(_FACTORS[:8], key).copy().view(np.uint64)))
    else:
        _seed(stream, key)
    stream.spare, stream.fresh = _NO_SPARE, True


def _words(factors: Array, key: int) -> Array:
    return (factors * key).view(np.uint32)[int(np.little_endian) :: 2]


class _Switch:
    """Passes for a generator's bit generator, and for its lock.

    NumPy's methods are native and cannot be replaced, but each takes that lock before it draws. That is the moment
    to plug in the bit generator of whoever is asking.
    """

    # Ctrl-C could strike inside a method in Python, and leave the lock held.
    __exit__ = _TURN.__exit__

    def __init__(self, owner: Any, salt: str) -> None:
        bits, legacy = owner._bit_generator, isinstance(owner, np.random.RandomState)
        self.owner, self._legacy, self._switching = owner, legacy, False
        #: The bit generator that the owner draws from.
        self._drawn_from: Any = None
        self.standins = StandIns(lambda: _Stream(bits.__class__(0), _NO_SPARE), _seed, salt, _fill)
        self._plugged = self._own = _Stream(bits, owner.get_state(legacy=False) if legacy else None)
        with bits.lock, _TURN:
            self._plug(self._own)

    def __enter__(self) -> Any:
        call = CALL.get()
        try:
            _TURN.acquire()
            if not self._switching:
                stream = self._own if call is None else self.standins.of(call)
                if stream.fresh or stream is not self._plugged:
                    self._plug(stream)
        except BaseException:
            if _TURN._is_owned():
                _TURN.release()
            raise
        return self._plugged.bits

    def _plug(self, stream: _Stream) -> None:
        try:
            self._switching = True
            if self._legacy and not self._plugged.fresh:
                self._plugged.spare = self.owner.get_state(legacy=False)
            self._plugged, stream.fresh = stream, True
            if stream.bits is not self._drawn_from:
                self._drawn_from = None
                kind: Any = np.random.RandomState if self._legacy else np.random.Generator
                kind.__init__(self.owner, self)
                self._drawn_from = stream.bits
            if self._legacy:
                self.owner.set_state(stream.spare)
            stream.fresh = False
        finally:
            self._switching = False

    @property
    def lock(self) -> "_Switch":
        return self

    @property
    def state(self) -> Any:
        with self as bits:
            # Only the spare number is wanted then, and copying the rest would take longer than many draws.
            return dict(_NO_SPARE) if self._switching else bits.state

    @state.setter
    def state(self, state: Any) -> None:
        with _TURN:
            if not self._switching:
                with self as bits:
                    bits.state = state

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return self._own.bits.__class__

    def __getattr__(self, name: str) -> Any:
        with self as bits:
            return getattr(bits, name)

    def __reduce_ex__(self, protocol: Any) -> Any:
        with self as bits:
            return bits.__reduce_ex__(protocol)


@cache
def _switch_for(kind: Any) -> Any:
    """SciPy and others make a further bit generator of the same kind with `type(bits)(seed)`."""
    return type(kind.__name__, (_Switch,), {"__new__": lambda _, *arguments, **keywords: kind(*arguments, **keywords)})
