"""Checking picture files without decoding most of their pixels.

A JPEG is whole if its codes give exactly the blocks that its header promises, and a PNG if its checksums
hold. Whatever fails these quick tests, or is of another format, is decoded as a loader would.
"""

import io
import os
import re
import struct
import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from stoker.core.errors import DataError
from stoker.core.values import Array
from stoker.kernels import native, pillow
from stoker.kernels.codecs.direct.opening import still_of
from stoker.kernels.codecs.png_chunks import ORIENTING, PNG
from stoker.kernels.encoded import Encoded
from stoker.kernels.geometry import Geometry
from stoker.kernels.pictures import Finish

#: The height and width of the patch, from the middle of the top edge, by which duplicates are first sought.
GLIMPSE = (8, 64)

_BYTES_AT_ONCE = 4 << 20
_END_OF_JPEG = b"\xff\xd9"
_LONGEST_JPEG = 1 << 28
#: Some encoders leave a few bytes after the last block.
_SPARE_BYTES = 8
_TIFF = (b"II", b"MM")
_PNG_MODES = {0: "L", 2: "RGB", 4: "LA", 6: "RGBA"}
_COLOURS = {"1": "grey", "L": "grey", "I": "grey", "F": "grey", "LA": "grey with alpha", "P": "palette"}
_BITS_PER_SAMPLE = 258


class Look(NamedTuple):
    """A whole picture's upright (height, width), its stored colours and bits, and a patch of its pixels."""

    size: tuple[int, int]
    colours: str
    bits: int
    glimpse: bytes


class DamageError(DataError):
    """A file that decodes without complaint, to pixels that were never saved."""


def look_at(items: Sequence[str] | Sequence[bytes], decoding: Encoded) -> list[Look | DataError]:
    """Each picture, given by its path or its bytes, or what is wrong with it."""
    engine, looks = native.engine(), list[Look | DataError]()
    while len(looks) < len(items):
        rest = items[len(looks) :]
        if engine is None:
            looks.append(_slow_look(rest[0], decoding))
            continue
        on_disk = isinstance(rest[0], str)
        sources = [os.fsencode(item) if isinstance(item, str) else item for item in rest]
        found = np.reshape(engine.open(sources, on_disk, _BYTES_AT_ONCE, pillow.pixel_limit()), (-1, 3))
        whole = _whole_jpegs(engine, found)
        quick = dict(zip(whole.tolist(), _jpeg_looks(engine, found, whole), strict=True))
        # A second look at one file makes the engine forget the others.
        others = {slot: engine.content(slot) or rest[slot] for slot in range(len(found)) if not quick.get(slot)}
        for slot in range(len(found)):
            irregular = bool(found[slot, 2]) and slot not in quick
            looks.append(quick.get(slot) or _slow_look(others[slot], decoding, engine if irregular else None))
    return looks


def compared_pixels(content: bytes, decoding: Encoded) -> Array:
    """The stored channels, upright. In 8-bit modes a 16-bit colour PNG is the same as its copy in 8 bits."""
    pixels = pillow.decode(content, None, options=replace(decoding.options, exif=None))
    is_deep = pixels.dtype == np.uint16 and pixels.shape[2] > 1 and content.startswith(PNG)
    return (pixels >> 8).astype(np.uint8) if is_deep and decoding.mode else pixels


def content_of(item: str | bytes) -> bytes:
    try:
        return item if isinstance(item, bytes) else Path(item).read_bytes()
    except OSError as error:
        raise DataError(f"cannot read the file: {error.strerror}.") from error


def _whole_jpegs(engine: Any, found: Array) -> Array:
    """Those whose every block is there. At an eighth of the size, little but the blocks' lengths is read."""
    slots = np.flatnonzero(found[:, 2])
    geometry = Geometry(found[slots, :2])
    geometry.resize([[2], [2]], "bilinear")
    outs = list(np.empty((len(slots), 2, 2, 1), np.uint8))
    irregular, _ = engine.render_jpegs(
        slots.tolist(), [8] * len(slots), geometry.rows(), outs, *Finish("bilinear").native_arguments()
    )
    return np.delete(slots, irregular)


