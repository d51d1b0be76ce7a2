"""A PNG without the notes and colour profiles for whose size or checksum Pillow refuses it."""

import zlib
from collections.abc import Iterator

PNG = b"\x89PNG\r\n\x1a\n"
#: The chunk, and the keywords of the texts, that may hold an orientation.
ORIENTING = (b"eXIf", b"Raw profile type exif", b"XML:com.adobe.xmp")
_NOTES = (b"iCCP", b"sRGB", b"gAMA", b"cHRM", b"pHYs", b"tIME", b"bKGD")


def without_notes(content: bytes) -> bytes:
    """Whatever decides the pixels or their orientation stays, so damage there is still an error."""
    return PNG + b"".join(chunk for chunk in _chunks(content) if _matters(chunk))


def _chunks(content: bytes) -> Iterator[bytes]:
    start = len(PNG)
    while start < len(content):
        stop = start + 12 + int.from_bytes(content[start : start + 4], "big")
        yield content[start:stop]
        start = stop


def _matters(chunk: bytes) -> bool:
    name, data = chunk[4:8], chunk[8:-4]
    if name in (b"tEXt", b"zTXt", b"iTXt"):
        return data.startswith(ORIENTING) and not _inflates_too_far(name, data)
    return name not in _NOTES


def _inflates_too_far(name: bytes, data: bytes) -> bool:
    from PIL.PngImagePlugin import MAX_TEXT_CHUNK

    rest = data.partition(b"\0")[2]
    if name == b"tEXt" or (name == b"iTXt" and rest[:1] != b"\1"):
        return False
    packed = rest[1:] if name == b"zTXt" else rest[2:].split(b"\0", 2)[-1]
    return len(zlib.decompressobj().decompress(packed, MAX_TEXT_CHUNK)) == MAX_TEXT_CHUNK
