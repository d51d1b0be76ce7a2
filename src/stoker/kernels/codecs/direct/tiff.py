"""TIFFs of one plain page, in strips of 8 or 16 bits. tifffile is their twin, and takes long over each header."""

import importlib
import struct
from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np

from stoker.core.values import Array
from stoker.kernels.codecs.direct.still import Box, Still, is_small_enough, no_pixels
from stoker.kernels.codecs.page import Page

_ENTRIES = struct.Struct("<HHII").iter_unpack
_WIDTH, _HEIGHT, _BITS, _COMPRESSION, _PHOTOMETRIC, _DESCRIPTION = 256, 257, 258, 259, 262, 270
_STARTS, _SAMPLES, _STRIP_ROWS, _LENGTHS, _PREDICTOR, _EXTRA, _FORMAT = 273, 277, 278, 279, 317, 338, 339
#: The only values of the kind of subfile, the order of bits, the orientation and the order of samples.
_FIXED = {254: (0,), 266: (1,), 274: (1,), 284: (1,)}
#: Names, resolutions, dates, a colour profile, and places on a map.
_INERT = frozenset([269, 282, 283, 296, 297, 305, 306, 315, 33550, 33922, 34675, 34735, 34736, 34737])
_NUMBERS = frozenset([_WIDTH, _HEIGHT, _BITS, _COMPRESSION, _PHOTOMETRIC, _STARTS, _SAMPLES, _STRIP_ROWS, _LENGTHS])
_NUMBERS |= {_PREDICTOR, _EXTRA, _FORMAT, *_FIXED}
_TEXT, _SHORT, _LONG = 2, 3, 4
_LZW, _DEFLATE = 5, (8, 32946)
_GREATEST_INFLATION = 1032

Inflate = Callable[[memoryview, int], Any]


def tiff_still(content: bytes, oriented: bool) -> Still | None:
    # Those who read as Pillow does need its conversions.
    tags = _tags(content) if oriented and content[3] == 0 else None
    if tags is None or any(tags.get(tag, only) != only for tag, only in _FIXED.items()):
        return None
    (height,), (width,), (samples,) = tags[_HEIGHT], tags[_WIDTH], tags.get(_SAMPLES, (1,))
    form = _form(tags[_PHOTOMETRIC], samples, tags[_BITS], tags.get(_EXTRA, ()), tags.get(_FORMAT, (1,)))
    (compression,), (predictor,) = tags.get(_COMPRESSION, (1,)), tags.get(_PREDICTOR, (1,))
    inflate, (rows,) = _inflater(compression), tags.get(_STRIP_ROWS, (height,))
    if not (form and inflate and is_small_enough(height, width) and predictor in (1, 1 + (compression > 1))):
        return None
    shape = (height, width, samples)[: 2 + (samples > 1)]
    if _DESCRIPTION in tags and tags[_DESCRIPTION] != b'{"shape": %a}' % list(shape):
        return None
    strips = list(zip(tags[_STARTS], tags[_LENGTHS], strict=True))
    fits = height * width * samples * form.dtype.itemsize <= _GREATEST_INFLATION * len(content)
    if not fits or len(strips) != -(-height // rows) or not all(0 < at <= len(content) - size for at, size in strips):
        return None
    return Still(content, (height, width), form, "NumPy", partial(_read, strips, rows, inflate, predictor == 2))


def _tags(content: bytes) -> dict[int, Any] | None:
    """The tags of the only directory; None if there are others, or a tag that may change what the file means."""
    start = int.from_bytes(content[4:8], "little") + 2
    stop = start + 12 * int.from_bytes(content[start - 2 : start], "little")
    if start < 10 or content[stop : stop + 4] != bytes(4):
        return None
    tags: dict[int, Any] = {}
    for tag, kind, count, value in _ENTRIES(content[start:stop]):
        start += 12
        if tag in tags:
            return None
        if tag in _NUMBERS and count == 1 and (kind == _LONG or (kind == _SHORT and value < 1 << 16)):
            tags[tag] = (value,)
        elif tag in _NUMBERS and kind in (_SHORT, _LONG):
            at = value if count * (kind - 2) > 2 else start - 4
            tags[tag] = struct.unpack_from(f"<{count}{'H' if kind == _SHORT else 'I'}", content, at)
        elif (tag, kind) == (_DESCRIPTION, _TEXT):
            tags[tag] = content[value : value + count].rstrip(b"\0")
        elif tag not in _INERT:
            return None
    return tags


@lru_cache(64)
def _form(
    photometric: tuple[int], samples: int, bits: tuple[int, ...], extra: tuple[int, ...], formats: tuple[int, ...]
) -> Page | None:
    is_rgb = (photometric, samples, extra) == ((2,), 3, ())
    is_grey_or_bands = photometric == (1,) and len(extra) == samples - 1 and not any(extra)
    if not (is_rgb or is_grey_or_bands) or set(bits) not in ({8}, {16}) or set(formats) != {1}:
        return None
    colours = "RGB" if is_rgb else "bands" if extra else "L"
    return Page(no_pixels, (1, 1), samples, np.dtype(f"uint{bits[0]}"), colours, top=2 ** bits[0] - 1)


@cache
def _inflater(compression: int) -> Inflate | None:
    """What gives a strip's bytes, from its data and their number."""
    if compression == 1:
        return lambda data, size: data
    try:
        if compression == _LZW:
            decode = importlib.import_module("imagecodecs").lzw_decode
            return lambda data, size: decode(data, out=size)
        return importlib.import_module("deflate").zlib_decompress if compression in _DEFLATE else None
    except ImportError:
        return None


def _read(
    strips: list[tuple[int, int]], rows: int, inflate: Inflate, is_differenced: bool, still: Still, box: Box
) -> Array | None:
    (height, width), form, view = still.size, still.form, memoryview(still.content)
    stride, pieces = width * form.channels * form.dtype.itemsize, []
    for first, (start, length) in zip(range(0, height, rows), strips, strict=True):
        size = min(rows, height - first) * stride
        try:
            pieces.append(inflate(view[start : start + length], size))
        except Exception:  # tifffile will meet the same fault, and say what it is.
            return None
        if len(pieces[-1]) != size:
            return None
    data = pieces[0] if len(pieces) == 1 else bytearray().join(pieces)
    stored = np.frombuffer(data, form.dtype.newbyteorder("<")).reshape(height, width, -1)
    stored = stored if stored.flags.aligned and form.dtype == stored.dtype else stored.astype(form.dtype)
    return stored.cumsum(axis=1, dtype=form.dtype) if is_differenced else stored.view(form.dtype)
