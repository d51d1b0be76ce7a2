"""Batches as nothing but arrays, and the types and shapes that hold for all of them."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from stoker.columns.kinds import Image, Volume
from stoker.columns.pad import Pad
from stoker.columns.views.stacks import ImageStack
from stoker.core.errors import DataError
from stoker.core.extras import require
from stoker.core.values import Array, object_array
from stoker.integrations.loader_protocol import Engine


def each(function: Callable[..., Any], fields: Any, *batches: Any) -> Any:
    """Call `function(column, *values)` on each array of some batches. Lists become tuples, as tf.data needs."""
    named, first = isinstance(fields, str), batches[0]
    if type(first) not in (np.ndarray, tuple) and isinstance(first, Mapping):
        parts = {key: fields if named else key if fields is None else fields[key] for key in first}
        return {key: each(function, part, *(batch[key] for batch in batches)) for key, part in parts.items()}
    if named and not isinstance(first, tuple):
        return function(fields, *batches)
    made = [each(function, *part) for part in zip([fields] * len(first) if named else fields, *batches, strict=True)]
    return getattr(first, "_make", tuple)(made)


def as_tensor(column: str, values: Any) -> Array:
    """Numbers as they are, and text as an array of objects."""
    if isinstance(values, np.ndarray) and (values.dtype.kind in "biufc" or values.dtype.name == "bfloat16"):
        return values
    if all(isinstance(value, str | bytes) for value in values):
        return object_array(list(values))
    is_table = all(type(row) is list and len(row) == len(values[0]) for row in values)
    if is_table and all(isinstance(value, str | bytes) for row in values for value in row):
        return np.array(values, object)
    if all(isinstance(value, int | float | np.number) for value in values):
        return np.asarray(values)
    odd = next(value for value in values if not isinstance(value, str | bytes))
    raise DataError(f"column {column!r} holds {odd!r:.60}, which no tensor can. Convert it, or leave it out of fields.")


def signature(engine: Engine, first: Any, last: Any, rows: int | None) -> Any:
    """A `tf.TensorSpec` for each array of batches like these two. A size that may change is None."""
    tf = require("tensorflow", "tensorflow")
    collate, channels_first = engine.settings.collate, engine.settings.channels_first

    def spec(column: str, *values: Any) -> Any:
        one, other = (as_tensor(column, value) for value in values)
        kind = engine.schema.get(column)
        sizes = [a if a == b else None for a, b in zip(one.shape[1:], other.shape[1:], strict=False)]
        declared = list(kind.shape or ()) if kind else []
        front = int(isinstance(kind, ImageStack))
        if channels_first and isinstance(kind, Image | Volume):
            declared = declared[:front] + declared[-1:] + declared[front:-1]
        if len(declared) == len(sizes):
            # A picture's channels are needed to build a layer, and do not vary within a column.
            channels = (front if channels_first else len(sizes) - 1) if isinstance(kind, Image | Volume) else None
            sizes = [size if declared[axis] or axis == channels else None for axis, size in enumerate(sizes)]
        function = (collate or {}).get(column, kind.collate if kind else None)
        shape = [rows, *sizes]
        if isinstance(function, Pad):
            length = function.length and one.shape[0 if function.time_major else 1]
            shape[:2] = (length, rows) if function.time_major else (rows, length)
        elif function is not None:
            shape[:2] = [None] * len(shape[:2])
        return tf.TensorSpec(shape[: one.ndim], tf.string if one.dtype == object else np.result_type(one, other))

    return each(spec, engine.settings.fields, first, last)


def reshaped(specs: tuple[Any, ...], batch: tuple[Any, ...], fitted: bool) -> tuple[Any, Any]:
    """The signatures of targets and weights that were shaped for the losses, as in this batch."""
    tf = require("tensorflow", "tensorflow")

    def target(spec: Any, values: Array) -> Any:
        return tf.TensorSpec([*spec.shape, *values.shape[len(spec.shape) :]], spec.dtype)

    def weight(values: Array) -> Any:
        # Weights that were made to fit have the losses' rank, and Keras needs none of their sizes.
        sizes = [None] * values.ndim if fitted else [None, *values.shape[1:]]
        return tf.TensorSpec(sizes, values.dtype)

    def given(spec: Any, values: Array) -> Any:
        return tf.TensorSpec(spec.shape, values.dtype)

    targets = tf.nest.map_structure(target, specs[1], batch[1])
    if len(specs) == 3 and not fitted:
        return targets, tf.nest.map_structure(given, specs[2], batch[2])
    return targets, tf.nest.map_structure(weight, batch[2])


def conforming(fields: Any, specs: Any, batch: Any) -> Any:
    """The batch as arrays. tf.data would cast other types in silence, and name no column."""
    return each(_conform, fields, specs, batch)


def generated(batches: Callable[[], Iterator[Any]], specs: Any, sharded: bool) -> Any:
    """A `tf.data.Dataset` that asks for a batch only when it is asked for one."""
    tf = require("tensorflow", "tensorflow")
    options = tf.data.Options()
    # The loader already works ahead. A second queue would turn each peek into a used epoch.
    options.experimental_optimization.inject_prefetch = False
    options.experimental_warm_start = False
    if sharded:
        options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
    return tf.data.Dataset.from_generator(batches, output_signature=specs).with_options(options)


def _conform(column: str, spec: Any, values: Any) -> Array:
    array = as_tensor(column, values)
    if not np.can_cast(array.dtype, spec.dtype.as_numpy_dtype):
        raise DataError(f"column {column!r} was {spec.dtype.name}, and is now {array.dtype}. Give it one type: T.Cast.")
    if not spec.shape.is_compatible_with(array.shape):
        raise DataError(
            f"column {column!r} had the shape {spec.shape}, and now has {array.shape}. Declare the sizes that "
            f"vary, as in cast({column}=stoker.Sequence()) or cast({column}=stoker.Plain(shape=(None, 3)))."
        )
    return array
