"""The state of Keras objects as plain values and arrays, and putting it into objects that are not yet built."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from stoker.core.errors import DataError
from stoker.core.extras import require
from stoker.integrations.keras.internals import all_layers, has_own_build, inner_layers, trained_variables
from stoker.train.checkpoints.random_state import RandomState

keras = require("keras", "keras")
_seeds = require("keras.src.random.seed_generator", "keras")


class _Buffer:
    """A torch module's buffer, such as batch normalisation's mean, in the guise of a variable. Keras ignores them."""

    def __init__(self, path: str, tensor: Any) -> None:
        self.path, self.shape, self._tensor = path, tensor.shape, tensor

    def numpy(self) -> Any:
        return keras.ops.convert_to_numpy(self._tensor)

    def assign(self, values: Any) -> None:
        self._tensor.copy_(keras.ops.convert_to_tensor(values))


def variables_of(owner: Any) -> list[Any]:
    """Unlike `weights`, these include dropout's seeds."""
    if isinstance(owner, keras.random.SeedGenerator | keras.Variable):
        return [owner if isinstance(owner, keras.Variable) else owner.state]
    layers = all_layers(owner) if isinstance(owner, keras.Layer) else []
    modules = [layer.module for layer in layers if isinstance(layer, keras.layers.TorchModuleWrapper)]
    return [*owner.variables, *(_Buffer(*buffer) for module in modules for buffer in module.named_buffers())]


class Variables:
    """All that a layer, metric, seed generator or variable holds."""

    def __init__(self, owner: Any) -> None:
        self.owner = owner

    @property
    def variables(self) -> list[Any]:
        return variables_of(self.owner)

    def state_dict(self) -> dict[str, Any]:
        built = _how_built(self.owner) if isinstance(self.owner, keras.Layer) else None
        return {"values": values_of(self.variables), "built": built}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if state["built"] is not None:
            _build(self.owner, state["built"])
        assign(self.variables, state["values"])


class Optimizer:
    """An optimiser's variables, and which variables of the other parts it trains, so that it can be built again."""

    def __init__(self, optimizer: Any, others: Mapping[str, Any]) -> None:
        self._optimizer = optimizer
        self._others = {name: part for name, part in others.items() if isinstance(part, Variables)}

    def state_dict(self) -> dict[str, Any]:
        optimizer = self._optimizer
        return {"kind": type(optimizer).__name__, "trains": self._trains(), "values": values_of(optimizer.variables)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        optimizer, trains = self._optimizer, state["trains"]
        if state["kind"] != type(optimizer).__name__:
            raise DataError(f"it was {state['kind']}, and is now {type(optimizer).__name__}.")
        known = [place if place and place[0] in self._others else None for place in trains]
        if trains and not optimizer.built:
            if None in known:
                raise DataError("it trains variables of none of the other parts. Save and load their models with it.")
            variables = {name: part.variables for name, part in self._others.items()}
            optimizer.build([variables[name][n] for name, n in trains])
        if trains and self._trains() != known:
            raise DataError("it was built for other variables, or in another order.")
        assign(optimizer.variables, state["values"])

    def _trains(self) -> list[tuple[str, int] | None]:
        places = {id(v): (name, n) for name in sorted(self._others) for n, v in enumerate(self._others[name].variables)}
        return [places.get(id(variable)) for variable in trained_variables(self._optimizer)]


class Generators(RandomState):
    """The global generators, with the one that Keras uses for draws that have no seed."""

    def state_dict(self) -> dict[str, Any]:
        # Asking for the generator would make it, which takes a number from Python's.
        made = _seeds.global_state.get_global_attribute(_seeds.GLOBAL_SEED_GENERATOR)
        return super().state_dict() | {"keras": made and np.array(made.state.numpy())}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if state["keras"] is not None:
            _seeds.global_seed_generator().state.assign(state["keras"])
        super().load_state_dict(state)


def as_parts(given: Mapping[str, Any]) -> dict[str, Any]:
    """Checkpoint parts, in the order of loading: an optimiser after the models that it trains."""
    holders = (keras.Layer, keras.Metric, keras.Variable, keras.random.SeedGenerator)
    optimizers = {name: part for name, part in given.items() if isinstance(part, keras.optimizers.Optimizer)}
    parts = {name: Variables(p) if isinstance(p, holders) else p for name, p in given.items() if name not in optimizers}
    if optimizers:
        parts |= {name: Optimizer(optimizer, parts) for name, optimizer in optimizers.items()}
        parts.setdefault("generators", Generators())
    return parts


def values_of(variables: list[Any]) -> list[Any]:
    return [np.array(variable.numpy()) for variable in variables]


def assign(variables: list[Any], values: list[Any]) -> None:
    if len(variables) != len(values):
        raise DataError(
            f"it has {len(values)} variables, and this one {len(variables)}. "
            "If it is the same, and makes variables when called, call it on one batch first."
        )
    for variable, value in zip(variables, values, strict=True):
        if tuple(variable.shape) != value.shape:
            raise DataError(f"{variable.path} has the shape {tuple(variable.shape)}, and was {value.shape}.")
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)


def _how_built(layer: Any) -> dict[str, Any]:
    return {"shapes": layer.get_build_config(), "layers": [_how_built(inner) for inner in inner_layers(layer)]}


def _build(layer: Any, how: Mapping[str, Any]) -> None:
    # Keras would call a layer that has no `build` on made-up floats. Its inner layers know their own shapes.
    if not layer.built and how["shapes"] and has_own_build(layer):
        layer.build_from_config(how["shapes"])
    for inner, its_way in zip(inner_layers(layer), how["layers"], strict=False):
        _build(inner, its_way)
