"""Columns that are fitted together get what each gets alone, in as many passes as one takes."""

import numpy as np
import pytest

import stoker
from stoker import transforms as T
from stoker.core.errors import Refusal

STEPS = {
    "mean": T.Standardize,
    "low": T.MinMax,
    "values": T.Impute,
    "boundaries": lambda names: T.Bucketize(names, buckets=4),
}


def table(width, rows=5000):
    values = np.random.default_rng(0).normal(size=(width, rows))
    return {f"x{number}": column for number, column in enumerate(values)}


@pytest.mark.parametrize("learnt", STEPS)
def test_a_column_is_fitted_alike_alone_and_among_others(learnt):
    columns = table(3)
    columns["x1"][::3] = np.nan
    data = stoker.from_arrays(**columns, pair=np.arange(10_000).reshape(-1, 2))

    together = getattr(STEPS[learnt](list(data.schema)).fit(data), learnt)

    assert together == {name: getattr(STEPS[learnt](name).fit(data), learnt)[name] for name in data.schema}


def test_more_columns_take_no_more_scans(monkeypatch):
    scans, scan = [], stoker.Dataset.scan
    monkeypatch.setattr(stoker.Dataset, "scan", lambda data, *names: scans.append(names) or scan(data, *names))

    def count(width):
        scans.clear()
        names = list(columns := table(width))
        T.fit(stoker.from_arrays(**columns), T.Impute(names, "median"), T.Stack(names))
        T.fit(stoker.from_arrays(**columns), T.Bucketize(names, buckets=4), T.Stack(names))
        return len(scans)

    assert count(30) == count(2)


@pytest.mark.parametrize("before", [(), (T.Impute(["x0", "x1", "time"]),)])
def test_shuffled_times_are_found_among_many_columns(before):
    times = 1.7e9 + np.random.default_rng(0).permutation(200_000) * 50.0
    data = stoker.from_arrays(**table(2, len(times)), time=times)

    with pytest.raises(Refusal, match="in column 'time' one number"):
        T.fit(data, *before, T.Stack(list(data.schema)))


def test_words_are_cut_alike_when_they_come_again():
    data = stoker.from_arrays(text=["it's a\xa0dog,\tdog,", "dog,a"] * 2)
    step = T.Vocabulary("text").fit(data)

    (batch,) = stoker.Loader(data.transform(step), 4)

    assert step.tokens == ("<pad>", "<unk>", ",", "dog", "a", "it's")
    assert batch["text"].tolist() == [[5, 4, 3, 2, 3, 2], [3, 2, 4, 0, 0, 0]] * 2


@pytest.mark.parametrize("count", [1, 2, 256, 257])
def test_words_keep_their_places_however_many_there_are(count):
    data = stoker.from_arrays(word=[f"w{number:03}" for number in reversed(range(count))])

    (batch,) = stoker.Loader(data.transform(T.Ordinal("word").fit(data)), count)

    assert batch["word"].dtype == np.int64
    assert batch["word"].tolist() == list(reversed(range(count)))
