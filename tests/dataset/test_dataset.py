import numpy as np
import pytest

import stoker
from stoker import DataError, Loader, from_arrays, read_images
from stoker import transforms as T
from tests.samples import assert_same, write_classes

RECIPE = (T.RandomHorizontalFlip(), T.RandomResizedCrop(30), T.Resize(26), T.RandomCrop(24, 2), T.Normalize(0.4, 0.3))


@pytest.fixture
def data():
    return from_arrays(x=np.arange(5) * 10, name=list("abcde"))


@pytest.fixture
def photos(tmp_path):
    return read_images(write_classes(tmp_path, {"cat": 5, "dog": 4}))


def test_methods_return_new_datasets_and_run_nothing(data):
    calls = []

    data.map(calls.append).map_batch(calls.append).with_columns(y=range(5)).rename(x="z").select("z").subset([1])

    assert calls == []
    assert (len(data), data[-1]) == (5, {"x": 40, "name": "e"})


def test_a_column_is_read_only_and_steps_do_not_change_it(data):
    column = data.map(lambda s: {"x": -s["x"]}).subset([4, 1]).rename(x="y").column("y")

    assert column.tolist() == [40, 10]
    with pytest.raises(ValueError, match="read-only"):
        data.column("x")[0] = 1


def test_heavy_and_unknown_columns_are_explained(photos):
    with pytest.raises(DataError, match="not stored in memory"):
        photos.column("image")
    for ask in (photos.column, photos.select, lambda name: Loader(photos, fields=name)):
        with pytest.raises(DataError, match="Did you mean 'label'"):
            ask("labels")


def test_a_column_added_later_replaces_one_that_a_step_changed(data):
    assert data.map(lambda s: {"x": 0, "y": s["x"]}).with_columns(x=range(5))[3] == {"x": 3, "name": "d", "y": 30}


def test_added_columns_need_one_value_a_row(data):
    with pytest.raises(DataError, match="4 rows for a dataset of 5"):
        data.with_columns(y=range(4))


def test_names_can_be_swapped_but_not_merged(data):
    assert data.rename(x="name", name="x")[1] == {"name": 10, "x": "b"}
    with pytest.raises(DataError, match="same name"):
        data.rename(x="name")


@pytest.mark.parametrize("rows", [[1, 3], [-4, -2], slice(1, None, 2), np.arange(5) % 2 == 1])
def test_subsets_take_indices_slices_and_masks(data, rows):
    assert [sample["name"] for sample in data.subset(rows)] == ["b", "d"]


@pytest.mark.parametrize("rows", [[5], [-6], [True, False], [0.5], [[1]]])
def test_a_subset_that_does_not_fit_is_refused(data, rows):
    with pytest.raises((IndexError, DataError)):
        data.subset(rows)


def test_printing_shows_the_columns_and_classes(photos):
    text = str(photos.transform(T.CenterCrop(8), T.Normalize()))

    assert "9 samples" in text
    assert "Image(shape=(8, 8, 3), dtype='float32')" in text
    assert "cat, dog" in text


def test_a_sample_is_drawn_as_at_seed_0_epoch_0_and_its_position(photos):
    data = photos.transform(*RECIPE)

    assert_same(np.array([sample["image"] for sample in data]), Loader(data, 9).batch(0, 0)["image"])


@pytest.mark.parametrize("channels", ["first", "last"])
def test_fusing_and_steps_that_are_not_random_change_no_value(photos, channels, kernels, monkeypatch):
    unfused = photos
    for step in RECIPE:
        unfused = unfused.map(lambda sample: {}).transform(step)
    fused = Loader(photos.transform(*RECIPE), 9, shuffle=True, channels=channels).batch(3, 0)

    monkeypatch.setenv("STOKER_KERNELS", "plain")
    assert_same(fused, Loader(unfused, 9, shuffle=True, channels=channels).batch(3, 0))


def test_a_sample_drawn_twice_gets_two_keys(photos):
    first, second = Loader(photos.subset([0, 0]).transform(*RECIPE), 2, fields="image").batch(0, 0)

    assert not np.array_equal(first, second)


def test_transform_refuses_what_is_not_a_step(photos):
    for wrong, advice in [(lambda x: x, "use map"), (T.RandomHorizontalFlip, r"Flip\("), ([T.Resize(8)], r"\*steps")]:
        with pytest.raises(TypeError, match=advice):
            photos.transform(wrong)


def test_users_can_write_a_source_and_a_step():
    class Squares:
        def __init__(self):
            self.schema = {"n": stoker.Plain()}

        def __len__(self):
            return 4

        def read(self, rows, names):
            return {"n": rows**2}

    class Negate:
        def bind(self, schema):
            return stoker.Action(lambda batch, keys: {"minus": -batch["n"]}, ("n",), {"minus": schema["n"]})

    data = stoker.Dataset(Squares()).transform(Negate())

    assert Loader(data, 4, fields="minus").batch(0, 0).tolist() == [0, -1, -4, -9]


def test_one_number_is_a_cube_or_a_square_and_patches_need_no_mask():
    volumes = stoker.from_arrays(volume=np.zeros((2, 9, 9, 9, 1))).cast(volume=stoker.Volume())
    images = stoker.from_arrays(image=np.zeros((2, 9, 9, 3), "uint8")).cast(image=stoker.Image())

    assert volumes.patches(4, 2)[3]["volume"].shape == (4, 4, 4, 1)
    assert images.patches(4, 2)[3]["image"].shape == (4, 4, 3)
    assert "steps: patches((4, 4, 4), 2)" in repr(volumes.patches(4, 2))
    with pytest.raises(stoker.DataError, match="mask"):
        volumes.patches(4, 2, foreground=0.5)


def test_printing_shows_where_rows_are_cut_up():
    data = stoker.from_arrays(x=np.zeros((9, 8))).segments("x", 4).transform(stoker.transforms.Cast("x", "float32"))

    printed = repr(data.windows(1, 1).spread("x", into="row"))

    assert "steps: segments('x', 4), Cast, windows(1, horizon=1), spread('x')" in printed


@pytest.mark.parametrize("name", ["a", "a_next"])
def test_asking_for_a_column_that_was_stacked_says_how_to_keep_it(name):
    data = from_arrays(a=[1.0, 2, 3], b=[4.0, 5, 6]).transform(T.Stack(["a", "b"])).windows(2, 1)

    with pytest.raises(DataError, match=f"no column '{name}'.*Stack has removed it.*keep=True"):
        Loader(data, fields=("features", name))
