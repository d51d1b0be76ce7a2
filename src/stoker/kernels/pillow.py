"""Decoding every file that the native decoder does not take. Pillow is also the reference for those that it does."""

import io
from typing import TYPE_CHECKING

import numpy as np

from stoker.core.values import Array
from stoker.kernels.codecs.colours import pixels_in
from stoker.kernels.codecs.mask_frames import aligned
from stoker.kernels.codecs.mask_numbers import mask_numbers
from stoker.kernels.codecs.options import DEFAULTS, Mode, PixelOptions
from stoker.kernels.codecs.page import Page, pixel_limit, turned_size
from stoker.kernels.codecs.picture_file import JPEG, explaining, is_picture, opened
from stoker.kernels.codecs.pillow_pages import open_picture, orientation_of, page_of
from stoker.kernels.codecs.version_1 import version_1_pixels

if TYPE_CHECKING:
    from PIL import Image

__all__ = ["Mode", "decode", "is_picture", "jpeg_header", "opened_size", "page_pixels", "pixel_limit", "upright"]


def decode(content: bytes, mode: Mode, reduction: int = 1, options: PixelOptions = DEFAULTS) -> Array:
    """A file's picture, shaped (height, width, channels). A JPEG can be `reduction` times smaller."""
    if mode == "pillow":
        return _converted(content)
    if options.version_1 and not content.startswith(JPEG):
        with explaining(content), open_picture(io.BytesIO(content)) as picture:
            return version_1_pixels(picture, mode)
    with opened(content, options, options.wants_stored_values(mode), reduction) as pages:
        return page_pixels(pages[0](), mode, options)


def page_pixels(page: Page, mode: Mode, options: PixelOptions) -> Array:
    if mode != "index":
        return pixels_in(page, mode, options)
    return aligned(mask_numbers(page, options.mask_colors), page.orientation, None, options)[..., None]


def upright(picture: "Image.Image", mode: Mode, options: PixelOptions = DEFAULTS) -> Array:
    """An open picture's pixels, as `decode` gives its file's."""
    if options.version_1:
        return version_1_pixels(picture, mode)
    # Loading a TIFF turns it upright and clears the tag, so the tag is read afterwards.
    picture.load()
    return page_pixels(page_of(picture, orientation_of(picture)), mode, options)


def jpeg_header(content: bytes, turn: bool = True) -> tuple[int, int, int, int] | None:
    """A JPEG's upright height and width, its channels and its EXIF orientation; None for other formats."""
    if not content.startswith(JPEG):
        return None
    with opened(content, DEFAULTS, exact=False) as pages:
        page = pages[0]()
        orientation = page.orientation if turn else 1
        return *turned_size(page.size, orientation), page.channels, orientation


def opened_size(content: bytes) -> tuple[int, int]:
    """The height and width in the mode "pillow". Pillow itself turns a TIFF upright."""
    from PIL import Image

    with Image.open(io.BytesIO(content)) as picture:
        return picture.height, picture.width


def _converted(content: bytes) -> Array:
    from PIL import Image

    with Image.open(io.BytesIO(content)) as picture:
        picture.load()
        return np.asarray(picture if picture.mode == "RGB" else picture.convert("RGB"))
