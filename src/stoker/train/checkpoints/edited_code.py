"""Noticing an edit of the step, the loss, a metric, the model's classes, or a map that changes only a few rows.

Their hash alone would refuse a new log line, and their scores alone a step that counts its calls. So the saved weights
are validated again only if the hash has changed, and the run is refused only if the scores have too.
"""

import inspect
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch

from stoker.dataset.cache.code_key import CodeKey
from stoker.loading.loader import Loader
from stoker.train.checkpoints.batch_values import users_code

_TOLERANCE, _MOST_ITEMS = 1e-3, 1000


class _CodeAlone(CodeKey):
    """Leaves out data, which may be huge, and the state of objects, such as first weights that differ in each run."""

    def _content(self, value: Any) -> object:
        is_data = isinstance(value, list | dict | set) and len(value) > _MOST_ITEMS
        return len(value) if is_data else super()._content(value)

    def _state(self, value: Any) -> object:
        return value.__name__ if inspect.isbuiltin(value) else None


def code_of(stepper: torch.nn.Module, metrics: Iterable[Callable[..., Any]], validation: Loader) -> str:
    """A hash of all the user's code that validation runs."""
    classes = dict.fromkeys(type(module) for module in stepper.modules())
    return _CodeAlone([stepper.loss, stepper.step, *metrics, *classes, *users_code(validation.engine)]).text


def changed_scores(row: Mapping[str, float], validate: Callable[[], Mapping[str, float]]) -> list[str]:
    """A line for each score that the last epoch's weights no longer get, unless it differs each time."""
    scores = validate()
    changed = [name for name, score in scores.items() if not _agree(score, row[name])]
    again = validate() if changed else {}
    return [
        f"validation.{name}: was {row[name]:.6g}, now {scores[name]:.6g} with the same weights. "
        "The step, the loss, a metric, a map or the model's code has changed."
        for name in changed
        if _agree(scores[name], again[name])
    ]


def _agree(a: float, b: float) -> bool:
    return math.isclose(a, b, rel_tol=_TOLERANCE, abs_tol=1e-9) or (math.isnan(a) and math.isnan(b))
