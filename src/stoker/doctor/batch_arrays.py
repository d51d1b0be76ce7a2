"""The arrays in a batch of any nesting."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from stoker.core.nested import parts_of
from stoker.core.values import Array, as_array
from stoker.doctor.pipelines import is_a


def leaves(batch: Any) -> list[Any]:
    """Each array, tensor and list of text."""
    parts = parts_of(batch)
    is_whole = isinstance(batch, list | tuple) and (is_text(batch) or is_a(batch, "torch", "PackedSequence"))
    return [batch] if parts is None or is_whole else [leaf for part in parts.values() for leaf in leaves(part)]


def is_text(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return bool(value) and all(isinstance(item, str) for item in value)
    if isinstance(value, np.ndarray) and value.dtype.kind == "O":
        return any(isinstance(item, str) for item in value.flat)
    return value.dtype.kind in "UST" if isinstance(value, np.ndarray) else type_of(value) == "string"


def shape_of(value: Any) -> tuple[int, ...]:
    return (len(value),) if isinstance(value, list | tuple) else tuple(getattr(value, "shape", ()))


def type_of(value: Any) -> str:
    dtype = getattr(value, "dtype", "")
    return str(getattr(dtype, "name", dtype)).removeprefix("torch.")


def numbers_of(value: Any) -> Array | None:
    """The values of a dense array or tensor of numbers."""
    kind = type_of(value)
    if not kind.startswith(("float", "bfloat", "int", "uint", "bool")) or getattr(value, "is_meta", False):
        return None
    try:
        values = as_array(value.float() if kind == "bfloat16" and hasattr(value, "float") else value)
    except (TypeError, ValueError, RuntimeError):
        return None
    return values if values.dtype.kind in "biuf" and values.size else None


def detector_rows(batch: Any) -> int:
    """The number of pictures in a batch as detectors take it, whose flat arrays count objects. 0 for other batches."""
    if isinstance(batch, Mapping) and "batch_idx" in batch and "img" in batch:
        return len(batch["img"])
    if is_text(batch) or not (parts := list((parts_of(batch) or {}).values())):
        return 0
    if isinstance(batch, list | tuple) and all(isinstance(part, Mapping) and "boxes" in part for part in parts):
        return len(parts)
    return next(filter(None, map(detector_rows, parts)), 0)


def rows_in(batch: Any) -> int:
    """The number of samples. Labels and lengths tell best, since other arrays may have time on their first axis."""
    if pictures := detector_rows(batch):
        return pictures
    shapes = [shape_of(value) for value in leaves(batch)]
    flat = [shape[0] for shape in shapes if len(shape) == 1]
    return next(iter(flat or [shape[0] for shape in shapes if shape]), None) or (0 if any(shapes) else 1)


def samples_in(item: Any) -> int:
    """The number of samples in what may be a batch or a lone sample."""
    if pictures := detector_rows(item):
        return pictures
    shapes = [shape_of(value) for value in leaves(item)]
    lengths = {shape[0] if shape else None for shape in shapes}
    lone_picture = len(shapes) == 1 and len(shapes[0]) == 3 and {shapes[0][0], shapes[0][2]} & {1, 3}
    return 1 if len(lengths) != 1 or lone_picture else lengths.pop() or 1


def bytes_in(batch: Any) -> int:
    def size(value: Any) -> int:
        dtype = getattr(value, "dtype", None)
        width = getattr(dtype, "itemsize", None) or getattr(dtype, "size", 0)
        return math.prod(length or 0 for length in shape_of(value)) * width if isinstance(width, int) else 0

    return sum(map(size, leaves(batch)))
