"""Weights and filler for many shapes of target and output. They run on a back end that need not compile."""

import keras
import numpy as np
import pytest
from keras import layers, ops

import stoker
from stoker.keras import Feed
from tests.keras.comparing import BALANCED, CHANCES, ENTROPY, MASKS, PICTURES, masks, same_as_arrays, segmenter
from tests.keras.feeding import DATA, QUIET


def both_classes():
    return layers.Lambda(lambda chance: ops.concatenate([1 - chance, chance], -1))


def check_every_shape_of_mask_and_output_is_weighted_by_pixel(folder):
    sparse, first = "sparse_categorical_crossentropy", keras.losses.BinaryCrossentropy(axis=1)
    cases = [
        (segmenter(), MASKS, ENTROPY),
        (segmenter(), MASKS[..., None], ENTROPY),
        (segmenter(), MASKS.astype(bool), ENTROPY),
        (segmenter(loss="mse"), MASKS, (CHANCES - MASKS) ** 2),
        (segmenter(layers.Reshape((16, 1))), MASKS.reshape(8, 16), ENTROPY),
        (segmenter(layers.Reshape((4, 2, 2, 1))), MASKS.reshape(8, 4, 2, 2), ENTROPY),
        (segmenter(layers.Reshape((1, 4, 4)), loss=first), MASKS[:, None], ENTROPY),
        (segmenter(both_classes(), loss=sparse), MASKS, ENTROPY),
        (segmenter(both_classes(), loss=sparse), MASKS[..., None], ENTROPY),
        (segmenter(both_classes(), loss="categorical_crossentropy"), np.eye(2)[MASKS], ENTROPY),
        (segmenter(both_classes()), np.eye(2)[MASKS], ENTROPY),
    ]
    for n, (model, target, losses) in enumerate(cases):
        for batch_size in (1, 3, 4):
            loss = model.evaluate(masks(target, batch_size, one_hot=target.dtype == float), **QUIET)
            assert loss == pytest.approx(np.mean(BALANCED * losses), 1e-5), (n, batch_size)


def check_weights_that_a_loss_would_ignore_are_refused(folder):
    for model, target, gives in [
        (segmenter(loss="dice"), MASKS, "one number for the whole batch"),
        (segmenter(layers.Reshape((4, 4))), MASKS, r"values of shape \(4, 4\)"),
        (segmenter(layers.Reshape((1, 4, 4))), MASKS[:, None], r"values of shape \(4, 1, 4\)"),
    ]:
        with pytest.raises(stoker.DataError, match=gives):
            model.fit(masks(target), **QUIET)
        model.fit(masks(target, 3, ("image", "mask"), remainder="fill"), **QUIET)
    with pytest.raises(ValueError, match="one label a sample"):
        segmenter(layers.Reshape((16, 1)), both_classes(), loss="sparse_categorical_crossentropy").fit(
            masks(MASKS.reshape(8, 16), fields=("image", "mask")), class_weight={1: 5}, **QUIET
        )


def check_a_weight_for_each_row_reaches_its_pixels_and_all_outputs(folder):
    weights, x = np.arange(8.0), keras.Input((4, 4, 1))
    chances = segmenter()(x)
    model = keras.Model(x, [chances, layers.GlobalAveragePooling2D()(chances)])
    model.compile(loss=["binary_crossentropy", "mae"])
    data = stoker.from_arrays(image=PICTURES, mask=MASKS, zero=np.zeros(8), row=weights, pixel=BALANCED)

    def loss(*fields):
        return model.evaluate(Feed(stoker.Loader(data, 4, fields=("image", ("mask", "zero"), *fields))), **QUIET)[0]

    by_row = weights[:, None, None]
    assert loss("row") == pytest.approx(np.mean(by_row * (ENTROPY + CHANCES)), 1e-5)
    assert loss(("pixel", "row")) == pytest.approx(np.mean(BALANCED * ENTROPY + by_row * CHANCES), 1e-5)


def check_filler_weighs_nothing_in_metrics_of_pixels(folder):
    model = segmenter(weighted_metrics=[keras.metrics.BinaryIoU([1], name="iou")])
    guessed, feed = CHANCES >= 0.5, masks(MASKS[..., None], 3, ("image", "mask"), remainder="fill")

    history = model.fit(feed, **QUIET).history

    assert history["iou"] == pytest.approx([(guessed & MASKS).sum() / (guessed | MASKS).sum()], 1e-5)


def check_scores_that_would_count_filler_are_refused_before_training(folder):
    def fit(rows, loss="mse", **options):
        x = keras.Input((1,), batch_size=4)
        model = keras.Model(x, layers.Dense(1, "sigmoid")(x))
        model.compile("sgd", loss, **options)
        feed = Feed(stoker.Loader(DATA.subset(range(rows)), 4, remainder="fill", fields=("x", "zero")))
        try:
            model.fit(feed, validation_data=feed, **QUIET)
        except stoker.DataError as error:
            return feed.loader.epoch, str(error)
        return feed.loader.epoch, ""

    for options, named in [
        ({"metrics": ["mae"]}, "weighted_metrics="),
        ({"weighted_metrics": [keras.metrics.FalsePositives(name="alarms")]}, "'alarms'"),
        ({"loss": "dice"}, "'dice'"),
        ({"loss": keras.losses.Huber(reduction="sum")}, "'huber_loss'"),
    ]:
        epochs, error = fit(9, **options)
        assert (epochs, named in error) == (0, True), error
        assert fit(8, **options) == (1, "")


def check_more_options_are_as_with_arrays(folder):
    averaging = keras.optimizers.AdamW(0.1, use_ema=True, gradient_accumulation_steps=2)
    same_as_arrays({"optimizer": averaging}, {"initial_epoch": 1})
    same_as_arrays({"loss": keras.losses.Huber(reduction="sum")}, fields=("x", "total", "w"))
    same_as_arrays({"loss": ["sparse_categorical_crossentropy", "mse"]}, fields=("x", ("label", "total"), ("w", "w")))
    same_as_arrays({}, {"callbacks": [keras.callbacks.LearningRateScheduler(lambda epoch: 0.1 / (1 + epoch))]})
    keras.config.set_dtype_policy("mixed_float16")
    try:
        same_as_arrays({"weighted_metrics": ["accuracy"]}, fields=("x", "label", "w"))
    finally:
        keras.config.set_dtype_policy("float32")
