"""A Feed against plain arrays and against scores computed by hand, on every back end."""

import keras
import numpy as np
import pytest
from keras import layers

import stoker
from stoker import transforms as T
from stoker.keras import Feed
from tests.keras.feeding import DATA, QUIET, ROWS, scorer

RNG = np.random.default_rng(0)
X, LABELS, WEIGHTS = RNG.normal(size=(12, 3)), RNG.integers(0, 3, 12), RNG.uniform(0.5, 2, 12)
TABLE = stoker.from_arrays(x=X, label=LABELS, total=X.sum(axis=1), w=WEIGHTS)
# Keras multiplies the wrong weights in silence only where the batch size, height and width agree.
PICTURES, MASKS = RNG.normal(size=(8, 4, 4, 1)).astype(np.float32), (RNG.random((8, 4, 4)) < 0.2).astype(np.uint8)
BALANCED = (MASKS.size / 2 / np.bincount(MASKS.ravel()))[MASKS]
CHANCES = 1 / (1 + np.exp(-PICTURES[..., 0]))
ENTROPY = -np.log(np.where(MASKS, CHANCES, 1 - CHANCES))


def same_as_arrays(compile, fit=None, fields=("x", "label")):
    """Trains one model twice from one state, and compares the logs, the weights and the predictions."""
    keras.utils.set_random_seed(0)
    x = keras.Input((3,))
    hidden = layers.Dropout(0.3, seed=0)(layers.BatchNormalization()(layers.Dense(4, kernel_regularizer="l2")(x)))
    outputs = {"label": layers.Dense(3, "softmax")(hidden), "total": layers.Dense(1)(hidden)}
    model = keras.Model(x, keras.tree.map_structure(outputs.get, fields[1]))
    model.compile(**{"optimizer": "adam", "loss": "sparse_categorical_crossentropy"} | compile)
    model.optimizer.build(model.trainable_weights)
    variables = [*model.variables, *model.optimizer.variables]
    start = [np.array(variable.numpy()) for variable in variables]

    def run(training, validation, inputs, **more):
        for variable, value in zip(variables, start, strict=True):
            variable.assign(value)
        history = model.fit(
            **training, validation_data=validation, epochs=2, shuffle=False, **more, **fit or {}, **QUIET
        )
        return history.history, model.get_weights(), model.predict(inputs, **more, **QUIET)

    feed, arrays = Feed(stoker.Loader(TABLE, 5, fields=fields)), keras.tree.map_structure(TABLE.column, fields)
    plain = run(dict(zip(("x", "y", "sample_weight"), arrays, strict=False)), arrays, arrays[0], batch_size=5)
    keras.tree.map_structure(
        lambda got, expected: np.testing.assert_allclose(got, expected, 1e-5, 1e-6), run({"x": feed}, feed, feed), plain
    )


def check_class_weights_and_several_steps_an_execution_are_as_with_arrays(folder):
    compile = {"metrics": ["accuracy"], "weighted_metrics": ["accuracy"], "steps_per_execution": 2}
    same_as_arrays(compile, {"class_weight": {0: 3, 2: 0.5}, "validation_freq": 2})


def check_several_outputs_with_weights_and_a_schedule_are_as_with_arrays(folder):
    rate = keras.optimizers.schedules.CosineDecay(0.1, 6)
    compile = {
        "optimizer": keras.optimizers.SGD(rate, 0.9, weight_decay=0.1, global_clipnorm=1),
        "loss": {"a": "sparse_categorical_crossentropy", "b": keras.losses.Huber(reduction="mean_with_sample_weight")},
        "loss_weights": {"a": 1, "b": 0.3},
    }
    same_as_arrays(compile, fields=("x", {"a": "label", "b": "total"}, "w"))


def segmenter(*last, loss="binary_crossentropy", **options):
    """Its chance of class 1 is the sigmoid of each pixel."""
    model = keras.Sequential([layers.Dense(1, "sigmoid", kernel_initializer="ones"), *last])
    model.compile(keras.optimizers.SGD(0.0), loss, **options)
    return model


def masks(target, batch_size=4, fields=("image", "mask", "weight"), one_hot=False, **options):
    data = stoker.from_arrays(image=PICTURES, mask=target)
    data = data.transform(T.ClassWeights("mask", one_hot=one_hot).fit(data))
    return Feed(stoker.Loader(data, batch_size, fields=fields, **options))


