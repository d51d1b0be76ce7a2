"""The table steps against scikit-learn. Results are float32, so the tolerance is 1e-6, relative and absolute."""

import numpy as np
import pandas as pd
import pytest
from sklearn import preprocessing
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

import stoker
from stoker import transforms as T
from stoker.transforms.tabular import quantiles
from tests.samples import assert_same
from tests.transforms.columns import fitted_on, whole_batch

CLOSE = {"rtol": 1e-6, "atol": 1e-6}


def measurements(seed, rows=300):
    """Features that are ordinary, large and alike, constant, and few; a tenth is missing."""
    rng = np.random.default_rng(seed)
    table = np.stack(
        [rng.normal(-3, 5, rows), 1e9 + rng.random(rows), np.full(rows, 0.1), rng.integers(-2, 3, rows)], 1
    )
    table[rng.random(table.shape) < 0.1] = np.nan
    table[0, 0] = np.nan
    return table


@pytest.mark.parametrize(
    ("step", "reference"),
    [
        (T.Standardize("x"), preprocessing.StandardScaler()),
        (T.MinMax("x"), preprocessing.MinMaxScaler()),
        (T.MinMax("x", (-1, 3), clip=True), preprocessing.MinMaxScaler((-1, 3), clip=True)),
        (T.Impute("x"), SimpleImputer()),
        (T.Impute("x", "median"), SimpleImputer(strategy="median")),
        (T.Impute("x", "constant", fill_value=-1), SimpleImputer(strategy="constant", fill_value=-1)),
    ],
    ids=str,
)
def test_numbers_equal_scikit_learns_as_vectors_and_as_columns(step, reference):
    train, test = measurements(0), measurements(1)
    expected = reference.fit(train).transform(test)

    # Around 1e9, float64 itself is good to 1e-7, and scikit-learn loses a few of those steps.
    np.testing.assert_allclose(fitted_on(step, train, test), expected, rtol=1e-6, atol=5e-6)
    np.testing.assert_allclose(fitted_on(step, train[:, 0], test[:, 0]), expected[:, 0], **CLOSE)


@pytest.mark.parametrize("dtype", ["uint8", "int8", "float32", "bool"])
@pytest.mark.parametrize("step", [T.Standardize("x"), T.MinMax("x")], ids=str)
def test_narrow_types_do_not_wrap(step, dtype):
    values = np.array([0, 100, 200, 255]).astype(dtype)

    assert_same(fitted_on(step, values), fitted_on(step, values.astype(float)))


def test_a_sequence_has_one_mean_over_all_its_values():
    data = stoker.from_arrays(x=[[1.0], [], [2.0, 6.0]]).cast(x=stoker.Sequence())

    step = T.Standardize("x").fit(data)

    assert step.mean == {"x": 3}
    np.testing.assert_allclose(data.transform(step)[2]["x"], np.array([-1, 3]) / np.std([1, 2, 6]), **CLOSE)


def test_a_volume_has_a_mean_for_each_channel():
    volumes = [np.random.default_rng(depth).normal((1, 50), (1, 9), (depth, 3, 4, 2)) for depth in (2, 5)]
    voxels = np.concatenate(volumes).reshape(-1, 2)

    step = T.Standardize("x").fit(stoker.from_arrays(x=volumes).cast(x=stoker.Volume((None,) * 4)))

    np.testing.assert_allclose([step.mean["x"], step.std["x"]], [voxels.mean(axis=0), voxels.std(axis=0)], 1e-12)


@pytest.mark.parametrize("values", [[3.0, 1.0, np.nan, 3.0, 1.0, 2.0], ["b", "a", None, "b", "a", "c"]])
def test_the_most_frequent_value_is_the_first_of_a_tie(values):
    assert fitted_on(T.Impute("x", "most_frequent"), values)[2] == values[1]


def test_quantiles_are_exact_when_the_column_is_not_held(monkeypatch):
    table = measurements(2) * [1, -1, 0, 1]
    monkeypatch.setattr(quantiles, "HELD_VALUES", 100)

    found = quantiles.quantiles(lambda: iter(np.array_split(table, 7)), [0, 0.123, 0.5, 1])

    np.testing.assert_allclose(found, np.nanquantile(table, [0, 0.123, 0.5, 1], axis=0), rtol=1e-14)


