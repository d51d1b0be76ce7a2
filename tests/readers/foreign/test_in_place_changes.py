"""A dataset may not change its own arrays from one read to the next."""

import random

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


class Records:
    def __init__(self, read):
        self.items = [{"x": np.arange(1.0, 4), "ids": [5, 6], "seen": []} for _ in range(4)]
        self.columns, self.read = {"x": np.arange(12.0).reshape(4, 3)}, read

    def __len__(self):
        return 4

    def __getitem__(self, row):
        self.items[row]["seen"].append(row)
        self.read(self.items[row], self.columns["x"][row])
        return row


@pytest.mark.parametrize(
    "read",
    [
        lambda item, x: item.update(x=item["x"] * 2),
        lambda item, x: item["ids"].append(0),
        lambda item, x: np.add(x, 1, out=x),
        lambda item, x: random.random() < 0.5 and np.copyto(x, x[::-1].copy()),
        lambda item, x: random.random() >= 0.5 and np.copyto(x, x[::-1].copy()),
        lambda item, x: np.copyto(x, x[::-1].copy()),
        lambda item, x: np.put(x, random.randrange(3), -1),
    ],
    ids=["replaced", "appended", "in a dict of columns", "flipped at random", "the other times", "swapped", "erased"],
)
def test_other_ways_of_changing_what_is_stored_are_refused(read):
    with pytest.raises(Refusal, match=r"Records\.(items|columns)"):
        from_dataset(Records(read))


@pytest.mark.parametrize(
    "read",
    [
        lambda item, x: item.update(x=np.float32(item["x"]), ids=np.array(item["ids"])),
        lambda item, x: item.update(noisy=item["x"] + np.random.rand(3)),
        lambda item, x: dict(item).update(x=item["x"] * random.random()),
    ],
    ids=["converted", "the latest result is kept", "copied"],
)
def test_a_dataset_may_write_to_its_records_if_nothing_adds_up(read):
    records = Records(read)

    assert from_dataset(records)[2]["value"] == 2
    # By now the records hold what a read writes.
    assert from_dataset(records)[2]["value"] == 2
