"""What a batch looks like."""

import pickle
from collections import namedtuple

import numpy as np
import pytest
import torch
from PIL import Image

import stoker
from stoker import DataError, Loader, SampleError, StokerError, StokerWarning, from_arrays, read_images
from stoker import transforms as T
from tests.samples import assert_same, encoded, photo, write_classes


@pytest.fixture
def data():
    return from_arrays(x=np.arange(5, dtype=np.float32), name=list("abcde"))


@pytest.fixture
def photos(tmp_path):
    return read_images(write_classes(tmp_path, {"a": 3, "b": 3}, size=(20, 30)))


def test_a_batch_is_a_dict_of_arrays_and_lists_with_index_and_valid(data):
    expected = {"x": np.float32([2, 3]), "name": ["c", "d"], "index": np.array([2, 3]), "valid": np.array([True, True])}

    assert_same(list(Loader(data, 2))[1], expected)


def test_fields_reshape_a_batch(data):
    def first(fields):
        return Loader(data, 1, fields=fields).batch(0, 0)

    x, Pair = np.float32([0]), namedtuple("Pair", "x y")
    assert_same(first((("x", "name"), "index")), ((x, ["a"]), np.array([0])))
    assert_same(first({"pixel_values": "x", "more": ["x"]}), {"pixel_values": x, "more": [x]})
    assert_same(first(Pair("x", "name")), Pair(x, ["a"]))
    assert_same(first(("x",)), (x,))
    assert_same(first("x"), x)


def test_fields_change_no_value(photos):
    data = photos.transform(T.RandomResizedCrop(8)).map(lambda s, rng: {"u": rng.random()}, reads="label", random=True)
    whole = Loader(data, 6, shuffle=True).batch(1, 0)

    for name in whole:
        assert_same(Loader(data, 6, shuffle=True, fields=name).batch(1, 0), whole[name])


@pytest.mark.parametrize(
    ("to", "channels", "first"),
    [("numpy", None, False), ("torch", None, True), ("numpy", "first", True), ("torch", "last", False)],
)
@pytest.mark.parametrize("through_python", [False, True])
def test_images_are_contiguous_in_the_frameworks_layout(photos, to, channels, first, through_python):
    expected = np.array([sample["image"] for sample in photos])
    data = photos.map(lambda sample: {}) if through_python else photos

    images = Loader(data, 6, to=to, channels=channels, fields="image").batch(0, 0)

    assert isinstance(images, torch.Tensor) == (to == "torch")
    assert np.asarray(images).flags.c_contiguous
    assert_same(np.asarray(images), expected.transpose(0, 3, 1, 2) if first else expected)


def test_auto_is_a_device_that_exists(data):
    loader = Loader(data, 2, to="torch", device="auto")

    assert loader.batch(0, 0)["x"].device == torch.empty(0, device=loader.device).device
    assert loader.batch(0, 0)["name"] == ["a", "b"]


def test_a_missing_device_is_explained(data, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)

    with pytest.raises(StokerError, match='device="auto"'):
        Loader(data, to="torch", device="cuda").batch(0, 0)


def test_sequences_are_padded_and_their_lengths_stay_on_the_cpu():
    data = from_arrays(words=[[1, 2, 3], [4]]).cast(words=stoker.Sequence())

    batch = Loader(data, 2, to="torch", device="meta").batch(0, 0)

    assert (batch["words"].shape, batch["words"].device.type) == ((2, 3), "meta")
    assert batch["words_length"].tolist() == [3, 1]
    assert Loader(data, 2, fields="words").batch(0, 0).tolist() == [[1, 2, 3], [4, 0, 0]]
    assert Loader(data, 2, fields="words", collate={"words": np.concatenate}).batch(0, 0).tolist() == [1, 2, 3, 4]


def test_mismatched_pictures_name_the_odd_one(photos, tmp_path):
    (tmp_path / "b" / "001.jpg").write_bytes(encoded(photo(48, 64)))

    with pytest.raises(
        SampleError, match=r"(?s)batch 0 of epoch 0.*b/001.jpg.*is 64x48; the others are 30x20.*T.Resize"
    ):
        list(Loader(photos, 6, to="torch"))


def test_pictures_of_several_buckets_call_for_an_order(photos, tmp_path):
    (tmp_path / "b" / "001.jpg").write_bytes(encoded(photo(64, 48)))

    with pytest.raises(SampleError, match=r'the others are 24x16.\s+Pass order=stoker.ByClass\(column="bucket"\)'):
        list(Loader(photos.bucket([(16, 24), (24, 16)]), 6))


def test_a_column_named_like_an_added_one_is_not_overwritten():
    data = from_arrays(index=[7, 8], x=[1, 2])

    with pytest.raises(DataError, match="rename"):
        Loader(data)
    assert Loader(data, 2, fields="x").batch(0, 0).tolist() == [1, 2]


