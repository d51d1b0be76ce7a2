import numpy as np
import pytest
import torch
from sklearn import preprocessing

import stoker
from stoker import transforms as T

ROWS = np.random.default_rng(0).normal([5, -300, 1e6], [1, 20, 1e3], (50, 3))
SCALERS = [
    (T.Standardize("x"), preprocessing.StandardScaler()),
    (T.MinMax("x"), preprocessing.MinMaxScaler()),
    (T.MinMax("x", (-1, 3)), preprocessing.MinMaxScaler((-1, 3))),
]


@pytest.mark.parametrize(("ours", "theirs"), SCALERS)
@pytest.mark.parametrize("rows", [ROWS, ROWS[:, :1], np.ones((5, 3))])
def test_a_scaler_is_undone_as_in_scikit_learn_also_once_saved(ours, theirs, rows):
    step, scaled = ours.fit(stoker.from_arrays(x=rows)), np.random.default_rng(1).normal(size=rows.shape)
    (loaded,) = T.from_json(T.to_json(step))

    expected = theirs.fit(rows).inverse_transform(scaled)

    np.testing.assert_allclose(step.inverse(scaled, "x"), expected, rtol=1e-12)
    np.testing.assert_allclose(loaded.inverse(scaled[0]), expected[0], rtol=1e-12)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_predictions_may_be_tensors_with_gradients(dtype):
    predicted = torch.tensor([[0.5], [-2]], dtype=dtype, requires_grad=True)

    assert T.Standardize("y", mean=1e9, std=2).inverse(predicted).tolist() == [[1e9 + 1], [1e9 - 4]]


def test_each_column_and_its_horizon_have_their_own_scale():
    step = T.Standardize(["a", "b"], mean={"a": 1, "b": 100}, std={"a": 2, "b": 10})

    assert [step.inverse(1, name) for name in ("a", "b", "b_next")] == [3, 110, 110]
    for wrong in (None, "c"):
        with pytest.raises(ValueError, match="a, b"):
            step.inverse([1], wrong)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (T.Standardize, preprocessing.StandardScaler()),
        (T.Ordinal, preprocessing.OrdinalEncoder()),
        (T.OneHot, preprocessing.OneHotEncoder(sparse_output=False)),
    ],
)
def test_several_columns_lie_along_the_last_axis_as_in_scikit_learn(ours, theirs):
    step = ours(["a", "b", "c"]).fit(stoker.from_arrays(**dict(zip("abc", ROWS.T, strict=True))))

    np.testing.assert_allclose(step.inverse(theirs.fit_transform(ROWS)), ROWS)
    two = theirs.fit_transform(ROWS[:, [2, 0]])
    np.testing.assert_allclose(step.inverse(two[None], ["c_next", "a"]), ROWS[None, :, [2, 0]])
    np.testing.assert_allclose(step.inverse(two[0], ["c", "a"]), ROWS[0, [2, 0]])
    for unclear in (two, np.zeros(3)):
        with pytest.raises(ValueError, match="Name the column"):
            step.inverse(unclear)


def test_columns_of_several_types_keep_them():
    step = T.OneHot(["pet", "id"], categories={"pet": ["cat", "dog"], "id": [2**62 + 1]})

    assert step.inverse([[0, 1, 1]]).tolist() == [["dog", 2**62 + 1]]


def test_an_unfitted_step_and_another_number_of_features_are_refused():
    for step in (T.MinMax("x"), T.Ordinal("x"), T.OneHot("x")):
        with pytest.raises(stoker.DataError, match="not fitted"):
            step.inverse([0])
    with pytest.raises(stoker.DataError, match="3 features"):
        T.Standardize("x").fit(stoker.from_arrays(x=ROWS)).inverse(np.zeros((3, 1)))


@pytest.mark.parametrize(
    "values", [["dog", None, "cat", "dog"], [999, 4, 250, 4], [2**62 + 1, 2**62, 0, 0], [0.1, 2, 2, 7]]
)
@pytest.mark.parametrize("encoder", [T.Ordinal, T.OneHot])
def test_an_encoder_gives_back_what_it_was_given(values, encoder):
    data = stoker.from_arrays(x=values)
    step = encoder("x").fit(data)

    encoded = stoker.Loader(data.transform(step), 4, fields="x", to="torch").batch(0, 0)

    assert step.inverse(encoded, "x").tolist() == values


def test_unseen_values_and_scores_that_choose_nothing_give_none():
    pets = {"columns": "pet", "categories": ["cat", "dog"]}

    assert T.Ordinal(**pets, unseen="other").inverse([2, 1]).tolist() == [None, "dog"]
    assert T.OneHot(**pets, unseen="ignore").inverse([[0, 0], [-3, -1], [np.nan, 1]]).tolist() == [None, "dog", None]


@pytest.mark.parametrize("codes", [[0.3], [-1], [2], [np.nan]])
def test_what_is_no_categorys_number_is_refused(codes):
    with pytest.raises(stoker.DataError, match="argmax"):
        T.Ordinal("pet", categories=["cat", "dog"]).inverse(codes)


def test_stack_may_keep_its_columns_and_is_otherwise_saved_as_before():
    data = stoker.from_arrays(a=[1, 2, 3], b=[10, 20, 30])

    first = data.transform(T.Stack(["a", "b"], keep=True)).windows(2, horizon=1)[0]

    assert (first["features"].tolist(), first["b_next"].tolist()) == ([[1, 10], [2, 20]], [30])
    assert "keep" not in T.to_json(T.Stack("a"))
    assert T.from_json(T.to_json(T.Stack("a", keep=True)))[0].keep
    with pytest.raises(stoker.DataError, match="would replace the column 'a'"):
        data.transform(T.Stack(["a", "b"], into="a", keep=True))
