"""Choosing where batches go, from a loader's arguments."""

from typing import Any

import numpy as np

from stoker.core.extras import require
from stoker.devices.target import Target

FRAMEWORKS = ("numpy", "torch", "jax")
FLOATS = ("float16", "bfloat16", "float32", "float64")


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