@pytest.mark.parametrize("to", ["numpy", "torch"])
def test_a_batch_never_changes_however_it_is_kept(photos, to):
    loader = Loader(photos.transform(T.RandomResizedCrop(224), T.Normalize()), 2, to=to, fields="image", workers=2)

    kept = [(batch[1, 2:], np.asarray(batch[1, 2:]).copy()) for _ in range(8) for batch in loader]

    assert all(np.array_equal(view, copy) for view, copy in kept)


def test_changing_a_batch_changes_nothing_else(data):
    loader = Loader(data, 5)
    for values in loader.batch(0, 0).values():
        values[0] = values[1]

    assert_same(
        loader.batch(0, 0), Loader(from_arrays(x=np.arange(5, dtype=np.float32), name=list("abcde")), 5).batch(0, 0)
    )


def test_fill_repeats_the_batchs_own_rows_with_new_keys(data):
    last = list(Loader(data.map(lambda s, rng: {"u": rng.random()}, random=True), 3, remainder="fill"))[-1]

    assert (last["name"], last["valid"].tolist()) == (["d", "e", "d"], [True, True, False])
    assert len(set(last["u"])) == 3


def test_filler_without_valid_warns_once(data):
    loader = Loader(data, 3, remainder="fill", fields="x")

    with pytest.warns(StokerWarning, match='add "valid"') as caught:
        list(loader), list(loader)
    assert len(caught) == 1
    assert caught[0].filename == __file__


def test_drop_counts_what_it_leaves_out(data):
    loader = Loader(data, 2, remainder="drop")

    assert (loader.dropped, len(list(loader)), loader.dropped) == (1, 2, 1)


def test_an_empty_epoch_raises(data):
    with pytest.raises(DataError, match="leaves no batch"):
        list(Loader(data, 6, remainder="drop"))
    with pytest.raises(DataError, match="empty"):
        list(Loader(data.subset([])))


def test_a_loader_pickles_with_its_place(photos):
    loader = Loader(photos, 4, shuffle=True)
    list(loader)

    assert_same(list(pickle.loads(pickle.dumps(loader))), list(loader))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_size": 0}, "at least 1"),
        ({"remainder": "dorp"}, "Did you mean 'drop'"),
        ({"to": "pytorch"}, "Did you mean 'torch'"),
        ({"shuffle": True, "order": stoker.ByClass()}, "not both"),
        ({"order": stoker.ByClass}, "must be an order"),
        ({"fields": ("x", 1)}, "column names"),
        ({"collate": list}, "maps columns to functions"),
        ({"workers": -1}, "at least 0"),
    ],
)
def test_a_wrong_argument_fails_where_it_is_written(data, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Loader(data, **options)


@pytest.mark.parametrize("fields", [None, ("x", "x_length")])
def test_a_column_named_like_the_lengths_has_to_hold_them(fields):
    data = from_arrays(x=[[1, 2], [3]]).cast(x=stoker.Sequence())

    assert len(list(Loader(data.with_columns(x_length=[2, 1]), 2, fields=fields))) == 1
    with pytest.raises(SampleError, match="rename"):
        list(Loader(data.with_columns(x_length=[0.5, 0.25]), 2, fields=fields))


def test_a_mapped_column_is_not_passed_over_for_the_batchs_own_index(data):
    with pytest.raises(SampleError, match="rename"):
        list(Loader(data.map(lambda sample: {"index": 7}), 2, fields=("x", "index")))


def test_an_image_that_a_function_made_channels_first_is_refused():
    images = from_arrays(image=np.zeros((2, 6, 8, 3), np.uint8)).cast(image=stoker.Image())
    turned = images.map(lambda sample: {"image": sample["image"].transpose(2, 0, 1)})

    with pytest.raises(SampleError, match='channels="last"'):
        Loader(turned, 2, to="torch", on_error="replace").batch(0, 0)
    declared = turned.cast(image=stoker.Image((3, 6, 8)))
    assert Loader(declared, 2, to="torch").batch(0, 0)["image"].shape == (2, 8, 3, 6)
    assert Loader(turned, 2, to="torch", channels="last").batch(0, 0)["image"].shape == (2, 3, 6, 8)
    assert Loader(images.map(dict), 2, to="torch").batch(0, 0)["image"].shape == (2, 3, 6, 8)


def test_a_missing_value_does_not_darken_a_float_picture(tmp_path):
    (tmp_path / "depth.tif").write_bytes(encoded(np.float32([[0.2, 1, np.nan]]), "TIFF"))

    with pytest.raises(DataError, match="mode=None"):
        read_images(tmp_path, mode="L")
    np.testing.assert_array_equal(read_images(tmp_path, mode=None)[0]["image"].ravel(), np.float32([0.2, 1, np.nan]))


def test_a_lab_picture_is_read_as_grey(tmp_path):
    white = Image.new("RGB", (2, 2), "white").convert("LAB")
    white.save(tmp_path / "white.tif")

    assert Loader(read_images(tmp_path, mode="L")).batch(0, 0)["image"].min() >= 254
