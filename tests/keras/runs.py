"""A small run in which everything matters to the final weights: order, keys, dropout, Adam and the rate."""

import keras
import numpy as np
from keras import layers

import stoker
from stoker.keras import Feed
from stoker.train import EarlyStopping
from stoker.train.keras import Checkpoint

X = np.random.default_rng(0).normal(size=(20, 3)).astype(np.float32)
DATA = stoker.from_arrays(x=X, y=X.sum(axis=1))
STEPS = 4


def jitter(batch, rng):
    return {"x": batch["x"] + rng.normal(size=batch["x"].shape).astype(np.float32) / 10}


def new_model(seed=0, rate=0.01, loss="mse", activation=None):
    keras.utils.set_random_seed(seed)
    model = keras.Sequential([layers.Dense(4, activation), layers.Dropout(0.5), layers.Dense(1)])
    model.compile(keras.optimizers.Adam(rate), loss, metrics=["mae"])
    return model


def feeds(split=0):
    train, validation = DATA.split(16, 4, seed=split)
    train = train.map_batch(jitter, random=True)
    return (Feed(stoker.Loader(data, 4, shuffle=True, fields=("x", "y"))) for data in (train, validation))


class AtStep(keras.callbacks.Callback):
    """Calls `act(model)` after this many steps of this `fit`."""

    def __init__(self, step, act):
        super().__init__()
        self.left, self.act = step, act

    def on_train_batch_end(self, batch, logs=None):
        self.left -= 1
        if self.left == 0:
            self.act(self.model)


class Cycling(keras.callbacks.Callback):
    """A schedule that goes by the step's number in its epoch."""

    def on_train_batch_begin(self, batch, logs=None):
        self.model.optimizer.learning_rate = float(self.model.optimizer.learning_rate.numpy()) * (1.1 - batch / 16)


class Scripted(keras.callbacks.Callback):
    """Replaces the validation loss of each epoch."""

    def __init__(self, losses):
        super().__init__()
        self.losses, self.weights = losses, {}

    def on_epoch_end(self, epoch, logs=None):
        logs["val_loss"], self.weights[epoch] = self.losses[epoch], self.model.get_weights()


def train(folder, model, *callbacks, split=0, options=None, **fit):
    """Four epochs, of which the last is the best. Gives the final weights and the history."""
    training, validation = feeds(split)
    checkpoint = Checkpoint(folder, **{"stopping": EarlyStopping(5), "save_every": 3} | (options or {}))
    steering = [
        keras.callbacks.LearningRateScheduler(lambda epoch, rate: 0.9 * rate),
        Cycling(),
        Scripted([3, 3, 3, 1]),
        keras.callbacks.ReduceLROnPlateau(patience=2),
    ]
    model.fit(
        training, validation_data=validation, callbacks=[checkpoint, *steering, *callbacks], epochs=4, verbose=0, **fit
    )
    return model.get_weights(), checkpoint.history.rows
