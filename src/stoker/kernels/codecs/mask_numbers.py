"""The class numbers that a mask file stands for."""

from typing import Any

import numpy as np

from stoker.core.conversion import converted
from stoker.core.errors import Refusal, some
from stoker.core.values import Array
from stoker.kernels.codecs.blurred_masks import is_blurred, nearest_colours, runs, spread
from stoker.kernels.codecs.options import Colour
from stoker.kernels.codecs.page import Page

Key = tuple[tuple[Colour, int], ...]

#: In 8-bit levels: how far JPEG moves a flat colour at most, and how close colours may be for it to keep them apart.
_TOLERANCE, _LEAST_GAP = 24, 16
#: JPEG leaves no part of a small object flat. So colours are sought in ever rougher areas, given by their reach and
#: their greatest ripple, and the rougher the area, the further a new colour must be from those already found.
_LOSSY_AREAS = [(2, 4, _LEAST_GAP - 1), (2, 12, 36), (2, 24, 48), (2, 36, 60), (1, 16, 60)]
_BRIGHTNESS = np.array([0.3, 0.59, 0.11], np.float32)


def mask_numbers(page: Page, key: Key | None) -> Array:
    """The mask as it is stored, shaped (height, width): its own numbers, or those that `mask_colors` gives."""
    pixels = page.load()
    values = pixels[..., : page.colour_channels]
    if values.shape[2] not in (1, 3):
        raise Refusal(f"the mask has {values.shape[2]} bands, where one number a pixel belongs. Save it as one band.")
    if page.lossy and key is None:
        if page.palette is None and 0 < np.ptp(values, axis=(0, 1)).max() < _LEAST_GAP:
            raise Refusal(
                f"the mask is saved as {page.lossy}, which does not keep values that are this close. Use a PNG."
            )
        raise Refusal(
            f"the mask is saved as {page.lossy}, which changes its values. Give the reader the values that were "
            f"drawn, as in {_drawn(page, values)}, or save it as a PNG."
        )
    hidden = _hidden(pixels[..., page.colour_channels]) if page.alpha else None
    clear = next((number for colour, number in key or () if colour[3:] == (0,)), None)
    if hidden is not None and clear is None:
        _check_transparency(values, hidden)
    if key is not None:
        return _numbered(page, values, key, None if clear is None else hidden, clear)
    if values.shape[2] > 1 and (values != values[..., :1]).any():
        raise Refusal(
            f"the mask has colours where class numbers belong. Give the reader each one's class, as in "
            f"{_example(values)}, or check that images and masks are not swapped.{_one_channel(values)}"
        )
    if _has_blurred_edges(page, values):
        raise Refusal(
            "the mask's edges are blurred, so they hold values that are no class. Give the reader the values that "
            f"were drawn, as in {_drawn(page, values)}, or keep a soft matte with "
            f"mask_colors={{level: level for level in range({page.top + 1})}}."
        )
    return values[..., 0]


def _one_channel(values: Array) -> str:
    """Advice for masks that keep their numbers in one channel, as driving simulators write them."""
    used = [bool(values[..., channel].any()) for channel in range(3)]
    if sum(used) != 1:
        return ""
    colour = ", ".join("n" if is_used else "0" for is_used in used)
    return f" If that one channel holds the numbers, pass mask_colors={{({colour}): n for n in range(256)}}."


def _has_blurred_edges(page: Page, values: Array) -> bool:
    if page.palette is not None:
        return is_blurred(_grey(page.palette[None, :, :3])[0].take(values[..., 0], mode="clip"), 3)
    # 16 bits that stop short of white hold measurements, such as depth, or the numbers of many objects.
    is_drawn = page.top == 255 if page.dtype == np.uint8 else page.dtype == np.uint16 and values.max() == 65535
    return bool(is_drawn) and is_blurred(_grey(values), 3)


