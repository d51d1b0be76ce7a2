"""One directory of a TIFF. tifffile reads it, unless Pillow has a codec or a conversion that tifffile lacks."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, BinaryIO

import numpy as np

from stoker.core.errors import Refusal
from stoker.core.values import Array
from stoker.kernels.codecs.options import PixelOptions
from stoker.kernels.codecs.page import (
    Page,
    is_installed,
    known_orientation,
    needs_extra,
    pixel_limit,
    too_large,
    top_of,
    turned_back,
)
from stoker.kernels.codecs.pillow_pages import both_bytes, open_picture, orientation_of, page_of, unpacked_as

# By the numbers of the tags PhotometricInterpretation, ExtraSamples and Compression.
_WHITE_IS_ZERO, _YCBCR, _ICC_LAB = 0, 6, 9
_COLOURS = {0: "L", 1: "L", 2: "RGB", 3: "P", 4: "L", 5: "CMYK", 6: "RGB", 8: "LAB", 9: "LAB"}
_ALPHA = {1: "premultiplied", 2: "straight", 999: "straight"}
_IN_THE_STANDARD_LIBRARY = (1, 8, 32773, 32946, 34925)
_FAX, _JPEG = (2, 3, 4, 32771), (6, 7)


def page_of_directory(
    file: BinaryIO, options: PixelOptions, exact: bool, tags: Any, depth: int, read: Callable[..., Array]
) -> Page:
    """`tags` is tifffile's page, and `read` gives its values."""
    if tags.imagelength * tags.imagewidth > pixel_limit():
        raise too_large()
    page = _described(tags, partial(_values, tags, depth, read))
    plain = (
        tags.compression in _IN_THE_STANDARD_LIBRARY and tags.predictor < 3 and tags.bitspersample in (1, 8, 16, 32, 64)
    )
    readable = plain or is_installed("imagecodecs")
    if not readable or tags.compression in (*_FAX, *_JPEG) or tags.photometric == _YCBCR:
        by_pillow = _through_pillow(file, tags, page, exact)
        if by_pillow is None and not readable:
            compression = getattr(tags.compression, "name", tags.compression)
            what = f"this TIFF ({page.channels} bands of {tags.bitspersample} bits, compression {compression})"
            raise needs_extra(what, "imagecodecs", "tiff")
        page = by_pillow or page
    if exact:
        return page
    if page.colours == "LAB":
        page = _as_pillows_lab(page, tags.photometric == _ICC_LAB)
    page = _with_named_colours(page, str(tags.tags.valueof("GDAL_METADATA", "")))
    if page.alpha == "straight" and options.background is not None:
        return replace(page, load=partial(_with_true_alpha, page, tags.is_geotiff, tags.software == "tifffile.py"))
    return page


def _as_pillows_lab(page: Page, is_offset: bool) -> Page:
    """A byte for each band, of which a and b are signed. ICC's form of them has grey at half the range."""
    if page.dtype.kind == "f":
        raise Refusal("it holds Lab colours as floats. Pass mode=None to keep them as they are.")

    def load() -> Array:
        pixels = (page.load() >> 8 * (page.dtype.itemsize - 1)).astype(np.uint8)
        pixels[..., 1:3] ^= 128 * is_offset
        return pixels

    return replace(page, load=load, dtype=np.dtype(np.uint8), top=255)


def _with_named_colours(page: Page, metadata: str) -> Page:
    """GDAL notes which bands are the colours where TIFF's own tags cannot, as for blue, green, red."""
    named = re.findall(r'sample="(\d+)" role="colorinterp">(\w+)<', metadata)
    bands = {name.lower(): int(band) for band, name in named if int(band) < page.channels}
    if not bands.keys() >= {"red", "green", "blue"}:
        return page
    order = [bands[name] for name in ("red", "green", "blue", "alpha") if name in bands]
    alpha = (page.alpha or "straight") if "alpha" in bands else None
    return replace(page, load=lambda: page.load()[..., order], channels=len(order), colours="RGB", alpha=alpha)