def check_one_sigmoid_output_is_weighted_by_pixel(folder):
    model = segmenter(weighted_metrics=["accuracy", keras.metrics.Precision(name="precision")])
    guessed = CHANCES > 0.5
    expected = {
        "loss": np.mean(BALANCED * ENTROPY),
        "accuracy": np.average(guessed == MASKS, weights=BALANCED),
        "precision": np.average(MASKS[guessed], weights=BALANCED[guessed]),
    }

    history = model.fit(masks(MASKS), validation_data=masks(MASKS[..., None], 3, remainder="fill"), **QUIET).history

    for prefix in ("", "val_"):
        assert {name: history[prefix + name][0] for name in expected} == pytest.approx(expected, 1e-5)


def check_large_whole_numbers_are_exact_or_refused(folder):
    def passed_on(values, dtype):
        x = keras.Input((), dtype=dtype)
        return (
            keras.Model(x, layers.Identity()(x))
            .predict(Feed(stoker.Loader(stoker.from_arrays(id=values), 2, fields="id")), **QUIET)
            .tolist()
        )

    large, mode = [0, 1, 2, 2**32 + 1], keras.config.x64_mode()
    if mode == "off":
        for dtype in ("int64", "float32"):
            with pytest.raises(stoker.DataError, match=r"'id' holds 4294967297.*explicit_x64"):
                passed_on(large, dtype)
        with pytest.raises(stoker.DataError, match="'y' holds -4294967297"):
            scorer().fit(Feed(stoker.Loader(DATA.with_columns(y=[-(2**32) - 1] * 10), 4, fields=("x", "y"))), **QUIET)
    with pytest.raises(Exception, match="'id' holds 4294967297"):
        passed_on(large, "int32")
    assert passed_on([-(2**31), 2**31 - 1], "int32") == [-(2**31), 2**31 - 1]
    assert passed_on([1e10 / 3, 7e12], "float32") == pytest.approx([1e10 / 3, 7e12])
    keras.config.set_x64_mode("explicit_x64")
    try:
        assert passed_on(large, "int64") == large
    finally:
        if keras.config.backend() == "jax":
            __import__("jax").config.update("jax_explicit_x64_dtypes", "warn")
        keras.config.set_x64_mode(mode)


def check_the_model_keeps_its_weights_when_a_batch_fails(folder):
    for row in (0, 9):
        data = DATA.map(lambda sample, row=row: {"x": sample["x"] + 0 // int(sample["y"] != row)})
        for method in (scorer().fit, scorer().evaluate, scorer().predict):
            with pytest.raises(Exception, match="ZeroDivisionError"):
                method(Feed(stoker.Loader(data, 4, fields=("x", "y"))), **QUIET)
            assert scorer().get_weights()[0].item() == 1


def noisy(fields=("x", "y"), columns=("x",), **options):
    def jitter(sample, rng):
        noise = rng.uniform(0, 0.5)
        return {name: sample[name] + np.float32(noise) for name in columns}

    return stoker.Loader(DATA.map(jitter, random=True), 4, fields=fields, **options)


def check_each_predict_draws_anew_for_the_same_rows(folder):
    def predicted(feed):
        with pytest.warns(stoker.StokerWarning, match="in the order"):
            return scorer().predict(feed, **QUIET).ravel()

    feed, again = Feed(noisy(shuffle=True)), noisy(shuffle=True)
    before = scorer().evaluate(feed, **QUIET)
    draws = np.array([predicted(feed) for _ in range(3)])

    assert scorer().evaluate(feed, **QUIET) == before
    assert len(np.unique(draws)) == 3 * len(ROWS)
    np.testing.assert_array_equal([predicted(Feed(again)) for _ in range(3)], draws)
    inputs, labels = map(np.concatenate, zip(*feed.loader, strict=True))
    np.testing.assert_array_equal(draws[0], inputs.ravel())
    np.testing.assert_array_equal(np.floor(draws), [labels] * 3)


def check_targets_that_follow_the_draw_still_fit_the_predictions(folder):
    feed, alone = Feed(noisy(columns=("x", "y"))), Feed(noisy("x", ("x", "y")))

    draws = [scorer().predict(feed, **QUIET).ravel() for _ in range(2)]

    np.testing.assert_array_equal(draws, [np.concatenate([y for _, y in feed.loader])] * 2)
    assert (scorer().predict(alone, **QUIET) != scorer().predict(alone, **QUIET)).all()
