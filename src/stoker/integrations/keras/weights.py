"""Giving sample weights the shape of the losses that they weigh.

Keras multiplies the two from the last axis back. Where sizes happen to agree, it weighs the wrong values in silence.
"""

from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from stoker.core.errors import Refusal
from stoker.core.extras import require
from stoker.core.values import Array
from stoker.integrations.keras.call import overwrite

keras = require("keras", "keras")
_backend = require("keras.src.backend", "keras")
_compiling = require("keras.src.trainers.compile_utils", "keras")
_MEANS = ("mean", "sum_over_batch_size")


class _Loss(NamedTuple):
    name: str
    reduction: str
    #: Its places among the flattened targets, outputs and weights.
    target: int
    output: int
    weight: int
    #: How many axes its values have before they are weighed, and whether those are the target's first.
    rank: int
    follows_target: bool
    #: The target needs the last axis of the model's one channel. Keras would otherwise average over the width.
    widens: bool
    #: The weights have one channel after the rows, which the loss takes away.
    channel_first: bool
    #: The weights' axes along which the loss has only one value.
    pooled: list[int]

    def fitted(self, weights: Array, target: Array) -> Array:
        if weights.ndim < self.rank:
            weights = weights.reshape(weights.shape + (1,) * (self.rank - weights.ndim))
            # Some reductions and metrics add the weights up, or flatten them.
            return np.broadcast_to(weights, target.shape[: self.rank]).copy() if self.follows_target else weights
        weights = weights[:, 0] if self.channel_first else weights
        first = weights[tuple(slice(1 if axis in self.pooled else None) for axis in range(weights.ndim))]
        if first.size < weights.size and (first != weights).any():
            gives = f"values of shape {first.shape[: self.rank]}" if self.rank else "one number for the whole batch"
            raise Refusal(
                f"the loss {self.name!r} gives {gives}, so Keras cannot apply weights of shape {weights.shape}. "
                "Use a loss with a value for each weight, such as cross-entropy on an output whose last axis holds "
                "the classes, even if there is only one. Or leave the weights out."
            )
        return first.reshape(first.shape[: self.rank]) if self.rank else weights


@dataclass(frozen=True)
class Losses:
    """What a model's losses make of batches like one that was seen. Empty if it computes them in its own way."""

    each: tuple[_Loss, ...] = ()
    outputs: Any = None

    @classmethod
    def of(cls, model: Any, inputs: Any, targets: Any, weights: Any, free_inputs: Any = None) -> "Losses":
        """Run the model and its losses on shapes alone. It is built for `free_inputs`, whose sizes may be None."""
        own = type(model)
        # A `train_step` may call the model on something else than the inputs, and so build it otherwise.
        buildable = model.built or own.train_step is keras.Model.train_step
        if not (model._compile_loss and buildable and own.compute_loss is keras.Model.compute_loss):
            return cls()
        inputs, targets, weights = map(_symbolic, (inputs, targets, weights))
        strategy, pairing = getattr(model, "distribute_strategy", None), _Pairing(model)
        try:
            with strategy.scope() if strategy else nullcontext():
                if free_inputs is not None and not model.built:
                    _backend.compute_output_spec(model, _symbolic(free_inputs), training=False)
                outputs = _backend.compute_output_spec(model, inputs, training=False)
                pairing(targets, outputs, weights)
                flat = [[id(leaf) for leaf in keras.tree.flatten(part)] for part in (targets, outputs, weights)]
                return cls(tuple(_measured(*pair, flat) for pair in pairing.pairs), outputs)
        except Exception:
            # Some models run only on real values. Any mistake comes again, from Keras, at the first step.
            return cls()

    @property
    def not_means(self) -> list[str]:
        """The losses that are no mean over a batch's rows, so that weights cannot make up for its filler."""
        return [loss.name for loss in self.each if not loss.rank or loss.reduction not in _MEANS]

    @property
    def within_rows(self) -> bool:
        """Whether some loss has a value for each step or pixel."""
        return any(loss.rank > 1 for loss in self.each)

    def aligned(self, targets: Any, weights: Any, factors: Array | None) -> tuple[Any, Any]:
        """Targets and weights as the losses need them, with each row's weights multiplied by its factor."""
        tree = keras.tree
        flat, given = tree.flatten(targets), tree.flatten(weights)
        fitted = {}
        for n in {loss.target for loss in self.each if loss.widens}:
            flat[n] = flat[n][..., None]
        for loss in self.each:
            fitted[loss.output] = loss.fitted(given[loss.weight], flat[loss.target])
            if tree.is_nested(weights):
                given[loss.weight] = fitted[loss.output]
        if tree.is_nested(weights):
            weights = tree.pack_sequence_as(weights, given)
        elif len(fitted) > 1 and any(loss.rank != weights.ndim for loss in self.each):
            count = len(tree.flatten(self.outputs))
            weights = tree.pack_sequence_as(self.outputs, [fitted.get(n, weights) for n in range(count)])
            weights = tree.lists_to_tuples(weights)
        elif fitted:
            weights = next(iter(fitted.values()))
        if factors is not None:
            weights = tree.map_structure(lambda part: np.multiply(part, along(factors, part), dtype="f4"), weights)
        return tree.pack_sequence_as(targets, flat), weights


def along(factors: Array, values: Array) -> Array:
    """A factor for each row, with as many axes as the values."""
    return factors.reshape(-1, *[1] * (values.ndim - 1))


class _Pairing(_compiling.CompileLoss):  # type: ignore[misc,name-defined]
    """Lets Keras match its losses with targets, outputs and weights, and computes nothing."""

    def __init__(self, model: Any) -> None:
        super().__init__(model.loss, output_names=model._compile_loss.output_names)
        self.pairs: list[tuple[Any, Any, Any, Any]] = []
        overwrite(self, _call_loss=self._note)

    @property
    def metrics(self) -> list[None]:
        return [None] * len(self._flat_losses or ())

    def _note(self, loss: Any, target: Any, output: Any, weight: Any, name: str) -> float:
        self.pairs.append((loss, target, output, weight))
        return 0.0


def _measured(loss: Any, target: Any, output: Any, weight: Any, flat: list[list[int]]) -> _Loss:
    def shape_for(truth: tuple[int, ...]) -> tuple[int, ...]:
        pair = (keras.KerasTensor(shape, loss.dtype) for shape in (truth, output.shape))
        return tuple(_backend.compute_output_spec(loss.call, *pair).shape)

    truth, shape = target.shape, shape_for(target.shape)
    widens = len(truth) > 1 and output.shape == (*truth, 1) and len(weight.shape) > len(shape)
    if widens:
        truth, shape = output.shape, shape_for(output.shape)
    places = [ids.index(id(part)) for ids, part in zip(flat, (target, output, weight), strict=True)]
    channel_first = len(shape) > 1 and weight.shape == (shape[0], 1, *shape[1:]) != (*shape, 1)
    sizes = enumerate(shape if channel_first else weight.shape)
    pooled = [axis for axis, size in sizes if axis >= len(shape) or shape[axis] == 1 < size]
    follows = shape == truth[: len(shape)]
    return _Loss._make([loss.name, loss.reduction, *places, len(shape), follows, widens, channel_first, pooled])


def _symbolic(arrays: Any) -> Any:
    def spec(values: Any) -> Any:
        name = values.dtype.name
        return keras.KerasTensor(tuple(values.shape), "string" if name == "object" else name)

    return keras.tree.map_structure(spec, arrays)
