"""Steady steps on in-memory columns run once a row."""

import pickle
from dataclasses import dataclass, field

import numpy as np
import pytest

import stoker
from stoker import transforms as T
from stoker.dataset.nodes import stepped
from tests.samples import assert_same


@dataclass(frozen=True)
class Doubling:
    rows: list = field(default_factory=list)

    def bind(self, schema):
        def run(batch, keys):
            self.rows.extend(batch["x"].tolist())
            return {"x": 2 * batch["x"]}

        return stoker.Action(run, ("x",), {"x": schema["x"]}, cheap=True, steady=True)


class Jitter:
    def bind(self, schema):
        def run(batch, keys):
            return {"x": batch["x"] + (keys % 1000).astype(np.int64)}

        return stoker.Action(run, ("x",), {"x": schema["x"]}, random=True, cheap=True)


def epochs(data, count=2, **options):
    loader = stoker.Loader(data, 500, shuffle=True, **options)
    return [batch for _ in range(count) for batch in loader]


def test_each_row_goes_through_the_steps_once_however_many_epochs_and_loaders():
    counter = Doubling()
    data = stoker.from_arrays(x=np.arange(20_000), y=np.arange(20_000)).transform(counter, T.Stack("x"))

    for batch in epochs(data) + epochs(data):
        assert list(batch) == ["y", "features", "index", "valid"]
        assert_same(batch["features"][:, 0], 2 * batch["y"].astype(np.float32))

    assert sorted(counter.rows) == list(range(20_000))


def test_changing_a_batch_changes_no_later_one():
    data = stoker.from_arrays(x=[1, 2]).transform(T.Cast("x"))

    epochs(data, 1)[0]["x"][:] = 0

    assert data[1]["x"] == 2


def test_nothing_is_kept_after_a_random_step_or_the_users_code():
    data, shift = stoker.from_arrays(x=np.arange(50)), [0]
    jittered = data.transform(Jitter())
    mapped = data.map_batch(lambda batch: {"x": batch["x"] + shift[0]}).select("x").transform(T.Cast("x"))

    assert_same(epochs(jittered.transform(T.Cast("x", "int64"))), epochs(jittered))
    assert mapped[3]["x"] == 3
    shift[0] = 1
    assert mapped[3]["x"] == 4


def test_a_bad_row_fails_alone_and_every_time():
    data = stoker.from_arrays(x=[1, 2.5, 3]).transform(T.Cast("x", "int64"))

    assert [sorted(batch["x"]) for batch in epochs(data.subset([0, 2]))] == [[1, 3]] * 2
    for _ in range(2):
        with pytest.raises(stoker.SampleError, match="row 1"):
            epochs(data)


def test_past_the_limit_the_batches_are_the_same(monkeypatch):
    def made():
        data = stoker.from_arrays(x=np.arange(900), kind=list("abc") * 300)
        counter = Doubling()
        return epochs(data.transform(counter, T.OneHot("kind").fit(data))), len(counter.rows)

    kept, once = made()
    monkeypatch.setattr(stepped, "MOST_BYTES", 100)
    anew, twice = made()

    assert_same(kept, anew)
    assert (once, twice) == (900, 1800)


def test_what_is_kept_is_not_pickled():
    data = stoker.from_arrays(x=np.arange(1000)).transform(T.OneHot("x", categories=range(1000)))
    before = len(pickle.dumps(data))

    data[0]

    assert len(pickle.dumps(data)) == before
    assert pickle.loads(pickle.dumps(data))[7]["x"].argmax() == 7