def _jpeg_looks(engine: Any, found: Array, slots: Array) -> list[Look | None]:
    sizes, channels = found[slots, :2], found[slots, 2].tolist()
    patches = np.minimum(sizes, GLIMPSE)
    geometry = Geometry(sizes)
    geometry.crop(((sizes - patches) // 2 * (0, 1)).T, patches.T)
    outs = [np.empty((*patch, count), np.uint8) for patch, count in zip(patches.tolist(), channels, strict=True)]
    irregular, _ = engine.render_jpegs(
        slots.tolist(), [1] * len(slots), geometry.rows(), outs, *Finish("nearest").native_arguments()
    )
    return [
        None if at in irregular else Look((height, width), "RGB" if out.shape[2] == 3 else "grey", 8, out.tobytes())
        for at, ((height, width), out) in enumerate(zip(sizes.tolist(), outs, strict=True))
    ]


def _slow_look(item: str | bytes, decoding: Encoded, doubting: Any = None) -> Look | DataError:
    """`doubting` is the engine that found this JPEG's stream irregular."""
    try:
        content = content_of(item)
        chunks, intact = _png_chunks(content) if content.startswith(PNG) else ({}, True)
        if intact and not _may_be_turned(content, chunks) and (look := _png_look(chunks)):
            return look
        pixels = compared_pixels(content, decoding)
        is_plain = pixels.dtype == np.uint8 and pixels.shape[2] in (1, 3) and not content.startswith(_TIFF)
        if decoding.mode and not is_plain:
            decoding.decode(content)  # The mode may refuse its bands, its range or its transparency.
        if not intact:
            raise DamageError("a checksum in the PNG does not hold, so its pixels may not be those that were saved.")
        if doubting and not _is_only_padded(doubting, content):
            raise DamageError("the JPEG's compressed data does not fit its size, so part of the picture is made up.")
        return Look(pixels.shape[:2], *_stored_form(content, pixels), _glimpse(pixels))
    except DataError as error:
        return error.with_traceback(None)


def _is_only_padded(engine: Any, content: bytes) -> bool:
    """Whether the stream is regular apart from a missing end marker or a few needless bytes."""
    if len(content) > _LONGEST_JPEG:
        return True
    content = re.sub(rb"\xff\xff+(?=[\xd0-\xd7])", b"\xff", content)
    body = content.rpartition(_END_OF_JPEG)[0]
    end = len(body.rstrip(b"\0\xff"))
    for tried in (content.removesuffix(b"\xff"), *(body[: end + more] for more in range(-_SPARE_BYTES, 4))):
        found = np.reshape(engine.open([tried + _END_OF_JPEG], False, 0, pillow.pixel_limit()), (1, 3))
        if len(_whole_jpegs(engine, found)):
            return True
    return False


def _png_chunks(content: bytes) -> tuple[dict[bytes, list[memoryview]], bool]:
    """The chunks by type, as far as the file goes, and whether their checksums hold."""
    view, at, chunks = memoryview(content), len(PNG), dict[bytes, list[memoryview]]()
    while b"IEND" not in chunks and at + 12 <= len(view):
        length, kind = struct.unpack_from(">I4s", view, at)
        end = at + 8 + length
        if end + 4 > len(view):
            break
        if zlib.crc32(view[at + 4 : end]) != int.from_bytes(view[end : end + 4], "big"):
            return chunks, False
        chunks.setdefault(kind, []).append(view[at + 8 : end])
        at = end + 4
    return chunks, True


def _may_be_turned(content: bytes, chunks: dict[bytes, list[memoryview]]) -> bool:
    texts = (bytes(text[:32]) for kind in (b"tEXt", b"zTXt", b"iTXt") for text in chunks.get(kind, ()))
    if b"eXIf" not in chunks and not any(text.startswith(ORIENTING) for text in texts):
        return False
    return not (still := still_of(content)) or still.form.orientation != 1


def _png_look(chunks: dict[bytes, list[memoryview]]) -> Look | None:
    """For plain 8-bit files, whose top rows can be inflated by themselves."""
    if not {b"IHDR", b"IDAT", b"IEND"} <= chunks.keys() or len(chunks[b"IHDR"][0]) != 13:
        return None
    width, height, bits, colours, _, _, interlaced = struct.unpack(">IIBBBBB", chunks[b"IHDR"][0])
    mode = _PNG_MODES.get(colours)
    if bits != 8 or mode is None or interlaced or not 0 < width * height <= pillow.pixel_limit():
        return None
    try:
        top = Image.frombytes(mode, (width, min(height, GLIMPSE[0])), b"".join(chunks[b"IDAT"]), "zip", mode)
    except ValueError:
        return None
    if mode.endswith("A") and (((row := np.asarray(top)[0])[:, -1] == 0) | (row[:, 0] == 255)).all():
        return None  # It may be white on transparency throughout, which is refused.
    if width > GLIMPSE[1]:
        left = (width - GLIMPSE[1]) // 2
        top = top.crop((left, 0, left + GLIMPSE[1], top.height))
    return Look((height, width), _COLOURS.get(mode, mode), 8, top.tobytes())


def _glimpse(pixels: Array) -> bytes:
    left = max(0, pixels.shape[1] - GLIMPSE[1]) // 2
    return pixels[: GLIMPSE[0], left : left + GLIMPSE[1]].tobytes()


def _stored_form(content: bytes, pixels: Array) -> tuple[str, int]:
    try:
        picture = Image.open(io.BytesIO(content))
    except (OSError, ValueError):
        picture = None
    if picture is None or pixels.shape[2] > 4:
        # Pillow knows neither HEIC nor every TIFF.
        return {1: "grey", 3: "RGB"}.get(pixels.shape[2], f"{pixels.shape[2]}-band"), 8 * pixels.itemsize
    with picture:
        mode = picture.mode.partition(";")[0]
        # Pillow opens 16-bit colour as 8-bit.
        declared = content[24] if content.startswith(PNG) else getattr(picture, "tag_v2", {}).get(_BITS_PER_SAMPLE)
    bits = 8 if mode == "P" else 1 if mode == "1" else int(np.max(declared or 8 * pixels.itemsize))
    return _COLOURS.get(mode, mode), bits
