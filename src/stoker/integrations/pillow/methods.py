"""The methods that a lazy picture only records. Arguments that are out of the ordinary are left to Pillow."""

from typing import Any

import numpy as np
from PIL import Image, ImageOps

from stoker.integrations.pillow.hooks import hook_if_lazy, hook_in_scope
from stoker.integrations.pillow.installed import halfway, resizes_alike
from stoker.integrations.pillow.picture import derived, pending_of, settle
from stoker.integrations.pillow.plan import Plan
from stoker.integrations.pillow.scope import THREAD
from stoker.integrations.pillow.sources import array_of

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
#: The pixels, before or after a resize, that repay taking a real picture's out.
_FEWEST_TO_COPY = {"RGB": 112 * 112, "L": 180 * 180}


def install() -> None:
    for shortcut in (_copy, _convert, _crop, _transpose, _putpalette):
        hook_if_lazy(getattr(Image.Image, shortcut.__name__[1:]), shortcut)
    hook_in_scope(Image.Image.resize, _resize)
    hook_in_scope(Image.Image.tobytes, _tobytes)
    # torchvision pads through this.
    hook_in_scope(ImageOps.expand, _expand)


def _plan(picture: Any) -> Plan | None:
    pending = pending_of(picture)
    return None if pending is None else pending.used()


def _following(picture: Any, plan: Plan | None) -> Any:
    return plan and derived(plan, picture)


def _is_modest(width: int, height: int) -> bool:
    """Whether a picture of this size has pixels, and is none that Pillow takes for a decompression bomb."""
    limit = Image.MAX_IMAGE_PIXELS
    most = _MOST_PIXELS if limit is None or limit > _MOST_PIXELS else limit
    return 0 < width < _FARTHEST and 0 < height < _FARTHEST and width * height <= most


def _are(values: Any, count: int, types: frozenset[type]) -> bool:
    return isinstance(values, (tuple, list)) and len(values) == count and types.issuperset(map(type, values))


def _copy(picture: Any) -> Any:
    return _following(picture, _plan(picture))


def _convert(picture: Any, mode: Any = None, *others: Any, **named: Any) -> Any:
    if others or named or not (mode is None or (type(mode) is str and mode in ("L", "RGB"))):
        return None
    plan, channels = _plan(picture), 1 if (mode or picture.mode) == "L" else 3
    if plan and channels != plan.channels:
        if "transparency" in picture.info:
            return None
        plan = plan.grey() if channels == 1 else plan._replace(channels=3)
    return _following(picture, plan)


def _crop(picture: Any, box: Any = None) -> Any:
    if not _are(box, 4, _NUMBERS):
        return None
    left, top, right, bottom = box
    if not (-_FARTHEST < left < right < _FARTHEST and -_FARTHEST < top < bottom < _FARTHEST):
        return None
    left, top = round(left), round(top)
    width, height = round(right) - left, round(bottom) - top
    plan = _is_modest(width, height) and _plan(picture)
    return derived(plan.crop(left, top, width, height), picture) if plan else None


def _resize(
    picture: Any, size: Any = None, resample: Any = None, box: Any = None, reducing_gap: Any = None, **others: Any
) -> Image.Image | None:
    """Also of real pictures, such as those from arrays, caches and other formats.

    Copying their pixels out and resizing them in the fused pass takes less time than Pillow's filters do.
    """
    if not (picture._lazy or _is_worth_copying(picture, size)):
        return None
    filter = _FILTERS.get(resample) if resample is None or type(resample) in _CHOICES else None
    if others or not (filter and box is None and reducing_gap is None and _are(size, 2, _INTEGERS)):
        return None
    size = int(size[0]), int(size[1])
    if size == picture.size or not (_is_modest(*size) and resizes_alike(filter)):
        return None
    if pending := pending_of(picture):
        plan = pending.plan if pending.plan.can_resize else pending.done()
    elif filter != "nearest" and _is_worth_copying(picture, size):
        array = array_of(picture)
        plan = Plan.of(array, array.shape)
    else:
        return None
    return derived(plan.resize(size, filter, halfway(picture.size, size, filter)), picture)


def _is_worth_copying(picture: Any, size: Any) -> bool:
    width, height = picture.size
    fewest = _FEWEST_TO_COPY.get(picture.mode)
    if not fewest or (width * height < fewest and not (_are(size, 2, _PLAIN) and size[0] * size[1] >= fewest)):
        return False
    is_plain = type(picture).__module__.startswith("PIL.") and picture.palette is None
    # Loading can change a picture's size or mode.
    is_loaded = is_plain and picture._im is not None and not getattr(picture, "tile", None)
    return is_loaded and _is_modest(width, height) and not _is_hindered()


def _transpose(picture: Any, method: Any) -> Any:
    plan = _plan(picture)
    if not (plan and type(method) in _CHOICES and method in _TURNS):
        return None
    vertically, horizontally, swaps = _TURNS[method]
    plan = plan.flip(vertically, horizontally)
    return _following(picture, plan.swap() if swaps else plan)


def _tobytes(picture: Any, *args: Any, **kwargs: Any) -> Any:
    """NumPy reads a picture through this."""
    if args or kwargs:
        return None
    if picture._lazy and (pending := pending_of(picture)):
        return pending.done().array().tobytes()
    mode, (width, height) = picture.mode, picture.size
    is_plain = type(picture) is Image.Image and mode in _FEWEST_TO_COPY and picture.palette is None
    if not (is_plain and 0 < width * height <= _MOST_PIXELS) or _is_hindered():
        return None
    # In one piece it takes two thirds of Pillow's time, which repays the hooks on pictures too small to be lazy.
    encoder = Image.core.raw_encoder(mode, mode)  # type: ignore[attr-defined]
    encoder.setimage(picture.im, (0, 0, width, height))
    return encoder.encode(width * height * len(mode))[2]


def _is_hindered() -> bool:
    return bool(THREAD.scope and THREAD.scope.hindrance)


def _putpalette(picture: Any, *args: Any, **kwargs: Any) -> None:
    """It changes the mode without asking for the pixels."""
    settle(picture)


def _expand(picture: Any, border: Any = 0, fill: Any = 0) -> Image.Image | None:
    """A black border is a crop that sticks out."""
    if not (isinstance(picture, Image.Image) and vars(picture).get("_lazy")):
        return None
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