@pytest.mark.parametrize(
    ("train", "test"),
    [
        (["dog", "Cat", "ému", "dog ", None], ["ému", "owl", None, "dog "]),
        ([10, -1, 2, 2], [2.0, 7.0, 10.0]),
        ([0.5, np.nan, 0.1], [np.nan, 0.1, 3]),
        ([True, False], [False, True]),
    ],
)
def test_encoders_equal_scikit_learns(train, test):
    seen, new = (np.array(v, object if isinstance(v[0], str) else float)[:, None] for v in (train, test))
    vectors = preprocessing.OneHotEncoder(handle_unknown="ignore", sparse_output=False).fit(seen).transform(new)
    other = np.c_[vectors, 1 - vectors.sum(axis=1)]

    assert_same(fitted_on(T.OneHot("x", unseen="ignore"), train, test), vectors.astype(np.float32))
    assert_same(fitted_on(T.OneHot("x", unseen="other"), train, test), other.astype(np.float32))
    assert_same(fitted_on(T.Ordinal("x", unseen="other"), train, test), other.argmax(axis=1))


def test_a_float32_category_is_the_same_as_its_float64():
    assert fitted_on(T.Ordinal("x"), np.array([0.7, 0.1], np.float32), [0.1, 0.7]).tolist() == [0, 1]


@pytest.mark.parametrize("encoder", [T.OneHot, T.Ordinal])
def test_an_unseen_value_names_its_row_and_the_nearest_category(encoder):
    with pytest.raises(stoker.SampleError, match=r"(?s)row 1.*'Dog'.*Did you mean 'dog'.*unseen="):
        fitted_on(encoder("x"), ["cat", "dog"], ["cat", "Dog"])


def test_given_categories_keep_their_order_and_need_no_fit():
    data = stoker.from_arrays(label=["ant", "zebra", "owl"]).transform(T.Ordinal("label", categories=["zebra", "ant"]))

    assert (data[1]["label"], data.classes) == (0, ["zebra", "ant"])
    with pytest.raises(stoker.SampleError, match="owl"):
        data[2]


def test_numbered_classes_and_buckets_all_get_a_place_though_training_lacks_some():
    data = stoker.from_arrays(label=[0, 2], age=[1, 70]).cast(label=stoker.Plain(classes=("a", "b", "c")))
    steps = T.fit(data, T.Bucketize("age", (20, 40)), T.OneHot(["label", "age"]), T.Stack(["label", "age"]))

    assert steps[1].width == 6
    assert steps[2].feature_names[2:5] == ("label=c", "age=[-inf, 20)", "age=[20, 40)")
    assert data.transform(*steps)[1]["features"].tolist() == [0, 0, 1, 0, 0, 1]
    assert data.transform(T.OneHot("label"))[1]["label"].tolist() == [0, 0, 1]


def test_even_buckets_equal_scikit_learns():
    train, test = (np.random.default_rng(seed).exponential(size=(200, 1)) for seed in (0, 1))
    reference = preprocessing.KBinsDiscretizer(5, encode="ordinal", quantile_method="linear").fit(train)

    assert_same(fitted_on(T.Bucketize("x", buckets=5), train, test), reference.transform(test).astype(np.int64))


def test_a_float32_on_a_boundary_is_above_it():
    assert fitted_on(T.Bucketize("x", [0.1, 0.7]), np.array([0.1, 0.7], np.float32)).tolist() == [1, 2]


@pytest.mark.parametrize(
    ("values", "dtype"), [([1, 1.5], "int32"), ([1, np.nan], int), ([1, 256], np.uint8), ([1, 1e6], "float16")]
)
def test_cast_refuses_to_lose_a_value(values, dtype):
    with pytest.raises(stoker.SampleError, match=r"(?s)row 1.*cannot"):
        fitted_on(T.Cast("x", dtype), values)


def test_cast_parses_text():
    assert_same(fitted_on(T.Cast("x"), [" 1.5", None, "2", ""]), np.array([1.5, np.nan, 2, np.nan], np.float32))


NUMERIC = [T.Standardize("x"), T.MinMax("x"), T.Impute("x"), T.Bucketize("x", [2]), T.Cast("x"), T.Stack("x", into="x")]


@pytest.mark.parametrize("step", NUMERIC, ids=lambda step: type(step).__name__)
@pytest.mark.parametrize("types", [None, {"x": str}])
def test_one_stray_word_names_its_line(step, types, tmp_path):
    (tmp_path / "cells.csv").write_text("x\n" + "1\n" * 40 + "many\n" + "3\n" * 40)
    data = stoker.read_table(tmp_path / "cells.csv", types=types)

    with pytest.raises(stoker.SampleError, match=r"(?s)line 42.*'many'") as caught:
        whole_batch(data.transform(step.fit(data)))

    assert caught.value.index == 40


