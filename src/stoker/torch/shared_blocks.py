"""Blocks of shared memory that a worker fills, the main process reads, and the worker then fills again.

A block's first byte says who has it. As memory files, blocks need no room in /dev/shm and leave nothing behind.
"""

import mmap
import os
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from multiprocessing.reduction import DupFd
from typing import Any

import torch

from stoker.core.values import Array

#: Only Linux has memory files, and this folder of a process's open files.
CAN_SHARE = hasattr(os, "memfd_create") and os.path.isdir("/proc/self/fd")
_FREE, _LENT = 0, 1
_HEADER = 64
# Each block costs the worker two file descriptors.
_MOST_BLOCKS = 24

_forks = 0


def _count_fork() -> None:
    global _forks
    _forks += 1


if CAN_SHARE:
    # Another thread may receive a batch between the first of these and the fork.
    os.register_at_fork(before=_count_fork, after_in_parent=_count_fork, after_in_child=_count_fork)


@dataclass(eq=False)
class Block:
    file: int
    memory: mmap.mmap
    #: The number of the batch that last used it.
    used: int = 0
    #: The worker's own hold on it, which a `collate_fn` may keep.
    view: Callable[[], memoryview | None] = lambda: None

    def lend(self) -> Any:
        """What `Borrower.storage` takes, once it has been pickled."""
        self.memory[0] = _LENT
        return DupFd(self.file)


@dataclass
class Lender:
    """A worker's blocks. It forgets those that the last `keep` batches have not used."""

    keep: int
    _blocks: list[Block] = field(default_factory=list)
    _batches: int = 0

    def take(self, size: int) -> tuple[Block, torch.Tensor] | None:
        """A block that nobody holds, and its first `size` bytes. None if too many are in use."""
        free = (block for block in self._blocks if block.memory[0] == _FREE and block.view() is None)
        fitting = (block for block in free if size <= len(block.memory) - _HEADER <= 2 * size)
        block = min(fitting, key=lambda block: len(block.memory), default=None)
        if block is None:
            if len(self._blocks) == _MOST_BLOCKS:
                return None
            self._blocks.append(block := _new_block(_HEADER + size))
        view = memoryview(block.memory)[_HEADER : _HEADER + size]
        block.used, block.view = self._batches, weakref.ref(view)
        return block, torch.frombuffer(view, dtype=torch.uint8)

    def end_batch(self) -> None:
        self._batches += 1
        self._blocks = [block for block in self._blocks if self._batches - block.used <= self.keep]


@dataclass
class Borrower:
    """The main process's maps of the blocks that the last `keep` batches came in. Mapping one anew is slow."""

    keep: int
    _maps: dict[int, tuple[int, Array]] = field(default_factory=dict)
    _batches: int = 0

    def storage(self, lent: Any, size: int) -> torch.UntypedStorage:
        """A block's bytes. The block goes back to its worker when the last tensor on them is gone."""
        with open(lent.detach(), "r+b", buffering=0) as file:
            name = os.fstat(file.fileno()).st_ino
            known = self._maps.get(name)
            memory = known[1] if known else _mapped(file.fileno())
        self._maps[name] = self._batches, memory
        view = memory.data[_HEADER : _HEADER + size]
        weakref.finalize(view, _give_back, memory, _forks).atexit = False
        return torch.frombuffer(view, dtype=torch.uint8).untyped_storage()

    def end_batch(self) -> None:
        self._batches += 1
        self._maps = {name: known for name, known in list(self._maps.items()) if self._batches - known[0] <= self.keep}

    def clear(self) -> None:
        self._maps = {}


def _new_block(size: int) -> Block:
    file = os.memfd_create("stoker-batch")
    try:
        os.ftruncate(file, size)
        block = Block(file, mmap.mmap(file, size, mmap.MAP_SHARED | mmap.MAP_POPULATE))
    except BaseException:
        os.close(file)
        raise
    weakref.finalize(block, os.close, file)
    return block


def _mapped(file: int) -> Array:
    """Python's `mmap` would hold a file descriptor for each batch that the program keeps."""
    path, size = f"/proc/self/fd/{file}", os.fstat(file).st_size
    return torch.from_file(path, shared=True, size=size, dtype=torch.uint8, device="cpu").numpy()


def _give_back(memory: Array, forks: int) -> None:
    # After a fork two processes hold the batch, and neither knows when the other is done with it.
    if forks == _forks:
        memory[0] = _FREE
