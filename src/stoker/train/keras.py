"""Checkpoints for Keras: a callback for `Model.fit`, and `save` and `load` for a loop of your own."""

import dataclasses
import os
from typing import Any

from stoker.core.arguments import one_of, whole
from stoker.core.extras import require
from stoker.integrations.keras.call import keras_call
from stoker.integrations.keras.internals import call_in_turn
from stoker.keras import Feed
from stoker.train.checkpoints.keras_saver import Saver
from stoker.train.checkpoints.keras_state import as_parts
from stoker.train.checkpoints.new_data import NEW_DATA
from stoker.train.checkpoints.store import Checkpoints
from stoker.train.fitting.folders import Run, as_run
from stoker.train.fitting.history import History
from stoker.train.fitting.stopping import EarlyStopping

__all__ = ["Checkpoint", "load", "save"]

_keras = require("keras", "keras")


class Checkpoint(_keras.callbacks.Callback):  # type: ignore[misc,name-defined]
    """Makes `Model.fit` on a `Feed` go on where it stopped, to the weights that it would have reached.

    It saves "last" after each epoch and before SIGTERM ends the program, and "best" with each best epoch.
    When `fit` returns, the model has the best epoch's weights, and `history` every epoch of the run.
    Keras's `EarlyStopping(restore_best_weights=True)`, if it is among the callbacks, chooses the weights instead.

    Args:
        run: Where the checkpoints, the history and the loss plot go.
        stopping: What makes an epoch the best, and when to stop. By default, the lowest validation loss, and never.
        resume: Whether to go on from the run's last checkpoint. If not, its checkpoints are deleted.
            "new_data" goes on even if the data or its transforms have changed since.
        save_every: Save after this many steps, as well as after each epoch.
    """

    def __init__(
        self,
        run: Run | str | os.PathLike[str],
        *,
        stopping: EarlyStopping | None = None,
        resume: bool | str = True,
        save_every: int | None = None,
    ) -> None:
        super().__init__()
        if not isinstance(stopping, EarlyStopping | None):
            raise TypeError("stopping takes a stoker.train.EarlyStopping. Keras's own goes in the list of callbacks.")
        one_of("resume", resume, (True, False, NEW_DATA))
        for module in ("safetensors", "matplotlib"):
            require(module, "keras")
        self._run, self._stopping, self._resume = as_run(run), stopping, resume
        self._save_every = None if save_every is None else whole("save_every", save_every, 1)
        self.history = History()

    def on_train_begin(self, logs: Any = None) -> None:
        call = keras_call().variables
        if not isinstance(call["x"], Feed):
            raise TypeError("Checkpoint saves the loader's place, so fit needs a stoker.keras.Feed(loader).")
        callbacks = call["callbacks"]
        if sum(isinstance(other, Checkpoint) for other in callbacks.callbacks) > 1:
            raise ValueError("fit takes one Checkpoint, since each would decide where it starts.")
        # A copy starts afresh, so one object serves several runs.
        stopping = self._stopping or (None if call["validation_data"] is None else EarlyStopping())
        saver = Saver(self._run, call, stopping and dataclasses.replace(stopping), self._resume, self._save_every)
        self.history = saver.history
        # The work is done from the end of the list, where it sees what the other callbacks did.
        callbacks.callbacks[:] = [*(other for other in callbacks.callbacks if not isinstance(other, Saver)), saver]
        call_in_turn(callbacks)

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        """Without this method Keras would run callbacks on other threads, while the weights change."""


def save(run: Run | str | os.PathLike[str], name: str = "last", /, **parts: Any) -> None:
    """Replace the run's checkpoint `name`, atomically. Call it on every rank; rank 0 writes.

    Args:
        run: A `Run`, or its folder.
        name: The checkpoint's name.
        parts: What to save, each under its keyword: a Keras model, layer, optimiser, metric or variable, a loader, or
            anything else that `Checkpoints.save` takes. Subclassed models need no `get_config`.
    """
    Checkpoints(as_run(run).checkpoints).save(name, **as_parts(parts))


def load(run: Run | str | os.PathLike[str], name: str = "last", /, **parts: Any) -> dict[str, Any] | None:
    """Load a checkpoint into `parts`, and give all that was saved; None if there is no such checkpoint.

    Models and optimisers that are not yet built are built as they were. With an optimiser among the
    parts, the global random generators go on too.

    Args:
        run: A `Run`, or its folder.
        name: The checkpoint's name.
        parts: The objects to load into, under the keywords that they were saved with.
    """
    return Checkpoints(as_run(run).checkpoints).load(name, **as_parts(parts))
