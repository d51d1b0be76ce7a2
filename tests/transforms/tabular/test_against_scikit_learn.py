"""Seeded tables of many sorts through each table step, beside scikit-learn. Results are float32."""

import warnings

import numpy as np
import pytest
from sklearn import preprocessing
from sklearn.impute import SimpleImputer
from sklearn.utils.class_weight import compute_class_weight, compute_sample_weight

import stoker
from stoker import transforms as T
from tests.transforms.columns import fitted_on, whole_batch

SEEDS = range(4)


def with_gaps(rng, values):
    values = values.copy()
    values[2:][rng.random(len(values) - 2) < 0.2] = np.nan
    return values


def whole_range(dtype):
    limits = np.iinfo(dtype)
    return lambda rng, n: np.append(
        rng.integers(limits.min, limits.max, n, dtype), np.array([limits.min, limits.max], dtype)
    )


COLUMNS = {
    "normal": lambda rng, n: rng.normal(-3, 5, n),
    "gaps": lambda rng, n: with_gaps(rng, rng.normal(40, 9, n)),
    "float32": lambda rng, n: with_gaps(rng, rng.normal(7, 2, n).astype(np.float32)),
    "float16": lambda rng, n: rng.uniform(-6e4, 6e4, n).astype(np.float16),
    "big-endian": lambda rng, n: rng.normal(0, 1, n).astype(">f8"),
    "huge": lambda rng, n: rng.normal(0, 1e120, n),
    "small": lambda rng, n: rng.normal(0, 1e-5, n),
    "heavy tail": lambda rng, n: rng.lognormal(0, 4, n),
    "unix times": lambda rng, n: 1_700_000_000 + 10 * rng.integers(0, 500, n),
    "mostly zero": lambda rng, n: rng.permutation(np.arange(n) % 5 > 2) * rng.uniform(1, 9, n),
    "capped": lambda rng, n: np.minimum(rng.permutation(np.linspace(0, 9, n)), 6),
    "few values": lambda rng, n: rng.permutation(np.arange(n) % 4),
    "constant": lambda rng, n: np.full(n, 0.1),
    "constant but for rounding": lambda rng, n: rng.choice([0.3, 0.1 + 0.2], n),
    "flags": lambda rng, n: rng.permutation(np.arange(n) % 3 == 0),
    "None among numbers": lambda rng, n: [1, 2.5, *(None if v < 0 else v for v in rng.integers(-2, 9, n).tolist())],
    **{dtype: whole_range(dtype) for dtype in ("int8", "uint8", "int16", "uint32", "int64", "uint64")},
}


def drawn(name, seed):
    """A training and a test column, and both as scikit-learn takes them."""
    rng = np.random.default_rng(seed)
    columns = [COLUMNS[name](rng, int(rng.integers(20, 90))) for _ in range(2)]
    return *columns, *(np.array(values, np.float64)[:, None] for values in columns)


