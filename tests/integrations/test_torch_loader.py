"""stoker's datasets and loaders inside other libraries' loaders."""

import pytest
from torch.utils.data import ConcatDataset, DataLoader, Dataset, IterableDataset, Subset

from stoker import DataError, Loader, StokerError, from_arrays, from_dataset

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:This process .* multi-threaded")

FIXED = from_arrays(x=range(4))
RANDOM = FIXED.map(lambda sample, rng: {"noise": rng.random()}, random=True)


class Own(Dataset):
    def __init__(self, data):
        self.data = data

    def __len__(self):
        return len(self.data)

    def __getitem__(self, index):
        return self.data[index]


class Stream(IterableDataset):
    def __init__(self, make):
        self.make = make

    def __iter__(self):
        return iter(self.make())


def drained(loader):
    """A loop that fails would leave its workers to the garbage collector."""
    batches = iter(loader)
    try:
        return list(batches)
    finally:
        if loader.num_workers:
            batches._shutdown_workers()


@pytest.mark.parametrize("wrap", [lambda data: data, lambda data: Subset(ConcatDataset([data, data]), range(4)), Own])
@pytest.mark.parametrize("options", [{}, {"batch_size": None}, {"num_workers": 1}], ids=str)
def test_random_steps_are_refused_through_any_wrapper(wrap, options):
    with pytest.raises(DataError, match="same in every epoch"):
        drained(DataLoader(wrap(RANDOM), **options))
    assert [int(batch["x"]) for batch in DataLoader(wrap(FIXED), **options)] == [0, 1, 2, 3]


def test_random_steps_are_refused_behind_from_dataset_but_may_be_looked_at():
    with pytest.raises(DataError, match="same in every epoch"):
        from_dataset(Own(RANDOM))
    assert Own(RANDOM)[2] == RANDOM[2]


def test_a_loader_that_torchs_workers_would_copy_is_refused():
    loader = Loader(RANDOM, 4, fields="noise")

    with pytest.raises(StokerError, match="num_workers=0"):
        drained(DataLoader(Stream(lambda: loader), None, num_workers=1))
    for epoch in range(2):
        assert next(iter(DataLoader(Stream(lambda: loader), None))).tolist() == loader.batch(epoch, 0).tolist()


def test_a_loader_built_in_a_worker_is_its_own():
    (batch,) = DataLoader(Stream(lambda: Loader(FIXED, 4, fields="x")), None, num_workers=1)

    assert batch.tolist() == [0, 1, 2, 3]
