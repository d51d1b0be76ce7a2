"""Moving any nesting of tensors to a torch device."""

import copy
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from stoker.core.extras import require
from stoker.core.nested import is_graph, map_leaves
from stoker.devices.torch_device import torch_device

T = TypeVar("T")


def to_device(batch: T, device: Any = "auto", *, non_blocking: bool = False) -> T:
    """A batch of the same form with every tensor on `device`. The batch itself is left as it is.

    Args:
        batch: Any nesting of tuples, named tuples, lists, dicts, dataclasses and PyTorch Geometric graphs.
            NumPy arrays of numbers become tensors. Strings and other values stay as they are.
        device: A `torch.device`, its name, or a GPU's number. "auto" is `best_device()`, and None is the CPU.
            One that this machine lacks raises a `StokerError` that says why.
        non_blocking: Passed to `Tensor.to`. A copy from pinned memory to a GPU then overlaps with other work.

    >>> to_device({"x": (np.arange(2), "name")}, "cpu")
    {'x': (tensor([0, 1]), 'name')}
    """
    place = torch_device(device)
    return map_tensors(lambda tensor: tensor.to(place, non_blocking=non_blocking), batch)


def map_tensors(change: Callable[[Any], Any], batch: Any) -> Any:
    """The same nesting, with `change` applied to each tensor, and to each array of numbers as a tensor."""
    torch = require("torch", "torch")

    def leaf(value: Any) -> Any:
        if isinstance(value, np.ndarray) and value.dtype.kind in "biufc":
            if not (value.flags.carray and value.dtype.isnative):
                value = np.require(value, value.dtype.newbyteorder("="), ["C", "W"])
            return change(torch.from_numpy(value))
        if isinstance(value, torch.Tensor | torch.nn.utils.rnn.PackedSequence):
            return change(value)
        if is_graph(value):
            # A graph's own methods change it in place.
            return copy.copy(value).apply(lambda part: change(part) if hasattr(part, "to") else part)
        return value

    return map_leaves(leaf, batch)
