"""For each format that stoker decodes: what stands for its pixels, and what else Pillow's `load` does."""

from collections.abc import Callable
from typing import Any, NamedTuple

from PIL import Image

from stoker.core.values import Array
from stoker.integrations.pillow.installed import decodes_alike
from stoker.integrations.pillow.scope import THREAD
from stoker.kernels import native
from stoker.kernels.codecs.direct.opening import direct_pixels

_CHANNELS = {"L": 1, "P": 1, "I;16": 1, "LA": 2, "RGB": 3, "RGBA": 4}
_SMALL = "small pictures"
#: Below these, Pillow is quicker. A mode's is the pixels that repay recording calls.
FEWEST = {"RGB": 128 * 128, "L": 180 * 180, "PNG bytes": 6000, "WebP pixels": 256 * 256}


class Format(NamedTuple):
    #: From an opened picture: what kind of file it is, if Pillow decodes those as quickly.
    spared: Callable[[Any], str | None]
    #: From a picture, its file's content and the header's length: an array, the content of a JPEG, or None if in doubt.
    data: Callable[[Any, bytes, int], Array | bytes | None]
    #: Called with the same, once the picture has its pixels.
    finish: Callable[[Any, bytes, int], None] | None = None
    #: Whether Pillow reads the whole file as it opens it.
    reads_at_once: bool = False


def shape_of(picture: Any) -> tuple[int, int, int]:
    width, height = picture.size
    return height, width, _CHANNELS.get(picture.mode, 0)


def is_small(picture: Any) -> bool:
    width, height = picture.size
    return width * height < FEWEST.get(picture.mode, 0)


def _decoded(picture: Any, content: bytes) -> Array | None:
    if picture.mode not in _CHANNELS:
        return None
    # It may have Pillow read the header again, which is no picture of the program's.
    scope, THREAD.scope = THREAD.scope, None
    try:
        pixels = direct_pixels(content)
    finally:
        THREAD.scope = scope
    if pixels is None:
        return None
    pixels = pixels if pixels.ndim == 3 else pixels[..., None]
    fits = pixels.shape == shape_of(picture) and pixels.dtype == ("<u2" if picture.mode == "I;16" else "u1")
    return pixels if fits else None


def _jpeg_spared(picture: Any) -> str | None:
    if "progressive" in picture.info:
        # No decoder of all its scans is quicker than Pillow's. Its resize goes through the fused pass even so.
        return "progressive JPEG files"
    return "MPO files" if "mp" in picture.info else _SMALL if is_small(picture) else None


def _jpeg_data(picture: Any, content: bytes, header: int) -> bytes | None:
    """libjpeg only warns of damage to a scan that has its markers in order, so Pillow could not fail to load it."""
    found = "jpeg" not in Image.DECODERS and decodes_alike() and native.engine().whole_jpeg(content)
    return content if found and tuple(found) == shape_of(picture) else None


def _png_spared(picture: Any) -> str | None:
    # Inflating is what is quicker, and a first chunk that is this short is the only one.
    return _SMALL if getattr(picture, "_PngImageFile__prepare_idat", 0) < FEWEST["PNG bytes"] else None


def _png_data(picture: Any, content: bytes, header: int) -> Array | None:
    # The file may have changed since it was opened.
    is_same = content[header - 8 : header] == picture._PngImageFile__prepare_idat.to_bytes(4) + b"IDAT"
    return _decoded(picture, content) if is_same and "zip" not in Image.DECODERS else None


def _finish_png(picture: Any, content: bytes, header: int) -> None:
    """Have Pillow read the chunks that follow the pixels."""
    at = header - 8
    while content.startswith(b"IDAT", at + 4):
        at += 12 + int.from_bytes(content[at : at + 4])
    picture.fp.seek(at - 4)
    picture._PngImageFile__idat = 0
    picture.load_end()


def _webp_spared(picture: Any) -> str | None:
    width, height = picture.size
    return _SMALL if width * height < FEWEST["WebP pixels"] else None


def _webp_data(picture: Any, content: bytes, header: int) -> Array | None:
    return _decoded(picture, content) if "_WebPImageFile__loaded" in vars(picture) else None


def _finish_webp(picture: Any, content: bytes, header: int) -> None:
    picture.info.update(timestamp=0, duration=0)
    picture._WebPImageFile__loaded, picture._WebPImageFile__physical_frame = 0, 1


#: By the module of Pillow's class.
FORMATS = {
    "PIL.JpegImagePlugin": Format(_jpeg_spared, _jpeg_data),
    "PIL.PngImagePlugin": Format(_png_spared, _png_data, _finish_png),
    "PIL.WebPImagePlugin": Format(_webp_spared, _webp_data, _finish_webp, reads_at_once=True),
}
