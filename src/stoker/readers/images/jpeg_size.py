"""A JPEG's size from its markers. Pillow takes four times as long, and the native decoder needs the whole file."""

import math
import os
import struct

from stoker.kernels.codecs.page import known_orientation, pixel_limit
from stoker.kernels.codecs.picture_file import JPEG
from stoker.storage.files.reading import FOR_READING, read_at

_FRAMES, _APPLICATION_1, _SCAN = (0xFFC0, 0xFFC1, 0xFFC2), 0xFFE1, 0xFFDA
_SKIPPED = frozenset({0xFFC4, 0xFFDB, 0xFFDD, 0xFFFE, *range(0xFFE0, 0xFFF0)})
#: Every segment begins with the first two of these numbers.
_FRAME = struct.Struct(">HHBHHB")
_PIECE = 1024
_ORIENTATION = 0x0112


def jpeg_size(path: str) -> tuple[tuple[int, int], int] | None:
    """The stored (height, width) and the orientation; None for another format, and for whatever is unusual."""
    try:
        descriptor = os.open(path, FOR_READING)
        try:
            return _from_markers(descriptor)
        finally:
            os.close(descriptor)
    except (OSError, SyntaxError, ValueError, struct.error):
        return None


def _from_markers(descriptor: int) -> tuple[tuple[int, int], int] | None:
    piece, start, at = read_at(descriptor, 0, _PIECE), 0, 2
    size, notes = (0, 0), []
    if not piece.startswith(JPEG):
        return None
    while True:
        if at - start + _FRAME.size > len(piece):
            piece, start = read_at(descriptor, at, _PIECE), at
        marker, length, bits, height, width, channels = _FRAME.unpack_from(piece, at - start)
        if marker in _FRAMES and bits == 8 and channels in (1, 3, 4):
            size = height, width
        elif marker == _APPLICATION_1:
            notes.append(read_at(descriptor, at + 4, max(0, length - 2)))
        elif marker not in _SKIPPED:
            orientation = marker == _SCAN and 0 < math.prod(size) <= pixel_limit() and _orientation(notes)
            return (size, orientation) if orientation else None
        at += 2 + length


def _orientation(notes: list[bytes]) -> int | None:
    exifs = [note for note in notes if note.startswith(b"Exif\0\0")]
    if len(exifs) == 1:
        from PIL import Image

        (exif := Image.Exif()).load(exifs[0])
        if _ORIENTATION in exif:
            return known_orientation(exif[_ORIENTATION])
    # XMP may stand in for EXIF.
    return None if len(exifs) > 1 or any(b"tiff:Orientation" in note for note in notes) else 1
