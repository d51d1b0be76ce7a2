"""Metrics over a whole validation set, since many, such as R², are not means over batches."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import torch

from stoker.train.fitting.job import Job
from stoker.train.fitting.pairing import Pairing

_ADVICE = "Use step= to give (loss, output, target), each of the last two a tensor or list with an entry a sample."


class Metric:
    """The user's function, given its arguments in the order and the shapes that it needs."""

    def __init__(self, function: Callable[..., Any]) -> None:
        names = []
        with suppress(ValueError):
            names = list(inspect.signature(function).parameters)
        # scikit-learn's and Keras's metrics take the truth first, and swapped arguments would go unnoticed.
        self._function = function
        if names[:1] == ["y_true"]:
            self._function = lambda outputs, targets: function(targets, outputs)
        self._pairing = Pairing(self._function)

    def __call__(self, outputs: Any, targets: Any) -> float:
        return float(self._function(self._pairing.output_for(outputs, targets), targets))


class Measures:
    """Keeps this rank's outputs and targets on the CPU, batch by batch."""

    def __init__(self, metrics: Mapping[str, Metric]) -> None:
        self._metrics = metrics
        self._batches: list[list[Any] | None] = []

    def add(self, pair: list[Any], rows: int) -> None:
        if not self._metrics:
            return
        if not pair:
            raise TypeError(f"metrics need the model's output, but the step gave only a loss. {_ADVICE}")
        self._batches.append([_kept(part, rows) for part in pair] if rows else None)

    def compute(self, job: Job) -> dict[str, float]:
        if not self._metrics:
            return {}
        ranks = job.gather(self._batches)

        def on_all_samples() -> dict[str, float]:
            pairs = [pair for step in zip(*ranks, strict=True) for pair in step if pair]
            outputs, targets = (_joined(parts) for parts in zip(*pairs, strict=True))
            return {f"val_{name}": metric(outputs, targets) for name, metric in self._metrics.items()}

        return job.on_first(on_all_samples)


def _kept(part: Any, rows: int) -> Any:
    part = torch.as_tensor(part) if isinstance(part, np.ndarray) else part
    if not isinstance(part, torch.Tensor | list):
        raise TypeError(f"metrics cannot join a {type(part).__name__} from each batch. {_ADVICE}")
    shape = (len(part),) if isinstance(part, list) else tuple(part.shape)
    if shape[:1] != (rows,):
        raise ValueError(f"metrics need samples on the first axis, but {rows} samples gave shape {shape}. {_ADVICE}")
    # A view would keep all of the tensor that it was cut from.
    return part if isinstance(part, list) else part.to("cpu", copy=True)


def _joined(parts: tuple[Any, ...]) -> Any:
    if isinstance(parts[0], list):
        return [entry for part in parts for entry in part]
    if len({part.shape[1:] for part in parts}) > 1:
        raise ValueError(f"metrics cannot join tensors whose shapes differ from batch to batch; lists may. {_ADVICE}")
    return torch.cat(parts)
