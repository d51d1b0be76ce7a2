"""Pillow's slow loops on stoker's kernels: hue, enhancing, Gaussian blur, affine warps and tables of levels.

Their results are lazy pictures, so a chain of them stays in arrays. Each is used only after it has matched the
installed Pillow once, since another version or compiler may round otherwise. A shortcut returns None for whatever it
does not understand, and then Pillow runs, and raises its own errors.
"""

import sys
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter

from stoker.core.values import Array
from stoker.integrations.patching import wrap
from stoker.integrations.pillow.picture import Lazy, around, derived, lazy_method, pending_of
from stoker.integrations.pillow.scope import THREAD
from stoker.integrations.pillow.sources import array_of
from stoker.kernels import native
from stoker.kernels.blur import WIDEST_SIGMA, blur_as_pillow
from stoker.kernels.colour import adjust
from stoker.kernels.warp import warp_as_pillow

Shortcut = Callable[..., Image.Image | None]

# Below so many values, the calls around a kernel cost more than it saves. Hue and blur save the most.
_FEWEST_VALUES, _FEWEST_FOR_HUE_OR_BLUR = 64 * 64 * 3, 32 * 32 * 3
# The kernels count in 32 bits, and narrow rows leave their vectors empty.
_SIDES = 16, 1 << 15
_WARP_FILTERS = {Image.Resampling.BILINEAR: "bilinear", Image.Resampling.BICUBIC: "bicubic"}
_TORCHVISION = "torchvision.transforms._functional_pil"
_REGISTRY = "torchvision.transforms.v2.functional._utils"
_ENHANCERS: dict[type, str] = {
    ImageEnhance.Brightness: "brightness",
    ImageEnhance.Color: "saturation",
    ImageEnhance.Contrast: "contrast",
    ImageEnhance.Sharpness: "sharpness",
}
_ENHANCINGS = tuple((kind, factor) for kind in _ENHANCERS for factor in (0.3, 1.1))


def install() -> None:
    """Patch Pillow, and as much of torchvision as has been imported. Other threads run as they did."""
    _install(_TORCHVISION in sys.modules, _REGISTRY in sys.modules)


@cache
def _install(has_v1: bool, has_v2: bool) -> None:
    wrap(Image.__name__, "Image.filter", _filtering)
    wrap(Image.__name__, "Image.transform", _transforming)
    for kind in _ENHANCERS:
        kind.__getattr__ = _finishing  # type: ignore[attr-defined]
        wrap(ImageEnhance.__name__, f"{kind.__name__}.__init__", _starting)
        wrap(ImageEnhance.__name__, f"{kind.__name__}.enhance", _enhancing)
    # Pillow has no turn of the hue. torchvision's is five calls, with a copy of the picture in each.
    wrap(_TORCHVISION, "adjust_hue", _turning)
    wrapped: Any = getattr(sys.modules.get(_TORCHVISION), "adjust_hue", None)
    # Its second version has taken the function already.
    for kernels in getattr(sys.modules.get(_REGISTRY), "_KERNEL_REGISTRY", {}).values():
        if wrapped and kernels.get(Image.Image) is wrapped.__wrapped__:
            kernels[Image.Image] = wrapped


def _shortcut(fewest: int, *trials: tuple[Any, ...]) -> Callable[[Shortcut], Shortcut]:
    """Make a wrapper that tries a function first, if that gives the original's pixels for the trials' arguments."""

    def decorate(fast: Shortcut) -> Shortcut:
        def wrapper(original: Any, /, *args: Any, **kwargs: Any) -> Any:
            if THREAD.scope and args and _suits(args[0], fewest) and _agree(fast, original, trials, native.chosen()):
                return fast(*args, **kwargs) or original(*args, **kwargs)
            return original(*args, **kwargs)

        return wrapper

    return decorate


