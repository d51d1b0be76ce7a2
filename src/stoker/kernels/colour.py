"""Changes of colour, and their plain twins, which also serve the pixels that native code does not take.

On uint8 the sums are Pillow's, in the order that `native/augment/colour.h` does them.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain, repeat
from typing import Any

import numpy as np

from stoker.core import work
from stoker.core.errors import DataError
from stoker.core.values import Array
from stoker.kernels import native
from stoker.kernels.levels import DEEP, bytes_of, float_for, rounded

# Bicubic resizing overshoots 0..1, but not by this much.
_OVERSHOOT = 0.5
_DEEP_ADJUSTMENTS = ("brightness", "contrast", "saturation", "hue", "grey")


def adjust(pictures: list[Array], names: Sequence[str], amounts: Array) -> list[Array]:
    """Give each picture its own adjustment from `ADJUSTMENTS`; any other name leaves it as it is.

    The pictures agree in type and channels, and have passed `check_colours`.
    """
    return adjust_in_turns(pictures, [names], amounts[None])


def adjust_in_turns(pictures: list[Array], turns: Sequence[Sequence[str]], amounts: Array) -> list[Array]:
    """`adjust` for each row of names and of amounts. "grey" can only come in a turn that is the only one."""
    dtype, channels = pictures[0].dtype, pictures[0].shape[2]
    numbers = _NUMBERS_FOR_GREY if channels == 1 else _NUMBERS
    kinds = np.fromiter(map(numbers.get, chain(*turns), repeat(-1)), np.int32).reshape(-1, len(pictures)).T
    kernels, results, amounts = native.augment_kernels(), list(pictures), amounts.astype(np.float32).T
    if kernels is None or dtype != np.uint8:
        for slot, turn in np.argwhere(kinds >= 0).tolist():
            work.checkpoint()
            name = turns[turn][slot]
            is_native = kernels is not None and dtype in DEEP and name in _DEEP_ADJUSTMENTS
            change = partial(_deep, kernels, name) if is_native else _TWINS[name]
            results[slot] = change(results[slot], amounts[slot, turn])
        return results
    slots = np.flatnonzero((kinds >= 0).any(axis=1))
    sources, outs = [], []
    for slot in slots.tolist():
        picture = pictures[slot]
        results[slot] = out = np.empty((*picture.shape[:2], 1) if turns[0][slot] == "grey" else picture.shape, dtype)
        sources.append(picture if picture.flags.c_contiguous else bytes_of(picture))
        outs.append(out)
    kernels.adjust(sources, outs, kinds[slots].ravel().tolist(), amounts[slots].ravel().tolist())
    return results


def _deep(kernels: Any, name: str, picture: Array, amount: Any) -> Array:
    base = 0.0
    if name == "contrast":
        base = _mean_level(picture if picture.shape[2] == 1 else _deep(kernels, "grey", picture, 0)).item()
    out = np.empty((*picture.shape[:2], 1 if name == "grey" else picture.shape[2]), picture.dtype)
    is_float = picture.dtype.kind == "f"
    kernels.adjust_deep(bytes_of(picture), bytes_of(out), is_float, ADJUSTMENTS.index(name), float(amount), base)
    return out


def check_colours(pictures: list[Array], bounded: bool = True) -> None:
    """Refuse pixels that are not grey or RGB and, if `bounded`, those that clipping to black and white would ruin."""
    dtype, channels = pictures[0].dtype, pictures[0].shape[2]
    if channels not in (1, 3):
        raise DataError(f'colours need one channel or three; the image has {channels}. Read it with mode="RGB".')
    if not bounded or dtype.name in ("uint8", "uint16"):
        return
    if dtype.kind != "f":
        raise DataError(
            f"colours need uint8, uint16, or floats from 0 to 1; got {dtype}. Scale them with T.Normalize(scale=...)."
        )
    for picture in pictures:
        low, high = picture.min(), picture.max()
        if not -_OVERSHOOT <= low <= high <= 1 + _OVERSHOOT:
            raise DataError(
                f"float pixels must lie from 0 to 1 to have their colours changed; these run from {low:.3g} to "
                f"{high:.3g}. Put this step before T.Normalize(mean, std), or scale them with T.Normalize(scale=...)."
            )


def _white(dtype: np.dtype[Any]) -> int:
    return 1 if dtype.kind == "f" else int(np.iinfo(dtype).max)


def _floats(picture: Array) -> Array:
    return picture.astype(float_for(picture.dtype))


def _blend(base: Any, picture: Array, factor: Any) -> Array:
    return np.clip(base + (_floats(picture) - base) * factor, 0, _white(picture.dtype)).astype(picture.dtype)


def _grey(picture: Array, amount: Any = None) -> Array:
    if picture.shape[2] == 1:
        return picture
    r, g, b = np.split(picture.astype(np.float64), 3, axis=2)
    return rounded((r * 19595 + g * 38470 + b * 7471) / 65536, picture.dtype)


def _contrast(picture: Array, factor: Any) -> Array:
    return _blend(_mean_level(_grey(picture)), picture, factor)


def _mean_level(grey: Array) -> Array:
    return _floats(rounded(grey.mean(dtype=np.float64, keepdims=True), grey.dtype))


def _hue(picture: Array, turn: Any) -> Array:
    r, g, b = np.split(_floats(picture), 3, axis=2)
    high = np.maximum(np.maximum(r, g), b)
    extent = high - np.minimum(np.minimum(r, g), b)
    lean = np.where(high == r, g - b, np.where(high == g, b - r, r - g))
    sector = np.where(high == r, 0, np.where(high == g, 2, 4)).astype(high.dtype)
    away = np.abs(lean / np.where(extent, extent, 1) + sector + 6 * turn - np.array([0, 2, 4], high.dtype))
    return rounded(high - extent * np.clip(np.minimum(away, np.abs(6 - away)) - 1, 0, 1), picture.dtype)


def _pillow_hue(picture: Array, turn: Any) -> Array:
    """On uint8, torchvision goes through Pillow's HSV, whose hue is a byte."""
    if picture.dtype != np.uint8:
        return _hue(picture, turn)
    from PIL import Image

    hsv = np.array(Image.fromarray(picture).convert("HSV"))
    hsv[..., 0] += int(np.rint(turn * 255)) % 256
    return np.array(Image.frombytes("HSV", hsv.shape[1::-1], hsv.tobytes()).convert("RGB"))


