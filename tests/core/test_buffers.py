import tracemalloc
import weakref

import numpy as np
import pytest
import torch

from stoker import Loader, from_arrays
from stoker.core import buffers as module
from stoker.core.buffers import Buffers

SHAPE = (4, 1 << 18)


@pytest.fixture(autouse=True)
def no_other_loaders(monkeypatch):
    monkeypatch.setattr(module, "_ALL", weakref.WeakValueDictionary())


def test_memory_is_reused_once_it_is_let_go():
    buffers = Buffers(2)
    address = buffers.empty(SHAPE, np.float32).ctypes.data
    elsewhere = np.empty((4, (1 << 18) + 4), np.float32)

    assert buffers.empty(SHAPE, np.float32).ctypes.data == address != elsewhere.ctypes.data
    assert address % 64 == 0


@pytest.mark.parametrize(
    "keep",
    [
        lambda array: array[1, 5:9],
        lambda array: array.T.view(np.int32)[::2],
        lambda array: torch.from_numpy(array)[2],
        lambda array: torch.from_numpy(array).numpy()[0],
        lambda array: np.from_dlpack(array),
        memoryview,
    ],
)
def test_any_view_keeps_the_memory_from_being_reused(keep):
    buffers = Buffers(2)
    array = buffers.empty(SHAPE, np.float32)
    array[...] = 0
    kept = keep(array)
    del array

    buffers.empty(SHAPE, np.float32)[...] = 1

    assert not np.asarray(kept).any()


def test_loaders_that_take_turns_share_their_memory():
    data = from_arrays(x=np.ones((12, 1 << 18), np.float32))
    loaders = [Loader(data, 1, workers=2) for _ in range(20)]
    tracemalloc.start()
    try:
        counts = [sum(1 for _ in loader) for loader in loaders]
        held = tracemalloc.get_traced_memory()[0]
        tracemalloc.reset_peak()
        loaders[0].batch(0, 0)
        grown = tracemalloc.get_traced_memory()[1] - held
    finally:
        tracemalloc.stop()

    assert counts == [12] * 20
    assert held < 12 << 20
    assert grown < 1 << 19


def test_only_loaders_whose_loops_have_ended_give_up_memory_that_does_not_fit():
    resting, busy, needy = Buffers(4), Buffers(4), Buffers(4)
    lent = [buffers.empty((1 << 20,), np.uint8) for buffers in (resting, busy) * 3]
    blocks = [weakref.ref(array.base.base.obj.base) for array in lent]
    del lent
    resting.resting = True

    needy.empty((64 << 20,), np.uint8)

    assert [block() is not None for block in blocks] == [False, True] * 3


def test_small_blocks_do_not_push_out_large_ones():
    buffers = Buffers(2)
    large = weakref.ref(buffers.empty((16 << 20,), np.uint8).base.base.obj.base)
    small = [buffers.empty((1 << 20,), np.uint8) for _ in range(5)]
    blocks = [weakref.ref(array.base.base.obj.base) for array in small]
    del small

    assert large() is not None
    assert sum(block() is not None for block in blocks) == 2
