"""Datasets that are read a quicker way give the items that they would."""

import io
from functools import wraps

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch.utils.data import Subset, TensorDataset
from torchvision import transforms

import stoker
from stoker.integrations.pillow import is_lazily
from stoker.readers.foreign.source import Foreign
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
    monkeypatch.delattr(Foreign, "_items")

    assert stoker.Loader(data, 8).batch(0, 0)["label"].tolist() == list(range(8))


@pytest.mark.parametrize("kind", [TensorDataset, Subset])
def test_a_patch_of_torchs_own_classes_is_called(kind, monkeypatch):
    original = kind.__getitem__
    monkeypatch.setattr(kind, "__getitem__", wraps(original)(lambda self, row: original(self, 4 - row)))

    check_items(Subset(TensorDataset(torch.arange(16.0).view(8, 2), torch.arange(8)), [0, 2, 3, 4, 1]))


X, Y = torch.arange(40.0).view(20, 2), np.arange(20) * 3


class Pairs:
    def __init__(self, x=X, y=Y):
        self.x, self.y, self.parts = x, y, {"x": x, "pair": (x, y)}

    def __len__(self):
        return len(self.x)

    def __getitem__(self, row):
        return self.x[row], self.y[row]


def with_getitem(function):
    return type("Items", (Pairs,), {"__getitem__": function})()


def through(x, y):
    return lambda self, row: (x[row], y[row])


LOOKED_UP = [
    Pairs(),
    Pairs(X.numpy()[::-1], Y.tolist()),
    Pairs(list(X), torch.from_numpy(Y)),
    Subset(Pairs(), [5, -2, 5]),
    with_getitem(lambda self, row: (X[row], Y[row])),
    with_getitem(through(X * 2, Y)),
    with_getitem(lambda self, row: (self.parts["x"][row], self.parts["pair"][1][row])),
]


@pytest.mark.parametrize("items", LOOKED_UP)
def test_items_that_are_only_looked_up_are_read_by_column(items, monkeypatch):
    monkeypatch.delattr(Foreign, "_items")

    check_items(items)


class Shifted(np.ndarray):
    def __getitem__(self, row):
        return np.asarray(self)[row] + 1


class Hidden(Pairs):
    y = property(lambda self: Y + 1, lambda self, y: vars(self).update(y=y))


class Doubling:
    def __get__(self, instance, owner):
        return instance.__dict__["y"] * 2

    def __set__(self, instance, y):
        instance.__dict__["y"] = y


class Described(Pairs):
    y = Doubling()


class Answering(Pairs):
    def __getattribute__(self, name):
        return Y + 1 if name == "y" else super().__getattribute__(name)


@pytest.mark.parametrize(
    "items",
    [
        Pairs(y=Y.view(Shifted)),
        Pairs(y=pd.Series(Y, index=np.arange(20)[::-1])),
        Pairs(y=dict(zip(range(19, -1, -1), Y, strict=True))),
        Hidden(),
        Described(),
        Answering(),
        with_getitem(lambda self, row: (self.x[row] * 2, self.y[row])),
        with_getitem(lambda self, row: (self.x[row][1], self.y[row])),
        with_getitem(lambda self, row: (self.x[row, 1], self.y[-row])),
        with_getitem(lambda self, row: (self.x[row].ndim, self.y[row])),
        with_getitem(lambda self, row: (self.x[row], self.y[3])),
        with_getitem(lambda self, row: (self.x[row], row)),
        with_getitem(lambda self, row: (self.x[row], self.y)),
        with_getitem(lambda self, row, other=Y + 1: (self.x[row], other[row])),
        with_getitem(lambda self, row: (self.x[row], self.order[self.y[row]])),
    ],
)
def test_items_that_only_resemble_those_are_still_the_datasets_own(items):
    items.order = np.arange(60)[::-1]

    check_items(items)


def test_an_item_that_is_one_row_is_read_by_column_unless_it_has_parts(monkeypatch):
    pairs = with_getitem(lambda self, row: self.y[row])
    pairs.y = list(zip(X, Y, strict=True))
    check_items(pairs)
    monkeypatch.delattr(Foreign, "_items")

    data = stoker.from_dataset(with_getitem(lambda self, row: self.x[row]))

    assert stoker.Loader(data, 20).batch(0, 0)["value"].tolist() == X.tolist()


def test_columns_are_looked_up_anew_for_each_batch():
    items = with_getitem(lambda self, row: {"x": self.x[row], "y": self.y[row]})
    loader = stoker.Loader(stoker.from_dataset(items), 20, workers=0)
    loader.batch(0, 0)["y"][:] = 0
    items.x = -X

    assert (loader.batch(0, 0)["x"].tolist(), loader.batch(0, 0)["y"].tolist()) == (
        (-X).tolist(),
        list(range(0, 60, 3)),
    )


class Labelled:
    def __init__(self, label):
        self.label = label

    def __len__(self):
        return 700

    def __getitem__(self, row):
        return np.zeros(3), self.label(row)


@pytest.mark.parametrize("label", [int, str, torch.tensor, lambda row: row if row < 600 else row + 0.5])
def test_labels_that_are_read_many_at_a_time_are_each_items_own(label):
    assert stoker.from_dataset(Labelled(label)).column("label").tolist() == [label(row) for row in range(700)]


def test_the_row_whose_label_cannot_be_read_is_named():
    with pytest.raises(stoker.SampleError, match="row 300") as raised:
        stoker.from_dataset(Labelled(lambda row: 1 // (row - 300))).column("label")

    assert raised.value.index == 300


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
