"""Handing batches to JAX, on a device or a sharding."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from stoker.core.errors import StokerError
from stoker.core.extras import require
from stoker.core.nested import map_leaves
from stoker.core.values import as_array
from stoker.devices.target import Target


def jax_scope() -> Any:
    """The settings that JAX keeps for each thread and that change a batch. None if the program has no JAX."""
    config = getattr(sys.modules.get("jax"), "config", None)
    return config and (config.jax_enable_x64, config.jax_default_device)


@contextmanager
def within(scope: Any) -> Iterator[None]:
    """Give this thread the settings that `jax_scope` found on another."""
    jax = sys.modules["jax"]
    # JAX 0.8 moved it.
    home = jax if hasattr(jax, "enable_x64") else jax.experimental
    with home.enable_x64(scope[0]), jax.default_device(scope[1]):
        yield


class JaxTarget(Target):
    """With a `NamedSharding`, the first entry of its spec splits the samples, whichever axis holds them."""

    def __init__(self, device: Any, dtype: str | None) -> None:
        super().__init__(dtype)
        self._jax = jax = require("jax", "jax")
        if device is None or isinstance(device, str):
            device = self._named(device) if device else None
        elif not isinstance(device, jax.Device | jax.sharding.Sharding):
            raise ValueError(f'device must be "auto", "cpu", "gpu", "tpu", a jax.Device or a sharding; got {device!r}.')
        self.device = device
        # Every process has to compute on global arrays in the same order, which only the consumers' threads keep.
        self.waits = not getattr(device, "is_fully_addressable", True)
        self.one_shape = isinstance(device, jax.sharding.Sharding)
        self.convert = self._put if self.one_shape else self._ready
        self.put_together = None if self.one_shape else partial(jax.device_put, device=device)

    def send(self, values: Any, batch_axis: int = 0) -> Any:
        return map_leaves(partial(self._leaf, batch_axis), values)

    def _named(self, name: str) -> Any:
        backend, _, number = name.partition(":")
        try:
            return self._jax.local_devices(backend=None if name == "auto" else backend)[int(number or 0)]
        except (RuntimeError, IndexError, ValueError) as error:
            found = ", ".join(map(str, self._jax.local_devices()))
            raise StokerError(f'JAX has no device "{name}" here; it finds {found}. Use device="auto".') from error

    def _leaf(self, batch_axis: int, value: Any) -> Any:
        if "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor):
            value = as_array(value)
        return self._put(value, batch_axis) if isinstance(value, np.ndarray) and value.dtype.kind in "biufc" else value

    def _ready(self, array: Any) -> Any:
        """An unusual type is put by itself, so that an error can name its column."""
        is_usual = array.dtype.kind in "biuf" and array.itemsize <= 8 and array.dtype.isnative
        return self._fitting(array) if is_usual else self._put(array)

    def _fitting(self, array: Any) -> Any:
        # Unless told otherwise JAX narrows 64-bit integers, and lets large ones wrap around.
        if array.dtype.kind in "iu" and array.itemsize == 8 and array.size:
            narrowed = array.astype(self._jax.dtypes.canonicalize_dtype(array.dtype), copy=False)
            if narrowed is not array and np.count_nonzero(narrowed != array):
                raise TypeError(f"its values do not fit {narrowed.dtype}. Set JAX_ENABLE_X64=1.")
            return narrowed
        return array

    def _put(self, array: Any, batch_axis: int = 0) -> Any:
        jax, place, array = self._jax, self.device, self._fitting(array)
        if not isinstance(place, jax.sharding.Sharding):
            return jax.device_put(array, place)
        if isinstance(place, jax.sharding.NamedSharding):
            spec = [*place.spec, *[None] * array.ndim][: array.ndim]
            spec[: batch_axis + 1] = [*spec[1 : batch_axis + 1], *spec[:1]]
            place = jax.sharding.NamedSharding(
                place.mesh, jax.sharding.PartitionSpec(*spec), memory_kind=place.memory_kind
            )
        try:
            if place.is_fully_addressable:
                return jax.device_put(array, place)
            whole = jax.make_array_from_process_local_data(place, array)
        except ValueError as error:
            raise TypeError(
                f"its shape {array.shape} does not fit the sharding. Use a batch size that the devices divide, "
                f'and remainder="fill" or "drop". JAX says: {error}'
            ) from error
        # JAX takes it on trust that processes which share a part of an array were given the same values.
        processes = len({device.process_index for device in place.device_set})
        if array.ndim and whole.shape[batch_axis] != array.shape[batch_axis] * processes:
            raise TypeError(
                f"each of {processes} processes loads other samples, and the sharding does not split the samples among "
                'them all. Change its first entry, or build the array yourself from to="numpy".'
            )
        return whole
