"""Memory for large batches, reused once the caller has let go of it.

Fresh memory costs a page fault and a page of zeros for every page written.
"""

import contextlib
import math
import weakref
from collections import defaultdict, deque
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from stoker.core.values import Array

WORTH_REUSING = 1 << 20
_ALIGNMENT = 64
_NONE: deque[memoryview] = deque()


class _Loan(weakref.ref[Array]):
    """As `weakref.finalize`, which would run Python code to be made, for each batch."""

    __slots__ = ("block", "lender")
    block: memoryview
    lender: "weakref.ref[Buffers]"


_ALL: "weakref.WeakValueDictionary[int, Buffers]" = weakref.WeakValueDictionary()


class Buffers:
    """The blocks that one loader's batches have given back; at most `keep` of about one size.

    A loader that lacks a block takes another loader's. If none fits, those whose loops have ended give up as much
    memory as it needs. So loaders that take turns hold about as much together as the largest does alone.
    """

    def __init__(self, keep: int) -> None:
        # A deque needs no lock, which matters: blocks come back from the garbage collector, at any moment.
        # They are kept by the bits of their size, so that masks and scratch memory do not push out images.
        self._free: dict[int, deque[memoryview]] = defaultdict(partial(deque, maxlen=keep))
        self._loans: dict[int, _Loan] = {}
        #: Its loop has ended, and no other has begun.
        self.resting = False

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        dtype = np.dtype(dtype)
        count = math.prod(shape)
        if count * dtype.itemsize < WORTH_REUSING or dtype.hasobject:
            return np.empty(shape, dtype)
        block = self._find(count * dtype.itemsize)
        # Every view of `lent`, and every tensor made from one, refers to it. They would refer to the whole block
        # instead if that were an array.
        lent = np.frombuffer(block, dtype, count)
        loan = _Loan(lent, _give_back)
        loan.block, loan.lender = block, weakref.ref(self)
        self._loans[id(loan)] = loan
        return lent.reshape(shape)

    def clear(self) -> None:
        self._free.clear()

    def _find(self, size: int) -> memoryview:
        self.resting = False
        if (block := self._fitting(size)) is not None:
            return block
        _ALL[id(self)] = self
        others = [other for ref in _ALL.valuerefs() if (other := ref()) is not None and other is not self]
        for other in others:
            if (block := other._fitting(size)) is not None:
                return block
        owed = size
        for free in [free for other in others if other.resting for free in other._free.copy().values()]:
            with contextlib.suppress(IndexError):
                while owed > 0:
                    owed -= len(free.popleft())
        # NumPy asks for huge pages, which are touched several times as fast.
        fresh = np.empty(size + _ALIGNMENT, np.uint8)
        return fresh[-fresh.ctypes.data % _ALIGNMENT :][:size].data

    def _fitting(self, size: int) -> memoryview | None:
        for bits in range(size.bit_length(), size.bit_length() + 3):
            free = self._free.get(bits, _NONE)
            with contextlib.suppress(IndexError):
                for _ in range(len(free)):
                    if size <= len(block := free.pop()) <= 4 * size:
                        return block
                    free.appendleft(block)
        return None


def _give_back(loan: Any) -> None:
    buffers = loan.lender()
    if buffers is not None:
        del buffers._loans[id(loan)]
        buffers._free[len(loan.block).bit_length()].append(loan.block)
