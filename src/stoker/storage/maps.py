"""Files mapped into memory, which may be cut short without ending the process."""

import mmap
from typing import Any

import numpy as np

from stoker.kernels import native


class Map(mmap.mmap):
    """Once a page cannot be had, all of it reads as zeros. So look at `broken` after using its bytes."""

    _guard: Any = None

    @classmethod
    def of(cls, descriptor: int, size: int = 0) -> "Map":
        memory = cls(descriptor, size, access=mmap.ACCESS_READ)
        memory._guard = native.guard(np.frombuffer(memory, np.uint8).ctypes.data, len(memory))
        return memory

    @property
    def guarded(self) -> bool:
        return self._guard is not None

    @property
    def broken(self) -> bool:
        return self._guard is not None and self._guard.broken()
