"""What a Feed promises on every back end."""

import threading
from contextlib import nullcontext
from functools import cache

import keras
import numpy as np
import pytest
from keras import layers, ops

import stoker
from stoker.keras import Feed

ROWS = np.arange(10, dtype=np.float32)
DATA = stoker.from_arrays(x=ROWS[:, None], y=ROWS, zero=0 * ROWS, w=1 + ROWS % 3)
QUIET = {"verbose": 0}


class Rows(keras.metrics.Metric):
    """The latest batch's targets, plus one, as hexadecimal digits."""

    def __init__(self):
        super().__init__(name="rows")
        self.code = self.add_variable((), "zeros")

    def update_state(self, y_true, y_pred, sample_weight=None):
        digits = ops.reshape(y_true, (-1,)) + 1
        self.code.assign(ops.sum(digits * ops.round(ops.cumprod(ops.full_like(digits, 16)) / 16)))

    def result(self):
        return self.code * 1


class Seen(keras.callbacks.Callback):
    """The rows of each training batch, by epoch."""

    def __init__(self):
        super().__init__()
        self.epochs = []

    def on_epoch_begin(self, epoch, logs=None):
        self.epochs.append([])

    def on_train_batch_end(self, batch, logs=None):
        self.epochs[-1].append([int(digit, 16) - 1 for digit in reversed(f"{int(logs['rows']):x}")])


def identity(**options):
    """A model that gives its input, and never learns. Keras builds it by peeking."""
    model = keras.Sequential([layers.Dense(1, kernel_initializer="ones")])
    model.compile(keras.optimizers.SGD(0.0), "mse", **options)
    return model


@cache
def recorder():
    return identity(metrics=[Rows()])


@cache
def scorer():
    return identity(metrics=["mae"], weighted_metrics=["mse"])


def shuffled(data=DATA, **options):
    return stoker.Loader(data, 4, shuffle=True, fields=("x", "y"), **options)


def epoch(number):
    return [shuffled().batch(number, n)[1].tolist() for n in range(3)]


def fitted(feed, model=None, callbacks=(), **options):
    seen = Seen()
    (model or recorder()).fit(feed, callbacks=[seen, *callbacks], **options, **QUIET)
    return seen.epochs


def check_each_epoch_of_fit_is_the_loaders_next(folder):
    loader = shuffled(DATA.map(lambda sample: sample), workers=2)
    feed, held_out = Feed(loader), Feed(shuffled())

    assert fitted(feed, epochs=2, shuffle=True, validation_data=held_out) == [epoch(0), epoch(1)]
    assert (loader.epoch, held_out.loader.epoch, loader.stats.batches) == (2, 0, 6)
    assert fitted(feed, epochs=2, validation_data=feed, validation_steps=2) == [epoch(2), epoch(3)]
    assert epoch(0) != epoch(1)


def check_a_peek_does_not_use_an_epoch_of_one_batch(folder):
    loader = shuffled(DATA.subset(range(4)))
    expected = [[loader.batch(number, 0)[1].tolist()] for number in range(2)]

    assert fitted(Feed(loader), identity(metrics=[Rows()]), epochs=2) == expected


def check_initial_epoch_sets_the_loader(folder):
    assert fitted(Feed(shuffled()), initial_epoch=3, epochs=5) == [epoch(3), epoch(4)]


def check_steps_per_epoch_loses_and_repeats_nothing(folder):
    batches, feed = [batch for number in range(5) for batch in epoch(number)], Feed(shuffled())

    assert fitted(feed, epochs=2, steps_per_epoch=2) == [batches[:2], batches[2:4]]
    assert fitted(feed, epochs=2, steps_per_epoch=5) == [batches[4:9], batches[9:14]]
    assert fitted(Feed(shuffled()), initial_epoch=2, epochs=3, steps_per_epoch=2) == [batches[4:6]]


def check_a_loaded_state_goes_on_in_its_epoch(folder):
    earlier, loader = shuffled(), shuffled()
    loop = iter(earlier)
    next(loop), next(loop)
    feed = Feed(loader)
    loader.load_state_dict(earlier.state_dict())

    assert fitted(feed, epochs=2) == [epoch(0)[2:], epoch(1)]


