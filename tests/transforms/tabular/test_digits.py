"""Ids, times and other numbers that have more digits than a float."""

import numpy as np
import pytest
from sklearn.preprocessing import StandardScaler

import stoker
from stoker import DataError
from stoker import transforms as T
from stoker.transforms.saving import as_released
from tests.transforms.columns import fitted_on, whole_batch

RNG = np.random.default_rng(0)
TIMES = 1_700_000_000 + 10 * np.arange(5000)
CLOSE = {
    "two times": TIMES[:2],
    "many times": TIMES,
    "as floats": TIMES + 0.5,
    "as text": list(map(str, TIMES[:9])),
    "nanoseconds": TIMES * 10**9,
    "among zeros": np.where(np.arange(5000) % 9, 0, TIMES[0] + np.arange(5000)),
    "dates as digits": 20240101 + np.arange(28),
    "ids": 2**24 + np.arange(99, dtype=np.int32),
    "in a vector": np.c_[RNG.normal(size=(5000, 9)), TIMES],
}
FAR = {
    "populations": [1_380_004_385, 331_002_651, 25_499_884],
    "prices": RNG.integers(10**7, 10**8, 200_000),
    "times over years": RNG.integers(1_600_000_000, 1_700_000_000, 999),
    "hours": TIMES[0] + 3600 * np.arange(999),
    "one time": [1_700_000_001] * 9,
    "places in a city": RNG.uniform(40.7, 40.8, 999),
    "places in a town": RNG.uniform(-73.99, -73.97, 20_000),
    "probabilities": np.append(1 - RNG.random(99) * 1e-9, 1e-70 * RNG.random(99)),
    "rounding": [1e9 + 0.1 + 0.1 + 0.1, 1e9 + 0.3],
}


@pytest.mark.parametrize("name", CLOSE)
@pytest.mark.parametrize("step", [T.Stack("x", into="x"), T.Cast("x")], ids=["Stack", "Cast"])
def test_values_that_float32_would_make_alike_are_refused_until_they_are_scaled(step, name):
    data = stoker.from_arrays(x=CLOSE[name])

    for use in (data.transform, lambda step: T.fit(data.map(lambda sample: sample), step)):
        with pytest.raises(DataError, match=r"one number.*Put T\.Standardize\('x'\) before"):
            use(step)
    scaled = whole_batch(data.transform(*T.fit(data, T.Standardize("x"), step)))["x"]
    values = np.array(CLOSE[name], np.float64).reshape(len(data), -1)
    np.testing.assert_allclose(scaled.reshape(values.shape), StandardScaler().fit_transform(values), atol=1e-6)


@pytest.mark.parametrize("name", FAR)
@pytest.mark.parametrize("step", [T.Stack("x", into="x"), T.Cast("x")], ids=["Stack", "Cast"])
def test_rounding_that_keeps_values_apart_is_allowed(step, name):
    data = stoker.from_arrays(x=FAR[name])

    steps = T.fit(data, step, T.Standardize("x"))

    np.testing.assert_allclose(whole_batch(data.transform(steps[0]))["x"].ravel(), FAR[name], rtol=1e-7, atol=1e-40)


@pytest.mark.parametrize("scaler", [T.Standardize("features"), T.MinMax("features")], ids=str)
@pytest.mark.parametrize("values", [TIMES, 2_460_000.5 + np.arange(99) / 1440, 52.52 + 1e-7 * np.arange(99)])
def test_a_scaler_is_not_fitted_on_what_stack_has_rounded_away(values, scaler):
    data = stoker.from_arrays(row=range(len(values))).map(lambda sample: {"x": values[sample["row"]]})

    with pytest.raises(DataError, match="before Stack"):
        scaler.fit(data.transform(T.Stack(["row", "x"])))


def test_times_need_not_be_in_order():
    data = stoker.from_arrays(x=RNG.permutation(TIMES[0] + 10 * np.arange(50_000)))

    for source in (data, data.map_batch(lambda batch: batch)):
        with pytest.raises(DataError, match="before Stack"):
            T.fit(source, T.Stack("x"), T.Standardize("features"))


def test_the_steps_of_a_first_bundle_round_as_they_did():
    steps = map(as_released, (T.Impute("x", values=0), T.Cast("x"), T.Stack("x")))

    data = stoker.from_arrays(x=[2**60, 2**60 + 1]).transform(*steps)

    assert whole_batch(data)["features"].tolist() == [[2**60]] * 2