def test_fit_sees_the_values_after_earlier_steps_and_only_the_training_rows():
    data = stoker.from_arrays(x=[1, 3, 1000]).map(lambda row: {"y": 10 * row["x"]}).subset([0, 1])

    assert T.Standardize("y").fit(data) == T.Standardize("y", mean=20, std=10)
    assert T.Stack(["x", "y"]).fit(data).width == 2


def test_stack_refuses_missing_values_and_other_features():
    train, test = stoker.from_arrays(x=["a", "b"], y=[1, np.nan]), stoker.from_arrays(x=["a", "c"], y=[1, 2])
    encode, stack = T.fit(train, T.OneHot("x"), T.Stack(["x", "y"]))

    with pytest.raises(stoker.SampleError, match=r"(?s)row 1.*'y' is missing.*Impute"):
        whole_batch(train.transform(encode, stack))
    with pytest.raises(stoker.DataError, match="'x=c' in place of 'x=b'"):
        test.transform(T.OneHot("x").fit(test), stack)
    assert np.isnan(train.transform(T.Stack("y", allow_missing=True))[1]["features"][0])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: T.Impute("x", "medain"), "Did you mean 'median'"),
        (lambda: T.Impute("x", fill_value=0), "go together"),
        (lambda: T.OneHot("x", unseen="ignored"), "Did you mean 'ignore'"),
        (lambda: T.OneHot("x", categories=["a", "a"]), "different"),
        (lambda: T.OneHot("x", categories=3), r"range\(10\)"),
        (lambda: T.Cast("x", "flaot32"), "Did you mean 'float32'"),
        (lambda: T.Bucketize("x", [2, 1]), "rising"),
        (lambda: T.Bucketize("x", 4), "buckets="),
        (lambda: T.MinMax("x", (1, 0)), "feature_range"),
        (lambda: T.Standardize(["x", "y"], mean={"x": 0}), "must name the columns"),
        (lambda: T.Stack([]), "list of names"),
        (lambda: T.Stack(["x", "x"]), "twice"),
        (lambda: T.Standardize("x").fit(pd.DataFrame({"x": [1]})), "read_table"),
    ],
)
def test_a_wrong_argument_fails_where_it_is_written(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()


def test_what_cannot_be_fitted_says_why():
    data = stoker.from_arrays(age=[np.nan], far=[np.inf])

    with pytest.raises(stoker.DataError, match="not fitted"):
        data.transform(T.Standardize("age"))
    with pytest.raises(stoker.DataError, match="Did you mean 'age'"):
        T.OneHot("Age").fit(data)
    with pytest.raises(stoker.DataError, match="no rows"):
        T.MinMax("age").fit(data.subset([]))
    with pytest.raises(stoker.SampleError, match="inf"):
        T.MinMax("far").fit(data)
    for step in (
        T.Standardize("age"),
        T.MinMax("age"),
        *(T.Impute("age", s) for s in ("mean", "median", "most_frequent")),
    ):
        with pytest.raises(stoker.DataError, match="missing in every row"):
            step.fit(data)


def test_the_titanic_table_becomes_scikit_learns_matrix(shared):
    numeric, named = ["age", "fare"], ["sex", "embarked", "pclass"]
    frame = pd.read_csv(shared / "tables/titanic.csv").astype({"sex": object, "embarked": object})
    reference = make_column_transformer(
        (make_pipeline(SimpleImputer(strategy="median"), preprocessing.StandardScaler()), numeric),
        (make_pipeline(SimpleImputer(strategy="most_frequent"), preprocessing.OneHotEncoder()), named),
    ).fit(frame[:700])
    data = stoker.read_table(shared / "tables/titanic.csv")

    steps = T.fit(
        data.subset(slice(700)),
        *(T.Impute(numeric, "median"), T.Standardize(numeric), T.Impute(named, "most_frequent"), T.OneHot(named)),
        T.Stack(numeric + named),
    )

    assert steps[-1].feature_names[:5] == ("age", "fare", "sex=female", "sex=male", "embarked=C")
    np.testing.assert_allclose(whole_batch(data.transform(*steps))["features"], reference.transform(frame), **CLOSE)