def check_a_callback_may_predict_from_the_same_feed(folder):
    feed, other = Feed(shuffled()), scorer()
    look = keras.callbacks.LambdaCallback(on_train_batch_begin=lambda *_, **__: other.predict(feed, **QUIET))

    with pytest.warns(stoker.StokerWarning, match=r"in the order Shuffled\(\)"):
        assert fitted(feed, callbacks=[look], epochs=2) == [epoch(0), epoch(1)]


def check_several_steps_an_execution(folder):
    model, feed = identity(steps_per_execution=2), Feed(stoker.Loader(DATA, 4, fields=("x", "zero")))

    history = model.fit(feed, epochs=2, **QUIET).history

    assert history["loss"] == pytest.approx([np.mean(ROWS**2)] * 2)
    assert (int(model.optimizer.iterations.numpy()), feed.loader.epoch) == (6, 2)

    # What is left of an epoch, or a cut of it, may end in the middle of an execution.
    feed.loader.load_state_dict(feed.loader.state_dict() | {"position": 8})
    assert model.fit(feed, **QUIET).history["loss"] == pytest.approx([(64 + 81) / 2])
    assert model.fit(feed, epochs=2, steps_per_epoch=3, **QUIET).history["loss"] == pytest.approx([28.5] * 2)
    assert (int(model.optimizer.iterations.numpy()), feed.loader.epoch) == (13, 5)


