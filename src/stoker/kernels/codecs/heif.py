"""HEIC photos, through pillow-heif. Its Pillow plugin is not registered, since that would change the user's Pillow."""

from functools import partial
from typing import Any, BinaryIO

import numpy as np

from stoker.kernels.codecs.page import (
    Page,
    Pages,
    is_installed,
    known_orientation,
    needs_extra,
    pixel_limit,
    too_large,
    turned_back,
    turned_size,
)

_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")


def is_heif(head: bytes) -> bool:
    return head[4:8] == b"ftyp" and head[8:12] in _BRANDS and b"avif" not in head[:32]


def heif_pages(file: BinaryIO, exact: bool, every_frame: bool) -> Pages:
    if not is_installed("pillow_heif"):
        raise needs_extra("a HEIC photo", "pillow-heif", "heic")
    import pillow_heif

    content = file.read()
    photos = pillow_heif.open_heif(content, convert_hdr_to_8bit=not exact, hdr_to_16bit=False)
    # A HEIF file is turned by these boxes, and its EXIF only repeats them.
    header = content.partition(b"mdat")[0]
    is_turned = b"irot" in header or b"imir" in header
    return [partial(_page, photo, is_turned) for photo in (photos if every_frame else [photos[photos.primary_index]])]


def _page(photo: Any, is_turned: bool) -> Page:
    import pillow_heif

    (width, height), (mode, _, bits) = photo.size, photo.mode.partition(";")
    if width * height > pixel_limit():
        raise too_large()
    orientation = known_orientation(pillow_heif.set_orientation(dict(photo.info))) if is_turned else 1
    return Page(
        lambda: turned_back(np.atleast_3d(np.array(photo)), orientation),
        turned_size((height, width), orientation),
        len(mode),
        np.dtype("uint16" if bits else "uint8"),
        "RGB" if mode.startswith("RGB") else "L",
        top=2 ** int(bits or 8) - 1,
        orientation=orientation,
        alpha={"A": "straight", "a": "premultiplied"}.get(mode[-1]),
        lossy="HEIC",
    )
