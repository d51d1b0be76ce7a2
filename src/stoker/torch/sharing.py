"""Getting batches out of torch's worker processes at little cost.

torch gives every tensor fresh shared memory, which costs a page fault for each page, and a connection of its own.
Here small tensors travel inside the batch's pickle, and large ones in blocks that are used again.
"""

import ctypes
import io
import math
import pickle
import weakref
from collections.abc import Callable
from multiprocessing.reduction import ForkingPickler
from typing import Any, NamedTuple

import torch
from torch.utils.data import DataLoader, get_worker_info
from torch.utils.data._utils.collate import collate_tensor_fn, default_collate_fn_map
from torch.utils.data.dataloader import _MultiProcessingDataLoaderIter

from stoker.torch.shared_blocks import CAN_SHARE, Block, Borrower, Lender

_WORTH_A_BLOCK = 256 << 10
# Beyond those that are fetched ahead: the batch that a loop holds, the one before, and one that is being pinned.
_HELD_BATCHES = 3
# Packing a batch without tensors only costs time, so after one of those, some go as they are.
_SKIPPED_BATCHES = 20
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3

_senders: "weakref.WeakValueDictionary[int, Sharing]" = weakref.WeakValueDictionary()


class SharingIterator(_MultiProcessingDataLoaderIter):
    """torch's iterator with workers, whose batches come through `Sharing`.

    `start` makes the workers' `worker_init_fn` of the loader's. A copy of the loader would run a subclass's `__del__`.
    """

    def __init__(self, loader: DataLoader[Any], start: Callable[[Any], Any] | None = None) -> None:
        self._sharing, self._start = _sharing(loader), start
        super().__init__(loader)

    @property
    def _worker_init_fn(self) -> Any:
        return self._init_fn

    @_worker_init_fn.setter
    def _worker_init_fn(self, function: Any) -> None:
        # For a DataPipe, torch then sets it again, to a function around this one.
        self._init_fn, self._start = self._start(function) if self._start else function, None

    @property
    def _collate_fn(self) -> Callable[[Any], Any]:
        return self._sharing

    @_collate_fn.setter
    def _collate_fn(self, loaders: Callable[[Any], Any]) -> None:
        """torch copies the loader's here, and `_sharing` has that already."""

    def _shutdown_workers(self) -> None:
        super()._shutdown_workers()
        if isinstance(collate_fn := getattr(self, "_sharing", None), Sharing):
            collate_fn.borrower.clear()


def _sharing(loader: DataLoader[Any]) -> Callable[[Any], Any]:
    """A `collate_fn` for the loader's workers."""
    if not CAN_SHARE:
        return loader.collate_fn
    return Sharing(loader.collate_fn, (loader.prefetch_factor or 2) + _HELD_BATCHES, loader.num_workers)


class Sharing:
    """In a worker it gives a parcel, which is the batch once it has been unpickled. Only torch's queue may get that."""

    def __init__(self, collate_fn: Callable[[Any], Any], keep: int, workers: int, name: int | None = None) -> None:
        self.collate_fn, self.borrower = collate_fn, Borrower(keep * workers)
        self._keep, self._workers, self._name = keep, workers, name or id(self)
        self._lender: Lender | None = None
        self._skips = 0
        self._taken: dict[int, Block | None] = {}
        _senders[self._name] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return Sharing, (self.collate_fn, self._keep, self._workers, self._name)

    def __call__(self, samples: Any) -> Any:
        return self.parcel(self.collate_fn, samples)

    def parcel(self, collate_fn: Callable[[Any], Any], samples: Any) -> Any:
        self._skips -= 1
        if (self._skips >= 0 and not self._taken) or get_worker_info() is None:
            return collate_fn(samples)
        lender = self._lend()
        packer, self._taken = _Packer(lender, self._taken), {}
        try:
            return _Parcel(self._name, packer.packed(collate_fn, samples))
        finally:
            lender.end_batch()
            self._skips = 0 if packer.helped else _SKIPPED_BATCHES

    def empty(self, size: int) -> torch.Tensor | None:
        """Bytes that the next parcel takes along without a copy, if a tensor of its batch is on all of them."""
        if (taken := self._lend().take(size)) is None:
            return None
        block, room = taken
        self._taken[room.data_ptr()] = block
        return room

    def _lend(self) -> Lender:
        if self._lender is None:
            self._lender = Lender(self._keep)
            _keep_freed_memory()
        return self._lender


