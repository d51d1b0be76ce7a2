"""What checkpoints promise on every back end."""

from functools import cache, partial

import keras
import numpy as np
import pytest
from keras import layers

import stoker
from stoker.train import EarlyStopping
from stoker.train.keras import Checkpoint, load, save
from tests.keras.runs import AtStep, Scripted, feeds, new_model, train

shared_model = cache(new_model)


def interrupt(model):
    raise KeyboardInterrupt


def fit(folder, *callbacks, epochs=4, **options):
    training, validation = feeds()
    checkpoint = Checkpoint(folder, **options)
    shared_model().fit(
        training, validation_data=validation, callbacks=[*callbacks, checkpoint], epochs=epochs, verbose=0
    )
    return checkpoint.history


def check_the_best_weights_come_back_also_after_a_resume(folder):
    losses = Scripted([3, 1, 2, 2])

    with pytest.raises(KeyboardInterrupt):
        fit(folder, losses, AtStep(14, interrupt), stopping=EarlyStopping(5))
    history = fit(folder, losses, stopping=EarlyStopping(5))

    assert (history["val_loss"], history.best_epoch) == ([3, 1, 2, 2], 2)
    np.testing.assert_equal(shared_model().get_weights(), losses.weights[1])
    fresh = new_model(seed=5)
    load(folder, "best", model=fresh)
    np.testing.assert_equal(fresh.get_weights(), losses.weights[1])
    assert len((folder / "output" / "history.csv").read_text().splitlines()) == 5
    assert (folder / "output" / "loss.png").read_bytes().startswith(b"\x89PNG")


def check_a_stop_in_mid_epoch_resumes_with_steps_per_epoch(folder):
    model = shared_model()
    fit(folder / "built", epochs=1)
    save(folder, "start", model=model, optimizer=model.optimizer)
    whole = train(folder / "whole", model, steps_per_epoch=3)
    load(folder, "start", model=model, optimizer=model.optimizer)

    train(folder, model, AtStep(5, lambda model: setattr(model, "stop_training", True)), steps_per_epoch=3)

    np.testing.assert_equal(train(folder, model, steps_per_epoch=3), whole)


class Encoder(keras.Model):
    """It has no get_config and no build, and takes integers and a second argument."""

    def __init__(self, width):
        super().__init__()
        self.embedding, self.rest = (
            layers.Embedding(5, width),
            keras.Sequential([layers.Dense(width), layers.Dropout(0.5)]),
        )

    def call(self, tokens, offset, training=False):
        return self.rest(self.embedding(tokens), training=training) + offset


def check_subclassed_models_load_before_they_are_built(folder):
    def made():
        loader = stoker.Loader(stoker.from_arrays(x=np.arange(5)), 1, shuffle=True, fields="x")
        return {"optimizer": keras.optimizers.Adam(), "first": Encoder(2), "second": Encoder(2), "loader": loader}

    def step(tokens, optimizer, first, second, loader):
        outputs = second(tokens, first(tokens, keras.random.normal((1, 2)), training=True), training=True)
        variables = second.trainable_variables + first.trainable_variables
        optimizer.apply([keras.ops.stop_gradient(keras.ops.sum(outputs) * v) for v in variables], variables)
        return first.get_weights() + second.get_weights()

    parts, again = made(), made()
    assert load(folder, **parts) is None
    loop = iter(parts["loader"])
    step(next(loop), **parts), step(next(loop), **parts)
    save(folder, **parts, steps=2)
    expected = [step(tokens, **parts) for tokens in loop]

    assert load(folder, **again)["steps"] == 2
    np.testing.assert_equal([step(tokens, **again) for tokens in again["loader"]], expected)
    assert len(expected) == 3


def check_nan_weights_never_replace_a_checkpoint(folder):
    def spoil(model):
        model.weights[0].assign(model.weights[0] * np.nan)

    model = new_model()
    with pytest.raises(stoker.StokerError, match="NaN"):
        train(folder, model, AtStep(7, spoil))

    assert load(folder)["epoch"] == 1
    assert np.isfinite(model.get_weights()[0]).all()


def check_averages_and_accumulated_gradients_give_the_weights_of_a_fit_without_it(folder):
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((3,)), layers.Dense(1)])
    model.compile(keras.optimizers.Adam(0.1, use_ema=True, ema_momentum=0.8, gradient_accumulation_steps=3), "mse")
    model.optimizer.build(model.trainable_weights)
    save(folder, "start", model=model, optimizer=model.optimizer)

    def weights(name, epochs, *callbacks, losses=(3, 2, 1), validates=True):
        load(folder, "start", model=model, optimizer=model.optimizer)
        training, validation = feeds()
        callbacks = [*([Checkpoint(folder / name, save_every=1)] if name else []), Scripted(losses), *callbacks]
        model.fit(
            training, validation_data=validation if validates else None, epochs=epochs, callbacks=callbacks, verbose=0
        )
        return model.get_weights()

    expected = weights(None, 3)
    with pytest.raises(KeyboardInterrupt):
        weights("resumed", 3, AtStep(6, interrupt))
    for _ in range(2):
        np.testing.assert_equal(weights("resumed", 3), expected)
    load(folder / "resumed", "best", model=model)
    np.testing.assert_equal(model.get_weights(), expected)
    np.testing.assert_equal(weights("earlier", 3, losses=(3, 1, 2)), weights(None, 2))

    swap = partial(keras.callbacks.SwapEMAWeights, swap_on_epoch=True)
    for epochs, validates in [(2, True), (3, True), (3, True), (2, False), (3, False), (3, False)]:
        got, plain = (weights(name, epochs, swap(), validates=validates) for name in (f"swapped {validates}", None))
        np.testing.assert_equal(got, plain)
