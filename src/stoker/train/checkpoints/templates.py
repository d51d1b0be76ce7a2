"""Restoring saved values in the shape of a template, since JAX's values cannot be loaded in place."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from stoker.core.errors import DataError, some
from stoker.core.values import Array
from stoker.train.checkpoints.encoding import decode
from stoker.train.checkpoints.jax_values import Branches, branches_of, from_host, is_jax_array


def is_immutable(value: Any) -> bool:
    """Whether it holds a JAX array or a named tuple, so that nobody expects it to be loaded in place."""
    if is_jax_array(value) or hasattr(value, "_fields"):
        return True
    branches = _branches(value)
    return branches is not None and any(map(is_immutable, branches.children.values()))


def restored(template: Any, node: Any, arrays: Mapping[str, Array], path: str) -> Any:
    """What `encode` saved as `node`, with the template's classes and devices. Types stay those that were saved."""
    # None stands for what a run has yet to make, and so does an empty list or dict, such as a history.
    if template is None or (type(template) in (list, dict) and not template):
        return decode(node, arrays)
    branches, saved = _branches(template), _saved_children(node, arrays, hasattr(template, "_fields"))
    if branches is not None and saved is not None:
        if differing := sorted(map(repr, branches.children.keys() ^ saved.keys())):
            raise DataError(f"only one of the two has {some(differing)} in {path}.")
        children = branches.children.items()
        return branches.rebuild({key: restored(part, saved[key], arrays, f"{path}/{key}") for key, part in children})
    if branches is not None or saved is not None:
        raise DataError(f"{path} is a single value in one of the two, and a container in the other.")
    value = decode(node, arrays, template)
    if hasattr(template, "shape") and getattr(value, "shape", ()) != template.shape:
        raise DataError(f"{path} was saved with shape {getattr(value, 'shape', ())}, and now has {template.shape}.")
    # Gathering a sharded array for saving leaves one of NumPy's.
    return from_host(value, like=template) if is_jax_array(template) and isinstance(value, np.ndarray) else value


def _branches(value: Any) -> Branches | None:
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return Branches(dict(zip(value._fields, value, strict=True)), lambda parts: type(value)(*parts.values()))
    if isinstance(value, list | tuple):
        return Branches(dict(enumerate(value)), lambda parts: type(value)(parts.values()))
    registered = None if type(value) is dict else branches_of(value)
    return Branches(dict(value), dict) if registered is None and isinstance(value, Mapping) else registered


def _saved_children(node: Any, arrays: Mapping[str, Array], by_name: bool) -> dict[Any, Any] | None:
    match node:
        case {"tuple": parts, "fields": names} if by_name:
            return dict(zip(names, parts, strict=True))
        case list(parts) | {"tuple": parts}:
            return dict(enumerate(parts))
        case {"dict": pairs} | {"counter": pairs}:
            return {decode(key, arrays): part for key, part in pairs}
    return None
