import multiprocessing
import os
from collections import namedtuple
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, default_collate
from torchvision import tv_tensors

from stoker.torch.sharing import SharingIterator

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")

Pair = namedtuple("Pair", "left right")
LARGE = 40_000


class Rows:
    def __init__(self, count=24, width=LARGE):
        self.count, self.width = count, width

    def __len__(self):
        return self.count

    def __getitem__(self, row):
        return torch.full((self.width,), float(row))


class Mixed(Rows):
    def __getitem__(self, row):
        return {
            "large": super().__getitem__(row),
            "pair": Pair(np.full((300, 300), row, np.int16), torch.tensor(row % 2 == 0)),
            "half": torch.full((3, 2), row, dtype=torch.bfloat16).T,
            "image": tv_tensors.Image(torch.full((3, 200, 200), row, dtype=torch.uint8)),
            "none": torch.empty(0, 4),
            "promoted": torch.tensor(row, dtype=torch.int32 if row % 4 else torch.int64),
            "name": f"row {row}",
        }


def assert_same(ours, theirs):
    assert type(ours) is type(theirs)
    if isinstance(ours, torch.Tensor):
        assert (ours.dtype, ours.shape, ours.layout) == (theirs.dtype, theirs.shape, theirs.layout)
        assert ours.is_sparse or ours.stride() == theirs.stride()
        assert torch.equal(ours.to_dense(), theirs.to_dense())
    elif isinstance(ours, dict):
        assert_same(list(ours.items()), list(theirs.items()))
    elif isinstance(ours, (list, tuple)):
        for one, other in zip(ours, theirs, strict=True):
            assert_same(one, other)
    else:
        assert np.array_equal(ours, theirs)


def views_and_more(samples):
    large = default_collate(samples)["large"]
    return large[1:].mul_(2), large.T, large[0, :3], large.flip(0), torch.eye(3).to_sparse(), samples


@pytest.mark.parametrize("collate_fn", [None, views_and_more])
@pytest.mark.parametrize("batch_size", [4, None])
def test_batches_are_torchs_even_if_all_are_kept(collate_fn, batch_size):
    loader = DataLoader(Mixed(40), batch_size, num_workers=2, collate_fn=batch_size and collate_fn)

    assert_same(list(SharingIterator(loader)), list(loader))


def test_memory_is_used_again_but_never_under_a_view():
    addresses, views = set(), {}
    for number, batch in enumerate(SharingIterator(DataLoader(Rows(120), 2, num_workers=1))):
        addresses.add(batch.data_ptr())
        assert batch[:, -1].tolist() == [2 * number, 2 * number + 1]
        if number % 20 == 0:
            views[2 * number + 1] = batch[1, 5:].numpy()

    assert len(addresses) < 15
    assert all((view == row).all() for row, view in views.items())


class KeepsTheFirst:
    first = None

    def __call__(self, samples):
        batch = default_collate(samples)
        self.first = batch if self.first is None else self.first
        return batch, self.first


def test_a_batch_that_the_collate_fn_keeps_is_not_overwritten():
    for _, first in SharingIterator(DataLoader(Rows(40), 2, num_workers=1, collate_fn=KeepsTheFirst())):
        assert first[:, 0].tolist() == [0, 1]


@pytest.mark.parametrize("dropped_by", ["parent", "child"])
def test_a_batch_that_a_forked_process_also_holds_is_not_overwritten(dropped_by):
    context = multiprocessing.get_context("fork")
    batches = SharingIterator(DataLoader(Rows(40), 2, num_workers=1))
    held, turns = [next(batches)], context.Barrier(2)

    def take_part(side):
        if side == dropped_by:
            held.clear()
        turns.wait(60)
        if side == "parent":
            assert sum(1 for _ in batches) == 19
        turns.wait(60)
        assert all(batch.numpy()[:, 0].tolist() == [0, 1] for batch in held)

    child = context.Process(target=take_part, args=["child"])
    child.start()
    take_part("parent")
    child.join()

    assert child.exitcode == 0


def test_more_large_tensors_than_blocks_and_sizes_that_vary():
    class Ragged(Rows):
        def __getitem__(self, row):
            return torch.full((70_000 + 9_000 * (row * 7 % 23),), float(row))

    batches = SharingIterator(DataLoader(Ragged(120), 30, num_workers=1, collate_fn=list))

    for row, sample in enumerate(sample for batch in batches for sample in batch):
        assert torch.equal(sample, Ragged()[row])
    assert row == 119


def test_a_slice_does_not_bring_a_copy_of_its_whole_tensor():
    loader = DataLoader(torch.arange(100.0 * LARGE).view(100, -1), None, sampler=[3, 4], num_workers=1)

    first, second = SharingIterator(loader)

    assert first.untyped_storage().data_ptr() == second.untyped_storage().data_ptr()
    assert torch.equal(second, loader.dataset[4])


def test_samples_that_do_not_stack_fail_as_in_torch():
    loader = DataLoader([torch.zeros(LARGE * 2), torch.zeros(3)], 2, num_workers=1)

    with pytest.raises(RuntimeError, match="stack expects each tensor to be equal size"):
        next(SharingIterator(loader))


def test_batches_that_are_kept_hold_no_file_descriptors():
    """Programs choose torch's file_system strategy for that."""
    batches = SharingIterator(DataLoader(Rows(120), 2, num_workers=1))
    before, kept = len(os.listdir("/proc/self/fd")), list(batches)

    assert len(os.listdir("/proc/self/fd")) <= before
    assert torch.cat(kept)[:, 0].tolist() == list(range(120))


def test_no_block_outlasts_its_loop():
    def blocks():
        return {line for line in Path("/proc/self/maps").read_text().splitlines() if "stoker-batch" in line}

    before, batches = blocks(), SharingIterator(DataLoader(Rows(), 2, num_workers=2))

    assert max(len(blocks() - before) for _ in batches) > 0
    assert blocks() <= before
