"""Keeping one thread's torch calls from starting a team of threads."""

import ctypes
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

import torch


@contextmanager
def without_a_team() -> Iterator[None]:
    """torch copies a large tensor with all cores, from a team that each calling thread starts for itself.

    `torch.set_num_threads` would also change the count of every thread that has yet to use torch.
    """
    # A thread's first call sets its count, and would undo this one.
    earlier, set_count = torch.get_num_threads(), _setter()
    set_count(1)
    try:
        yield
    finally:
        set_count(earlier)


@cache
def _setter() -> Callable[[int], object]:
    """OpenMP's own function, which acts on the calling thread alone, from the library that torch has loaded."""
    try:
        return ctypes.CDLL("libiomp5md.dll" if sys.platform == "win32" else torch._C.__file__).omp_set_num_threads
    except (OSError, AttributeError):
        return lambda count: None