def _described(tags: Any, load: Callable[[], Array]) -> Page:
    if tags.dtype is None:
        raise ValueError(f"samples of {tags.bitspersample} bits in format {tags.sampleformat}")
    dtype, channels = np.dtype("uint8" if tags.dtype == bool else tags.dtype), tags.samplesperpixel
    page = Page(
        load,
        (tags.imagelength, tags.imagewidth),
        channels,
        dtype,
        _COLOURS.get(tags.photometric, "bands"),
        # RGB565 has a number of bits for each band, and tifffile widens them all to 8.
        top=top_of(dtype, tags.bitspersample if isinstance(tags.bitspersample, int) else 8),
        orientation=known_orientation(tags.tags.valueof("Orientation")),
        palette=_palette(tags.colormap) if tags.photometric == 3 and tags.colormap is not None else None,
        white_is_zero=tags.photometric == _WHITE_IS_ZERO,
        lossy="JPEG" if tags.compression in _JPEG else None,
    )
    if page.colours == "P" and page.palette is None:
        page = replace(page, colours="L")
    extra = channels - page.colour_channels
    # Writers that leave out ExtraSamples mean RGBA.
    alpha = _ALPHA.get(next(iter(tags.extrasamples), 2 * (page.colours == "RGB"))) if extra > 0 else None
    # An editor keeps a selection or two beside the colours. More, or any beside grey, are bands of a sensor.
    spare = 0 if page.colours == "L" else 3 if dtype == np.uint8 else 1
    return replace(page, alpha=alpha) if 0 <= extra <= max(spare, bool(alpha)) else replace(page, colours="bands")


def _values(tags: Any, depth: int, read: Callable[..., Array]) -> Array:
    planes = read(maxworkers=1).reshape(tags.shaped)[:, depth]
    pixels = planes.transpose(1, 2, 0, 3).reshape(tags.imagelength, tags.imagewidth, -1)
    return pixels.astype(np.uint8) if pixels.dtype == bool else pixels


def _palette(colormap: Array) -> Array:
    # Some writers store 8-bit levels where 16 belong.
    return (colormap.T >> (8 if colormap.max() > 255 else 0)).astype(np.uint8)


def _through_pillow(file: BinaryIO, tags: Any, page: Page, exact: bool) -> Page | None:
    """None if Pillow does not open the page, or would lose what is wanted of it."""

    def reopen() -> Any:
        picture = open_picture(file)
        picture.seek(tags.index)
        return picture

    try:
        picture = reopen()
    except (OSError, SyntaxError):
        return None
    held, turn, rawmode = page_of(picture), orientation_of(picture), picture.tile[0].args[0]
    load: Callable[[], Array]
    if page.channels == 1:
        load = partial(_one_band, picture, page, rawmode)
    elif page.dtype == np.uint8 and held.channels == page.channels and page.alpha != "premultiplied":
        load, page = held.load, replace(page, colours=held.colours)
    elif not exact and page.colours != "bands":
        load, page = held.load, replace(held, size=page.size, orientation=page.orientation, lossy=page.lossy)
    elif tags.planarconfig == 1 and page.channels in (3, 4):
        load = partial(_every_band, reopen, page, rawmode)
    else:
        return None
    # Pillow turns a TIFF as it loads it.
    return replace(page, load=lambda: turned_back(load(), turn))


def _one_band(picture: Any, page: Page, rawmode: str) -> Array:
    """The stored values, which Pillow scales, inverts and widens."""
    if picture.use_load_libtiff and picture.mode in ("I", "F"):
        # libtiff has put the bytes in the machine's order, and Pillow would swap them again.
        rawmode = {"I;16BS": "I;16NS", "I;32BS": "I;32NS", "F;32BF": "F;32NF"}.get(rawmode, rawmode)
    pixels = unpacked_as(picture, rawmode).astype(page.dtype)
    if picture.mode == "L" and page.dtype == np.uint8:
        pixels //= 255 // page.top
    return page.top - pixels if page.white_is_zero and picture.mode in ("1", "L") else pixels


def _every_band(reopen: Callable[[], Any], page: Page, rawmode: str) -> Array:
    """Pillow drops a fourth band that is not alpha, and divides by one that is premultiplied."""
    fourth_kept = rawmode.replace("RGBX", "RGBA").replace("RGBa", "RGBA")

    def widened() -> Any:
        picture = reopen()
        if fourth_kept != rawmode:
            picture._mode = "RGBA"
        return picture

    return unpacked_as(widened(), fourth_kept) if page.dtype == np.uint8 else both_bytes(widened, fourth_kept)


def _with_true_alpha(page: Page, is_map: bool, by_tifffile: bool) -> Array:
    """GDAL and tifffile tag any fourth band as alpha, also near infrared."""
    pixels = page.load()
    alpha = pixels[..., page.colour_channels]
    if ((alpha != 0) & (alpha != page.top)).mean() <= 0.5 or len(np.unique(alpha)) <= 16:
        return pixels
    # A fade is smooth, and a scene is not.
    is_scene = by_tifffile and np.abs(np.diff(alpha / page.top, 2)).sum() > 0.01 * alpha.size
    if is_map or is_scene or not 0.9 <= alpha.max() / page.top <= 1:
        raise Refusal(
            f"band {page.colour_channels} is tagged as alpha, but holds values from {alpha.min()} to {alpha.max()} as "
            f"a sensor's band does. Pass bands={list(range(page.colour_channels))} to the reader to leave it out, "
            "or mode=None to keep it."
        )
    return pixels
