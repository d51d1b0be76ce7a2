"""Saving and resuming one call of Keras's `fit`."""

import dataclasses
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from stoker.core.errors import StokerError
from stoker.integrations.keras.call import changed
from stoker.integrations.keras.internals import build_metrics, finish_averaging, number_steps_from, start_at
from stoker.keras import Feed
from stoker.loading.plan.cursor import Place
from stoker.train.checkpoints.batch_values import Record, changed_values, record_values
from stoker.train.checkpoints.keras_fit import (
    DATA_SETUP,
    Callbacks,
    FitTermination,
    layers_of,
    setup_of,
    summed_over_ranks,
)
from stoker.train.checkpoints.keras_state import as_parts, assign, keras, values_of, variables_of
from stoker.train.checkpoints.new_data import NEW_DATA, another_run, on_new_data
from stoker.train.checkpoints.store import Checkpoints, load_parts
from stoker.train.fitting.folders import Run
from stoker.train.fitting.history import History
from stoker.train.fitting.stopping import EarlyStopping


class Saver(keras.callbacks.Callback):  # type: ignore[misc]
    """Two files cannot be replaced at once, so "last" holds the best weights too, and "best" is written after it.

    On JAX each use of `self.model` fetches the weights from the training loop, so other uses go to `_model`.
    """

    def __init__(
        self,
        run: Run,
        call: Mapping[str, Any],
        stopping: EarlyStopping | None,
        resume: bool | str,
        save_every: int | None,
    ) -> None:
        super().__init__()
        self.set_model(call["self"])
        self.history = History()
        self._run, self._stopping, self._resume, self._save_every = run, stopping, resume, save_every
        self._feed, self._epochs, self._callbacks = call["x"], call["epochs"], call["callbacks"]
        self._verbose = call["verbose"] != 0 and run.writes
        self._validates = call["validation_data"] is not None
        self._checkpoints, self._setup = Checkpoints(run.checkpoints), setup_of(call, stopping)
        self._others, self._termination = Callbacks(call["callbacks"]), FitTermination(call["callbacks"])
        feeds = {"training": call["x"], "validation": call["validation_data"]}
        self._engines = {name: feed.progress.engine for name, feed in feeds.items() if isinstance(feed, Feed)}
        self._values: dict[str, Record] = {}
        self._best: list[Any] | None = None
        #: The epoch under way, its steps that were done before a resume, and the steps since the last save.
        self._epoch, self._done_before, self._taken, self._unsaved = call["initial_epoch"], 0, 0, 0
        self._resumed: Mapping[str, Any] | None = None
        self._broken_off = False

    def on_train_begin(self, logs: Any = None) -> None:
        if not self._resume and self._run.writes:
            for name in ("last", "best"):
                self._checkpoints.path(name).unlink(missing_ok=True)
        self._setup |= layers_of(self._model)
        for callback in self._others.swapping:
            # In its last epoch it would drop the trained weights before they are saved, and a longer run needs them.
            callback.params = callback.params | {"epochs": 0}
        if self._resume and (saved := self._checkpoints.load("last")) is not None:
            self._go_on_from(saved)
        if self._run.writes:
            self._values = self._values or record_values(**self._engines)
        self._termination.__enter__()

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        saved, self._resumed = self._resumed, None
        start_at(self._model, None)
        self._epoch, self._done_before, self._taken = epoch, saved["steps_done"] if saved else 0, 0
        if saved and epoch != saved["epoch"]:
            raise changed(f"starts at epoch {epoch}, and not at the checkpoint's {saved['epoch']}")
        self._feed.progress.done = self._done_before if saved else None
        number_steps_from(self._callbacks, self._done_before)
        if saved and self._done_before:
            if len(self._model.metrics_variables) != len(saved["metrics"]):
                build_metrics(self._model, self._feed.example())
            # Keras has begun this epoch a second time: it has cleared the metrics, and may have lowered the rate again.
            load_parts(saved, self._parts(), self._checkpoints.path("last"))
            # Keras adds up the ranks' metrics, so their saved sum goes to one of them.
            if self._run.writes or keras.config.backend() != "torch":
                assign(self.model.metrics_variables, saved["metrics"])

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        # Keras may have asked for batches that it has not used, and counts the steps of a short execution in full.
        taken = min(batch + 1 - self._done_before, self._feed.progress.steps)
        self._unsaved, self._taken = self._unsaved + taken - self._taken, taken
        if taken == self._feed.progress.steps:
            return
        leaving, self._broken_off = self._termination.agreed(), self._model.stop_training
        if leaving or self._broken_off or (self._save_every and self._unsaved >= self._save_every):
            self._save(self._epoch, self._done_before + taken, self._feed.progress.places[taken - 1])
        if leaving:
            self._termination.__exit__()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if self._broken_off:
            return
        row = {"epoch": epoch + 1} | {name: float(v) for name, v in logs.items() if isinstance(v, Real)}
        self.history.rows.append(row)
        stopping = self._stopping
        skipped = self._validates and not any(name.startswith("val_") for name in row)
        if stopping and (stopping.monitor in row or not skipped) and stopping.update(row):
            self._best, self.history.best_epoch = self._final_values(), len(self.history.rows)
        self._save(epoch + 1, 0, self._feed.progress.places[-1])
        self._finish_averaging(epoch + 1)
        if self._run.writes:
            self.history.write_csv(self._run.output / "history.csv")
        if stopping and stopping.should_stop:
            self._model.stop_training = True
        if self._termination.agreed():
            self._termination.__exit__()

    def on_train_end(self, logs: Any = None) -> None:
        start_at(self._model, None)
        if not self._others.choose_weights:
            self._restore_best()
        if self._run.writes and self.history.rows:
            self.history.write_csv(self._run.output / "history.csv")
            self.history.plot(self._run.output / "loss.png")
        self._termination.__exit__()

    def _parts(self, **more: Any) -> dict[str, Any]:
        # A model with its own `train_step` may keep other optimisers than the compiled one.
        optimizers = {name: part for name, part in vars(self._model).items() if isinstance(part, keras.Optimizer)}
        parts = {"model": self.model, **optimizers, "callbacks": self._others}
        return as_parts(parts | ({"stopping": self._stopping} if self._stopping else {}) | more)

    def _at_best(self, steps_done: int) -> bool:
        return not steps_done and self.history.best_epoch == len(self.history.rows)

    def _save(self, epoch: int, steps_done: int, place: Place) -> None:
        at_best = self._at_best(steps_done)
        saved: dict[str, Any] = {name: part.state_dict() for name, part in self._parts().items()}
        self._setup = layers_of(self._model) | self._setup
        saved |= {
            "loader": self._feed.loader.state_dict() | place._asdict(),
            "epoch": epoch,
            "steps_done": steps_done,
            "metrics": [summed_over_ranks(values) for values in values_of(self.model.metrics_variables)],
            "best_model": None if at_best else self._best,
            "history": dataclasses.asdict(self.history),
            "setup": self._setup,
            "values": self._values,
        }
        if any(np.isnan(values).any() for values in saved["model"]["values"]):
            self._restore_best()
            self._termination.__exit__(StokerError)
            raise StokerError("the weights have become NaN, so the last checkpoint is kept.")
        self._checkpoints.save("last", **saved)
        if at_best:
            self._save_best(saved)
        self._unsaved = 0

    def _save_best(self, saved: Mapping[str, Any]) -> None:
        best = {"model": saved["model"] | {"values": self._best}}
        self._checkpoints.save("best", **{**saved, **best})

    def _final_values(self) -> list[Any]:
        """What the model would hold if `fit` ended now: with `use_ema=True`, the averaged weights."""
        model = self.model
        values = values_of(variables := variables_of(model))
        if self._others.swapped or not isinstance(model.optimizer, keras.Optimizer) or not model.optimizer.built:
            return values
        model.optimizer.finalize_variable_values(model.trainable_weights)
        final = values_of(variables)
        assign(variables, values)
        return final

    def _finish_averaging(self, epochs_done: int) -> None:
        if epochs_done >= self._epochs and self._others.swapped:
            finish_averaging(self._others.swapping[0])

    def _as_this_runs(self, saved: Mapping[str, Any], values: Mapping[str, Record]) -> Mapping[str, Any]:
        """The checkpoint, unless it is from another run."""
        path = self._checkpoints.path("last")
        if "steps_done" not in saved:
            raise another_run(path, ["It was not written by this callback."], None)
        earlier, setup = saved.get("setup", {}), self._setup | layers_of(self._model)
        differing = {name: now for name, now in setup.items() if earlier.get(name, now) != now}
        changes = [f"{name}: was {earlier[name]}, now {now}" for name, now in differing.items()]
        if not (changes := changes or changed_values(values, **self._engines)):
            return saved
        only_data = differing.keys() <= DATA_SETUP
        if only_data and self._resume == NEW_DATA:
            return on_new_data(saved, self._feed.loader) | {"setup": earlier | differing}
        raise another_run(path, changes, saved["epoch"] + 1 if only_data else None)

    def _go_on_from(self, saved: Mapping[str, Any]) -> None:
        path, saved = self._checkpoints.path("last"), self._as_this_runs(saved, saved.get("values", {}))
        load_parts(saved, self._parts(loader=self._feed.loader), path)
        # Loading may have built the model.
        self._as_this_runs(saved, {})
        self._setup, self._values, self._resumed = self._setup | saved["setup"], saved.get("values", {}), saved
        vars(self.history).update(saved["history"])
        self._best = saved["best_model"]
        if self._at_best(saved["steps_done"]):
            self._best = self._final_values()
            self._save_best(saved)
        self._finish_averaging(saved["epoch"])
        over = self._others.stopped or (self._stopping and self._stopping.should_stop)
        start_at(self._model, self._epochs if over else saved["epoch"])
        if self._verbose:
            left = "nothing is left to train" if over or saved["epoch"] >= self._epochs else "training goes on"
            print(f"Loaded {path}, with {saved['epoch']} epochs done: {left}.")

    def _restore_best(self) -> None:
        if self._best is not None:
            assign(variables_of(self.model), self._best)
