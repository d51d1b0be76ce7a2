"""WebP stills, through the libwebp that Pillow is linked to: without its canvases, its copies or the GIL."""

import ctypes
import importlib
import io
import struct
from functools import cache, partial
from typing import Any

import numpy as np

from stoker.core.values import Array
from stoker.kernels.codecs.direct.still import Box, Still, form_of, is_small_enough
from stoker.kernels.codecs.page import Page

_CHUNK = struct.Struct("<4sI").unpack_from
_LOSSY = struct.Struct("<4sI8s10xHH").unpack_from
_ANIMATED, _HAS_ALPHA = 2, 16


def webp_still(content: bytes, oriented: bool) -> Still | None:
    from PIL import WebPImagePlugin

    if not (_decoders() and (frame := _frame(content))):
        return None
    start, length, name, width, height = _LOSSY(content)
    if (start, name) == (b"RIFF", b"WEBPVP8 ") and length + 8 == frame.stop == len(content):
        # Nothing but lossy pixels. Pillow would clear two canvases to tell that.
        size, form = (height & 0x3FFF, width & 0x3FFF), _plain_form()
    else:
        picture = WebPImagePlugin.WebPImageFile(io.BytesIO(content))
        size, form = (picture.height, picture.width), form_of(picture, oriented)
    return Still(content, size, form, "libwebp", partial(_read, frame)) if is_small_enough(*size) else None


@cache
def _plain_form() -> Page:
    from PIL import Image

    return form_of(Image.new("RGB", (1, 1)), oriented=False)


def _frame(content: bytes) -> slice | None:
    """The chunks of a still's pixels. Given more, libwebp would read on into the notes where damage leads it."""
    flags = content[20] if content[12:16] == b"VP8X" else 0
    at, start = 12, 0
    while not flags & _ANIMATED:
        name, length = _CHUNK(content, at)
        stop = at + 8 + length + length % 2
        if name == b"VP8 " or (name == b"VP8L" and not start):
            return slice(start or at, stop)
        if start or name not in (b"VP8X", b"ICCP", b"ALPH" if flags & _HAS_ALPHA else None):
            break
        at, start = stop, at if name == b"ALPH" else 0
    return None


def _read(frame: slice, still: Still, box: Box) -> Array | None:
    # All of it, whatever the box: libwebp notices damage only where the data runs out.
    data, pixels = still.content[frame], np.empty((*still.size, still.form.channels), np.uint8)
    decode = _decoders()[still.form.channels]
    return pixels if decode(data, len(data), pixels.ctypes.data, pixels.nbytes, pixels.strides[0]) else None


@cache
def _decoders() -> dict[int, Any]:
    """libwebp's functions, by their number of channels. There are none where Pillow links it statically."""
    try:
        library = ctypes.CDLL(importlib.import_module("PIL._webp").__file__)
        decoders = {3: library.WebPDecodeRGBInto, 4: library.WebPDecodeRGBAInto}
    except (ImportError, OSError, AttributeError):
        return {}
    for decode in decoders.values():
        decode.argtypes = [ctypes.c_char_p, ctypes.c_size_t, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
        decode.restype = ctypes.c_void_p
    return decoders
