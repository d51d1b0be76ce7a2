"""What stoker reads and sets among the private attributes of Keras's objects, where Keras has no public way.

Check these first when a release of Keras breaks something. `call` and `weights` have those of their own subjects.
"""

from functools import partial
from typing import Any

from stoker.integrations.keras.call import overwrite

#: Where `SwapEMAWeights` notes that the model holds the averaged weights, and the optimiser those that it trains.
SWAPPED = "_ema_weights_in_model"


def all_layers(layer: Any) -> list[Any]:
    """The layer itself, and those inside it at any depth."""
    return layer._flatten_layers()


def inner_layers(layer: Any) -> list[Any]:
    """Only a model lists them in public."""
    return layer._layers


def has_own_build(layer: Any) -> bool:
    return not getattr(layer.build, "_is_default", False)


def compiled_loss(model: Any) -> Any:
    """An object that is new after each `compile`; None if that had no loss."""
    return model._compile_loss


def loss_weights(model: Any) -> Any:
    """As `compile` was given them."""
    return getattr(model._compile_loss, "_user_loss_weights", None)


def compiled_metrics(model: Any) -> tuple[Any, Any]:
    """`metrics` and `weighted_metrics`, as `compile` was given them."""
    compiled = model._compile_metrics
    return (compiled._user_metrics, compiled._user_weighted_metrics) if compiled else (None, None)


def attributes_of(part: Any) -> dict[str, Any]:
    """With the arguments that a loss keeps for its function."""
    return getattr(part, "_fn_kwargs", {}) | vars(part)


def trained_variables(optimizer: Any) -> list[Any]:
    return optimizer._trainable_variables


def build_metrics(model: Any, batch: Any) -> None:
    """On TensorFlow, they are otherwise built by the first step."""
    model._symbolic_build(data_batch=batch)


def start_at(model: Any, epoch: int | None) -> None:
    """Tell `fit` where to start, as Keras's own `BackupAndRestore` does. None takes that back."""
    if epoch is None:
        model._initial_epoch = None
    else:
        overwrite(model, _initial_epoch=epoch)


def finish_averaging(callback: Any) -> None:
    """What `SwapEMAWeights` does at the end of the last epoch."""
    callback._finalize_ema_values()


def call_in_turn(callbacks: Any) -> None:
    """Keras would run a training step's callbacks on other threads, while the weights change."""
    overwrite(callbacks, _async_train=False)


def restart(iterator: Any, steps: int | None = None) -> None:
    """Make Keras's `EpochIterator` ask its adapter for batches anew, and for this many if `steps` is given."""
    overwrite(iterator, _current_iterator=None)
    if steps is not None:
        # Keras would keep the first epoch's length, and take a short last execution for data that ran out.
        overwrite(iterator, steps_per_epoch=steps, _num_batches=None, _interrupted_warning=lambda: None)


def workers_of(dataset: Any) -> tuple[int, bool]:
    """How many workers a `PyDataset` has, and whether they are processes. Its `__init__` may never have run."""
    return getattr(dataset, "_workers", 1), getattr(dataset, "_use_multiprocessing", False)


def number_steps_from(callbacks: Any, first: int) -> None:
    """Keras counts a resumed epoch's steps from 0, and schedules go by that number."""
    for name in ("on_train_batch_begin", "on_train_batch_end"):
        vars(callbacks).pop(name, None)
        if first:
            setattr(callbacks, name, partial(_shifted, getattr(callbacks, name), first))


def _shifted(method: Any, first: int, batch: int, logs: Any = None) -> None:
    method(first + batch, logs)
