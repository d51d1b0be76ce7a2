"""Taking tuples, named tuples, lists, dicts and dataclasses apart, and putting them together again."""

import copy
import dataclasses
import sys
from collections.abc import Callable, Mapping, MutableMapping
from typing import Any

import numpy as np

#: The common types whose values cannot be changed in place, and so need no copy.
UNCHANGING = frozenset({str, bytes, int, float, bool, type(None), *(np.dtype(code).type for code in "?bhilqBHILQefdU")})
_LEAVES = UNCHANGING | {np.ndarray}


def parts_of(value: Any) -> dict[Any, Any] | None:
    """A container's parts by key, place or field; None for anything else."""
    if type(value) is dict:
        return value.copy()
    if type(value) in _LEAVES or type(value) is tensor_type():
        return None
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, tuple | list):
        return dict(enumerate(value))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        names = (field.name for field in dataclasses.fields(value))
        return {name: getattr(value, name) for name in names if hasattr(value, name)}
    return None


def rebuilt(like: Any, parts: dict[Any, Any]) -> Any:
    """A container of the same type as `like`, which is left as it is, with other parts."""
    if isinstance(like, tuple | list):
        return getattr(like, "_make", type(like))(list(parts.values()))
    if isinstance(like, Mapping) and not isinstance(like, MutableMapping):
        return type(like)(parts)  # type: ignore[call-arg]
    # A copy keeps what the constructor was given, and does not run __post_init__ on a batch.
    made = copy.copy(like)
    if isinstance(made, MutableMapping) and not isinstance(made, dict):
        # It would share the dict that it wraps with the original.
        state = getattr(made, "__dict__", {})
        state.update({name: copy.copy(held) for name, held in state.items() if isinstance(held, dict)})
    for key, part in parts.items():
        if isinstance(made, MutableMapping):
            made[key] = part
        else:
            object.__setattr__(made, key, part)
    return made


def map_leaves(change: Callable[[Any], Any], value: Any) -> Any:
    """The same nesting, with `change` applied to all that is not a container.

    >>> map_leaves(abs, {"a": (-1, [-2])})
    {'a': (1, [2])}
    """
    kind = type(value)
    if kind in _LEAVES:
        return change(value)
    if kind is dict:
        return {key: map_leaves(change, part) for key, part in value.items()}
    if kind is tuple or kind is list:
        return kind([map_leaves(change, part) for part in value])
    # torch's PackedSequence is a named tuple, but its batch sizes have to stay on the CPU.
    parts = None if kind.__name__ == "PackedSequence" else parts_of(value)
    if parts is None:
        return change(value)
    return rebuilt(value, {key: map_leaves(change, part) for key, part in parts.items()})


def tensor_type() -> Any:
    """`torch.Tensor`, if the program has imported it."""
    return getattr(sys.modules.get("torch"), "Tensor", None)


def is_graph(value: Any) -> bool:
    """Whether this is a PyTorch Geometric graph or batch of graphs, found without importing the library."""
    module = sys.modules.get("torch_geometric.data.data")
    return module is not None and isinstance(value, module.BaseData)
