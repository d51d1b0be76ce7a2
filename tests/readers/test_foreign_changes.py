"""A dataset may not change its own arrays from one read to the next."""

import numpy as np
import pytest
import torch
from torch.utils.data import ConcatDataset, Subset

from stoker import from_dataset
from stoker.core.errors import Refusal

STORES = {
    "array": lambda: np.full((4, 2), 8.0),
    "tensor": lambda: torch.full((4, 2), 8.0),
    "list": lambda: [np.full(2, 8.0) for _ in range(4)],
    "records": lambda: [("a.png", {"boxes": np.full(2, 8.0)}) for _ in range(4)],
}


class Stored:
    def __init__(self, kind, change):
        self.data, self.change = STORES[kind](), change
        self.reads, self.last = np.ones(4), np.zeros((4, 2))

    def __len__(self):
        return 4

    def __getitem__(self, row):
        item = self.data[row]
        self.reads[row] += 1
        self.last[row] = self.reads[row]
        return self.change(item[1]["boxes"] if isinstance(item, tuple) else item)


def halve_in_place(values):
    values /= 2
    return values + 0


def clip_in_place(values):
    values[values > 4] = 4
    return values


@pytest.mark.parametrize("kind", STORES)
@pytest.mark.parametrize("wrap", [lambda data: data, lambda data: ConcatDataset([Subset(data, [2, 1])])])
def test_changes_that_add_up_are_refused(kind, wrap):
    with pytest.raises(Refusal, match=r"Stored\.data.*\.copy\(\)"):
        from_dataset(wrap(Stored(kind, halve_in_place)))


@pytest.mark.parametrize("kind", STORES)
@pytest.mark.parametrize("change", [lambda values: values / 2, clip_in_place])
def test_copies_counters_and_changes_that_come_once_are_read(kind, change):
    data = from_dataset(Stored(kind, change))

    assert [data[0]["value"].tolist() for _ in range(3)] == [[4, 4]] * 3
