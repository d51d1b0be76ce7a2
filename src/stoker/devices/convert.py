"""Handing NumPy arrays to a framework."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from stoker.core.conversion import converted
from stoker.core.extras import require
from stoker.core.nested import map_leaves
from stoker.core.values import Array

FRAMEWORKS = ("numpy", "torch", "jax")
FLOATS = ("float16", "bfloat16", "float32", "float64")


class Pixels(NamedTuple):
    """A batch of images whose last touches are left to the device."""

    array: Array
    #: What to multiply each channel by and what to add, if that has yet to be done.
    tone: tuple[Array, Array] | None
    #: Whether the channels are already where the batch is to have them. If not, they are last and go first.
    in_place: bool


class Target:
    """Where batches go. This one leaves them as NumPy arrays.

    A column is sent by the worker that made it. On a device that `waits`, the consumer then receives it.
    """

    device: Any = None
    #: Converts a plain array in one call; None if there is nothing to do. A `TypeError` says why it cannot.
    convert: Callable[[Array], Any] | None = None
    #: Images should come as `Pixels`, before they are normalised, or with their channels last.
    normalises = turns = False
    waits = False
    #: Whether the ranks' batches must be equal in shape.
    one_shape = False
    #: Gives the settings that the framework keeps for each thread, if they change a batch.
    scope: Callable[[], Any] | None = None

    def __init__(self, dtype: str | None = None) -> None:
        self.dtype = dtype

    def send(self, values: Any, batch_axis: int = 0) -> Any:
        """Convert all the arrays of numbers in any nesting."""
        return values

    def on_host(self, array: Array) -> Any:
        """Convert an array that has to stay on the CPU."""
        return array

    def finish(self, pictures: Any) -> Any:
        """Give images or volumes that have been sent their final type and layout."""

        def cast(array: Any) -> Any:
            floating = hasattr(array, "astype") and array.dtype.kind == "f"
            return converted(array, self.dtype, "a picture", rounding=True) if floating else array

        return map_leaves(cast, pictures) if self.dtype else pictures

    def mark(self) -> Any:
        """A mark of all that has been sent so far."""
        return None

    def receive(self, values: Any, mark: Any) -> Any:
        """What was sent before `mark`, ready for the consumer's own work."""
        return values


def target_for(to: str, device: Any, dtype: str | None = None, memory_format: str | None = None) -> Target:
    if to == "torch":
        require("torch", "torch")
        from stoker.devices.torch_targets import torch_target

        return torch_target(device, dtype, memory_format)
    if to == "jax":
        from stoker.devices.jax_target import JaxTarget

        return JaxTarget(device, dtype)
    if device not in (None, "auto", "cpu"):
        raise ValueError(f'NumPy arrays cannot go to device={device!r}. Add to="torch" or to="jax".')
    if dtype == "bfloat16":
        raise ValueError('NumPy has no bfloat16. Add to="torch" or to="jax".')
    return Target(dtype)


def name_of(setting: Any) -> str | None:
    """The name of a type or memory format, as any framework spells it.

    >>> name_of(np.float16), name_of("float16")
    ('float16', 'float16')
    """
    if setting is None:
        return None
    return (np.dtype(setting).name if isinstance(setting, type) else str(setting)).removeprefix("torch.")
