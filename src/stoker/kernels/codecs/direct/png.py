"""Regular PNGs: libdeflate inflates them, and native code undoes their row filters. Pillow is the twin of both."""

import importlib
import io
import struct
import zlib
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from stoker.core.values import Array
from stoker.kernels.codecs.direct.still import Box, Still, form_of, is_small_enough, remembered
from stoker.kernels.codecs.page import Page
from stoker.kernels.codecs.png_chunks import ORIENTING, PNG

_HEADER = struct.Struct(">16xII5sI")
_START = PNG + b"\0\0\0\x0dIHDR"
_CHUNK = struct.Struct(">I4s").unpack_from
_END = b"\0\0\0\0IEND"
#: The bits of a pixel, by the header's depth and colour type. Interlacing and deep colour are left to Pillow.
_BITS = {
    bytes([depth, colour, 0, 0, 0]): depth * samples
    for colour, samples, depths in [
        (0, 1, (1, 2, 4, 8, 16)),
        (2, 3, [8]),
        (3, 1, (1, 2, 4, 8)),
        (4, 2, [8]),
        (6, 4, [8]),
    ]
    for depth in depths
}
_IRREGULAR = frozenset([b"IHDR", b"IEND", b"acTL", b"fcTL", b"fdAT"])
#: Pillow keeps texts among its own facts about a picture, so these keywords change what it does.
_ACTIVE_TEXTS = (*ORIENTING, b"exif\0", b"xmp\0", b"transparency\0")
_LONGEST_TAIL = 64 << 10
_GREATEST_INFLATION = 1032


def png_still(content: bytes, oriented: bool) -> Still | None:
    width, height, layout, checksum = _HEADER.unpack_from(content)
    bits = _BITS.get(layout)
    if not (bits and content.startswith(_START) and zlib.crc32(content[12:29]) == checksum and _libraries()):
        return None
    at = _HEADER.size
    length, name = _CHUNK(content, at)
    while name != b"IDAT":
        if name in _IRREGULAR:
            return None
        at += 12 + length
        length, name = _CHUNK(content, at)
    notes, pieces, view = content[_HEADER.size : at], [], memoryview(content)
    while name == b"IDAT":
        pieces.append(view[at + 8 : at + 8 + length])
        at += 12 + length
        length, name = _CHUNK(content, at)
    if not (is_small_enough(height, width) and (content.startswith(_END, at) or _is_inert(content, at))):
        return None
    form = _form(notes, layout, oriented, _leniency())
    return Still(content, (height, width), form, "libdeflate", partial(_read, pieces, bits)) if form else None


def _is_inert(content: bytes, at: int) -> bool:
    """Whether all that follows the pixels is notes that Pillow passes over, and the end."""
    if len(content) - at > _LONGEST_TAIL:
        return False
    while not content.startswith(_END, at):
        length, name = _CHUNK(content, at)
        if name != b"tIME" and (name != b"tEXt" or content.startswith(_ACTIVE_TEXTS, at + 8)):
            return False
        at += 12 + length
    return True


def _leniency() -> bool:
    from PIL import ImageFile

    return ImageFile.LOAD_TRUNCATED_IMAGES


@remembered
def _form(notes: bytes, layout: bytes, oriented: bool, leniency: bool) -> Page | None:
    """What Pillow makes of the chunks before the pixels. It checks fewer of them with `leniency`."""
    from PIL import PngImagePlugin

    header = b"IHDR" + struct.pack(">II", 1, 1) + layout
    start = _START[:-4] + header + zlib.crc32(header).to_bytes(4)
    picture = PngImagePlugin.PngImageFile(io.BytesIO(start + notes + b"\0\0\0\0IDAT"))
    if picture.info.keys() & {"interlace", "bbox"} or (picture.mode == "P" and picture.palette is None):
        return None
    form = form_of(picture, oriented)
    if form.palette is not None:
        form.palette.setflags(write=False)
    return replace(form, top=2 ** layout[0] - 1) if form.colours == "L" else form


def _read(pieces: list[memoryview], bits: int, still: Still, box: Box) -> Array | None:
    deflate, native = _libraries()
    (height, width), (top, bottom, right) = still.size, box
    stride, stream = 1 + (width * bits + 7) // 8, pieces[0] if len(pieces) == 1 else b"".join(pieces)
    if height * stride > _GREATEST_INFLATION * len(stream):
        return None
    try:
        # All of it, whatever the box: only the checksum at its end tells of damage.
        lines = deflate.zlib_decompress(stream, height * stride)
    except deflate.DeflateError:
        return None
    step = bits // 8 or 1
    if len(lines) != height * stride or not native.unfilter(lines, stride, step, top, bottom, (right * bits + 7) // 8):
        return None
    stored: Array = np.ndarray((height, (stride - 1) // step, step), np.uint8, lines, 1, (stride, step, 1))
    if bits < 8:
        return _unpacked(stored[..., 0], bits)[:, :width, None]
    return stored.view(">u2").astype(np.uint16) if still.form.top > 255 else stored


def _unpacked(packed: Array, bits: int) -> Array:
    if bits == 1:
        return np.unpackbits(packed, axis=1)
    return np.dstack([packed >> shift & 2**bits - 1 for shift in range(8 - bits, -1, -bits)]).reshape(len(packed), -1)


@cache
def _libraries() -> Any:
    try:
        return importlib.import_module("deflate"), importlib.import_module("stoker.kernels._png")
    except ImportError:
        return None
