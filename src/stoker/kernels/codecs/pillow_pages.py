"""The formats that Pillow opens, with the stored values that it would scale or cut to 8 bits."""

import io
import re
import struct
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from stoker.core.errors import Refusal
from stoker.core.values import Array
from stoker.kernels.codecs.page import Page, Pages, is_installed, known_orientation, needs_extra, top_of
from stoker.kernels.codecs.png_chunks import ORIENTING, PNG, without_notes

if TYPE_CHECKING:
    from PIL.Image import Image as Picture

# TGA has no signature, so it is tried last.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "AVIF", "JPEG2000", "QOI", "PCX", "DDS", "PSD", "TGA")
_ANIMATED = ("GIF", "PNG", "WEBP", "AVIF")
_COLOURS = {"1": "L", "I": "L", "F": "L", "LA": "L", "La": "L", "PA": "P", "RGBA": "RGB", "RGBX": "RGB"}
_LOSSY = {"JPEG": "JPEG", "MPO": "JPEG", "AVIF": "AVIF"}
_PNG_TAIL_BYTES = 72 << 10
_ORIENTATION = 0x0112
_JPEG_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}


def open_picture(file: BinaryIO) -> Any:
    from PIL import Image, UnidentifiedImageError

    try:
        return Image.open(file, formats=_FORMATS)
    except (UnidentifiedImageError, ValueError):
        file.seek(0)
        if file.read(len(PNG)) == PNG:
            return Image.open(io.BytesIO(without_notes(_whole(file))), formats=_FORMATS)
        if (bits := _jpeg_bits(file)) in (12, 16):
            raise Refusal(
                f"it is a JPEG of {bits} bits a sample, which stoker does not decode. Save it as TIFF or PNG."
            ) from None
        raise


def pillow_pages(file: BinaryIO, exact: bool, every_frame: bool, reduction: int) -> Pages:
    """Without `exact`, deep colour may come as 8 bits. A JPEG can be `reduction` times smaller."""
    picture = open_picture(file)
    if every_frame and picture.format in _ANIMATED and picture.n_frames > 1:
        # A PNG may begin with a still for viewers that show no animation.
        frames = range(bool(picture.info.get("default_image")), picture.n_frames)
        return [partial(_frame, picture, number) for number in frames]
    return [partial(_first, picture, file, exact, reduction)]


def page_of(picture: "Picture", orientation: int = 1) -> Page:
    """The pixels as Pillow holds them."""
    mode = picture.mode.partition(";")[0]
    dtype = np.dtype("float32" if mode == "F" else "uint16" if mode == "I" else "uint8")
    if picture.mode == "I" and picture.format != "PPM":
        dtype = np.dtype("int32")
    return Page(
        lambda: np.atleast_3d(np.asarray(picture)).astype(dtype, copy=False),
        (picture.height, picture.width),
        len(picture.getbands()),
        dtype,
        _COLOURS.get(mode, mode),
        top=1 if mode == "1" else top_of(dtype, 8 * dtype.itemsize),
        orientation=orientation,
        alpha="straight" if mode in ("LA", "PA", "RGBA") else None,
        palette=_palette(picture) if mode in ("P", "PA") else None,
        # Pillow gives the white of a 1-bit picture as 255.
        transparent=None if mode == "P" else picture.info.get("transparency") if mode != "1" else _bit(picture),
        lossy=_LOSSY.get(picture.format or ""),
    )


def orientation_of(picture: "Picture", get_exif: Callable[[Any], Any] | None = None) -> int:
    try:
        return known_orientation((get_exif(picture) if get_exif else picture.getexif()).get(_ORIENTATION))
    except (SyntaxError, ValueError, struct.error):
        return 1  # Viewers show a picture with unreadable EXIF as it is stored.