@cache
def _agree(fast: Shortcut, original: Any, trials: tuple[tuple[Any, ...], ...], kernels: str) -> bool:
    if native.augment_kernels() is None or not _is_unpatched(original) or not _rounds_each_step():
        return False
    for picture in _noise():
        for args in trials:
            try:
                made, expected = fast(picture, *args), original(picture, *args)
            except Exception:
                # A trial that another version refuses must not fail the program's own call.
                return False
            if made is not None and (made.tobytes(), made.info) != (expected.tobytes(), expected.info):
                return False
    return True


def _is_unpatched(function: Any) -> bool:
    """A program's own version may do more than make pixels, such as draw random numbers."""
    return getattr(function, "__globals__", {}).get("__name__", "").startswith(("PIL.", "torchvision.", __name__))


def _noise() -> list[Image.Image]:
    picture = Image.frombytes("RGB", (64, 48), np.random.PCG64(0).random_raw(64 * 48).tobytes())
    picture.info["dpi"] = (72, 72)
    return [picture, picture.getchannel(0)]


def _rounds_each_step() -> bool:
    """Whether Pillow was built without fused multiply-adds, which change too few pixels for a trial to notice."""
    # As a float, 1.1 is a little more. That shows here only if its product with 100 is not rounded.
    return Image.blend(Image.new("L", (64, 1), 111), Image.new("L", (64, 1), 11), 1.1).getpixel((0, 0)) == 1


def _suits(picture: Any, fewest: int) -> bool:
    # Until it is loaded, a file may be wrong about its mode and size.
    is_loaded = isinstance(picture, Image.Image) and not getattr(picture, "tile", None)
    if not (isinstance(picture, Lazy) or (is_loaded and picture._im is not None)):
        return False
    (width, height), mode = picture.size, picture.mode
    is_large = width * height * len(mode) >= fewest and width >= _SIDES[0]
    return is_large and mode in ("L", "RGB") and width <= _SIDES[1] and height <= _SIDES[1]


def _pixels(picture: Image.Image) -> Array:
    pending = pending_of(picture)
    return array_of(picture) if pending is None else pending.done().source.array()


def _are(numbers: Any, count: int, low: float, high: float, types: Any = (int, float)) -> bool:
    if type(numbers) not in (tuple, list) or len(numbers) != count:
        return False
    return all(isinstance(number, types) and low <= number <= high for number in numbers)


@_shortcut(_FEWEST_FOR_HUE_OR_BLUR, *((ImageFilter.GaussianBlur(sigma),) for sigma in (0.6, 1.7, 5.3)))
def _filtering(picture: Any, /, filter: Any = None, *others: Any, **named: Any) -> Image.Image | None:
    if others or named or type(filter) is not ImageFilter.GaussianBlur or type(filter.radius) not in (int, float):
        return None
    sigma: Any = filter.radius
    return around(blur_as_pillow(_pixels(picture), sigma), picture) if 0 < sigma <= WIDEST_SIGMA else None


# With tenths, many sums lie within a rounding error of a whole level.
@_shortcut(
    _FEWEST_VALUES, *(((64, 48), 0, (0.6, 0.2, -1.1, -0.2, 1, 0.6), resample, 1, 9) for resample in _WARP_FILTERS)
)
def _transforming(
    picture: Any,
    /,
    size: Any = None,
    method: Any = None,
    data: Any = None,
    resample: Any = None,
    fill: Any = 1,
    fillcolor: Any = None,
    *others: Any,
    **named: Any,
) -> Image.Image | None:
    filter = _WARP_FILTERS.get(resample) if isinstance(resample, int) else None  # type: ignore[call-overload]
    if others or named or not (filter and isinstance(method, int) and method == Image.Transform.AFFINE):
        return None
    if not (type(size) is tuple and _are(size, 2, *_SIDES, int) and _are(data, 6, -1e9, 1e9)):
        return None
    # The whole source is copied, which a small window onto it would not repay.
    if picture.width * picture.height > 4 * size[0] * size[1]:
        return None
    # Pillow reads the colour and copies `info` before it loads the picture, which can add to that.
    blank = picture._new(Image.new(picture.mode, (1, 1), fillcolor).im)
    pixel = np.array(blank.im.getpixel((0, 0)), np.uint8, ndmin=1)
    return around(warp_as_pillow([_pixels(picture)], data, filter, pixel, size[::-1])[0], blank)


