"""Whether a step has left a column's values as they were, or as they were foreseen."""

from typing import Any

import numpy as np

from stoker.core.errors import Refusal
from stoker.core.values import Array, is_missing, whole_column


def agreeing(new: Any, old: Array) -> Array:
    """Whether each row has its old value, in whatever type. A one-hot row stands for its class."""
    values = whole_column(new) if old.ndim > 1 else one_a_row(new)
    if values.shape != old.shape:
        return np.zeros(len(old), bool)
    if values.dtype.kind in "biuf" and old.dtype.kind in "biuf":
        # Code on whole batches may round otherwise for another batch size.
        is_float = "f" in (values.dtype.kind, old.dtype.kind)
        same = np.isclose(values, old, 1e-6, 0, equal_nan=True) if is_float else values == old
        return np.asarray(same.all(axis=tuple(range(1, old.ndim))))
    pairs = zip(values, old, strict=True)
    return np.array([np.array_equal(a, b) or (is_missing(a) and is_missing(b)) for a, b in pairs], bool)


def one_a_row(values: Any) -> Array:
    """Labels as single values, if they are one-hot, smoothed or not, or have an axis of one."""
    column = whole_column(values)
    if column.ndim != 2 or column.dtype.kind not in "biuf":
        return column
    if column.shape[1] == 1:
        return column[:, 0]
    is_one_hot = (column >= 0).all() and np.allclose(column.sum(axis=1), 1, atol=1e-3)
    return column.argmax(axis=1) if is_one_hot else column


def is_blended(values: Any) -> bool:
    """Whether labels are shares of classes, as after MixUp. Each sample then still belongs to its own class."""
    return isinstance(values, np.ndarray) and values.dtype.kind == "f"


def check_foreseen(step: str, name: str, values: Any, foreseen: Array) -> None:
    if not (same := agreeing(values, foreseen)).all():
        slot = int(same.argmin())
        raise Refusal(
            f"{step} made {name!r} {values[slot]}, but rows were chosen or ordered as if it were {foreseen[slot]}.\n"
            f"  {how_to_follow(name)}"
        )


def how_to_follow(name: str) -> str:
    return (
        "Change it in a map of its own, from cheap columns and without chance. Or keep its stored values, by calling "
        f'with_columns(original=data.column("{name}")) before that step, and choose rows by the column "original".'
    )
