"""Files mapped into memory, which may be cut short without ending the process."""

import ctypes
import mmap
import os
import sys
from functools import cache
from typing import Any

import numpy as np

from stoker.kernels import native

# The same on Linux, macOS and the BSDs.
_MAP_FIXED = 0x10


class Map(mmap.mmap):
    """Once a page cannot be had, all of it reads as zeros. So look at `broken` after using its bytes."""

    _guard: Any = None

    @classmethod
    def of(cls, descriptor: int, size: int = 0) -> "Map":
        """The start of a file, or all of it. The map holds no descriptor, so a process may have thousands."""
        whole = os.fstat(descriptor).st_size
        if not whole or size > whole:
            raise ValueError("the file is empty, or shorter than its map")
        if sys.platform == "win32":
            memory = cls(descriptor, size, access=mmap.ACCESS_READ)
        else:
            # Some drives cannot map. Finding that out below would leave a hole, where another thread might map.
            mmap.mmap(descriptor, 1, access=mmap.ACCESS_READ).close()
            # Python keeps a descriptor for each map of a file. So it maps empty pages, and the file is laid over them.
            memory = cls(-1, size or whole, mmap.MAP_PRIVATE, mmap.PROT_READ)
        start = np.frombuffer(memory, np.uint8).ctypes.data
        if sys.platform != "win32":
            placed = _mmap()(start, len(memory), mmap.PROT_READ, mmap.MAP_SHARED | _MAP_FIXED, descriptor, 0)
            if placed != start:
                raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        memory._guard = native.guard(start, len(memory))
        return memory

    @property
    def guarded(self) -> bool:
        return self._guard is not None

    @property
    def broken(self) -> bool:
        return self._guard is not None and self._guard.broken()


@cache
def _mmap() -> Any:
    call = ctypes.CDLL(None, use_errno=True).mmap
    call.restype = ctypes.c_void_p
    call.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_int64
    return call
