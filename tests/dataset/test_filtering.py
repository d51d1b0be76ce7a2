import numpy as np
import pandas as pd
import pytest
from PIL import Image

import stoker
from stoker import DataError, SampleError, from_arrays
from stoker import transforms as T

FRAME = pd.DataFrame({"age": [30, np.nan, 12, 70, 45], "city": ["Oslo", "Rome", "Oslo", None, "Oban"]})


@pytest.mark.parametrize("reads", [None, ["age", "city"]])
def test_the_rows_are_those_that_pandas_keeps(reads):
    data = stoker.read_table(FRAME).filter(lambda s: s["age"] > 18 and (s["city"] or "").startswith("O"), reads)

    assert (
        data.column("age").tolist() == FRAME[(FRAME.age > 18) & FRAME.city.str.startswith("O", na=False)].age.tolist()
    )


def test_the_function_sees_what_the_steps_have_made():
    data = from_arrays(x=range(6)).transform(T.Standardize("x", mean=2, std=1)).map(lambda s: {"y": -s["x"]})

    assert [sample["x"] for sample in data.filter(lambda s: s["x"] > 0 and s["y"] > -3)] == [1, 2]


def test_no_picture_is_opened_and_asking_for_one_is_refused(tmp_path):
    for name in ("a.png", "b.png"):
        Image.new("L", (2, 2)).save(tmp_path / name)
    data = stoker.read_images(tmp_path)
    (tmp_path / "a.png").unlink()

    assert data.filter(lambda s: s["path"] != "b.png").column("path").tolist() == ["a.png"]
    for reads in (None, "image"):
        with pytest.raises(DataError, match="'image' is not stored in memory"):
            data.filter(lambda s: s["image"].any(), reads)


def test_mistakes_are_explained():
    data = from_arrays(x=[1, 0], y=[[1, 2], [3, 4]])

    with pytest.raises(SampleError, match="filter failed on row 1"):
        data.filter(lambda s: 1 // int(s["x"]))
    with pytest.raises(SampleError, match="must return True or False"):
        data.filter(lambda s: s["y"] > 1)
    with pytest.raises(DataError, match="no column 'y'"):
        data.filter(lambda s: s["y"], reads="x")
    with pytest.raises(TypeError, match="use subset"):
        data.filter([True, False])


@pytest.mark.parametrize("count", [0, 2, 3, 9])
def test_head_gives_the_first_rows(count):
    assert from_arrays(x=[5, 6, 7]).head(count).column("x").tolist() == [5, 6, 7][:count]
