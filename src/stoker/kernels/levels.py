"""Bringing numbers into the type of a picture's pixels."""

from functools import lru_cache
from typing import Any

import numpy as np

from stoker.core.errors import DataError
from stoker.core.values import Array

#: One value for every channel, or one for each.
Fill = float | tuple[float, ...]
#: The types beside uint8 that the colour and blurring kernels take.
DEEP = (np.dtype(np.uint16), np.dtype(np.float32))


@lru_cache(maxsize=64)
def pixel_of(fill: Fill, dtype: np.dtype[Any], channels: int, name: str = "fill") -> Array:
    """One pixel that holds `fill`, which must not change on the way. It is shared, so it is only to be read."""
    values = np.ravel(fill)
    if len(values) not in (1, channels):
        raise DataError(f"{name} has values for {len(values)} channels, but the picture has {channels}.")
    with np.errstate(invalid="ignore"):
        pixel = np.broadcast_to(values, channels).astype(dtype)
    if dtype.kind != "f" and (pixel != values).any():
        raise DataError(
            f"{name}={fill!r} does not fit pixels of type {dtype}. Choose a value that does, or cast the column first."
        )
    return pixel


def bytes_of(picture: Array) -> Array:
    """A picture as native kernels take it: without gaps, and with each pixel's bytes for its channels."""
    if not (picture.flags.c_contiguous and picture.flags.aligned):
        # NumPy is several times as slow at repeating a grey level along the innermost axis.
        planes = [picture] if picture.strides[-1] else [picture[..., :1]] * picture.shape[-1]
        picture = np.concatenate(planes, axis=-1, out=np.empty(picture.shape, picture.dtype))
    return picture if picture.dtype == np.uint8 else picture.view(np.uint8)


def in_rows(picture: Array) -> Array:
    """A picture whose rows are each in one piece, and in order. Those of a crop already are."""
    is_ready = picture.flags.aligned and picture[0].flags.c_contiguous and picture.strides[0] >= picture[0].nbytes
    return picture if is_ready else picture.copy()


def float_for(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The type to compute in: float32 where it holds every value of this type."""
    return np.result_type(dtype, np.float32)


def rounded(values: Array, dtype: np.dtype[Any]) -> Array:
    """Floats as the nearest values of this type. Halves go up."""
    if dtype.kind == "f":
        return values.astype(dtype, copy=False)
    if dtype.kind == "b":
        return values >= 0.5
    limits = np.iinfo(dtype)
    # The largest 64-bit integers round up to a float that does not convert back.
    highest = limits.max if dtype.itemsize < 8 else np.nextafter(float(limits.max), 0)
    whole = np.asarray(values + 0.5)
    # Converting rounds towards zero, which for unsigned types is down.
    whole = whole if dtype.kind == "u" else np.floor(whole, out=whole)
    return whole.clip(limits.min, highest, out=whole).astype(dtype)
