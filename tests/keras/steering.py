"""Callbacks, refusals and warnings. No back end has its own code for them, so they run on one that need not compile."""

import csv
import os
import signal
from unittest import mock

import keras
import numpy as np
import pytest
import torch
from keras import layers

import stoker
from stoker.keras import Feed
from stoker.train import EarlyStopping
from stoker.train.keras import Checkpoint, load
from tests.keras.feeding import DATA, QUIET, ROWS, fitted, scorer, shuffled
from tests.keras.resuming import fit, interrupt, shared_model
from tests.keras.runs import AtStep, Scripted, feeds, new_model, train


def check_mistakes_are_named(folder):
    with pytest.raises(TypeError, match=r"takes a stoker\.Loader"):
        Feed(DATA)
    with pytest.raises(ValueError, match="Keras takes fields="):
        Feed(stoker.Loader(DATA))
    with pytest.raises(ValueError, match="Leave to='torch' out"):
        Feed(shuffled(to="torch"))
    with pytest.raises(ValueError, match="without time_major"):
        Feed(shuffled(collate={"x": stoker.Pad(time_major=True)}))
    with pytest.raises(ValueError, match="brings its own sample_weight"):
        scorer().fit(Feed(shuffled()), sample_weight=ROWS, **QUIET)
    with pytest.raises(stoker.DataError, match="'y' holds text"):
        scorer().fit(Feed(shuffled(DATA.with_columns(y=list("abcdefghij")))), **QUIET)


def check_a_bare_loader_or_dataset_is_told_of_feed(folder):
    for data in (shuffled(), DATA):
        for method in (scorer().fit, scorer().evaluate, scorer().predict):
            with pytest.raises(TypeError, match="only through a Feed"):
                method(data, **QUIET)
        feed = Feed(shuffled())
        with pytest.raises(TypeError, match="only through a Feed"):
            scorer().fit(feed, validation_data=data, **QUIET)
        assert (feed.loader.epoch, f"{data}") == (0, repr(data))


def check_predictions_that_are_too_few_warn(folder):
    with pytest.warns(stoker.StokerWarning, match="leaves 2 samples without a prediction"):
        scorer().predict(Feed(stoker.Loader(DATA, 4, remainder="drop", fields="x")), **QUIET)


def check_a_subclass_may_wrap_fit_but_not_replace_it(folder):
    class Wrapping(keras.Sequential):
        def fit(self, data, rounds):
            return super().fit(data, initial_epoch=1, epochs=1 + rounds, **QUIET)

    class Replacing(keras.Sequential):
        def fit(self, data):
            return [self(x) for x, _ in data]

    model, feed = Wrapping([layers.Dense(1)]), Feed(shuffled())
    model.compile("sgd", "mse")
    model.fit(feed, 2)

    assert feed.loader.epoch == 3
    with pytest.raises(stoker.StokerError, match=r"loop over feed\.loader"):
        Replacing([layers.Dense(1)]).fit(feed)


def check_a_keras_that_has_changed_is_named(folder):
    model, own = scorer(), type(scorer()).fit.__wrapped__
    renamed = tuple("weights_of_classes" if name == "class_weight" else name for name in own.__code__.co_varnames)
    other = type(own)(own.__code__.replace(co_varnames=renamed), own.__globals__, "fit", own.__defaults__)

    with pytest.raises(stoker.StokerError, match=r"Keras 3\S+ has no variable 'class_weight'.*pip install"):
        other(model, Feed(shuffled()), **QUIET)
    with mock.patch.object(Feed, "on_epoch_begin"), pytest.raises(stoker.StokerError, match="without beginning"):
        fitted(Feed(shuffled()))
    fit(folder, epochs=1)
    deaf = property(lambda _: None, lambda *_: None)
    with (
        mock.patch.object(keras.Sequential, "_initial_epoch", deaf, create=True),
        pytest.raises(stoker.StokerError, match="not at the checkpoint's 1"),
    ):
        fit(folder)


