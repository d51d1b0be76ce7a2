"""Pixels as stoker 0.1 decoded them, for the bundles that it exported. JPEG has not changed."""

from typing import TYPE_CHECKING

import numpy as np

from stoker.core.errors import warn
from stoker.core.values import Array
from stoker.kernels.codecs.options import Mode
from stoker.kernels.codecs.page import turned
from stoker.kernels.codecs.pillow_pages import orientation_of

if TYPE_CHECKING:
    from PIL.Image import Image as Picture

_BITS_PER_SAMPLE = 258
_SAMPLE_FORMAT = 339


def version_1_pixels(picture: "Picture", mode: Mode) -> Array:
    picture.load()
    # Loading a TIFF turns it upright and clears the tag, so the tag is read afterwards.
    return turned(np.atleast_3d(_pixels(picture, mode)), orientation_of(picture))


def _pixels(picture: "Picture", mode: Mode) -> Array:
    if picture.mode in ("I", "F") or picture.mode.startswith("I;16"):
        return _deep_pixels(picture, mode)
    if mode == "index":
        return np.asarray(picture).astype(np.uint8, copy=False)
    if picture.mode in ("P", "PA") or (picture.mode, mode) == ("LAB", "L"):
        picture = picture.convert("RGBA" if picture.has_transparency_data else "RGB")
    mode = mode or ("L" if picture.mode == "1" else picture.mode)
    return np.asarray(picture if picture.mode == mode else picture.convert(mode))


def _deep_pixels(picture: "Picture", mode: Mode) -> Array:
    pixels = np.asarray(picture)
    tags = getattr(picture, "tag_v2", {})
    bits, signed = tags.get(_BITS_PER_SAMPLE, (16,))[0], tags.get(_SAMPLE_FORMAT, (1,))[0] == 2
    if picture.mode != "F":
        pixels = pixels.astype(f"{'i' if signed else 'u'}{2 if bits <= 16 else 4}")
    if mode not in ("RGB", "L"):
        return pixels
    if picture.mode == "F":
        # A value that is missing or infinite says nothing of the others' range.
        levels = pixels if (np.isfinite(pixels) & ((pixels < 0) | (pixels > 1))).any() else pixels * 255
    else:
        levels = pixels * (255 / (2 ** (bits - signed) - 1)) if bits <= 16 else pixels
    grey = np.rint(np.clip(np.nan_to_num(levels), 0, 255)).astype(np.uint8)
    if not 0 <= levels.min() <= levels.max() < 255.5:
        warn(f'a {pixels.dtype} picture has values that mode="{mode}" clips. Use mode=None to keep them.')
    return np.repeat(grey[..., None], 3, axis=2) if mode == "RGB" else grey
