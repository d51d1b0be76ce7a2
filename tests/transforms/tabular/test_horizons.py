"""Table steps after `windows`, where a series is both `x` and `x_next`."""

import numpy as np
import pytest

import stoker
from stoker import DataError
from stoker import transforms as T
from stoker.transforms.saving import as_released
from tests.transforms.columns import whole_batch

ROWS = np.arange(20.0) ** 2
LEARNERS = [T.Standardize, T.MinMax, T.Ordinal, T.OneHot, lambda columns: T.Bucketize(columns, buckets=4)]


def series(values=ROWS, horizon=2):
    return stoker.from_arrays(x=values).windows(3, horizon=horizon)


def assert_one_scale(data):
    """Each row of the series comes out the same at every place in a window, and in the horizon."""
    batch = whole_batch(data)
    spans = np.concatenate([batch["x"], batch["x_next"]], axis=1)
    np.testing.assert_array_equal(spans[1:, :-1], spans[:-1, 1:])
    return spans


@pytest.mark.parametrize("build", LEARNERS)
@pytest.mark.parametrize("columns", ["x", ["x", "x_next"], ["x_next", "x"]], ids=str)
@pytest.mark.parametrize("values", [ROWS, np.c_[ROWS, 5 - ROWS]], ids=["numbers", "vectors"])
def test_a_step_that_is_fitted_on_windows_gives_one_scale(build, columns, values):
    data = series(values)
    step = build(columns).fit(data)

    assert assert_one_scale(data.transform(step)).max() < 100
    assert assert_one_scale(data.transform(*T.from_json(T.to_json(step)))).max() < 100


@pytest.mark.parametrize("build", [*LEARNERS, T.Impute])
def test_a_step_gives_the_same_before_and_after_windows(build):
    rows = stoker.from_arrays(x=np.where(ROWS == 81, np.nan, ROWS) if build is T.Impute else ROWS)
    step = build("x").fit(rows)

    after, before = rows.windows(3, horizon=2).transform(step), rows.transform(step).windows(3, horizon=2)

    np.testing.assert_array_equal(assert_one_scale(after), assert_one_scale(before))


def test_a_chain_follows_and_learns_from_the_last_horizon_too():
    data = series(np.where(ROWS == 81, np.nan, ROWS)).map(lambda sample: {"extra": 1}).subset(slice(9))

    spans = assert_one_scale(data.transform(*T.fit(data, T.Impute("x"), T.Standardize("x"), T.MinMax("x"))))

    assert (spans[0, 0], spans[-1, -1]) == (0, 1)


def test_windows_without_a_horizon_have_one_scale_for_all_places():
    assert T.MinMax("x").fit(series(horizon=0)) == T.MinMax("x", low=0, high=361)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (T.Standardize("x"), T.Standardize("x_next")),
        (T.Standardize("x_next"), T.Standardize("x")),
        (T.MinMax("x", low=0, high=9), T.MinMax("x_next", low=0, high=5)),
        (T.Standardize("x"), T.Bucketize("x_next", [50])),
        (T.OneHot("x"), T.Ordinal("x_next")),
    ],
)
def test_treating_the_horizon_apart_takes_a_name_of_its_own(first, second):
    with pytest.raises(DataError, match=r'rename\(x_next="target"\)'):
        T.fit(series(), first, second)


@pytest.mark.parametrize("build", LEARNERS[:2] + LEARNERS[4:])
@pytest.mark.parametrize("names", [("x", "x_next"), ("x_next", "x")])
def test_two_steps_with_the_same_values_scale_the_horizon_once(build, names):
    data = series()
    steps = [build(name).fit(data) for name in names]

    expected = assert_one_scale(data.transform(build("x").fit(data)))

    np.testing.assert_array_equal(assert_one_scale(data.transform(*steps)), expected)


def test_cast_leaves_the_horizon_its_type():
    sample = series([0, 1, 0, 1, 2]).transform(T.Cast("x"))[0]

    assert (sample["x"].dtype, sample["x_next"].dtype) == (np.float32, np.int64)


def test_a_renamed_horizon_and_a_column_that_only_has_its_name_are_left_alone():
    scale = T.Standardize("x", mean=0, std=2)

    assert series().rename(x_next="target").transform(scale)[0]["target"].tolist() == [9, 16]
    assert stoker.from_arrays(x=[4], x_next=[8]).transform(scale)[0] == {"x": 2, "x_next": 8}
    assert series().transform(as_released(scale))[0]["x_next"].tolist() == [9, 16]


def test_a_horizon_that_was_made_a_class_stays_one():
    sample = series().transform(T.Bucketize("x_next", [10]), T.Standardize("x", mean=0, std=2))[0]

    assert (sample["x"].tolist(), sample["x_next"].tolist()) == ([0, 0.5, 2], [0, 1])


def test_class_numbers_stay_the_target_of_one_hot_inputs():
    data = series([0, 1, 0, 1, 2])

    sample = data.transform(T.OneHot("x").fit(data))[0]

    assert (sample["x"].shape, sample["x_next"].tolist()) == ((3, 3), [1, 2])


def test_saved_values_for_each_place_in_a_window_keep_their_meaning():
    sample = series().transform(T.Standardize("x", mean=(0, 1, 4), std=1))[0]

    assert (sample["x"].tolist(), sample["x_next"].tolist()) == ([0, 0, 0], [9, 16])


def test_words_and_their_horizon_share_a_vocabulary():
    data = series(list("abacd"))
    words = T.Vocabulary("x").fit(data)

    with pytest.raises(DataError, match=r"tokens=first\.tokens"):
        T.fit(data, words, T.Vocabulary("x_next"))
    assert words.decode(data.transform(words, T.Vocabulary("x_next", tokens=words.tokens))[0]["x_next"]) == "c d"


@pytest.mark.parametrize("scaler", [T.Standardize, T.MinMax])
def test_stacked_windows_are_not_scaled_apart_from_their_horizon(scaler):
    data, steps = series(), (T.Stack("x"), scaler("features"))
    with pytest.raises(DataError, match=r"""\(\['x'\]\) before Stack.*rename\(x_next="x_target"\)"""):
        T.fit(data, *steps)

    batch = whole_batch(data.transform(*T.fit(data, scaler(["x"]), T.Stack("x"))))
    np.testing.assert_array_equal(batch["features"][3:, 0], batch["x_next"][:-3, 0])
    raw = data.rename(x_next="x_target")
    assert raw.transform(*T.fit(raw, *steps))[0]["x_target"].tolist() == [9, 16]
    T.fit(series(horizon=0), *steps)