def check_kerass_early_stopping_may_choose_the_weights(folder):
    losses = Scripted([3, 1, 2])
    theirs = keras.callbacks.EarlyStopping("val_loss", mode="max", patience=5, restore_best_weights=True)

    fit(folder, losses, theirs, epochs=3)

    np.testing.assert_equal(shared_model().get_weights(), losses.weights[0])


def check_a_monitor_is_any_number_in_the_logs_and_must_come(folder):
    def history(monitor):
        training, validation = feeds()
        score = keras.callbacks.LambdaCallback(on_epoch_end=lambda n, logs: logs.update(f1=np.float32(n)))
        checkpoint = Checkpoint(folder, stopping=EarlyStopping(monitor=monitor, mode="max"), resume=False)
        options = {"validation_data": validation, "validation_freq": 2, "epochs": 3}
        shared_model().fit(training, callbacks=[score, checkpoint], **options, **QUIET)
        return checkpoint.history

    assert (history("f1").best_epoch, history("val_mae").best_epoch) == (3, 2)
    with pytest.raises(ValueError, match="monitor='val_mea' is not among"):
        history("val_mea")


def check_averaged_weights_and_a_torch_modules_buffers_resume(folder):
    def run(folder, *callbacks):
        keras.utils.set_random_seed(0)
        norm = torch.nn.BatchNorm1d(3)
        model = keras.Sequential([keras.Input((3,)), layers.TorchModuleWrapper(norm), layers.Dense(1)])
        model.compile(keras.optimizers.Adam(0.1, use_ema=True, ema_momentum=0.5), "mse")
        return train(folder, model, keras.callbacks.SwapEMAWeights(True), *callbacks), norm.running_mean.numpy()

    with pytest.raises(KeyboardInterrupt):
        run(folder, AtStep(5, interrupt))

    np.testing.assert_equal(run(folder), run(folder / "whole"))


def check_a_run_that_stopped_early_stays_stopped(folder):
    for name, callbacks, stopping in [
        ("ours", [], EarlyStopping(2)),
        ("theirs", [keras.callbacks.EarlyStopping(patience=2, restore_best_weights=True)], None),
    ]:
        for epochs in (2, 9, 9):
            history = fit(folder / name, Scripted([1, 2, 2]), *callbacks, stopping=stopping, epochs=epochs)
        assert history["epoch"] == [1, 2, 3]
    assert fit(folder / "ours", resume=False, epochs=1)["epoch"] == [1]


def check_another_runs_checkpoint_is_refused(folder):
    train(folder, new_model(), AtStep(1, lambda model: setattr(model, "stop_training", True)))

    with pytest.raises(stoker.DataError, match="validation data or split: was 4 samples"):
        train(folder, new_model(), split=1)
    with pytest.raises(stoker.DataError, match=r"learning rate: was 0\.01, now 0\.1"):
        train(folder, new_model(rate=0.1))
    with pytest.raises(stoker.DataError, match=r"loss: was \['mse'\], now \['mae'\]"):
        train(folder, new_model(loss="mae"))
    with pytest.raises(stoker.DataError, match="layers: was"):
        train(folder, new_model(activation="relu"))
    with pytest.raises(stoker.DataError, match="class_weight: was"):
        train(folder, new_model(), class_weight={0: 2})
    model = new_model()
    model.build((None, 3))
    model.layers[0].trainable = False
    with pytest.raises(stoker.DataError, match="1 frozen"):
        train(folder, model)
    with pytest.raises(ValueError, match="one Checkpoint"):
        train(folder, new_model(), Checkpoint(folder / "other"))
    with pytest.raises(stoker.DataError, match="does not fit this model"):
        load(folder, model=keras.Sequential([layers.Dense(5), layers.Dropout(0.5), layers.Dense(1)]))
    with pytest.raises(TypeError, match="needs a stoker"):
        shared_model().fit(np.ones((4, 3)), np.ones(4), callbacks=[Checkpoint(folder)], verbose=0)


