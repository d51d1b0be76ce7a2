"""What `fit` keeps and what it learns, and fitted steps on data that was read another way."""

import pickle

import numpy as np
import pandas as pd
import pytest

import stoker
from stoker import transforms as T
from tests.transforms.columns import fitted_on, whole_batch

NUMBERS, WORDS = ([0, 0, 1, 1], [0, 1, 2, 2, 2]), (["a", "b"], ["c", "c"])


@pytest.mark.parametrize(
    ("step", "folds"),
    [
        *((step, NUMBERS) for step in (T.Standardize("x"), T.MinMax("x"), T.Impute("x"), T.ClassWeights("x"))),
        *((step, NUMBERS) for step in (T.OneHot("x"), T.Ordinal("x"), T.Bucketize("x", buckets=2))),
        (T.Vocabulary("x"), WORDS),
    ],
)
def test_fitting_again_keeps_nothing_of_the_first_fold(step, folds):
    first, second = (stoker.from_arrays(x=values) for values in folds)

    fitted = pickle.loads(pickle.dumps(step.fit(first)))

    assert fitted.fit(second) == step.fit(second) != fitted


@pytest.mark.parametrize(
    "step",
    [
        T.Standardize("x", mean=30, std=14),
        T.MinMax("x", low=0, high=255),
        T.Impute("x", values=9),
        T.OneHot("x", categories=[2, 1, 0]),
        T.Bucketize("x", [5]),
        T.ClassWeights("x", weights=[1, 7]),
    ],
)
def test_given_values_outlast_fit(step):
    assert T.fit(stoker.from_arrays(x=[0, 1, 1]), step) == (step,)


def test_fit_learns_only_what_is_not_given():
    assert fitted_on(T.MinMax("x", low=0), [2, 4]).tolist() == [0.5, 1]
    assert fitted_on(T.Standardize("x", mean=0), [2, 6]).tolist() == [1, 3]
    with pytest.raises(stoker.DataError, match="above its high"):
        fitted_on(T.MinMax("x", low=5), [2, 4])


def test_a_category_is_the_same_as_a_number_and_as_text():
    step = T.Ordinal("x", unseen="other")

    assert fitted_on(step, ["1", "2", "x"], [2, 1, 3]).tolist() == [1, 0, 3]
    assert fitted_on(step, [1, 2], ["2", "x", "02"]).tolist() == [1, 2, 2]


def test_categories_may_be_class_names():
    data = stoker.from_arrays(label=["cat", "dog", "owl"]).cast(label=stoker.Plain(classes=("cat", "dog", "owl")))

    encoded = data.transform(T.OneHot("label", categories=["dog", "cat"], unseen="ignore"))

    assert whole_batch(encoded)["label"].tolist() == [[0, 1], [1, 0], [0, 0]]
    assert encoded.classes == ["dog", "cat"]


def test_a_request_whose_text_is_missing_is_imputed():
    steps = T.fit(stoker.from_arrays(x=["a", "b", "b"]), T.Impute("x", "most_frequent"), T.Ordinal("x"))

    for request in (stoker.from_arrays(x=[np.nan]), stoker.read_table(pd.DataFrame({"x": [None]}))):
        assert request.transform(*steps)[0]["x"] == 1
    with pytest.raises(stoker.SampleError, match="holds numbers"):
        stoker.from_arrays(x=[1.5]).transform(*steps)[0]


def test_given_weights_do_not_take_one_hot_vectors_for_class_numbers():
    data = stoker.from_arrays(label=np.eye(3))

    with pytest.raises(stoker.DataError, match="one_hot=True"):
        data.transform(T.ClassWeights(weights=[1, 2, 3]))
    assert whole_batch(data.transform(T.ClassWeights(weights=[1, 2, 3], one_hot=True)))["weight"].tolist() == [1, 2, 3]


def test_a_list_of_captions_is_not_taken_for_tokens_in_silence():
    captions = ["a dog runs", "the dog is running"]
    data = stoker.from_arrays(x=[captions])

    with pytest.raises(stoker.DataError, match=r"spread.*tokens="):
        T.Vocabulary("x").fit(data)
    assert data.transform(*T.fit(data, T.Vocabulary("x", tokens=captions)))[0]["x"].tolist() == [2, 3]
    assert T.Vocabulary("x").fit(stoker.from_arrays(x=[["New York City", "Los Angeles", "Paris"]])).size == 5
    with pytest.raises(stoker.DataError, match="spread"):
        T.Vocabulary("x").fit(stoker.from_arrays(x=captions)).encode(captions)


def test_text_that_pandas_gives_as_nan_is_empty():
    assert T.Vocabulary("x", tokens=["a"]).encode(float("nan")).tolist() == []


def test_a_vocabulary_replaces_no_other_column():
    with pytest.raises(stoker.DataError, match="would replace"):
        stoker.from_arrays(x=["a"], y=[1]).transform(T.Vocabulary("x", into="y", tokens=["a"]))


@pytest.mark.parametrize(
    "build", [T.Vocabulary, T.ClassWeights, lambda x: T.Frame(x, 2), lambda x: T.SplitChannels(x, {"y": 0})]
)
def test_a_step_of_one_column_refuses_a_list(build):
    with pytest.raises(TypeError, match="one column's name"):
        build(["x"])


def test_names_that_a_map_puts_in_place_of_classes_are_learnt():
    data = stoker.from_arrays(label=["cat", "dog", "owl"]).cast(label=stoker.Plain(classes=("cat", "dog", "owl")))
    data = data.map(lambda sample: {"label": "owl" if sample["label"] == 2 else "mammal"})

    encoded = data.transform(T.OneHot("label", unseen="ignore").fit(data))

    assert whole_batch(encoded)["label"].tolist() == [[1, 0], [1, 0], [0, 1]]
