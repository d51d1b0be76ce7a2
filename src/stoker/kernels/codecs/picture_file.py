"""Opening a picture file of any format, choosing among its pages, and saying what is wrong with it."""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import BinaryIO

from stoker.core.errors import DataError, Refusal, reason
from stoker.core.file_check import open_file
from stoker.kernels.codecs.heif import heif_pages, is_heif
from stoker.kernels.codecs.options import AS_BANDS, FixedOptions, PixelOptions
from stoker.kernels.codecs.page import Pages, as_channels, as_rows, size_text, too_large
from stoker.kernels.codecs.pillow_pages import pillow_pages
from stoker.kernels.codecs.png_chunks import PNG
from stoker.kernels.codecs.tiff_pages import tiff_pages

#: A file's path, its content, or the open file.
Item = str | bytes | BinaryIO

JPEG = b"\xff\xd8\xff"
_TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_OTHERS = (JPEG, PNG, b"GIF87a", b"GIF89a", b"\0\0\0\x0cjP  \r\n")
_UNREAD = {
    b"\xff\x0a": "JPEG XL",
    b"\0\0\0\x0cJXL ": "JPEG XL",
    b"v/1\x01": "OpenEXR",
    b"#?RADIANCE": "Radiance HDR",
    b"II\xbc": "JPEG XR",
    b"FUJIFILMCCD": "raw",
    b"IIRO": "raw",
    b"IIU\0": "raw",
    b"\0\0\0\x18ftypcrx": "raw",
}
_HEAD_BYTES = 32


def is_picture(head: bytes) -> bool:
    """Whether a file's first bytes are those of a format that stoker decodes."""
    return (
        head.startswith((*_OTHERS, *_TIFF))
        or (head[:4], head[8:12]) == (b"RIFF", b"WEBP")
        or head[4:12] in (b"ftypavif", b"ftypavis")
        or is_heif(head)
        or (head[:2] == b"BM" and len(head) >= 18 and struct.unpack_from("<I", head, 14)[0] in range(12, 125))
    )


@contextmanager
def opened(item: Item, options: PixelOptions, exact: bool, reduction: int = 1) -> Iterator[Pages]:
    """The pictures that `options.pages` makes of a file: one, unless that is "rows" or "volume".

    `exact` asks for every stored band and bit. Whatever fails in the block is explained as this file's fault.
    """
    with file_of(item) as file:
        head = file.read(_HEAD_BYTES)
        file.seek(0)
        with explaining(head), advising(options):
            every_frame = options.pages not in (None, "first")
            if head.startswith(_TIFF):
                pages = tiff_pages(file, options, exact)
            elif is_heif(head):
                pages = heif_pages(file, exact, every_frame)
            else:
                pages = pillow_pages(file, exact, every_frame, reduction)
            yield _chosen(pages, options.pages)


def file_of(item: Item) -> BinaryIO:
    try:
        return io.BytesIO(item) if isinstance(item, bytes) else open_file(item) if isinstance(item, str) else item
    except OSError as error:
        raise DataError(f"cannot read the file: {error.strerror}.") from error


@contextmanager
def explaining(head: bytes) -> Iterator[None]:
    """Turn a decoder's exception into what is wrong with the file that begins so."""
    try:
        yield
    except (DataError, MemoryError, Warning):
        raise
    except Exception as error:
        raise _explained(error, head) from error


@contextmanager
def advising(options: PixelOptions) -> Iterator[None]:
    """Keep a refusal from advising an argument that the reader does not take."""
    try:
        yield
    except Refusal as error:
        cause, _, advice = str(error).partition(". ")
        if not isinstance(options, FixedOptions) or "=" not in advice:
            raise
        raise Refusal(
            f"{cause}. Decode this column's bytes yourself in map, or save the pictures as files for read_images, "
            "which has an argument for that. A Hugging Face dataset gives the bytes after "
            "cast_column(name, datasets.Image(decode=False))."
        ) from None


def _chosen(pages: Pages, choice: str | None) -> Pages:
    if choice is None and len(pages) > 1:
        raise Refusal(
            f"it has {len(pages):,} pages, the first of {size_text(pages[0]().size)}. Tell the reader what they are: "
            'pages="channels", pages="first" to skip the rest, or in read_images pages="rows" for a sample each or '
            'pages="volume".'
        )
    if choice == "HWC" and len(pages) > 1:
        if (channels := pages[0]().channels) > 1:
            raise Refusal(
                f'its pages have {channels} channels, so they are not one picture\'s rows. Pass pages="rows".'
            )
        return [partial(as_rows, pages)]
    return [partial(as_channels, pages)] if choice in AS_BANDS else pages[:1] if choice == "first" else pages


def _explained(error: Exception, head: bytes) -> DataError:
    from PIL import Image, UnidentifiedImageError

    if isinstance(error, Image.DecompressionBombError):
        return too_large()
    if not head:
        return DataError("the file is empty.")
    for signature, name in _UNREAD.items():
        if head.startswith(signature):
            return Refusal(f"it is a {name} picture, which stoker does not decode. Save it as TIFF, PNG or JPEG.")
    if isinstance(error, UnidentifiedImageError) and head.startswith(JPEG):
        return DataError("Pillow does not open this JPEG: its header is damaged.")
    if isinstance(error, UnidentifiedImageError):
        return DataError(f"it is damaged, or not a picture that Pillow opens; it starts with {head[:12]!r}.")
    if isinstance(error, NotImplementedError):
        return Refusal(f"it is stored in a way that its decoder lacks ({error}). Save it as a plain TIFF or PNG.")
    return DataError(f"the picture is damaged or cut short ({reason(error)}).")