def check_a_run_goes_on_with_other_data_as_its_error_advises(folder):
    train(folder, new_model(), AtStep(6, lambda model: setattr(model, "stop_training", True)))
    first = load(folder)["history"]["rows"][0]
    with pytest.raises(stoker.DataError, match=r'(?s)mended.*go on in epoch 2 .* resume="new_data"'):
        train(folder, new_model(), split=1)

    model = new_model()
    weights, rows = train(folder, model, split=1, options={"resume": "new_data"})

    assert (rows[0], len(rows), int(model.optimizer.iterations.numpy())) == (first, 4, 16)
    np.testing.assert_equal(train(folder, new_model(), split=1)[0], weights)


def check_only_rank_0_writes(folder):
    training, _ = feeds()
    with mock.patch.dict(os.environ, RANK="1", WORLD_SIZE="2"):
        training = type(training)(stoker.Loader(training.loader.dataset, 4, fields=("x", "y"), world_size=1))
        shared_model().fit(training, callbacks=[Checkpoint(folder)], verbose=0)

    assert not [path for path in folder.rglob("*") if path.is_file()]


def check_sigterm_is_not_swallowed_after_fit_fails(folder):
    caught = []
    earlier = signal.signal(signal.SIGTERM, lambda *_: caught.append(True))
    try:
        with pytest.raises(KeyboardInterrupt):
            fit(folder, AtStep(1, interrupt))
        signal.raise_signal(signal.SIGTERM)
    finally:
        signal.signal(signal.SIGTERM, earlier)

    assert caught == [True]


def check_a_run_whose_map_was_edited_is_refused(folder):
    def run(name, *callbacks, training=2, validation=2, **options):
        first, second = (
            Feed(shuffled(DATA.map(lambda sample, by=by: {"x": sample["x"] * (by if sample["y"] == 7 else 1)})))
            for by in (training, validation)
        )
        checkpoint = Checkpoint(folder / name, save_every=1, **options)
        scorer().fit(first, validation_data=second, epochs=2, callbacks=[checkpoint, *callbacks], **QUIET)
        return checkpoint.history["epoch"]

    run("finished")
    with pytest.raises(KeyboardInterrupt):
        run("interrupted", AtStep(2, interrupt))

    for name in ("finished", "interrupted"):
        for edited in ("training", "validation"):
            with pytest.raises(stoker.DataError, match=rf"(?s){edited}\.values: 'x' holds other.*new_data"):
                run(name, **{edited: 3})
    assert run("finished") == run("interrupted", training=3, resume="new_data") == [1, 2]
    assert run("interrupted", training=3) == [1, 2]
    with pytest.raises(stoker.DataError, match=r"training\.values"):
        run("interrupted")


def check_a_run_with_other_arguments_is_refused(folder):
    def run(rate=0.5, l2=0.1, delta=1.0, weight=1.0, **adam):
        dense = layers.Dense(2, kernel_regularizer=keras.regularizers.L2(l2))
        model = keras.Sequential([dense, layers.LayerNormalization(), layers.Dropout(rate), layers.Dense(1)])
        model.compile(keras.optimizers.Adam(**adam), keras.losses.Huber(delta), loss_weights=weight)
        model.fit(Feed(shuffled()), callbacks=[Checkpoint(folder)], **QUIET)
        return model.get_weights()

    np.testing.assert_equal(run(), run())
    for name, value in {"rate": 0.2, "l2": 0.3, "delta": 2.0, "weight": 4.0, "weight_decay": 0.7, "use_ema": 1}.items():
        with pytest.raises(stoker.DataError, match=f"was .*, now .*{value:g}"):
            run(**{name: value})


def check_a_metrics_name_stays_text_in_the_history(folder):
    fit(folder, keras.callbacks.LambdaCallback(on_epoch_end=lambda _, logs: logs.update({"=1+1": -2.0})), epochs=1)

    with (folder / "output" / "history.csv").open() as file:
        assert next(csv.DictReader(file))["'=1+1"] == "-2.0"
