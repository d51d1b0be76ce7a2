import numpy as np
import pytest
import torch

from stoker import DataError, Image, Loader, Plain, SampleError, concat, from_arrays
from stoker import transforms as T
from tests.samples import assert_same


@pytest.fixture
def data():
    return from_arrays(a=np.arange(6), b=np.arange(12.0).reshape(6, 2))


def test_a_function_gets_what_it_reads_and_its_result_is_merged(data):
    mapped = data.map(lambda sample: {"seen": ",".join(sample), "a": sample["a"] + 1}, reads="a")

    assert_same(mapped[2], {"a": np.int64(3), "b": np.array([4.0, 5.0]), "seen": "a"})


def test_a_batch_function_equals_the_row_by_row_one(data):
    by_row = data.map(lambda s: {"c": torch.tensor(s["b"] * s["a"]), "d": [int(s["a"]), 1]})
    by_batch = data.map_batch(lambda b: {"c": b["b"] * b["a"][:, None], "d": [[a, 1] for a in b["a"].tolist()]})

    assert_same(list(Loader(by_batch, 4)), list(Loader(by_row, 4)))


def test_random_functions_repeat_but_differ_by_sample_epoch_and_step(data):
    def draw(name):
        return lambda sample, rng: {name: rng.random()}

    mapped = data.map(draw("u"), random=True).map(draw("v"), random=True)
    loader = Loader(mapped, 6, fields=("u", "v"))

    assert len(np.unique([loader.batch(0, 0), loader.batch(1, 0)])) == 24
    assert_same(loader.batch(1, 0), Loader(mapped, 6, fields=("u", "v")).batch(1, 0))


def test_a_random_batch_function_gets_a_new_generator_each_batch(data):
    mapped = data.map_batch(lambda batch, rng: {"u": rng.random(len(batch["a"]))}, random=True)

    assert len(np.unique(list(Loader(mapped, 2, fields="u")))) == 6


def test_a_function_cannot_change_the_stored_data(data):
    def spoil(batch):
        batch["b"][...] = -1
        return {}

    list(Loader(data.map_batch(spoil).map(spoil), 6))

    assert data.column("b").min() == 0


def test_a_function_may_reuse_its_buffer(data):
    buffer = np.zeros(2, np.int64)
    loader = Loader(data.map_batch(lambda b: {"c": np.add(b["a"], 1, out=buffer)}), 2, fields="c", workers=0)

    assert np.ravel(list(loader)).tolist() == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize(
    ("method", "fn", "message"),
    [
        ("map", lambda s: s["a"], "must return a dict"),
        ("map", lambda s: {"c": 1} if s["a"] else {}, "same columns"),
        ("map_batch", lambda b: {"a": b["a"][b["a"] > 1]}, "one row for each"),
        ("map_batch", lambda b: {"c": 1}, "a single value"),
    ],
)
def test_a_result_that_is_not_a_set_of_columns_is_explained(data, method, fn, message):
    with pytest.raises(SampleError, match=message):
        list(Loader(getattr(data, method)(fn), 6))


def test_a_column_that_the_function_never_made_is_named(data):
    with pytest.raises(SampleError, match="no column 'c'"):
        list(Loader(data.map(lambda s: {"d": 1}), 2, fields="c"))


def test_a_type_from_before_map_rounds_no_value_after_select():
    halves = from_arrays(x=np.int32([1, 3])).map(lambda sample: {"x": sample["x"] / 2}).select("x")

    assert Loader(concat(halves, from_arrays(x=[7])), 3, fields="x").batch(0, 0).tolist() == [0.5, 1.5, 7]


def test_a_shape_from_before_map_loses_no_piece_after_select():
    longer = from_arrays(x=[[1, 2]]).map(lambda sample: {"x": np.arange(4) / 2}).select("x")
    declared = longer.cast(x=Plain(shape=(4,))).select("x")

    for cut in (lambda: longer.segments("x", 2), lambda: longer.spread("x", into="item")):
        with pytest.raises(DataError, match="not known without reading"):
            cut()
    assert [sample["x"].tolist() for sample in declared.segments("x", 2)] == [[0, 0.5], [1, 1.5]]
    assert [sample["item"] for sample in declared.spread("x", into="item")] == [0, 0.5, 1, 1.5]


def test_a_picture_is_scaled_by_its_own_type_whatever_else_its_batch_holds():
    def floats_for_some(sample):
        return {"image": sample["image"] / np.float32(255) if sample["odd"] else sample["image"]}

    white = from_arrays(image=np.full((4, 2, 2, 3), 255, "uint8"), odd=[0, 1, 0, 1]).cast(image=Image())
    mixed = white.map(floats_for_some)

    np.testing.assert_allclose(Loader(mixed.transform(T.Normalize()), 4, fields="image").batch(0, 0), 1, 1e-6)
    with pytest.raises(SampleError, match="is float32; the others are uint8"):
        Loader(mixed, 4).batch(0, 0)