def _sharpness(picture: Array, factor: Any) -> Array:
    values = _floats(picture)
    columns = values[:-2] + values[1:-1] + values[2:]
    smooth = (columns[:, :-2] + columns[:, 1:-1] + columns[:, 2:] + 4 * values[1:-1, 1:-1]) / 13
    values[1:-1, 1:-1] = rounded(smooth, picture.dtype)
    return _blend(values, picture, factor)


def _posterize(picture: Array, bits: Any) -> Array:
    count = 1 << int(bits)
    if picture.dtype.kind == "f":
        return np.clip(np.floor(picture * count), 0, count - 1) / count
    step = (_white(picture.dtype) + 1) // count
    return picture & (np.iinfo(picture.dtype).max & -step)


def _solarize(picture: Array, share: Any) -> Array:
    white = _white(picture.dtype)
    return np.where(picture >= share * white, white - picture, picture)


def _solarize_add(picture: Array, share: Any) -> Array:
    white, values = _white(picture.dtype), _floats(picture)
    added = share if picture.dtype.kind == "f" else np.rint(share * white)
    return np.where(values * 255 < 128 * white, np.clip(values + added, 0, white), values).astype(picture.dtype)


def _autocontrast(picture: Array, amount: Any) -> Array:
    values = picture.astype(np.float64)
    low = values.min(axis=(0, 1))
    extent = values.max(axis=(0, 1)) - low
    stretched = (values - low) * _white(picture.dtype) / np.where(extent, extent, 1)
    return np.where(extent, stretched, values).astype(picture.dtype)


def _pillow_autocontrast(picture: Array, amount: Any) -> Array:
    """On uint8, Pillow multiplies by a rounded scale, which leaves some levels one lower."""
    if picture.dtype != np.uint8:
        return _autocontrast(picture, amount)
    low, high = picture.min(axis=(0, 1)), picture.max(axis=(0, 1))
    scale = 255 / np.maximum(high - low, 1)
    return np.where(high > low, picture * scale - low * scale, picture).astype(np.uint8)


def _equalize(picture: Array, amount: Any) -> Array:
    white = _white(picture.dtype)
    planes = []
    for plane in np.moveaxis(np.clip(_floats(picture) * (255.999 / white), 0, 255).astype(np.uint8), 2, 0):
        counts = np.bincount(plane.ravel())
        step = (plane.size - counts[-1]) // 255
        planes.append(np.minimum((counts.cumsum() - counts + step // 2) // step, 255)[plane] if step else plane)
    return rounded(np.stack(planes, 2) * (white / 255), picture.dtype)


_TWINS: dict[str, Callable[[Array, Any], Array]] = {
    "brightness": lambda picture, factor: _blend(0, picture, factor),
    "contrast": _contrast,
    "saturation": lambda picture, factor: _blend(_floats(_grey(picture)), picture, factor),
    "hue": _hue,
    "sharpness": _sharpness,
    "posterize": _posterize,
    "solarize": _solarize,
    "autocontrast": _autocontrast,
    "equalize": _equalize,
    "grey": _grey,
    "solarize_add": _solarize_add,
    "pillow_autocontrast": _pillow_autocontrast,
    "pillow_hue": _pillow_hue,
}
#: Amounts are factors, except the hues' turns, the bits that posterize keeps and the solarizers' shares of white.
ADJUSTMENTS = tuple(_TWINS)
_NUMBERS = {name: number for number, name in enumerate(ADJUSTMENTS)}
_NUMBERS_FOR_GREY = {name: _NUMBERS[name] for name in _NUMBERS.keys() - {"saturation", "hue", "grey", "pillow_hue"}}
