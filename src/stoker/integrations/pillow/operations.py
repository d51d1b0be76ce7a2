"""Pillow's slow loops on stoker's kernels: hue, enhancing, Gaussian blur, affine warps and tables of levels.

Their results are lazy pictures, so a chain of them stays in arrays. Each is used only after it has matched the
installed Pillow once, since another version or compiler may round otherwise. A shortcut returns None for whatever it
does not understand, and then Pillow runs, and raises its own errors.
"""

import inspect
import sys
from functools import cache, partial
from typing import Any

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter

from stoker.core.values import Array
from stoker.integrations.libraries import is_theirs
from stoker.integrations.patching import wrap
from stoker.integrations.pillow.hooks import Shortcut, hook_if_lazy, hook_in_scope
from stoker.integrations.pillow.picture import around, derived, is_lazy, pending_of
from stoker.integrations.pillow.scope import THREAD
from stoker.integrations.pillow.sources import array_of
from stoker.kernels import native
from stoker.kernels.blur import WIDEST_SIGMA, blur_as_pillow
from stoker.kernels.colour import adjust
from stoker.kernels.warp import warp_as_pillow

# Below so many values, the calls around a kernel cost more than it saves. Hue and blur save the most.
_FEWEST_VALUES, _FEWEST_FOR_HUE_OR_BLUR = 64 * 64 * 3, 32 * 32 * 3
# The kernels count in 32 bits, and narrow rows leave their vectors empty.
_SIDES = 16, 1 << 15
# Pillow finds the nearest pixels in less time than it takes to copy its own out and in.
_WARP_FILTERS = {2: "bilinear", 3: "bicubic"}
TORCHVISION = "torchvision.transforms._functional_pil"
_ENHANCERS: dict[type, str] = {
    ImageEnhance.Brightness: "brightness",
    ImageEnhance.Color: "saturation",
    ImageEnhance.Contrast: "contrast",
    ImageEnhance.Sharpness: "sharpness",
}
_ENHANCINGS = tuple((kind, factor) for kind in _ENHANCERS for factor in (0.3, 1.1))
_BLURS = tuple((ImageFilter.GaussianBlur(sigma),) for sigma in (0.6, 1.7, 5.3))
# With tenths, many sums lie within a rounding error of a whole level.
_TURNED, _SCALED = (0.6, 0.2, -1.1, -0.2, 1, 0.6), (0.6, 0, -1.1, 0, 1.2, 0.4)
_WARPS = tuple(((64, 48), 0, _TURNED, resample, 1, 9) for resample in _WARP_FILTERS)
_TURNS = (0.31,), (-0.09,)


def install() -> None:
    for function, shortcut, trials, fewest in _shortcuts():
        hook_in_scope(function, partial(_tried, function, shortcut, trials, fewest))
    hook_if_lazy(Image.Image.point, _point)
    for kind in _ENHANCERS:
        kind.__getattr__ = _finishing  # type: ignore[attr-defined]
        wrap(ImageEnhance.__name__, f"{kind.__name__}.__init__", _starting)
        wrap(ImageEnhance.__name__, f"{kind.__name__}.enhance", _enhancing)


def augments_alike() -> bool:
    """Whether the colour, blur and warp kernels that are meant to give Pillow's pixels give the installed one's."""
    if native.augment_kernels() is None:
        return _rounds_each_step()
    trials = [(function, shortcut, each) for function, shortcut, each, _ in _shortcuts() if function]
    alike = all(is_theirs(trial[0]) and _agree(*trial, native.chosen()) for trial in trials)
    return alike and _enhances_alike() and _finds_nearest_alike()


@cache
def _finds_nearest_alike() -> bool:
    picture = _noise()[0]
    return all(
        warp_as_pillow([array_of(picture)], np.array(data), "nearest", np.zeros(3, np.uint8))[0].tobytes()
        == picture.transform(picture.size, Image.Transform.AFFINE, data).tobytes()
        for data in (_TURNED, _SCALED)
    )


def _shortcuts() -> list[tuple[Any, Shortcut, tuple[Any, ...], int]]:
    """For each function: its shortcut, the arguments to compare the two with, and the fewest values that repay it."""
    return [
        (Image.Image.filter, _filter, _BLURS, _FEWEST_FOR_HUE_OR_BLUR),
        (Image.Image.transform, _transform, _WARPS, _FEWEST_VALUES),
        # Pillow has no turn of the hue. torchvision's is five calls, with a copy of the picture in each.
        (getattr(sys.modules.get(TORCHVISION), "adjust_hue", None), _adjust_hue, _TURNS, _FEWEST_FOR_HUE_OR_BLUR),
    ]


def _tried(function: Any, shortcut: Shortcut, trials: Any, fewest: int, /, *args: Any, **kwargs: Any) -> Any:
    return _suits(args[0], fewest) and _agree(function, shortcut, trials, native.chosen()) and shortcut(*args, **kwargs)


@cache
def _agree(function: Any, shortcut: Shortcut, trials: tuple[tuple[Any, ...], ...], kernels: str) -> bool:
    if native.augment_kernels() is None or not _rounds_each_step():
        return False
    for picture in _noise():
        for args in trials:
            try:
                made, expected = shortcut(picture, *args), inspect.unwrap(function)(picture, *args)
            except Exception:
                # A trial that another version refuses must not fail the program's own call.
                return False
            if made is not None and (made.tobytes(), made.info) != (expected.tobytes(), expected.info):
                return False
    return True


