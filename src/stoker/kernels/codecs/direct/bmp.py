"""Uncompressed BMPs of 8 or 24 bits, whose pixels are a view of the file's bytes. Pillow is their twin."""

import io
import struct
from functools import partial

import numpy as np

from stoker.core.values import Array
from stoker.kernels.codecs.direct.still import Box, Still, form_of, is_small_enough, remembered
from stoker.kernels.codecs.page import Page

_HEADER = struct.Struct("<10xIIiiHHI").unpack_from
_HEADER_LENGTHS = (40, 108, 124)


def bmp_still(content: bytes, oriented: bool) -> Still | None:
    start, length, width, height, _, bits, compression = _HEADER(content)
    stride = (width * bits + 31) // 32 * 4
    # Where the pixels are said to start at the palette, Pillow looks for them behind it.
    is_regular = (
        length in _HEADER_LENGTHS and bits in (8, 24) and not compression and start >= 14 + length + (bits == 8)
    )
    if not (is_regular and is_small_enough(abs(height), width) and start + abs(height) * stride <= len(content)):
        return None
    # The sizes of the file, the picture and its data are left out.
    form = _form(b"BM\0\0\0\0" + content[6:18] + b"\1\0\0\0" * 2 + content[26:34] + bytes(4) + content[38:start])
    read = partial(_read, start, stride, height > 0)
    return Still(content, (abs(height), width), form, "NumPy", read) if form else None


@remembered
def _form(header: bytes) -> Page | None:
    from PIL import BmpImagePlugin

    file = io.BytesIO(header + b"\0")
    picture = BmpImagePlugin.BmpImageFile(file)
    is_regular = picture.mode in ("L", "P", "RGB") and file.tell() <= len(header)
    return form_of(picture, oriented=False) if is_regular else None


def _read(start: int, stride: int, is_upside_down: bool, still: Still, box: Box) -> Array:
    channels = still.form.channels
    stored: Array = np.ndarray((*still.size, channels), np.uint8, still.content, start, (stride, channels, 1))
    return stored[:: -1 if is_upside_down else 1, :, ::-1]