@_shortcut(_FEWEST_FOR_HUE_OR_BLUR, (0.31,), (-0.09,))
def _turning(picture: Any, /, hue_factor: Any = None, *others: Any, **named: Any) -> Image.Image | None:
    if others or named or picture.mode != "RGB" or not _are([hue_factor], 1, -0.5, 0.5):
        return None
    return around(_adjusted(_pixels(picture), "pillow_hue", int(hue_factor * 255) / 255))


def _adjusted(array: Array, name: str, amount: float) -> Array:
    return adjust([array], [name], np.array([amount]))[0]


@lazy_method
def point(picture: Any, /, lut: Any = None, *others: Any, **named: Any) -> Any:
    """`ImageOps` solarizes, posterizes and inverts through this, with one table for all channels."""
    if others or named or type(lut) is not list or set(map(type, lut)) != {int}:
        return NotImplemented
    if not _is_unpatched(Image.Image.point) or pending_of(picture) is None:
        return NotImplemented
    try:
        table = bytes(lut)
    except ValueError:
        return NotImplemented
    if len(table) < 256 or table != table[:256] * len(picture.mode):
        return NotImplemented
    array = _pixels(picture)
    return around(np.frombuffer(array.tobytes().translate(table[:256]), np.uint8).reshape(array.shape), picture)


def _starting(start: Any, enhancer: Any, /, *args: Any, **kwargs: Any) -> None:
    """An enhancer first makes the picture that it blends with. The kernels need none, so for a lazy one that waits."""
    picture: Any = args[0] if THREAD.scope and len(args) == 1 and not kwargs else None
    pending = pending_of(picture) if isinstance(picture, Lazy) else None
    if pending is None or not (_is_unpatched(start) and _can_wait(type(enhancer), picture)):
        return start(enhancer, *args, **kwargs)
    # A lazy picture cannot change without turning real, and the copy keeps its pixels if it does.
    enhancer.image, enhancer._waiting = picture, (pending, derived(pending.done(), picture))
    return None


def _can_wait(kind: type, picture: Any) -> bool:
    # Converting changes the transparent colour, and `Color` blends a grey picture with that very object.
    if "transparency" in picture.info or (kind is ImageEnhance.Color and picture.mode == "L"):
        return False
    return (
        kind in _ENHANCERS
        and _suits(picture, _FEWEST_VALUES)
        and _agree(_enhanced, _by_pillow, _ENHANCINGS, native.chosen())
    )


def _finishing(enhancer: Any, name: str) -> Any:
    """Start after all, when something is missed."""
    state = vars(enhancer)
    if "_waiting" in state:
        (_, copy), kept = state.pop("_waiting"), state.copy()
        enhancer.__init__(image=copy)
        state.update(kept)
    return object.__getattribute__(enhancer, name)


def _enhancing(enhance: Any, enhancer: Any, /, *args: Any, **kwargs: Any) -> Any:
    state = vars(enhancer)
    if state.keys() == {"image", "_waiting"} and _are(args, 1, -1e9, 1e9) and not kwargs:
        pending, copy = state["_waiting"]
        if isinstance(enhancer.image, Lazy) and pending_of(enhancer.image) is pending and _is_unpatched(enhance):
            return _enhanced(copy, type(enhancer), *args)
    return enhance(enhancer, *args, **kwargs)


def _enhanced(picture: Image.Image, kind: type, factor: float) -> Image.Image:
    name = _ENHANCERS[kind]
    return around(_adjusted(_pixels(picture), name, factor), picture if name in ("saturation", "sharpness") else None)


def _by_pillow(picture: Image.Image, kind: Any, factor: float) -> Image.Image:
    return kind(image=picture).enhance(factor)