def test_a_request_is_not_judged_after_training_has_been():
    fitted = T.Stack("x").fit(stoker.from_arrays(x=FAR["hours"]))
    request = stoker.from_arrays(x=TIMES[:2])

    for step in (fitted, *T.from_json(T.to_json(T.Stack("x")))):
        assert request.transform(step)[1]["features"] == 1.7e9


def test_adding_stack_runs_none_of_the_users_code():
    calls = []

    stoker.from_arrays(x=TIMES).map(lambda sample: calls.append(1) or {}).transform(T.Stack("x"))

    assert not calls


def test_cast_keeps_ids_in_a_type_that_holds_them():
    ids = [2**53, 2**53 + 1]

    with pytest.raises(DataError, match="float64 has too few digits"):
        fitted_on(T.Cast("x", "float64"), ids)
    assert fitted_on(T.Cast("x", "uint64"), ids).tolist() == ids
    assert fitted_on(T.Cast("x", "float64"), TIMES).tolist() == TIMES.tolist()


@pytest.mark.parametrize("step", [T.Standardize("x"), T.MinMax("x", (-1, 1))], ids=str)
def test_a_scaler_does_not_merge_what_float64_cannot_tell_apart(step):
    start = 1_700_000_000 * 10**9
    data = stoker.from_arrays(x=[start, start + 10])

    for learner in (step, T.Bucketize("x", buckets=2)):
        with pytest.raises(DataError, match=f"Subtract {start} from it in a map"):
            learner.fit(data)
    data = data.map(lambda sample: {"x": sample["x"] - start})
    assert whole_batch(data.transform(step.fit(data)))["x"].tolist() == [-1, 1]
    assert fitted_on(step, [start, start + 10**9]).tolist() == [-1, 1]


@pytest.mark.parametrize("ids", [[5, 2**60 + 1], [None, 2**60 + 1], ["", str(2**60 + 1)]], ids=str)
def test_impute_does_not_round_ids(ids):
    with pytest.raises(stoker.SampleError, match=rf"(?s)row 1.*{2**60 + 1}.*T\.Ordinal"):
        fitted_on(T.Impute("x"), ids)
    assert len(set(fitted_on(T.Ordinal("x"), ids))) == 2


def test_impute_and_frame_keep_times():
    assert fitted_on(T.Impute("x"), [None, *TIMES[:3].tolist()]).tolist() == TIMES[[1, 0, 1, 2]].tolist()
    assert fitted_on(T.Impute("x"), [1e300, None]).tolist() == [1e300, 1e300]
    framed = stoker.from_arrays(x=[TIMES[:3] * 10**9 + 1]).transform(T.Frame("x", 2, pad=True))[0]["x"]
    assert framed.ravel().tolist() == [*(TIMES[:3] * 10**9 + 1), 0]


def test_no_step_makes_a_number_infinite():
    with pytest.raises(stoker.SampleError, match="float32 cannot"):
        fitted_on(T.Standardize("x"), [0, 1], [1e300])
    with pytest.raises(stoker.SampleError, match="float32 cannot"):
        fitted_on(T.Impute("x", values=1e300), np.array([np.nan], np.float32))
    with pytest.raises(DataError, match=r"T\.MinMax"):
        fitted_on(T.Standardize("x"), [0, 1e300])
    assert fitted_on(T.MinMax("x"), [0, 1e300]).tolist() == [0, 1]


@pytest.mark.parametrize("step", [T.Stack("x"), T.Cast("x")], ids=["Stack", "Cast"])
def test_every_row_is_judged(step):
    shuffled = RNG.permutation(TIMES[0] + 10 * np.arange(100_000))

    for values in (shuffled, np.r_[np.zeros(9000, int), TIMES]):
        with pytest.raises(DataError, match="one number"):
            stoker.from_arrays(x=values).transform(step)
    with pytest.raises(DataError, match="one number"):
        step.fit(stoker.from_arrays(x=shuffled).map_batch(lambda batch: {"x": batch["x"] + 1}))
    for values in (RNG.permutation(TIMES[0] + 3600 * np.arange(50_000)), RNG.integers(2**26, 2**27, 6_000_000)):
        stoker.from_arrays(x=values).transform(step)


@pytest.mark.parametrize("step", [T.Stack("x"), T.Cast("x")], ids=["Stack", "Cast"])
@pytest.mark.parametrize("dtype", ["M8[D]", "m8[s]"])
def test_dates_and_durations_are_not_taken_for_numbers(step, dtype):
    with pytest.raises(stoker.SampleError, match="not numbers"):
        fitted_on(step, np.array([1, "NaT"], dtype))