class _Parcel(NamedTuple):
    sender: int
    content: bytes

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpacked, tuple(self)


class _Packer(ForkingPickler):
    """Pickles one batch as torch's queue would, except for the storage of plain tensors."""

    def __init__(self, lender: Lender, taken: dict[int, Block | None]) -> None:
        self._file, self._lender = io.BytesIO(), lender
        super().__init__(self._file)
        self.helped = False
        #: By address: the storages to send our way, and the block that holds each, if one does yet.
        self._ours = taken

    def packed(self, collate_fn: Callable[[Any], Any], samples: Any) -> bytes:
        # This is torch's hook for stacking, so it also serves a `collate_fn` that calls `default_collate`.
        torchs = default_collate_fn_map[torch.Tensor]
        if torchs is collate_tensor_fn:
            default_collate_fn_map[torch.Tensor] = self._stacked
        try:
            batch = collate_fn(samples)
        finally:
            if torchs is collate_tensor_fn:
                default_collate_fn_map[torch.Tensor] = torchs
        self.dump(batch)
        self.clear_memo()
        return self._file.getvalue()

    def _stacked(self, tensors: Any, **options: Any) -> Any:
        first = tensors[0]
        if not _is_dense(first) or any(tensor.requires_grad for tensor in tensors):
            return collate_tensor_fn(tensors, **options)
        shape = len(tensors), *first.shape
        size = math.prod(shape) * first.element_size()
        if size < _WORTH_A_BLOCK:
            return torch.stack(tensors, out=first.new_empty(shape))
        taken = self._lender.take(size)
        if taken is None:
            return collate_tensor_fn(tensors, **options)
        block, room = taken
        self._ours[room.data_ptr()] = block
        return torch.stack(tensors, out=first.new(0).set_(room.untyped_storage(), 0, shape))

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor) and _is_dense(value):
            storage = value.untyped_storage()
            # A slice of a dataset's own tensor is left to torch, which moves that to shared memory once.
            if storage.nbytes() <= 2 * value.nbytes and value.nbytes and not storage.is_shared():
                self._ours.setdefault(storage.data_ptr(), None)
        elif type(value) is torch.UntypedStorage and value.data_ptr() in self._ours:
            return self._reduced(value, self._ours.pop(value.data_ptr()))
        return NotImplemented

    def _reduced(self, storage: torch.UntypedStorage, block: Block | None) -> Any:
        size, self.helped = storage.nbytes(), True
        if size < _WORTH_A_BLOCK:
            return _storage_of, (ctypes.string_at(storage.data_ptr(), size),)
        if block is None:
            if (taken := self._lender.take(size)) is None:
                return NotImplemented
            block, room = taken
            room.untyped_storage().copy_(storage)
        return _borrowed, (block.lend(), size)


class _Unpacker(pickle.Unpickler):
    borrower: Borrower

    def find_class(self, module: str, name: str) -> Any:
        is_block = (module, name) == (__name__, _borrowed.__name__)
        return self.borrower.storage if is_block else super().find_class(module, name)


def _borrowed() -> None:
    """Stands in a pickle for `Borrower.storage`, of the loader that receives it."""


def _unpacked(name: int, content: bytes) -> Any:
    sender, unpacker = _senders.get(name), _Unpacker(io.BytesIO(content))
    unpacker.borrower = sender.borrower if sender else Borrower(0)
    batch = unpacker.load()
    unpacker.borrower.end_batch()
    return batch


def _storage_of(content: bytes) -> torch.UntypedStorage:
    storage = torch.empty(len(content), dtype=torch.uint8, device="cpu").untyped_storage()
    ctypes.memmove(storage.data_ptr(), content, len(content))
    return storage


def _is_dense(tensor: torch.Tensor) -> bool:
    """Whether its values are simply those in its storage. A subclass that takes over torch's operators has none."""
    is_plain = type(tensor).__torch_dispatch__ is torch.Tensor.__torch_dispatch__
    return (
        is_plain and tensor.is_cpu and tensor.layout is torch.strided and not (tensor.is_nested or tensor.is_quantized)
    )


def _keep_freed_memory() -> None:
    """glibc would give a batch's samples back to the system, and fault their pages in again for the next batch."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 512 << 20)
