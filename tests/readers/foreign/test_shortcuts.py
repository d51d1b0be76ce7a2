"""Datasets that are read a quicker way give the items that they would."""

import io

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import Subset, TensorDataset
from torchvision import transforms

import stoker
from stoker.integrations.pillow import is_lazily
from tests.samples import photo


def check_items(items, **options):
    batches = stoker.Loader(stoker.from_dataset(items, ("x", "y"), **options), 16, fields=("x", "y"), workers=2)

    for place, column in enumerate(zip(*batches, strict=True)):
        expected = np.stack([np.asarray(items[row][place]) for row in range(len(items))])
        np.testing.assert_array_equal(np.concatenate(column), expected, strict=True)


class Doubled(TensorDataset):
    def __getitem__(self, row):
        return tuple(2 * part for part in super().__getitem__(row))


@pytest.mark.parametrize("kind", [TensorDataset, Doubled])
@pytest.mark.parametrize("indices", [[3, -1, 3], range(9, 2, -2), np.uint8([4, 1]), torch.tensor([7, 0])])
def test_a_tensor_dataset_within_subsets_gives_its_items(kind, indices):
    tensors = kind(torch.arange(60.0).view(3, 20).t(), torch.arange(20))

    check_items(Subset(Subset(tensors, range(5, 20)), indices))


def test_a_tensor_dataset_is_not_read_an_item_at_a_time(monkeypatch):
    data = stoker.from_dataset(TensorDataset(torch.ones(8, 2), torch.arange(8)))
    monkeypatch.delattr(TensorDataset, "__getitem__")

    assert stoker.Loader(data, 8).batch(0, 0)["label"].tolist() == list(range(8))


class Photos:
    def __init__(self, finish):
        self.finish, self.lazily, file = finish, [], io.BytesIO()
        Image.fromarray(photo(200, 240)).save(file, "JPEG")
        self.content = file.getvalue()

    def __len__(self):
        return 16

    def __getitem__(self, row):
        self.lazily.append(is_lazily())
        return self.finish(Image.open(io.BytesIO(self.content)).crop((row, 0, 190, 180)).resize((30, 20))), row


@pytest.mark.parametrize("thread_safe", [False, True])
@pytest.mark.parametrize("finish", [lambda picture: picture, transforms.ToTensor()])
def test_pictures_are_opened_lazily_and_have_pillows_pixels(finish, thread_safe):
    photos = Photos(finish)

    check_items(photos, thread_safe=thread_safe)

    # The last reads are the test's own.
    assert all(photos.lazily[: -2 * len(photos)])


class Reversed:
    def __init__(self, dataset):
        self.dataset = dataset

    def __getattr__(self, name):
        return getattr(self.dataset, name)

    def __len__(self):
        return len(self.dataset)

    def __getitem__(self, row):
        return self.dataset[len(self) - 1 - row]


def test_a_wrapper_that_forwards_attributes_is_not_taken_for_a_subset():
    items = TensorDataset(torch.ones(6, 2), torch.tensor([0, 1, 2, 3, 4, 0]))
    items.targets = items.tensors[1]

    assert stoker.from_dataset(Reversed(Subset(items, [0, 1, 2, 5]))).column("label").tolist() == [0, 2, 1, 0]
