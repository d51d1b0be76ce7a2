"""Changing the type of values, and checking that they survive."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stoker.core.errors import Refusal

# As in `values`, which builds on this module.
Array = NDArray[Any]


def converted(
    values: Array, dtype: Any, what: str, *, rounding: bool = False, locate: Callable[[int], str] | None = None
) -> Array:
    """The values as `dtype`, or a `Refusal` that names the first one that it cannot hold.

    Args:
        values: Numbers, flags or times, with a row a sample. They are returned as they are if the type is theirs.
        dtype: The type to give them.
        what: What holds them, for the message, such as "column 'age'".
        rounding: Whether a value may become the nearest float, as when the user has asked for that type.
            It never becomes infinite, and a fraction or NaN never becomes a whole number.
        locate: Names the place of a row, for the message.

    >>> converted(np.array([1.0, 2.0]), "uint8", "column 'n'")
    array([1, 2], dtype=uint8)
    >>> converted(np.array([1, 2**24 + 1]), "float32", "column 'n'")
    Traceback (most recent call last):
    stoker.core.errors.Refusal: column 'n' holds 16777217, which float32 cannot.
    """
    dtype = np.dtype(dtype)
    if values.dtype == dtype:
        return values
    with np.errstate(invalid="ignore", over="ignore"):
        result = (values.real if values.dtype.kind == "c" and dtype.kind != "c" else values).astype(dtype)
        lost = None if _holds_all(dtype, values.dtype) else _lost(values, result, rounding)
    if lost is not None and lost.any():
        value = values[lost][0]
        if locate:
            raise Refusal(f"{locate(int(np.argwhere(lost)[0, 0]))} has {value} in {what}, which {dtype} cannot hold.")
        raise Refusal(f"{what} holds {value}, which {dtype} cannot.")
    return result


def _holds_all(dtype: np.dtype[Any], given: np.dtype[Any]) -> bool:
    # NumPy calls it safe to round int64 to float64, and to overflow days in nanoseconds.
    wide_integers = given.kind in "iu" and given.itemsize == 8 and dtype.kind in "fc"
    return bool(np.can_cast(given, dtype)) and not wide_integers and given.kind not in "mM"


def _lost(values: Array, result: Array, rounding: bool) -> Array:
    """Which values the result does not stand for."""
    given, made = values.dtype.kind, result.dtype.kind
    if given in "mM" and made in "mM":
        if rounding and not np.can_cast(values.dtype, result.dtype):
            return np.zeros(values.shape, bool)
        return (result.astype(values.dtype) != values) & ~np.isnat(values)
    if given in "mM":
        return np.isnat(values) | _lost(values.view(np.int64), result, rounding)
    if given == "c" and made != "c":
        return (values.imag != 0) | _lost(values.real, result, rounding)
    if given not in "biufc" or made not in "biufc":
        return np.zeros(values.shape, bool)
    if made in "fc" and rounding:
        # Whole batches of pictures come this way, and seldom need the second look.
        infinite = np.isinf(result)
        return infinite & ~np.isinf(values) if infinite.any() else infinite
    lost = (result != values) & ((result == result) | (values == values))
    if given in "iu" and made in "fc":
        # NumPy compares these as floats, which hides what was rounded.
        lost |= (result.real >= np.float64(np.iinfo(values.dtype).max + 1)) | (
            result.real.astype(values.dtype) != values
        )
    elif given == "f" and made in "iu":
        lost |= values >= np.float64(np.iinfo(result.dtype).max + 1)
    return lost