@pytest.mark.parametrize("name", COLUMNS)
@pytest.mark.parametrize(
    ("step", "reference"),
    [
        (T.Standardize("x"), preprocessing.StandardScaler()),
        (T.Standardize("x", mean=0), preprocessing.StandardScaler(with_mean=False)),
        (T.MinMax("x"), preprocessing.MinMaxScaler()),
        (T.MinMax("x", (-2, 5), clip=True), preprocessing.MinMaxScaler((-2, 5), clip=True)),
    ],
    ids=["standard", "uncentred", "range", "clipped"],
)
def test_scalers(step, reference, name):
    for seed in SEEDS:
        train, test, seen, new = drawn(name, seed)

        expected = reference.fit(seen).transform(new)[:, 0]

        np.testing.assert_allclose(fitted_on(step, train, test), expected, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("name", [name for name in COLUMNS if not name.endswith("int64")])
@pytest.mark.parametrize("strategy", ["mean", "median", "most_frequent", "constant"])
def test_imputing(strategy, name):
    options = {"fill_value": -1000.5} if strategy == "constant" else {}
    for seed in SEEDS:
        train, test, seen, new = drawn(name, seed)
        reference = SimpleImputer(strategy=strategy, **options).fit(seen)

        step = T.Impute("x", strategy, **options).fit(stoker.from_arrays(x=train))

        assert step.values["x"] == pytest.approx(reference.statistics_[0], rel=1e-7)
        np.testing.assert_allclose(fitted_on(step, train, test), reference.transform(new)[:, 0], rtol=1e-6)


@pytest.mark.parametrize(
    "name", [name for name in COLUMNS if name not in ("gaps", "float32", "None among numbers", "flags")]
)
@pytest.mark.parametrize("buckets", [3, 4, 10])
def test_buckets(buckets, name):
    reference = preprocessing.KBinsDiscretizer(buckets, encode="ordinal", quantile_method="linear")
    for seed in SEEDS:
        train, test, seen, new = drawn(name, seed)
        with warnings.catch_warnings(action="ignore"):
            expected = reference.fit(seen).transform(new)[:, 0]

        assert fitted_on(T.Bucketize("x", buckets=buckets), train, test).tolist() == expected.tolist()


LEVELS = {
    "words": np.array(["dog", "Cat", "cat", "ému", " dog", "", "10", "9", None], object),
    "numbers": np.array([-1.5, 0, 0.1, 7, 1e300, np.nan]),
    "float32": np.array([0.1, 0.7, -3, 1e-30, np.nan], np.float32),
    "ids": np.array([-(2**63), 2**53, 2**53 + 1, 2**63 - 2, 2**63 - 1]),
    "unsigned ids": np.array([0, 2**63, 2**64 - 2, 2**64 - 1], np.uint64),
    "flags": np.array([False, True]),
    "days": np.array(["1969-12-31", "2024-02-29", "2024-10-01", "9999-12-31"], "datetime64[D]"),
}


@pytest.mark.parametrize("name", LEVELS)
def test_encoders(name):
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        train, test = rng.choice(np.delete(LEVELS[name], seed % 2), 60), rng.choice(LEVELS[name], 60)
        reference = preprocessing.OneHotEncoder(handle_unknown="ignore", sparse_output=False).fit(train[:, None])
        vectors = reference.transform(test[:, None])
        count = vectors.shape[1]
        # scikit-learn's number for a missing value is NaN unless it is given, and ours is the last.
        numbering = preprocessing.OrdinalEncoder(
            handle_unknown="use_encoded_value", unknown_value=count, encoded_missing_value=count - 1
        )

        assert fitted_on(T.OneHot("x", unseen="ignore"), train, test).tolist() == vectors.tolist()
        expected = numbering.fit(train[:, None]).transform(test[:, None])[:, 0]
        assert fitted_on(T.Ordinal("x", unseen="other"), train, test).tolist() == expected.tolist()


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float32"])
def test_class_weights(dtype):
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        labels = np.append(rng.choice(4, 200, p=rng.dirichlet([1] * 4)), range(4)).astype(dtype)
        data = stoker.from_arrays(label=labels)

        step = T.ClassWeights().fit(data)

        np.testing.assert_allclose(step.weights, compute_class_weight("balanced", classes=np.unique(labels), y=labels))
        found = whole_batch(data.transform(step))["weight"]
        np.testing.assert_allclose(found, compute_sample_weight("balanced", labels), rtol=1e-6)


@pytest.mark.parametrize("step", [T.MinMax("x"), T.Standardize("x")], ids=["range", "standard"])
@pytest.mark.parametrize(
    "train",
    [
        [0.3, 0.1 + 0.2],
        [1e6 + 0.1 + 0.1 + 0.1, 1e6 + 0.3, np.nan],
        [0, 0.1 + 0.2 - 0.3],
        [sum([1 / count] * count) for count in range(1, 99)] + [1 + 3e-15],
        np.array([0.3, np.nextafter(np.float32(0.3), np.float32(1))], np.float32),
    ],
    ids=["sum", "large", "zero", "shares", "float32"],
)
def test_rounding_in_a_constant_column_is_not_magnified(step, train):
    assert fitted_on(step, train, [float(train[0]) + 0.1]) == pytest.approx([0.1], abs=1e-6)


@pytest.mark.parametrize("train", [[1.6e-19, 3.2e-19], [1, 1 + 2.0**-40], [10**15, 10**15 + 2], [0, 1e-30]], ids=str)
def test_a_small_spread_that_is_real_is_scaled(train):
    assert fitted_on(T.MinMax("x"), train).tolist() == [0, 1]
    assert fitted_on(T.Standardize("x"), train) == pytest.approx([-1, 1])


def test_an_end_that_is_given_meets_the_constant_that_is_learnt():
    assert fitted_on(T.MinMax("x", low=0.3), [0.1 + 0.2], [0.4]) == pytest.approx([0.1])
    assert fitted_on(T.MinMax("x", high=0.3), [0.1 + 0.2], [0.4]) == pytest.approx([0.1])


@pytest.mark.parametrize(
    ("train", "buckets"),
    [
        ([0] * 6 + [1, 2, 3, 4], [0] * 7 + [1] * 3),
        ([0] * 20 + [3, 5], [0] * 20 + [1, 1]),
        ([3, 5] + [9] * 20, [0, 0] + [1] * 20),
        ([0, 0, 0, 1, 1, 1, 1], [0, 0, 0, 1, 1, 1, 1]),
        ([7, 7, 7], [0, 0, 0]),
    ],
)
def test_the_lowest_bucket_is_zero_and_only_a_constant_column_has_one_bucket(train, buckets):
    saved = T.to_json(T.Bucketize("x", buckets=4).fit(stoker.from_arrays(x=train)))

    assert fitted_on(*T.from_json(saved), train).tolist() == buckets


def test_values_that_were_saved_keep_their_meaning():
    steps = T.from_json(T.to_json([T.MinMax("x", low=0.3, high=0.1 + 0.2), T.Bucketize("x", [0, 1.75])]))

    assert fitted_on(steps[0], [0.4]) == pytest.approx([0.1 * 2**54])
    assert fitted_on(steps[1], [0, 4]).tolist() == [1, 2]
