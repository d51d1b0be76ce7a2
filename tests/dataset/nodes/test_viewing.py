"""Large images in memory are not gathered before the fused kernel copies them."""

import numpy as np
import pytest

import stoker
from stoker import transforms as T
from stoker.dataset.nodes.node import Draw
from stoker.dataset.nodes.viewing import viewing


def images(dtype="uint8"):
    return np.random.default_rng(0).integers(0, 200, (6, 110, 120, 3)).astype(dtype)


def declared(data):
    return data.cast(image=stoker.Image())


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
def test_the_views_give_the_rows_and_are_only_read(dtype):
    stored, rows = images(dtype), np.array([4, 1, 1])
    node = declared(stoker.from_arrays(image=stored, label=np.arange(6))).tree.root

    batch = viewing(node, None)(rows, Draw(0, 0, rows))
    made = batch["image"].realize(channels_first=True)

    assert list(batch) == ["image", "label"]
    assert batch["label"].tolist() == [4, 1, 1]
    np.testing.assert_array_equal(made, images(dtype)[rows].transpose(0, 3, 1, 2), strict=True)
    assert not np.shares_memory(made, stored)


def test_a_map_that_works_in_place_leaves_the_array_alone_and_edits_of_it_are_seen():
    def brightened(sample):
        sample["image"] += 1
        return sample

    stored = images()
    data = declared(stoker.from_arrays(image=stored)).map(brightened).transform(T.CenterCrop(100))
    loader = stoker.Loader(data, 6)
    list(loader)
    stored[0] = 7

    (batch,) = loader

    np.testing.assert_array_equal(stored[1:], images()[1:])
    np.testing.assert_array_equal(batch["image"], stored[:, 5:105, 10:110] + 1)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda data: data.subset([3, 2]), images()[3]),
        (lambda data: data.map(lambda sample: {"image": sample["image"] // 2}).select("image"), images()[0] // 2),
        (lambda data: data.cast(image=stoker.Plain(dtype="float32")), images("float32")[0]),
        (
            lambda data: data.with_columns(other=images()[::-1].copy()).select("other").rename(other="image"),
            images()[5],
        ),
    ],
)
def test_what_comes_before_the_cast_counts(change, expected):
    data = declared(change(stoker.from_arrays(image=images())))

    np.testing.assert_array_equal(data[0]["image"], expected, strict=True)
