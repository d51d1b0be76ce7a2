"""Pillow's slowest loops on stoker's kernels: HSV, Gaussian blur, smoothing, and bilinear and bicubic warps.

The kernels work in Pillow's own memory, so any picture goes in and an ordinary one comes out. Each has Pillow's pixels,
and is used only after it has matched the installed Pillow once, since another version or compiler may round otherwise.
A shortcut returns None for whatever it does not understand, and then Pillow runs, and raises its own errors.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from PIL import Image, ImageFilter

from stoker.core.values import Array
from stoker.integrations.patching import wrap
from stoker.integrations.pillow.picture import is_lazy, settle
from stoker.integrations.pillow.scope import THREAD
from stoker.kernels import native
from stoker.kernels.colour import ADJUSTMENTS

Picture = Image.Image
_CORE = vars(Image)["core"]

# Below this, the calls cost more than they save. Above that, Pillow may keep a picture in several blocks.
_FEWEST_BYTES, _MOST_BYTES = 3000, 16_000_000
_LONGEST_SIDE = 1 << 16
_WIDEST_SIGMA = 16
_DEPTHS = {"L": 1, "RGB": 4, "HSV": 4}


def install() -> None:
    """Have Pillow's methods take the shortcuts on threads that are inside `lazily()`. To be called once."""
    for name, shortcut in {"convert": _convert, "filter": _filter, "transform": _transform}.items():
        wrap("PIL.Image", f"Image.{name}", partial(_either, shortcut))


def _either(shortcut: Any, original: Any, /, *args: Any, **kwargs: Any) -> Any:
    made = shortcut(*args, **kwargs) if THREAD.scope and args else None
    return original(*args, **kwargs) if made is None else made


def _convert(picture: Any, /, mode: Any = None, *more: Any, **named: Any) -> Picture | None:
    if type(mode) is str and (picture.mode, mode) in (("RGB", "HSV"), ("HSV", "RGB")) and not (more or named):
        return _hsv(picture, mode) if _suits(picture) and _matches(_try_hsv) else None
    return None


def _filter(picture: Any, /, filter: Any = None, *more: Any, **named: Any) -> Picture | None:
    if more or named or picture.mode not in ("L", "RGB"):
        return None
    if filter is ImageFilter.SMOOTH:
        return _smooth(picture) if _suits(picture) and _matches(_try_smooth) else None
    if type(filter) is not ImageFilter.GaussianBlur:
        return None
    sigmas: Any = (filter.radius,) * 2 if type(filter.radius) in (int, float) else filter.radius
    if _within(sigmas, 2, 0, _WIDEST_SIGMA) and any(sigmas) and _suits(picture) and _matches(_try_blur):
        return _blur(picture, *sigmas)
    return None


def _transform(
    picture: Any,
    /,
    size: Any = None,
    method: Any = None,
    data: Any = None,
    resample: Any = None,
    fill: Any = 1,
    fillcolor: Any = None,
    *more: Any,
    **named: Any,
) -> Picture | None:
    if not (isinstance(resample, int) and resample in (Image.Resampling.BILINEAR, Image.Resampling.BICUBIC)):
        return None
    if more or named or picture.mode not in ("L", "RGB") or not isinstance(method, int) or type(size) is not tuple:
        return None
    if method != Image.Transform.AFFINE or not (_within(data, 6, -1e9, 1e9) and _within(size, 2, 1, _LONGEST_SIDE)):
        return None
    # The whole source is copied, which a small window onto it would not repay.
    worthwhile = picture.width * picture.height <= 8 * size[0] * size[1] and _fits(picture.mode, *size)
    if worthwhile and _suits(picture) and _matches(_try_affine):
        return _affine(picture, size, data, resample, fillcolor)
    return None


def _within(numbers: Any, count: int, low: float, high: float) -> bool:
    if type(numbers) not in (tuple, list) or len(numbers) != count:
        return False
    return all(isinstance(number, (int, float)) and low <= number <= high for number in numbers)


