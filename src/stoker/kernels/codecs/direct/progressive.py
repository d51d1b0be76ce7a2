"""Progressive JPEGs, through Pillow's own decoder: in one call, into an array, and only down to the crop."""

import io
import re
import struct
from collections.abc import Iterator
from functools import lru_cache, partial

import numpy as np

from stoker.core.values import Array
from stoker.kernels.codecs.direct.still import Box, Still, form_of, is_small_enough, no_pixels, remembered
from stoker.kernels.codecs.page import Page

_PROGRESSIVE, _SCAN, _END = 0xC2, 0xDA, 0xD9
_FRAMES, _EXIF = (0xC0, 0xC1, _PROGRESSIVE), 0xE1
_ANY = Page(no_pixels, (1, 1), 3, np.dtype(np.uint8), "RGB")
_TABLES = frozenset([0xC4, 0xDB, 0xDD])
_TABLES_AND_NOTES = _TABLES | {0xFE, *range(0xE0, 0xF0)}
_FRAME = struct.Struct(">HxHH").unpack_from
_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")
#: Colour is stored at down to a quarter of the height, and a row of it is blended with the next.
_ROWS_BLENDED = 4
#: Skipping less than this share of the rows saves less than looking through the scans costs.
_LEAST_SKIPPED = 0.05


def progressive_still(content: bytes, oriented: bool) -> Still | None:
    segments = _segments(content, 2)
    marker, frame = next(segment for segment in segments if segment[0] not in _TABLES_AND_NOTES)
    if marker != _PROGRESSIVE or next(marker for marker, _ in segments if marker not in _TABLES) != _SCAN:
        return None
    length, height, width = _FRAME(content, frame - 2)
    form = _form(content[: frame + 1] + b"\0\1\0\1" + content[frame + 5 : frame - 2 + length], oriented)
    if not (form and is_small_enough(height, width)):
        return None
    return Still(content, (height, width), form, "Pillow", partial(_read, frame))


def unturned_jpeg(head: bytes) -> Page | None:
    """The size of a JPEG of any kind, if its first bytes hold its whole header, and that has no EXIF or XMP."""
    # Most files of a dataset have one of a few headers.
    page = _unturned(head[: head.find(b"\xff\xda") + 2])
    return page if page and is_small_enough(*page.size) else None


@lru_cache(256)
def _unturned(head: bytes) -> Page | None:
    size = None
    for marker, at in _segments(head, 2):
        if marker in _FRAMES and size is None and len(head) > at + 5:
            size = _FRAME(head, at - 2)[1:]
        elif marker == _SCAN and size:
            return _ANY.holding(size, no_pixels)
        elif marker == _EXIF or marker not in _TABLES_AND_NOTES:
            break
    return None


@remembered
def _form(header: bytes, oriented: bool) -> Page | None:
    from PIL import JpegImagePlugin

    picture = JpegImagePlugin.JpegImageFile(io.BytesIO(header + b"\xff\xda\0\2"))
    is_regular = picture.size == (1, 1) and picture.mode in ("L", "RGB") and "mp" not in picture.info
    return form_of(picture, oriented) if is_regular else None


def _segments(content: bytes, at: int) -> Iterator[tuple[int, int]]:
    """Each marker, and where its segment's body starts, as libjpeg finds them."""
    while found := _MARKER.search(content, at):
        at = found.end()
        yield content[at - 1], at + 2
        at += max(int.from_bytes(content[at : at + 2]), 2)


def _is_complete(content: bytes, frame: int) -> bool:
    """Whether the scans give every bit of every coefficient. If not, libjpeg guesses them from the blocks around."""
    known = dict.fromkeys(content[frame + 6 : frame + 6 + 3 * content[frame + 5] : 3], 0)
    for marker, at in _segments(content, frame + 6 + 3 * len(known)):
        if marker == _SCAN:
            end = at + 1 + 2 * content[at]
            first, last, bits = content[end : end + 3]
            band = (2 << last) - (1 << first)
            for component in content[at + 1 : end : 2]:
                known[component] = known[component] & ~band if bits & 15 else known[component] | band
        elif marker not in _TABLES_AND_NOTES:
            return marker == _END and len(known) == content[frame + 5] and set(known.values()) == {2**64 - 1}
    return False


def _read(frame: int, still: Still, box: Box) -> Array | None:
    from PIL import Image

    (height, width), content, rows = still.size, still.content, box[1] + _ROWS_BLENDED
    held, wanted, step = ("L", "L", 1) if still.form.channels == 1 else ("RGBX", "RGB", 4)
    pixels = np.empty((height, width, step), np.uint8)
    try:
        if rows < (1 - _LEAST_SKIPPED) * height and _is_complete(content, frame):
            # Told of a lower picture, libjpeg passes over the rest of each scan. Damage there is no error to it.
            view = memoryview(content)
            content, height = b"".join([view[: frame + 1], rows.to_bytes(2), view[frame + 3 :]]), rows
        picture = Image.frombuffer(held, (width, height), pixels, "raw", held, 0, 1)
        picture.frombytes(content, "jpeg", wanted, "")
    except (ValueError, LookupError):
        return None
    # A picture that is no longer read-only has moved out of the array.
    return pixels[..., :3] if picture.readonly else None
