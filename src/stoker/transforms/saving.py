"""Built-in steps as JSON. A file names steps and holds their arguments, and nothing in it is ever run."""

import copy
import dataclasses
import json
import math
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from stoker.columns.action import Step
from stoker.core.added_fields import used_fields
from stoker.core.arguments import nearest, settle
from stoker.core.errors import DataError
from stoker.core.protocols import describe
from stoker.storage.atomic import atomic_write

FORMAT, VERSION = "stoker.steps", 1


def to_json(steps: Step | Sequence[Step]) -> str:
    """Built-in transforms as JSON text, with all that they have learnt.

    Args:
        steps: One built-in transform, or a list of them.
    """
    listed = list(steps) if isinstance(steps, Sequence) else [steps]
    return json.dumps({"format": FORMAT, "version": VERSION, "steps": list(map(_step, listed))}, indent=1)


def from_json(text: str | bytes) -> tuple[Step, ...]:
    """The transforms that `to_json` was given, for `data.transform(*steps)`.

    Args:
        text: What `to_json` returned.

    >>> from stoker import transforms as T
    >>> from_json(to_json(T.RandomHorizontalFlip(0.25)))
    (RandomHorizontalFlip(p=0.25),)
    """
    try:
        saved = json.loads(text)
        if not isinstance(saved, dict) or saved.get("format") != FORMAT or not isinstance(saved.get("steps"), list):
            raise DataError("this is JSON, but not of saved steps.")
        if saved.get("version") != VERSION:
            raise DataError(
                f"these steps are saved in version {saved.get('version')!r} of the format, and this stoker reads "
                f"version {VERSION}. Upgrade stoker."
            )
        return tuple(map(_built, saved["steps"]))
    except (ValueError, RecursionError) as error:
        raise DataError(f"this is not JSON of saved steps: {error}") from None


def save(steps: Step | Sequence[Step], path: str | os.PathLike[str]) -> None:
    """Write `to_json(steps)` to a file.

    Args:
        steps: One built-in transform, or a list of them.
        path: The file, which is replaced whole or not at all.
    """
    text = to_json(steps)
    with atomic_write(Path(path).expanduser()) as file:
        file.write(text.encode())


def load(path: str | os.PathLike[str]) -> tuple[Step, ...]:
    """The transforms that `save` wrote.

    Args:
        path: The file.
    """
    try:
        return from_json(Path(path).expanduser().read_bytes())
    except (OSError, DataError) as error:
        raise DataError(f"cannot load steps from {path}: {getattr(error, 'strerror', error)}") from None


def as_released(step: Step) -> Step:
    """A step of a version 1 bundle. Its model was trained on what the step gave then, right or not."""
    step = copy.copy(step)
    settle(step, _as_released=True, _suited=None)
    return step


def built_in() -> dict[str, type]:
    """The steps that can be saved, by name."""
    package = sys.modules["stoker.transforms"]
    found = {name: getattr(package, name) for name in package.__all__ if name != "Wrap"}
    return {name: kind for name, kind in found.items() if isinstance(kind, type) and issubclass(kind, Step)}


def _step(step: Any) -> dict[str, Any]:
    name = type(step).__name__
    if not dataclasses.is_dataclass(step) or built_in().get(name) is not type(step):
        raise TypeError(f"only built-in steps can be saved, and {describe(step)} runs code that a file cannot hold.")
    arguments = {field.name: _encoded(getattr(step, field.name)) for field in used_fields(step) if field.init}
    return {"step": name, "arguments": arguments}


def _encoded(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, list | tuple):
        return list(map(_encoded, value))
    if isinstance(value, Mapping):
        return {"mapping": {name: _encoded(item) for name, item in value.items()}}
    return _step(value)


def _built(saved: Any) -> Step:
    name, arguments = (saved.get("step"), saved.get("arguments", {})) if isinstance(saved, dict) else (None, None)
    if not isinstance(name, str) or not isinstance(arguments, dict):
        raise DataError(f'expected {{"step": name, "arguments": {{...}}}}; got {json.dumps(saved)[:80]}.')
    steps = built_in()
    if name not in steps:
        raise DataError(f"there is no built-in step {name!r}.{nearest(name, steps)}")
    try:
        step: Step = steps[name](**{argument: _decoded(value) for argument, value in arguments.items()})
    except (TypeError, ValueError, LookupError, AttributeError, OverflowError) as error:
        raise DataError(f"the saved {name} has wrong arguments: {error}") from None
    # It has been judged on the training data, of which a request is too small a sample.
    settle(step, _saved=True)
    return step


def _decoded(value: Any) -> Any:
    match value:
        case list():
            return tuple(map(_decoded, value))
        case {"float": str(text)}:
            return float(text)
        case {"mapping": dict(items)}:
            return {name: _decoded(item) for name, item in items.items()}
        case dict():
            return _built(value)
    return value