def _fits(mode: str, width: int, height: int) -> bool:
    size = width * height * _DEPTHS[mode]
    # Pillow's settings can split a picture into smaller blocks, or leave gaps between its rows.
    whole = size <= _CORE.get_block_size() and _CORE.get_alignment() == 1
    return whole and _FEWEST_BYTES <= size <= _MOST_BYTES and 16 <= width <= _LONGEST_SIDE and height <= _LONGEST_SIDE


def _suits(picture: Picture) -> bool:
    mode, size = picture.mode, picture.size
    if not _fits(mode, *size):
        return False
    (settle(picture) if is_lazy(picture) else picture).load()
    return picture.im.mode == mode and picture.im.size == size


def _memory(kernels: Any, core: Any) -> Array:
    width, height = core.size
    return kernels.exported(core.__arrow_c_array__(), height, width, _DEPTHS[core.mode])


def _prepared(picture: Any, mode: str, size: Any, colour: Any = None) -> tuple[Any, Array, Array, Picture]:
    """The kernels, the picture's memory, and a new picture after its own memory."""
    kernels, made = native.augment_kernels(), Image.new(mode, size, colour).im
    # Pillow 11 crashes on exporting memory that is not its own, and a grey picture need not say so.
    source = picture.im.copy() if picture.readonly or picture.mode == "L" else picture.im
    return kernels, _memory(kernels, source), _memory(kernels, made), picture._new(made)


def _hsv(picture: Picture, mode: str) -> Picture:
    kernels, source, out, made = _prepared(picture, mode, picture.size)
    kernels.hsv(source, out, mode == "RGB")
    return made


def _blur(picture: Picture, across: float, down: float) -> Picture:
    kernels, source, out, made = _prepared(picture, picture.mode, picture.size)
    kernels.box_blur(source, out, across, down)
    return made


def _smooth(picture: Picture) -> Picture:
    kernels, source, out, made = _prepared(picture, picture.mode, picture.size)
    kernels.adjust([source], [out], [ADJUSTMENTS.index("sharpness")], [0])
    return made


def _affine(picture: Picture, size: Any, matrix: Any, resample: int, colour: Any) -> Picture:
    kernels, source, out, made = _prepared(picture, picture.mode, size, colour)
    kernels.affine(source, out, matrix, resample == Image.Resampling.BICUBIC)
    return made


def _matches(trial: Callable[[Picture], bool]) -> bool:
    return _matched(trial, native.chosen())


@cache
def _matched(trial: Callable[[Picture], bool], kernels: str) -> bool:
    if native.augment_kernels() is None:
        return False
    noise = Image.fromarray(np.random.Generator(np.random.PCG64(0)).integers(0, 256, (48, 80, 3), np.uint8))
    try:
        return trial(noise)
    except (AttributeError, TypeError, ValueError):
        return False


def _same(made: Picture, core: Any) -> bool:
    return made.tobytes() == made._new(core).tobytes()


def _try_hsv(noise: Picture) -> bool:
    hsv = Image.merge("HSV", noise.split())
    return _same(_hsv(noise, "HSV"), noise.im.convert("HSV")) and _same(_hsv(hsv, "RGB"), hsv.im.convert("RGB"))


def _try_smooth(noise: Picture) -> bool:
    return all(_same(_smooth(each), ImageFilter.SMOOTH().filter(each.im)) for each in (noise, noise.getchannel(0)))


def _try_blur(noise: Picture) -> bool:
    # Fused multiply-adds would change the weights' last bit, which few pixels show. They show plainly in a warp.
    return _matches(_try_affine) and all(
        _same(_blur(each, *sigmas), ImageFilter.GaussianBlur(sigmas).filter(each.im))
        for each in (noise, noise.getchannel(0))
        for sigmas in ((0.6, 1.7), (5.3, 0))
    )


def _try_affine(noise: Picture) -> bool:
    # With tenths, many sums lie within a rounding error of a whole level.
    matrix = (0.6, 0.2, -1.1, -0.2, 1, 0.6)
    for each in (noise, noise.getchannel(0)):
        for resample in (Image.Resampling.BILINEAR, Image.Resampling.BICUBIC):
            expected = Image.new(each.mode, each.size).im
            expected.transform((0, 0, *each.size), each.im, Image.Transform.AFFINE, matrix, resample, True)
            if not _same(_affine(each, each.size, matrix, resample, None), expected):
                return False
    return True
