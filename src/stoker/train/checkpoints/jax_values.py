"""JAX's arrays, keys and trees, as a checkpoint needs them. JAX is imported only to load its values."""

import sys
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from stoker.core.errors import DataError
from stoker.core.extras import require
from stoker.core.values import Array


class Branches(NamedTuple):
    """One level of a tree."""

    children: dict[Any, Any]
    #: Makes the like of it from other children.
    rebuild: Callable[[Mapping[Any, Any]], Any]


def is_jax_array(value: Any) -> bool:
    """`jax.eval_shape` gives the other class, which can stand in a template."""
    jax = sys.modules.get("jax")
    return jax is not None and isinstance(value, jax.Array | jax.ShapeDtypeStruct)


def on_host(value: Any) -> tuple[Array, dict[str, Any]]:
    """An array's numbers, and what else `from_host` needs."""
    jax = sys.modules["jax"]
    if jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
        return np.asarray(jax.random.key_data(value)), {"key": str(jax.random.key_impl(value))}
    return np.asarray(value), {"weak": True} if value.weak_type else {}


def from_host(array: Array, key: str | None = None, weak: bool = False, like: Any = None) -> Any:
    """A JAX array, on the devices that `like` is committed to."""
    jax = require("jax", "jax")
    if jax.dtypes.canonicalize_dtype(array.dtype) != array.dtype:
        raise DataError(f"it holds {array.dtype}, which JAX would round. Turn on jax_enable_x64 before loading.")
    value: Any = array
    if key:
        value = jax.random.wrap_key_data(array, impl=key)
    elif weak:
        # A weak type gives way to bfloat16 and the like. Only an array that began as a Python number has one.
        value = jax.numpy.full(array.shape, array.dtype.type().item()).at[...].set(array)
    return jax.device_put(value, getattr(like, "sharding", None) if getattr(like, "committed", True) else None)


def branches_of(value: Any) -> Branches | None:
    """Of a class that is registered with JAX, such as Flax's `TrainState`. Functions among its children stay out."""
    trees = getattr(sys.modules.get("jax"), "tree_util", None)
    if trees is None or value is None or trees.all_leaves([value]):
        return None
    pairs, structure = trees.tree_flatten_with_path(value, is_leaf=lambda part: part is not value)
    every = {_name(key): child for (key,), child in pairs}
    children = {name: child for name, child in every.items() if not (callable(child) and trees.all_leaves([child]))}
    return Branches(children, lambda others: structure.unflatten({**every, **others}.values()))


def _name(key: Any) -> Any:
    return next((getattr(key, part) for part in ("key", "name", "idx") if hasattr(key, part)), str(key))