def unscaled(page: Page, bits: int) -> Page:
    """Pillow spreads grey of 2 or 4 bits over 0 to 255."""
    top = 2**bits - 1
    return replace(page, load=lambda: page.load() // (255 // top), top=top)


def unpacked_as(picture: Any, rawmode: str) -> Array:
    """The pixels of a picture that is not loaded yet, with its bytes taken another way."""
    _unpack_as(picture, rawmode)
    return np.atleast_3d(np.asarray(picture))


def _unpack_as(picture: Any, rawmode: str) -> None:
    picture.tile = [
        tile._replace(args=rawmode if isinstance(tile.args, str) else (rawmode, *tile.args[1:]))
        for tile in picture.tile
    ]


def both_bytes(reopen: Callable[[], "Picture"], rawmode: str) -> Array:
    """16-bit colour. Pillow keeps the high bytes, which are the low ones if it is told the other byte order."""
    is_big = rawmode[-1] == "B" or (rawmode[-1] == "N" and sys.byteorder == "big")
    high, low = (unpacked_as(reopen(), raw) for raw in (rawmode, rawmode[:-1] + ("L" if is_big else "B")))
    return high.astype(np.uint16) << 8 | low


def _first(picture: Any, file: BinaryIO, exact: bool, reduction: int) -> Page:
    if picture.format == "PNG":
        png = _png(picture, file, exact)
        return replace(png, load=partial(_despite_notes, png, file, exact))
    if picture.format == "BMP" and picture.mode in ("1", "L"):
        _restore_palette(picture, file)
    tile = picture.tile[0] if picture.tile else None
    page = page_of(picture, orientation_of(picture))
    if page.lossy == "JPEG":
        return replace(page, load=partial(_jpeg, picture, file, reduction))
    # Many writers of these formats leave the fourth byte at 0, and viewers then ignore it.
    if not exact and picture.format in ("BMP", "TGA") and picture.mode == "RGBA":
        return replace(page, load=lambda: _opaque_if_unused(page.load()))
    if exact and picture.format == "WEBP":
        chunk = re.search(rb"VP8[ L]", _whole(file))
        return replace(page, lossy="lossy WebP" if chunk and chunk[0] == b"VP8 " else None)
    if exact and tile and tile.codec_name.startswith("ppm") and picture.mode != "1":
        return _netpbm(page, file, tile)
    return _jpeg_2000(page, _whole(file)) if exact and picture.format == "JPEG2000" else page


def _despite_notes(page: Page, file: BinaryIO, exact: bool) -> Array:
    """Pillow meets the notes behind a PNG's pixels only as it loads them."""
    try:
        return page.load()
    except ValueError:
        bare = io.BytesIO(without_notes(_whole(file)))
        return _png(open_picture(bare), bare, exact).load()


def _restore_palette(picture: Any, file: BinaryIO) -> None:
    """Pillow drops a BMP's grey palette, and then takes its pixels for 1 or 8 bits, however many they have."""
    from PIL import ImagePalette

    file.seek(14)
    header = file.read(16)
    bits = header[10 if header[0] == 12 else 14]
    if bits != (1 if picture.mode == "1" else 8):
        levels = np.array([0, 255] if picture.mode == "1" else range(256), np.uint8)
        picture._mode, picture.palette = "P", ImagePalette.raw("RGB", levels.repeat(3).tobytes())
        _unpack_as(picture, "P" if bits == 8 else f"P;{bits}")


def _opaque_if_unused(pixels: Array) -> Array:
    is_unused = not pixels[..., 3].any() and pixels.any()
    return pixels | np.array([0, 0, 0, 255], np.uint8) if is_unused else pixels


def _frame(picture: Any, number: int) -> Page:
    picture.seek(number)
    # Pillow gives only the first frame of a GIF as indices.
    frame = picture.convert("RGBA" if picture.has_transparency_data else "RGB") if picture.mode == "P" else picture
    return replace(page_of(frame.copy(), orientation_of(picture)), lossy=_LOSSY.get(picture.format))


def _png(picture: Any, file: BinaryIO, exact: bool) -> Page:
    from PIL import Image

    rawmode = picture.tile[0].args if picture.tile else ""
    # Pillow decodes the whole picture to look for EXIF behind it.
    file.seek(max(0, file.seek(0, io.SEEK_END) - _PNG_TAIL_BYTES))
    tail = file.read()
    behind = any(name in tail for name in ORIENTING)
    page = page_of(picture, orientation_of(picture, None if behind else Image.Image.getexif))
    if rawmode in ("L;2", "L;4"):
        return unscaled(page, int(rawmode[-1]))
    # Transparency may lie in the low bytes.
    needs_all = exact or page.transparent or rawmode == "RGBA;16B"
    if not rawmode.endswith(";16B") or page.dtype != np.uint8 or not needs_all:
        return page
    deep = replace(page, dtype=np.dtype(np.uint16), top=65535)
    if rawmode == "LA;16B":
        return replace(
            deep,
            load=lambda: unpacked_as(open_picture(file), "RGBA").view(">u2").astype(np.uint16),
            channels=2,
            colours="L",
        )
    return replace(deep, load=partial(both_bytes, partial(open_picture, file), rawmode))


def _netpbm(page: Page, file: BinaryIO, tile: Any) -> Page:
    top, shape = tile.args[-1], (*page.size, page.channels)
    dtype, count = np.dtype("uint16" if top > 255 else "uint8"), int(np.prod(shape))

    def load() -> Array:
        data = _whole(file)[tile.offset :]
        if tile.codec_name == "ppm_plain":
            return np.array(re.sub(rb"#.*", b"", data).split()[:count], dtype).reshape(shape)
        return np.frombuffer(data, dtype.newbyteorder(">"), count).astype(dtype).reshape(shape)

    return replace(page, load=load, dtype=dtype, top=top)


def _jpeg_2000(page: Page, content: bytes) -> Page:
    start = content.index(b"\xff\x4f\xff\x51")
    # The first component's Ssiz: its sign, and its bits less one.
    signed, bits = divmod(content[start + 42] + 1, 128)
    # The wavelet in the coding style segment: 0 is the irreversible one.
    if not content[content.index(b"\xff\x52\0", start + 42) + 13]:
        page = replace(page, lossy="lossy JPEG 2000")
    if (signed, bits) == (0, 8) or page.colours == "P":
        return page
    if not is_installed("imagecodecs"):
        raise needs_extra(f"reading the stored values of a {bits}-bit JPEG 2000", "imagecodecs", "tiff")
    import imagecodecs

    dtype = np.dtype(f"{'ui'[signed]}{1 if bits <= 8 else 2 if bits <= 16 else 4}")
    return replace(
        page, load=lambda: np.atleast_3d(imagecodecs.jpeg2k_decode(content)), dtype=dtype, top=top_of(dtype, bits)
    )


def _jpeg(picture: "Picture", file: BinaryIO, reduction: int) -> Array:
    """A JPEG that lacks only its end marker is read whole.

    Given an end marker, libjpeg makes up whatever data is missing. None is missing only if the pixels
    do not depend on what stands before the marker.
    """
    try:
        return _reduced(picture, reduction)
    except OSError:
        content = _whole(file).removesuffix(b"\xff")
        first, *others = (
            _reduced(open_picture(io.BytesIO(content + filler * 64 + b"\xff\xd9")), reduction)
            for filler in (b"", b"\x5a\xc3", b"\xe7\x19")
        )
        if all(np.array_equal(first, other) for other in others):
            return first
        raise


def _jpeg_bits(file: BinaryIO) -> int | None:
    """The precision in a JPEG's frame header."""
    file.seek(0)
    if file.read(2) == b"\xff\xd8":
        while len(segment := file.read(5)) == 5 and segment[0] == 0xFF:
            if segment[1] in _JPEG_FRAMES:
                return segment[4]
            file.seek(max(int.from_bytes(segment[2:4], "big"), 2) - 3, io.SEEK_CUR)
    return None


def _reduced(picture: "Picture", reduction: int) -> Array:
    if reduction > 1:
        picture.draft(None, (picture.width // reduction, picture.height // reduction))
    picture.load()
    return np.atleast_3d(np.asarray(picture))


def _palette(picture: Any) -> Array:
    """The colours of all 256 indices, as Pillow would convert them, without decoding the picture."""
    from PIL import Image

    indices = Image.frombytes("P", (256, 1), bytes(range(256)))
    if picture.palette is not None:
        rawmode, data = picture.palette.getdata()
        indices.putpalette(data, rawmode)
    if "transparency" in picture.info:
        indices.info["transparency"] = picture.info["transparency"]
    return np.asarray(indices.convert("RGBA" if indices.has_transparency_data else "RGB"))[0]


def _bit(picture: "Picture") -> int | None:
    return min(picture.info["transparency"], 1) if "transparency" in picture.info else None


def _whole(file: BinaryIO) -> bytes:
    file.seek(0)
    return file.read()
