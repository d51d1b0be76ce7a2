"""The methods that a lazy picture only records. Arguments that are out of the ordinary are left to Pillow."""

from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image

from stoker.integrations.pillow.agreement import resizes_alike
from stoker.integrations.pillow.picture import Lazy, derived, lazy_method, pending_of
from stoker.integrations.pillow.plan import Plan

_PLAIN = frozenset({int})
_INTEGERS = _PLAIN | {np.int16, np.int32, np.int64, np.uint16, np.uint32}
_NUMBERS = _INTEGERS | {float, np.float32, np.float64}
_CHOICES = (int, Image.Resampling, Image.Transpose)
_FILTERS = {None: "bicubic", 0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic"}
#: For each of `Image.Transpose`: whether it flips vertically and horizontally, and whether it then swaps the axes.
_TURNS = {
    Image.Transpose.FLIP_LEFT_RIGHT: (False, True, False),
    Image.Transpose.FLIP_TOP_BOTTOM: (True, False, False),
    Image.Transpose.ROTATE_180: (True, True, False),
    Image.Transpose.ROTATE_90: (False, True, True),
    Image.Transpose.ROTATE_270: (True, False, True),
    Image.Transpose.TRANSPOSE: (False, False, True),
    Image.Transpose.TRANSVERSE: (True, True, True),
}
# The kernel counts in 32 bits.
_FARTHEST = 1 << 16
_MOST_PIXELS = 1 << 28


def _plan(picture: Any, afresh: bool = False) -> Any:
    """The plan, which with `afresh` starts from the pixels so far. None if another thread has made the picture real."""
    pending = pending_of(picture)
    if pending is not None and afresh:
        pending.array()
    return pending and pending.plan


def _is_modest(width: int, height: int) -> bool:
    """Whether a picture of this size has pixels, and is none that Pillow takes for a decompression bomb."""
    limit = Image.MAX_IMAGE_PIXELS
    most = _MOST_PIXELS if limit is None or limit > _MOST_PIXELS else limit
    return 0 < width < _FARTHEST and 0 < height < _FARTHEST and width * height <= most


def _are(values: Any, count: int, types: frozenset[type]) -> bool:
    return isinstance(values, (tuple, list)) and len(values) == count and types.issuperset(map(type, values))


@lazy_method
def copy(picture: Any) -> Any:
    plan = _plan(picture)
    return derived(plan, picture) if plan else NotImplemented


Lazy.__copy__ = Lazy.copy


@lazy_method
def convert(picture: Any, mode: Any = None, *others: Any, **named: Any) -> Any:
    if others or named or not (mode is None or (type(mode) is str and mode in ("L", "RGB"))):
        return NotImplemented
    plan, channels = _plan(picture), 1 if (mode or picture.mode) == "L" else 3
    if plan and channels != plan.channels:
        if "transparency" in picture.info:
            return NotImplemented
        # A source turns grey before it is resized, and for good. One that is grey gives the same either way.
        if plan.source.shape[2] == 3 and (plan.filter or channels == 3 or not isinstance(plan.source.data, bytes)):
            plan = _plan(picture, afresh=True)
        plan = plan and plan._replace(channels=channels)
    return derived(plan, picture) if plan else NotImplemented


@lazy_method
def crop(picture: Any, box: Any = None) -> Any:
    if not _are(box, 4, _NUMBERS):
        return NotImplemented
    left, top, right, bottom = box
    if not (-_FARTHEST < left < right < _FARTHEST and -_FARTHEST < top < bottom < _FARTHEST):
        return NotImplemented
    left, top = round(left), round(top)
    width, height = round(right) - left, round(bottom) - top
    plan = _is_modest(width, height) and _plan(picture)
    return derived(plan.crop(left, top, width, height), picture) if plan else NotImplemented


@lazy_method
def resize(picture: Any, size: Any, resample: Any = None, box: Any = None, reducing_gap: Any = None) -> Any:
    filter = _FILTERS.get(resample) if resample is None or type(resample) in _CHOICES else None
    if not (filter and box is None and reducing_gap is None and _are(size, 2, _INTEGERS)):
        return NotImplemented
    size = int(size[0]), int(size[1])
    if size == picture.size:
        return copy(picture)
    if not (_is_modest(*size) and resizes_alike(picture.size, size, filter)):
        return NotImplemented
    plan = _plan(picture)
    if plan and not plan.can_resize:
        plan = _plan(picture, afresh=True)
    return derived(plan.resize(*size, filter), picture) if plan else NotImplemented


@lazy_method
def transpose(picture: Any, method: Any) -> Any:
    plan = _plan(picture)
    if not (plan and type(method) in _CHOICES and method in _TURNS):
        return NotImplemented
    vertically, horizontally, swaps = _TURNS[method]
    plan = plan.flip(vertically, horizontally)
    if not swaps:
        return derived(plan, picture)
    array = plan.array().swapaxes(0, 1)
    return derived(Plan.of(array, array.shape), picture, array.nbytes)


@lazy_method
def tobytes(picture: Any, *args: Any, **kwargs: Any) -> Any:
    """NumPy reads a picture through this."""
    pending = pending_of(picture)
    return NotImplemented if args or kwargs or pending is None else pending.array().tobytes()


def expanding(expand: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """`ImageOps.expand`, through which torchvision pads."""
    is_tried = args and isinstance(args[0], Lazy)
    return (_expanded(*args, **kwargs) if is_tried else None) or expand(*args, **kwargs)


def _expanded(picture: Any, border: Any = 0, fill: Any = 0) -> Image.Image | None:
    """A black border is a crop that sticks out."""
    sides = (border,) * 4 if type(border) is int else border * 2 if _are(border, 2, _INTEGERS) else border
    channels = len(picture.mode)
    is_black = fill == 0 if type(fill) is int else _are(fill, channels, _PLAIN) and fill == (0,) * channels
    if not (is_black and type(sides) is tuple and _are(sides, 4, _PLAIN) and min(sides) >= 0):
        return None
    left, top, right, bottom = sides
    width, height = left + picture.width + right, top + picture.height + bottom
    plan = _is_modest(width, height) and _plan(picture)
    if not plan or "transparency" in picture.info:
        return None
    return derived(plan.crop(-left, -top, width, height), None)
