"""The settings of a run of `fit`, which tell its checkpoint from another run's."""

import inspect
import json
import math
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
from torch.nn.modules.loss import _Loss
from torch.nn.parameter import is_lazy

from stoker.core.digest import digest
from stoker.loading.loader import Loader
from stoker.readers.saved_options import pixels_of, reader_of
from stoker.train.fitting.stepping import Learner
from stoker.train.fitting.stopping import EarlyStopping
from stoker.transforms.saving import to_json

# Training moves these, and a script may call `fit` again with the same objects.
_MOVING = ("last_epoch", "lr", "momentum", "betas")


def settings_of(
    learner: Learner, train: Loader, validation: Loader | None, metrics: list[str], stopping: EarlyStopping | None
) -> dict[str, Any]:
    """What must be the same for a checkpoint to be this run's."""
    model, optimizer, scheduler, loss = learner.model, learner.optimizer, learner.scheduler, learner.stepper.loss
    shapes = [(name, is_lazy(w) or tuple(w.shape), w.requires_grad) for name, w in model.named_parameters()]
    layers = [type(module).__name__ for module in model.modules()]
    class_weights = {name: part.tolist() for name, part in loss.named_buffers()} if isinstance(loss, _Loss) else {}
    moving = () if scheduler is None else _MOVING
    return {
        "model": f"{type(model).__name__} with layers {digest(shapes, layers)[:8]}",
        "layers": {name or "model": found for name, module in model.named_modules() if (found := _arguments(module))},
        "loss": "a step" if loss is None else getattr(loss, "__name__", type(loss).__name__),
        "loss_arguments": _arguments(loss) | class_weights,
        "optimizer": type(optimizer).__name__,
        "optimizer_arguments": _numbers(optimizer.defaults),
        "groups": [{k: v for k, v in _numbers(group).items() if k not in moving} for group in optimizer.param_groups],
        "scheduler": scheduler and f"{type(scheduler).__name__} each {learner.pace}",
        "scheduler_arguments": {k: v for k, v in _arguments(scheduler).items() if k not in _MOVING},
        "order": "{order} with seed {seed}".format(**train.state_dict()),
        "training": _data(train),
        "validation": None if validation is None else _data(validation),
        "metrics": sorted(metrics),
        "monitor": stopping and f"{stopping.mode} {stopping.monitor}",
    }


def differences(was: Any, now: Any, path: str = "") -> Iterator[str]:
    """A key that only one side has is no difference, so a later release may record more.

    >>> list(differences({"a": [0.1, 2], "b": 1}, {"a": [0.1 + 1e-12, 3], "c": 1}))
    ['a.1: was 2, now 3']
    """
    if isinstance(was, list | tuple) and isinstance(now, list | tuple) and len(was) == len(now):
        was, now = dict(enumerate(was)), dict(enumerate(now))
    if isinstance(was, dict) and isinstance(now, dict):
        for key in filter(was.__contains__, now):
            yield from differences(was[key], now[key], f"{path}.{key}" if path else key)
        return
    # Fitted values may differ in their last bits on another machine.
    close = isinstance(was, float) and isinstance(now, float) and math.isclose(was, now, rel_tol=1e-5, abs_tol=1e-14)
    if not close and was != now and repr(was) != repr(now):
        yield f"{path}: was {was!s:.200}, now {now!s:.200}"


def _data(loader: Loader) -> dict[str, Any]:
    sources, steps = loader.dataset.tree.sources(), loader.dataset.tree.steps()
    arguments = {}
    for number, step in enumerate(steps):
        with suppress(TypeError):
            arguments[f"{type(step).__name__}[{number}]"] = json.loads(to_json(step))["steps"][0]["arguments"]
    return {
        "data_or_split": "{samples:,} samples {data:.16}".format(**loader.state_dict()),
        "readers": [reader_of(source, ()) for source in sources],
        "pixels": [pixels for source in sources if (pixels := pixels_of(source))],
        "steps": " ".join(type(step).__name__ for step in steps) or None,
        "arguments": arguments,
        "fields": repr(loader.engine.settings.fields),
    }


def _arguments(part: Any) -> dict[str, Any]:
    """The numbers that an object was made with, where it keeps them under their own names."""
    kept = getattr(part, "__dict__", {})
    return _numbers({name: kept[name] for name in _parameters(type(part)) if name in kept})  # type: ignore[arg-type]


@cache
def _parameters(kind: Any) -> list[str]:
    return list(inspect.signature(kind.__init__).parameters)


def _numbers(values: dict[str, Any]) -> dict[str, Any]:
    # MultiStepLR keeps its milestones in a Counter.
    values = {name: sorted(value) if isinstance(value, Counter) else value for name, value in values.items()}

    def is_number(value: Any) -> bool:
        parts = value if isinstance(value, list | tuple) else [value]
        return bool(parts) and all(type(part) in (bool, int, float, np.float64) for part in parts)

    return {name: np.asarray(value).tolist() for name, value in values.items() if is_number(value)}
