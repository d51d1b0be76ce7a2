"""What a call of Keras's `fit` depends on besides the model: its set-up, its other callbacks and SIGTERM."""

import inspect
import signal
import weakref
from collections.abc import Mapping
from numbers import Real
from types import FrameType
from typing import Any

import numpy as np

from stoker.columns.fields import names_in
from stoker.core.digest import digest
from stoker.core.values import Array
from stoker.devices.ranks import torch_job
from stoker.integrations.keras.call import keras_calls
from stoker.integrations.keras.internals import SWAPPED, all_layers, attributes_of, loss_weights
from stoker.keras import Feed
from stoker.train.checkpoints.keras_state import keras
from stoker.train.checkpoints.termination import Termination
from stoker.train.fitting.stopping import EarlyStopping

_REMEMBERING = (
    keras.callbacks.EarlyStopping,
    keras.callbacks.ModelCheckpoint,
    keras.callbacks.ReduceLROnPlateau,
    keras.callbacks.SwapEMAWeights,
)
_REMEMBERED = ("best", "best_epoch", "best_weights", "cooldown_counter", "stopped_epoch", "wait", SWAPPED)
#: Arguments that Keras makes up, or rewrites as it builds a layer.
_UNSTEADY = ("name", "seed", "axis")
#: The parts of the set-up that describe the data.
DATA_SETUP = {"training data or split", "validation data or split", "steps", "fields", "class_weight"}


def setup_of(call: Mapping[str, Any], stopping: EarlyStopping | None) -> dict[str, Any]:
    """What must be the same for a checkpoint to be this run's. Its settings would silently replace changed ones."""
    model, loader, validation = call["self"], call["x"].loader, call["validation_data"]
    weights = loss_weights(model)
    setup = {
        "model": type(model).__name__,
        "training data or split": _rows(call["x"]),
        "validation data or split": _rows(validation) if isinstance(validation, Feed) else validation is not None,
        "order": "{order} with seed {seed}".format(**loader.state_dict()),
        # Only their names: fitted values may differ in the last bit on another machine.
        "steps": [type(step).__name__ for step in loader.dataset.tree.steps()],
        "fields": list(names_in(loader.engine.settings.fields)),
        "loss": [_name(loss) for loss in keras.tree.flatten(model.loss)],
        "loss's arguments": [_as_made(loss) for loss in keras.tree.flatten(model.loss) if isinstance(loss, keras.Loss)],
        "loss_weights": [f"{weight:.6g}" for weight in keras.tree.flatten(weights) if isinstance(weight, Real)],
        "class_weight": sorted([int(k), float(v)] for k, v in (call["class_weight"] or {}).items()),
        "steps_per_epoch": call["steps_per_epoch"],
        "monitor": stopping and f"{stopping.mode} {stopping.monitor}",
        "callbacks with state": [type(callback).__name__ for callback in Callbacks(call["callbacks"]).remembering],
    }
    # An optimiser that has taken steps may have moved its rate.
    if model.optimizer is not None and not keras.ops.convert_to_numpy(model.optimizer.iterations):
        rate = getattr(model.optimizer, "learning_rate", None)
        setup["learning rate"] = None if rate is None else f"{keras.ops.convert_to_numpy(rate):.6g}"
        setup["optimiser"] = _as_made(getattr(model.optimizer, "inner_optimizer", model.optimizer))
    return setup


def layers_of(model: Any) -> dict[str, str]:
    """The part of the set-up that is known once the model is built. The variables' shapes are checked in loading."""
    if not model.built:
        return {}
    layers = [layer for layer in all_layers(model) if not isinstance(layer, keras.layers.InputLayer)]
    kinds = [(type(layer).__name__, _name(getattr(layer, "activation", None))) for layer in layers]
    frozen = sum(not layer.trainable for layer in layers)
    # A callback may change what the user's own layers were made with.
    own = {f"layer {n}": _as_made(layer) for n, layer in enumerate(layers) if layer.__module__.startswith("keras.")}
    return {"layers": f"{len(layers)}, of kinds {digest(kinds)[:8]}, {frozen} frozen"} | own


def summed_over_ranks(values: Array) -> Array:
    """On the torch back end each rank has values of its own, and all must ask together."""
    job = torch_job() if keras.config.backend() == "torch" else None
    if job is None:
        return values
    total = keras.ops.convert_to_tensor(values).clone()
    job.all_reduce(total)
    return keras.ops.convert_to_numpy(total)


class Callbacks:
    """The counters of Keras's own callbacks, and the state of any callback that has `state_dict`."""

    def __init__(self, callbacks: Any) -> None:
        self.remembering = [c for c in callbacks.callbacks if isinstance(c, _REMEMBERING) or hasattr(c, "state_dict")]
        self.swapping = [c for c in self.remembering if isinstance(c, keras.callbacks.SwapEMAWeights)]

    @property
    def swapped(self) -> bool:
        """Whether the model holds the averaged weights, and the optimiser those that it trains."""
        return any(getattr(callback, SWAPPED) for callback in self.swapping)

    @property
    def stopped(self) -> bool:
        return any(getattr(callback, "stopped_epoch", 0) for callback in self.remembering)

    @property
    def choose_weights(self) -> bool:
        return any(getattr(callback, "restore_best_weights", False) for callback in self.remembering)

    def state_dict(self) -> list[Any]:
        return [
            c.state_dict() if hasattr(c, "state_dict") else {k: v for k, v in vars(c).items() if k in _REMEMBERED}
            for c in self.remembering
        ]

    def load_state_dict(self, states: list[Any]) -> None:
        for callback, state in zip(self.remembering, states, strict=True):
            getattr(callback, "load_state_dict", vars(callback).update)(state)


class FitTermination(Termination):
    """Keras tells no callback of an exception, so a handler that outlives its `fit` gives way when it is called."""

    def __init__(self, callbacks: Any) -> None:
        super().__init__()
        self._callbacks = weakref.ref(callbacks)

    def agreed(self) -> bool:
        """Whether any rank of a torch job has had the signal. All must ask at the same step."""
        agreed = bool(summed_over_ranks(np.array(int(self.requested))))
        if agreed:
            self.requested = True
        return agreed

    def _note(self, number: int, frame: FrameType | None) -> None:
        ours = self._callbacks()
        if ours is not None and any(call.variables.get("callbacks") is ours for call in keras_calls()):
            self.requested = True
        else:
            self.requested = False
            self.__exit__()
            signal.raise_signal(number)


def _as_made(part: Any) -> str:
    """As in "Dropout(rate=0.5)". Defaults are left out, so that a later Keras may add arguments."""
    kept, shown = attributes_of(part), []
    for name, parameter in inspect.signature(type(part).__init__).parameters.items():
        value = None if name in _UNSTEADY else kept.get(name)
        if isinstance(value, keras.Regularizer):
            shown.append(f"{name}={_as_made(value)}")
        elif isinstance(value, str) and isinstance(parameter.default, str) and value != parameter.default:
            shown.append(f"{name}={value}")
        elif all(isinstance(number, Real) for number in keras.tree.flatten(value)) and value != parameter.default:
            shown.append(f"{name}=" + " ".join(f"{number:.6g}" for number in keras.tree.flatten(value)))
    return f"{type(part).__name__}({', '.join(shown)})"


def _name(function: Any) -> str:
    return function if isinstance(function, str) else getattr(function, "__name__", type(function).__name__)


def _rows(feed: Feed) -> str:
    return "{samples:,} samples {data:.16}".format(**feed.loader.state_dict())