def check_evaluate_and_predict_leave_filler_out(folder):
    data = DATA.with_columns(label=np.arange(10) // 5)
    loader = stoker.Loader(data, 4, order=stoker.ByClass(), remainder="fill", fields=("x", "zero"))

    scores = scorer().evaluate(Feed(loader), return_dict=True, **QUIET)
    with pytest.warns(stoker.StokerWarning, match="in the order ByClass"):
        predicted = scorer().predict(Feed(loader), **QUIET)

    assert scores == pytest.approx({"loss": 28.5, "mae": 4.5, "mse": 28.5})
    batches = stoker.Loader(data, 4, order=stoker.ByClass(), fields="x")
    np.testing.assert_array_equal(predicted, np.concatenate(list(batches)))


def check_filler_weighs_nothing_in_fit(folder):
    plain, weighted = (
        Feed(stoker.Loader(DATA, 4, remainder="fill", fields=fields)) for fields in (("x", "zero"), ("x", "zero", "w"))
    )
    weights = DATA.column("w")

    history = scorer().fit(plain, validation_data=weighted, **QUIET).history
    assert history["mse"] == pytest.approx([28.5])
    assert history["loss"] == pytest.approx([285 / 12])
    assert history["val_loss"] == pytest.approx([np.mean(weights * ROWS**2)])
    history = scorer().fit(weighted, **QUIET).history
    assert history["mse"] == pytest.approx([np.average(ROWS**2, weights=weights)])


def check_ranks_together_count_each_sample_once(folder):
    counted = []
    for rank in range(3):
        feed = Feed(stoker.Loader(DATA, 2, fields=("x", "zero"), rank=rank, world_size=3))
        scores, predicted = scorer().evaluate(feed, return_dict=True, **QUIET), scorer().predict(feed, **QUIET)
        rows = np.concatenate([x for x, _ in feed.loader])

        np.testing.assert_array_equal(predicted, rows)
        assert scores == pytest.approx({"loss": np.mean(rows**2), "mae": rows.mean(), "mse": np.mean(rows**2)})
        counted += rows.ravel().tolist()
    assert sorted(counted) == ROWS.tolist()


def check_ranks_that_cannot_share_the_rows_weigh_their_filler(folder):
    feeds = [Feed(stoker.Loader(DATA, 1, fields=("x", "zero"), rank=rank, world_size=3)) for rank in range(3)]
    model = identity()

    assert np.mean([model.evaluate(feed, **QUIET) for feed in feeds]) == pytest.approx(28.5)
    with pytest.raises(stoker.DataError, match="weighted_metrics="):
        scorer().evaluate(feeds[0], **QUIET)


def check_filler_stays_where_batches_must_be_whole(folder):
    """JAX is given several devices. On the other back ends, the model has a fixed batch size."""
    spread = keras.config.backend() == "jax"
    feed = Feed(stoker.Loader(DATA.subset(range(9)), 4, remainder="fill", fields=("x", "zero")))

    with keras.distribution.DataParallel().scope() if spread else nullcontext():
        x = keras.Input((1,), batch_size=None if spread else 4)
        model = keras.Model(x, layers.Dense(1, kernel_initializer="ones")(x))
        model.compile(keras.optimizers.SGD(0.0), "mse", weighted_metrics=["mae"])
        history = model.fit(feed, validation_data=feed, **QUIET).history
        with pytest.warns(stoker.StokerWarning, match="predictions are of filler"):
            predicted = model.predict(feed, **QUIET)

    assert history["val_loss"] + history["val_mae"] == pytest.approx([204 / 9, 4])
    assert predicted.ravel().tolist() == [*range(9), 8, 8, 8]


def check_a_substitute_is_not_scored_and_keeps_its_row(folder):
    def fail_on_three(sample):
        assert sample["y"] != 3
        return sample

    loader = stoker.Loader(DATA.map(fail_on_three), 4, fields=("x", "zero"), on_error="replace")

    assert scorer().evaluate(Feed(loader), return_dict=True, **QUIET)["mae"] == pytest.approx(42 / 9)
    with pytest.warns(stoker.StokerWarning, match="substitutes"):
        predicted = scorer().predict(Feed(loader), **QUIET).ravel()
    assert np.delete(predicted, 3).tolist() == np.delete(ROWS, 3).tolist()
    assert [error.index for error in loader.errors] == [3]


def check_class_weight_is_applied(folder):
    labels = (ROWS >= 8).astype(np.float32)
    feed = Feed(stoker.Loader(DATA.with_columns(label=labels), 4, fields=("x", "label")))

    history = scorer().fit(feed, class_weight={0: 1, 1: 5}, **QUIET).history

    assert history["loss"] == pytest.approx([np.mean((1 + 4 * labels) * (ROWS - labels) ** 2)])


def check_several_inputs_and_outputs_with_sequences_that_grow(folder):
    # The first and last batches are as long as each other, and as long as a batch has rows.
    lengths = [4, 1, 2, 3, 7, 1, 1, 1, 4, 2]
    data = DATA.with_columns(tokens=[np.ones(n, np.float32) for n in lengths]).cast(tokens=stoker.Sequence())
    tokens, x = keras.Input((None,), name="tokens"), keras.Input((1,), name="x")
    total = layers.Dense(1, kernel_initializer="ones")(ops.sum(tokens, axis=1, keepdims=True) + x)
    model = keras.Model({"tokens": tokens, "x": x}, [total, ops.expand_dims(3 * tokens, -1)])
    model.compile(keras.optimizers.SGD(0.0), ["mae", "mae"])
    inputs = {"tokens": "tokens", "x": "x"}

    history = model.fit(Feed(stoker.Loader(data, 4, remainder="fill", fields=(inputs, ["zero", "tokens"]))), **QUIET)
    predicted = keras.Model(model.input, total).predict(Feed(stoker.Loader(data, 4, fields=inputs)), **QUIET)

    by_hand = (sum(lengths) + ROWS.sum()) / 12 + 2 * (10 / 16 + 10 / 28 + 6 / 16) / 3
    assert history.history["loss"] == pytest.approx([by_hand])
    np.testing.assert_array_equal(predicted.ravel(), ROWS + lengths)


def check_epochs_of_different_lengths_are_whole(folder):
    class Varying:
        def plan(self, data, epoch):
            return stoker.Plan(np.arange((4, 10, 8)[epoch.number % 3]))

    def feed():
        return Feed(stoker.Loader(DATA, 4, order=Varying(), fields=("x", "y")))

    first, second, third = [0, 1, 2, 3], [4, 5, 6, 7], [8, 9]
    assert fitted(feed(), epochs=3) == [[first], [first, second, third], [first, second]]
    assert fitted(feed(), initial_epoch=1, epochs=2, steps_per_epoch=3) == [[third, first, second]]


def check_no_thread_outlives_a_call(folder):
    before = set(threading.enumerate())
    feed = Feed(shuffled(DATA.map(lambda sample: sample), workers=2, prefetch_bytes=0))

    fitted(feed, epochs=2, steps_per_epoch=1, validation_data=feed, validation_steps=1)

    started = [thread for thread in set(threading.enumerate()) - before if thread.name.startswith("stoker")]
    for thread in started:
        thread.join(60)
    assert not any(thread.is_alive() for thread in started)