def _drawn(page: Page, values: Array) -> str:
    """The argument for the colours of a blurred mask's flat areas."""
    if page.palette is not None:
        values = page.palette[:, :3].take(values[..., 0], axis=0, mode="clip")
    near, values = page.top // 20, values.astype(np.int64)
    ripples = {r: (spread(values, r, np.maximum) - spread(values, r, np.minimum)).max(axis=2) for r in (1, 2)}
    values = np.where(values <= near, 0, np.where(values >= page.top - near, page.top, values))
    kept: list[Any] = []
    for reach, most, apart in _LOSSY_AREAS if page.lossy and page.top == 255 else [(2, near // 3, near)]:
        for colour in _commonest(values[ripples[reach] <= most])[:256]:
            if all(np.abs(np.subtract(colour, other)).max() > apart for other in kept):
                kept.append(colour)
    if all(np.ptp(colour) <= near for colour in kept):
        kept = [int(np.median(colour)) for colour in kept]
    if len(kept) == 1 and np.ptp(kept[0]) > near:
        kept.append((0, 0, 0))
    elif len(kept) < 2:
        kept = [0, max(kept, default=0) or page.top]
    return _argument(sorted(kept))


def _hidden(alpha: Array) -> Array | None:
    return None if alpha.min() == alpha.max() else alpha < alpha.max() / 2


def _check_transparency(values: Array, hidden: Array) -> None:
    """Transparent pixels count by their values, unless those also stand for something that is seen."""
    codes = _codes(values)
    shared = np.intersect1d(runs(codes[hidden])[0], runs(codes[~hidden])[0]) if hidden.any() else codes[:0]
    if shared.any() or codes.min() == codes.max():
        raise Refusal(
            "the mask is drawn in its transparency. Give the reader a class for that and for each colour, as in "
            f"{_example(values[~hidden], '(0, 0, 0, 0)')}."
        )


def _numbered(page: Page, values: Array, key: Key, hidden: Array | None, clear: int | None) -> Array:
    shown = {colour[:3] * (3 // len(colour[:3])): number for colour, number in key if colour[3:] != (0,)}
    numbers = np.array([*shown.values(), clear or 0])
    dtype = "uint8" if numbers.min() >= 0 and numbers.max() <= 255 else "int32"
    numbers, colours = converted(numbers, dtype, "mask_colors"), np.array(list(shown), np.int64).reshape(-1, 3)
    stored, values = values, _as_keyed(page, values, colours, all(len(colour) == 1 for colour, _ in key))
    found = _exact(values, colours)
    if hidden is not None:
        found[hidden] = len(colours)
    if (unknown := found < 0).any():
        # In a lossy file a pixel may have a class's very colour by chance.
        unsure = found < len(colours) if page.lossy else unknown
        nearest, strange = _nearest(page, values, colours, unknown)
        if strange.any():
            # Grey keys are matched with a lossy file's brightness, but a colour needs a key of its own.
            held = (stored if page.lossy and np.ptp(stored[strange], axis=1).max() > _TOLERANCE else values)[strange]
            raise Refusal(f"the mask holds {some(_commonest(held))}, which mask_colors lacks. Give each a class.")
        found = np.where(unsure, nearest, found)
    return numbers[found]


def _as_keyed(page: Page, values: Array, colours: Array, keys_are_numbers: bool) -> Array:
    """A palette, or grey of few bits, gives the colours that it shows, unless only its stored numbers are keys."""
    palette = page.palette
    if palette is None and page.top in (1, 3, 15) and page.dtype == np.uint8:
        palette = np.linspace([0] * 3, 255, page.top + 1).astype(np.uint8)
    if palette is None:
        return _grey(values)[..., None] if page.lossy and keys_are_numbers and page.top == 255 else values
    shown = palette[:, :3].take(values[..., 0], axis=0, mode="clip")
    by_index = keys_are_numbers and (_exact(shown, colours) < 0).any() and (_exact(values, colours) >= 0).all()
    return values if by_index else shown


def _exact(values: Array, colours: Array) -> Array:
    """Each pixel's place among the colours, or -1."""
    if values.shape[2] == 1:
        places = {red: place for place, (red, green, blue) in enumerate(colours.tolist()) if red == green == blue}
    else:
        places = {code: place for place, code in enumerate(_codes(colours).tolist())}
    codes, lengths = runs(_codes(values))
    distinct, which = np.unique(codes, return_inverse=True)
    found = np.array([places.get(code, -1) for code in distinct.tolist()], np.int32)
    return found[which].repeat(lengths).reshape(values.shape[:2])


def _nearest(page: Page, values: Array, colours: Array, unknown: Array) -> tuple[Array, Array]:
    """Each pixel's nearest colour, and which of the unknown pixels are no mixture of colours."""
    if len(colours) > 1 and values.dtype.kind == "u" and (page.lossy or is_blurred(_grey(values), 2)):
        level = 257 if values.dtype == np.uint16 else 1
        gaps = np.abs(colours[:, None] - colours).max(axis=2)
        gap = gaps[gaps > 0].min()
        if page.lossy and gap < _LEAST_GAP * level:
            raise Refusal(f"the mask is saved as {page.lossy}, which does not keep values {gap} apart. Use a PNG.")
        found, strange = nearest_colours(values, colours, min(gap / 3, _TOLERANCE * level))
        return found, unknown & strange
    return np.zeros(unknown.shape, np.intp), unknown


def _codes(values: Array) -> Array:
    """One number for each pixel, which differs where its colour does."""
    if values.shape[-1] == 1:
        return values[..., 0]
    red, green, blue = np.moveaxis(values, -1, 0)
    return red.astype(np.int64) << 32 | green.astype(np.int64) << 16 | blue.astype(np.int64)


def _grey(values: Array) -> Array:
    levels = (values >> 8 if values.dtype.itemsize > 1 else values).astype(np.uint8, copy=False)
    return levels[..., 0] if values.shape[2] == 1 else (levels @ _BRIGHTNESS + 0.5).astype(np.uint8)


def _commonest(values: Array) -> list[Any]:
    pixels = values.reshape(-1, values.shape[-1])
    _, firsts, counts = np.unique(_codes(pixels), return_index=True, return_counts=True)
    return [tuple(colour) if len(colour) > 1 else colour[0] for colour in pixels[firsts[np.argsort(-counts)]].tolist()]


def _example(values: Array, *first: str) -> str:
    """The argument for a mask's own colours, darkest first."""
    return _argument([*first, *sorted(_commonest(values)[:8])])


def _argument(colours: list[Any]) -> str:
    return "mask_colors={" + ", ".join(f"{colour}: {number}" for number, colour in enumerate(colours)) + "}"
