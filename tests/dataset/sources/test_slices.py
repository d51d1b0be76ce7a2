import tracemalloc

import numpy as np
import pytest

from stoker import Loader, from_arrays
from stoker import transforms as T
from stoker.dataset.sources.arrays import Arrays

NUMBERS = np.arange(120.0).reshape(4, 5, 6)
SIGNALS = {
    "block": NUMBERS,
    "transposed": NUMBERS.T,
    "first axis free": [NUMBERS[0], NUMBERS[1, :3]],
    "last axis free": [NUMBERS[0], NUMBERS[1, :, :3]],
    "words": [list("abcde"), list("fgh")],
}


@pytest.mark.parametrize("axis", [0, -1])
@pytest.mark.parametrize("signals", SIGNALS.values(), ids=SIGNALS)
def test_segments_and_items_are_those_that_slicing_gives(signals, axis):
    data, arrays = from_arrays(x=signals), list(map(np.array, signals))

    pieces = [np.asarray(piece).tolist() for (piece,) in Loader(data.segments("x", 2, 1, axis), fields="x")]
    items = [np.asarray(item).tolist() for (item,) in Loader(data.spread("x", into="item"), fields="item")]

    assert pieces == [one.take([at, at + 1], axis).tolist() for one in arrays for at in range(one.shape[axis] - 1)]
    assert items == [item for one in arrays for item in one.tolist()]


def test_after_a_step_a_signal_is_made_once_for_all_its_segments_in_a_batch(monkeypatch):
    data = from_arrays(x=NUMBERS[0], name=list("abcde")).transform(T.Cast("x", "float32")).segments("x", 2)
    read, asked = Arrays.read, []
    monkeypatch.setattr(Arrays, "read", lambda self, rows, names: asked.append(len(rows)) or read(self, rows, names))

    batch = Loader(data, 15, shuffle=True, workers=0).batch(0, 0)

    assert batch["x"].tolist() == NUMBERS[0].reshape(15, 2)[batch["index"]].tolist()
    assert list(batch["name"]) == ["abcde"[row // 3] for row in batch["index"]]
    assert max(asked) == 5


@pytest.mark.parametrize("signals", [np.zeros((2, 500_000)), [np.zeros(500_000), np.zeros(400_000)]], ids=["1", "2"])
def test_a_batch_of_segments_copies_no_whole_signal(signals):
    loader = Loader(from_arrays(x=signals).segments("x", 100), 16, workers=0)

    tracemalloc.start()
    try:
        loader.batch(0, 1)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

    assert peak < 2_000_000
