"""Memory for a batch's tensors, so that each image is written once, straight into its row of the batch.

Fresh memory would cost a page fault for each page, of the samples and again of the batch that they are stacked into.
"""

import math
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch.utils.data._utils.collate import collate, default_collate_fn_map

from stoker.core.buffers import Buffers
from stoker.core.values import Array
from stoker.integrations.torchvision import fresh
from stoker.torch.recognising import stacks
from stoker.torch.sharing import Sharing

_FEWEST_BYTES = 1 << 20
# The dataset may go on to crop a tensor, so its size says little of the batch's.
_MOST_BYTES = 512 << 20
_KEPT_BLOCKS = 16


@dataclass
class _Column:
    """The tensors that come from the same place in each sample's code."""

    form: tuple[Any, ...]
    block: Array
    rows: "list[weakref.ref[Array]]" = field(default_factory=list)
    #: The block as a part of the batch, if that is what stacking would have given.
    stacked: torch.Tensor | None = None

    def is_held(self) -> bool:
        return any(row() is not None for row in self.rows)


class Placing:
    """It guesses that each sample makes as many tensors as in the last batch. A wrong guess only costs the copy."""

    def __init__(self, collate_fn: Callable[[Any], Any]) -> None:
        self._sharing = collate_fn if isinstance(collate_fn, Sharing) else None
        self._collate_fn = self._sharing.collate_fn if self._sharing else collate_fn
        self._buffers = Buffers(_KEPT_BLOCKS)
        self._columns: dict[int, _Column] = {}
        #: The places of tensors that are gone before the batch is collated. Fresh memory for those stays in the cache.
        self._passing: set[int] = set()
        self._rows = self._made = 0
        self._each, self._stacks, self._is_kept = 1, False, False

    def begin(self, rows: int) -> None:
        if self._made:
            each = 0 if not self._rows or self._made % self._rows else self._made // self._rows
            self._each, self._passing = each, self._passing if each == self._each else set()
        self._rows, self._made, self._columns, self._stacks = rows, 0, {}, stacks(self._collate_fn)

    def empty(self, shape: tuple[int, int, int], dtype: Any, planar: bool) -> Array:
        """The memory for the next tensor that a sample makes."""
        row, place = divmod(self._made, self._each) if self._each else (self._rows, 0)
        self._made += 1
        form = shape, dtype, planar
        if row == 0 and not self._is_kept and place not in self._passing and (block := self._block(*form)) is not None:
            self._columns[place] = _Column(form, block)
        column = self._columns.get(place)
        if column is None or row >= self._rows or column.form != form:
            return fresh(*form)
        array: Array = column.block[row]
        column.rows.append(weakref.ref(array))
        return array

    def collate(self, held: list[Any]) -> Any:
        """The batch of the samples in `held`, which is emptied so that nothing of ours refers to them."""
        return self._sharing.parcel(self._collated, held) if self._sharing else self._collated(held)

    def _block(self, shape: tuple[int, int, int], dtype: Any, planar: bool) -> Array | None:
        channels, height, width = shape
        size = self._rows * math.prod(shape) * np.dtype(dtype).itemsize
        if not _FEWEST_BYTES <= size <= _MOST_BYTES:
            return None
        can_be_sent = self._sharing is not None and self._stacks and (planar or channels == 1)
        shared = self._sharing.empty(size) if self._sharing and can_be_sent else None
        block = self._buffers.empty((size,), np.uint8) if shared is None else shared.numpy()
        if planar:
            return block.view(dtype).reshape(-1, *shape)
        return block.view(dtype).reshape(-1, height, width, channels).transpose(0, 3, 1, 2)

    def _collated(self, held: list[Any]) -> Any:
        if self._columns:
            self._passing.update(place for place, column in self._columns.items() if not column.is_held())
        if self._stacks:
            batch = collate(held.pop(), collate_fn_map={**default_collate_fn_map, torch.Tensor: self._stacked})
        else:
            batch = self._collate_fn(held.pop())
        for column in self._columns.values():
            # The dataset has kept a sample, as in a cache. The loop may write to the batch, so they must not be one.
            if column.is_held():
                self._is_kept = True
                if column.stacked is not None:
                    column.stacked.set_(column.stacked.clone())  # type: ignore[call-overload]
        self._columns = {}
        return batch

    def _stacked(self, tensors: Any, **options: Any) -> Any:
        first = tensors[0]
        if _is_plain(first) and len(tensors) * first.nbytes >= _FEWEST_BYTES and _are_alike(tensors):
            for column in self._columns.values():
                if column.stacked is None and _lie_in(tensors, column.block):
                    column.stacked = _tensor_on(column.block, first)
                    return column.stacked
            if self._sharing is None and first.ndim <= 3:
                room = self._buffers.empty((len(tensors), first.nbytes), np.uint8)
                return torch.stack(tensors, out=_tensor_on(room, first))
        return default_collate_fn_map[torch.Tensor](tensors, **options)


def _tensor_on(block: Array, row: torch.Tensor) -> torch.Tensor:
    """A stack of such rows. Like torch's it is no view, since `detach_` refuses those."""
    return torch.from_numpy(block.reshape(-1)).view(row.dtype).view(-1, *row.shape).detach()


def _is_plain(tensor: Any) -> bool:
    is_dense = type(tensor) is torch.Tensor and tensor.layout is torch.strided and tensor.is_cpu
    return is_dense and not (tensor.requires_grad or tensor.is_nested or tensor.is_quantized)


def _are_alike(tensors: Any) -> bool:
    form = tensors[0].dtype, tensors[0].shape
    return all(_is_plain(tensor) and (tensor.dtype, tensor.shape) == form for tensor in tensors)


def _lie_in(tensors: Any, block: Array) -> bool:
    """Whether tensors that are alike are the block's rows, in order."""
    dtype = torch.float32 if block.dtype == np.float32 else torch.uint8
    if not block.flags.c_contiguous or (len(tensors), *tensors[0].shape) != block.shape or tensors[0].dtype != dtype:
        return False
    start, size = block.ctypes.data, tensors[0].nbytes
    return all(
        tensor.data_ptr() == start + row * size and tensor.is_contiguous() and not tensor.is_neg()
        for row, tensor in enumerate(tensors)
    )
