import pickle

import numpy as np
import pytest

import stoker
from stoker import DataError, SampleError, from_arrays, read_images
from stoker import transforms as T
from tests.samples import write_classes


def test_a_scan_gives_every_row_as_indexing_does(tmp_path):
    data = read_images(write_classes(tmp_path, {"a": 6, "b": 5})).transform(T.RandomResizedCrop(8))

    batches = list(data.scan("image"))

    assert all(list(batch) == ["image"] for batch in batches)
    np.testing.assert_array_equal(np.concatenate([batch["image"] for batch in batches]), [s["image"] for s in data])


def test_batches_are_bounded_in_bytes():
    data = from_arrays(x=np.broadcast_to(np.uint8(1), (40, 3 << 20)), n=range(40))

    assert max(batch["x"].nbytes for batch in data.scan()) <= 16 << 20
    assert len(list(data.scan("n"))) < 8


def test_a_failure_names_its_row():
    data = from_arrays(x=[1] * 57 + [300] + [1] * 40).map(lambda sample: {"y": bytes([sample["x"]])})

    with pytest.raises(SampleError, match="failed on row 57"):
        list(data.scan("y"))
    with pytest.raises(DataError, match="no column 'z'"):
        from_arrays(x=[1]).scan("z")


def test_a_loop_over_samples_gives_those_before_the_one_that_fails():
    data = stoker.from_arrays(x=["1", "2", "three"]).cast(x=stoker.Plain(dtype="int64"))
    samples = iter(data)

    assert [next(samples)["x"], next(samples)["x"]] == [1, 2]
    with pytest.raises(stoker.SampleError, match="row 2"):
        next(samples)


def test_a_loop_over_samples_gives_each_the_type_that_it_has_alone():
    data = stoker.from_arrays(x=np.array([[1, None], [2.5, None]], object)).spread("x", into="item").subset([0, 2])

    assert [repr(sample["item"]) for sample in data] == [repr(data[0]["item"]), repr(data[1]["item"])]


def test_a_dataset_that_has_given_samples_still_pickles_and_sees_changes_to_its_arrays():
    x = np.arange(200)
    data = stoker.from_arrays(x=x).rename(x="y")
    assert [sample["y"] for sample in data] == list(range(200))

    x[5] = -1

    assert data[5] == pickle.loads(pickle.dumps(data))[5] == {"y": -1}
