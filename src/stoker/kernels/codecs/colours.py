"""A page's stored values in the mode that was asked for."""

from dataclasses import replace
from typing import Any

import numpy as np

from stoker.core.errors import Refusal
from stoker.core.values import Array
from stoker.kernels import native
from stoker.kernels.codecs.options import WHITE, Colour, Mode, PixelOptions
from stoker.kernels.codecs.page import Page, turned
from stoker.kernels.colour import adjust
from stoker.kernels.geometry import Geometry
from stoker.kernels.pictures import Finish


def pixels_in(page: Page, mode: Mode, options: PixelOptions) -> Array:
    """The picture, shaped (height, width, channels)."""
    check_bands(page, mode, options)
    page, pixels = _with_colours(page, page.load())
    if options.bands:
        pixels = pixels[..., list(options.bands)]
        colours = "L" if len(options.bands) == 1 else "RGB"
        page = replace(page, channels=len(options.bands), colours=colours, alpha=None, transparent=None)
    if mode is not None:
        pixels = _shown(page, pixels, mode, options.background)
    elif page.dtype == np.uint8:
        pixels = _levels(page, pixels, "L")
    return pixels if options.exif is False else turned(pixels, page.orientation)


def check_bands(page: Page, mode: Mode, options: PixelOptions) -> None:
    """What the header tells of whether `pixels_in` will refuse."""
    count = page.channels if page.palette is None else page.palette.shape[1]
    if options.bands and max(options.bands) >= count:
        raise Refusal(f"bands={list(options.bands)} counts from 0, and this picture's last band is {count - 1}.")
    if mode and not options.bands and page.colours == "bands":
        raise Refusal(
            f'it has {count} bands, and does not say which are the colours for mode="{mode}". Pass mode=None for all '
            f"of them, or choose with bands={[0, 1, 2] if count > 2 else [0]}."
        )


def _with_colours(page: Page, pixels: Array) -> tuple[Page, Array]:
    """A palette's indices as its colours."""
    if page.palette is None:
        return page, pixels
    colours = page.palette.take(pixels[..., 0], axis=0, mode="clip")
    if page.alpha:
        colours = np.dstack([colours[..., :3], pixels[..., 1]])
    alpha = "straight" if colours.shape[2] == 4 else None
    return replace(page, colours="RGB", dtype=colours.dtype, top=255, alpha=alpha, palette=None), colours


def _shown(page: Page, pixels: Array, mode: str, background: Colour | None) -> Array:
    count = page.colour_channels
    if (page.colours, pixels.shape[2], page.transparent) == (mode, count, None):
        return _levels(page, pixels, mode)
    levels = _levels(page, pixels[..., :count], mode)
    alpha = None
    if page.alpha and (background or page.alpha == "premultiplied"):
        stored = pixels[..., count : count + 1]
        alpha = _levels(replace(page, white_is_zero=False), stored, mode)
        # An alpha that would show nothing is on a smaller scale: 0 and 1, or GDAL's 0 to 255 in 16 bits.
        if page.alpha == "straight" and alpha.max() <= 1 and stored.any():
            alpha = np.rint(stored / stored.max() * 255).astype(np.uint8)
    elif page.transparent is not None:
        alpha = (pixels != page.transparent).any(axis=2, keepdims=True) * np.uint8(255)
    if alpha is None or alpha.min() == 255:
        return _converted(levels, page.colours, mode)
    if page.alpha == "premultiplied":
        levels = np.minimum(levels * np.uint16(255) // np.maximum(alpha, 1), 255).astype(np.uint8)
    if background is None:
        return _converted(levels, page.colours, mode)
    return _converted(_laid_on(_converted(levels, page.colours, "RGB"), alpha, background), "RGB", mode)


def _laid_on(colours: Array, alpha: Array, background: Colour) -> Array:
    from PIL import Image

    canvas = Image.new("RGB", colours.shape[1::-1], background)
    canvas.paste(_picture(colours, "RGB"), mask=_picture(alpha, "L"))
    laid = np.asarray(canvas)
    if background == WHITE and laid.min() == 255:
        if alpha.min() < alpha.max():
            raise Refusal(
                'it is drawn in white on transparency, so on white nothing is left. Pass background="gray" or '
                "another colour to the reader, or mode=None to keep its alpha."
            )
        if (colours != colours[0, 0]).any():
            raise Refusal(
                "it is wholly transparent, with a picture beneath. Pass background=None to the reader to drop its "
                "alpha, or mode=None to keep it."
            )
    return laid


def _levels(page: Page, values: Array, mode: str) -> Array:
    """Values as uint8 from black to white. The scale comes from the type, so it is the same for every file."""
    if page.dtype == np.uint8 and page.top == 255:
        levels = values
    elif page.top == 65535 and page.colours != "L":
        levels = (values >> 8).astype(np.uint8)  # As Pillow does.
    else:
        scaled = np.rint(values * (255 / page.top) if values.dtype != np.float16 else values * np.float32(255))
        if values.dtype.kind == "c" or not 0 <= scaled.min() <= scaled.max() <= 255:
            found = "include NaN" if np.isnan(scaled).any() else f"run from {values.min():g} to {values.max():g}"
            raise Refusal(
                f'its {values.dtype} values {found}, and mode="{mode}" holds only 0 to {page.top}. '
                "Pass mode=None to keep them as they are."
            )
        levels = scaled.astype(np.uint8)
    return 255 - levels if page.white_is_zero else levels


def _converted(levels: Array, colours: str, mode: str) -> Array:
    if colours == mode:
        return levels
    if (colours, mode) == ("RGB", "L") and native.augment_kernels():
        return adjust([contiguous(levels)], ["grey"], np.zeros(1))[0]
    picture = _picture(levels, colours)
    return np.atleast_3d(np.asarray((picture.convert("RGB") if colours == "LAB" else picture).convert(mode)))


def _picture(levels: Array, colours: str) -> Any:
    from PIL import Image

    return Image.frombytes(colours, levels.shape[1::-1], contiguous(levels).data)


def contiguous(levels: Array) -> Array:
    """uint8 pixels without gaps. NumPy takes 15 times as long as the kernel to leave out every fourth byte."""
    if (levels.strides[1] == levels.shape[2] and levels.strides[2] >= 0) or not (engine := native.engine()):
        return np.ascontiguousarray(levels)
    out, table = np.empty(levels.shape, np.uint8), Geometry(np.array([levels.shape[:2]])).rows()
    engine.render_arrays([levels], table, [out], *Finish("nearest").native_arguments())
    return out