def _enhances_alike() -> bool:
    return _agree(_by_pillow, _enhanced, _ENHANCINGS, native.chosen())


def _noise() -> list[Image.Image]:
    picture = Image.frombytes("RGB", (64, 48), np.random.PCG64(0).random_raw(64 * 48).tobytes())
    picture.info["dpi"] = (72, 72)
    return [picture, picture.getchannel(0)]


def _rounds_each_step() -> bool:
    """Whether Pillow was built without fused multiply-adds, which change too few pixels for a trial to notice."""
    # As a float, 1.1 is a little more. That shows here only if its product with 100 is not rounded.
    return Image.blend(Image.new("L", (64, 1), 111), Image.new("L", (64, 1), 11), 1.1).getpixel((0, 0)) == 1


def _suits(picture: Any, fewest: int) -> bool:
    if not isinstance(picture, Image.Image):
        return False
    # Until it is loaded, a file may be wrong about its mode and size.
    if not (vars(picture).get("_lazy") or (not getattr(picture, "tile", None) and picture._im is not None)):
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


def _filter(picture: Any, /, filter: Any = None, *others: Any, **named: Any) -> Image.Image | None:
    if others or named or type(filter) is not ImageFilter.GaussianBlur or type(filter.radius) not in (int, float):
        return None
    sigma: Any = filter.radius
    return around(blur_as_pillow(_pixels(picture), sigma), picture) if 0 < sigma <= WIDEST_SIGMA else None


def _transform(
    picture: Any,
    /,
    size: Any = None,
    method: Any = None,
    data: Any = None,
    resample: Any = 0,
    fill: Any = 1,
    fillcolor: Any = None,
    *others: Any,
    **named: Any,
) -> Image.Image | None:
    filter = _WARP_FILTERS.get(resample) if isinstance(resample, int) else None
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


def _adjust_hue(picture: Any, /, hue_factor: Any = None, *others: Any, **named: Any) -> Image.Image | None:
    if others or named or picture.mode != "RGB" or not _are([hue_factor], 1, -0.5, 0.5):
        return None
    return around(_adjusted(_pixels(picture), "pillow_hue", int(hue_factor * 255) / 255))


def _adjusted(array: Array, name: str, amount: float) -> Array:
    return adjust([array], [name], np.array([amount]))[0]


def _point(picture: Any, /, lut: Any = None, *others: Any, **named: Any) -> Any:
    """`ImageOps` solarizes, posterizes and inverts through this, with one table for all channels."""
    if others or named or type(lut) is not list or set(map(type, lut)) != {int}:
        return None
    if not is_lazy(picture):
        return None
    try:
        table = bytes(lut)
    except ValueError:
        return None
    if len(table) < 256 or table != table[:256] * len(picture.mode):
        return None
    array = _pixels(picture)
    return around(np.frombuffer(array.tobytes().translate(table[:256]), np.uint8).reshape(array.shape), picture)


def _starting(start: Any, enhancer: Any, /, *args: Any, **kwargs: Any) -> None:
    """An enhancer first makes the picture that it blends with. The kernels need none, so for a lazy one that waits."""
    picture: Any = args[0] if THREAD.scope and len(args) == 1 and not kwargs else None
    pending = pending_of(picture) if isinstance(picture, Image.Image) else None
    if pending is None or not (is_theirs(start) and _can_wait(type(enhancer), picture)):
        return start(enhancer, *args, **kwargs)
    # A lazy picture cannot change without turning real, and the copy keeps its pixels if it does.
    enhancer.image, enhancer._unenhanced = picture, (pending, derived(pending.done(), picture))
    return None


def _can_wait(kind: type, picture: Any) -> bool:
    # Converting changes the transparent colour, and `Color` blends a grey picture with that very object.
    if "transparency" in picture.info or (kind is ImageEnhance.Color and picture.mode == "L"):
        return False
    return kind in _ENHANCERS and _suits(picture, _FEWEST_VALUES) and _enhances_alike()


def _finishing(enhancer: Any, name: str) -> Any:
    """Start after all, when something is missed."""
    state = vars(enhancer)
    if "_unenhanced" in state:
        (_, copy), kept = state.pop("_unenhanced"), state.copy()
        enhancer.__init__(image=copy)
        state.update(kept)
    return object.__getattribute__(enhancer, name)


def _enhancing(enhance: Any, enhancer: Any, /, *args: Any, **kwargs: Any) -> Any:
    state = vars(enhancer)
    if state.keys() == {"image", "_unenhanced"} and _are(args, 1, -1e9, 1e9) and not kwargs:
        pending, copy = state["_unenhanced"]
        if is_lazy(enhancer.image) and pending_of(enhancer.image) is pending and is_theirs(enhance):
            return _enhanced(copy, type(enhancer), *args)
    return enhance(enhancer, *args, **kwargs)


def _enhanced(picture: Image.Image, kind: type, factor: float) -> Image.Image:
    name = _ENHANCERS[kind]
    return around(_adjusted(_pixels(picture), name, factor), picture if name in ("saturation", "sharpness") else None)


def _by_pillow(picture: Image.Image, kind: Any, factor: float) -> Image.Image:
    return kind(image=picture).enhance(factor)
