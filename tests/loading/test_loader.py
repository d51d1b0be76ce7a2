import numpy as np
import pytest

from stoker import Loader, Pad, Weighted, from_arrays
from stoker import transforms as T


def test_printing_a_loader_lists_its_steps_and_the_settings_that_were_changed():
    data = from_arrays(x=np.zeros((6, 2), np.float32)).transform(T.Cast("x", "float64"))
    loader = Loader(data, 4, shuffle=True, seed=3, fields=("x", "valid"), remainder="drop", workers=0, to="numpy")

    first, *rest = str(loader).splitlines()

    assert first == (
        "Loader(batch_size=4, order=Shuffled(block=None), seed=3, remainder='drop', fields=('x', 'valid'), workers=0)"
    )
    assert (rest[0], rest[-1]) == ("  Dataset of 6 samples", "    steps: Cast")
    assert f"{loader}" == repr(loader)


def test_printing_plans_nothing_and_stays_short():
    data = from_arrays(x=[[1], [2, 3]] * 500, weight=np.zeros(1000))

    text = repr(Loader(data, order=Weighted("weight"), collate={"x": Pad()}))

    assert "Weighted" in text
    assert "collate={'x': Pad(" in text
    assert len(text) < 500


@pytest.mark.parametrize("rows", [[0, 3, 1], [2, 2, 1, 0]])
def test_large_batches_of_arrays_have_their_own_rows_and_memory(rows):
    x = np.random.default_rng(0).random((4, 400, 300))

    batches = [batch["x"] for batch in Loader(from_arrays(x=x).subset(rows), 2)][:2]

    np.testing.assert_array_equal(np.concatenate(batches), x[rows[:4]])


def test_lists_of_words_stay_lists_and_an_array_among_them_is_still_converted():
    import torch

    def rows(sample):
        return {"words": ["a"] * (1 + int(sample["n"])), "mixed": ["a", np.ones(2) if sample["n"] else "b"]}

    (batch,) = Loader(from_arrays(n=[0, 2]).map(rows), 2, to="torch")

    assert batch["words"] == [["a"], ["a"] * 3]
    assert isinstance(batch["mixed"][1][1], torch.Tensor)
