"""Which files can be decoded directly, and their pixels."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from stoker.core import work
from stoker.core.file_check import open_file, start_of_file
from stoker.core.values import Array
from stoker.kernels import native
from stoker.kernels.codecs.direct.bmp import bmp_still
from stoker.kernels.codecs.direct.png import png_still
from stoker.kernels.codecs.direct.progressive import progressive_still, unturned_jpeg
from stoker.kernels.codecs.direct.still import Still, no_pixels
from stoker.kernels.codecs.direct.tiff import tiff_still
from stoker.kernels.codecs.direct.webp import webp_still
from stoker.kernels.codecs.options import PixelOptions
from stoker.kernels.codecs.page import Page
from stoker.kernels.codecs.picture_file import JPEG, Item, advising, explaining, opened
from stoker.kernels.codecs.png_chunks import PNG

_OPENERS = {PNG[:3]: png_still, JPEG: progressive_still, b"RIF": webp_still, b"II*": tiff_still}
_JPEG_HEAD_BYTES, _SMALL_FILE_BYTES = 4 << 10, 64 << 10


def still_of(content: bytes, oriented: bool = True) -> Still | None:
    """A file's header, or None if the file is for Pillow. Without `oriented`, EXIF is not read."""
    opener = bmp_still if content.startswith(b"BM") else _OPENERS.get(content[:3])
    try:
        return opener(content, oriented) if opener else None
    except Exception:  # Pillow will meet the same fault, and say what it is.
        return None


def direct_pixels(content: bytes) -> Array | None:
    """The values of `np.asarray(Image.open(file))`, or None if the file is for Pillow. They may be strided."""
    still = still_of(content, oriented=False) if native.chosen() != "plain" else None
    # Pillow scales grey of fewer bits.
    pixels = still.whole() if still and still.form.top >= 255 else None
    return pixels[..., 0] if pixels is not None and pixels.shape[2] == 1 else pixels


def loaded(still: Still | None, options: PixelOptions, use: Callable[[Page], Array]) -> tuple[Page, Array] | None:
    """A file's page and what `use` makes of it, or None if it is for Pillow. A failure is explained as in `opened`."""
    if still is None:
        return None
    record = work.current()
    record.enter(f"decode: {still.decoder}")
    if (pixels := still.whole()) is None:
        return None
    record.count(still.decoder.lower())
    try:
        return (page := still.page(pixels)), use(page)
    except Exception:
        with explaining(still.content), advising(options):
            raise


def mask_pages(
    item: Item,
    options: PixelOptions,
    numbers: Sequence[int] | None,
    check: Callable[[int], None],
    use: Callable[[int, Page], Array],
) -> Iterator[tuple[Page, Array]]:
    """These pages of a mask, or all, and what `use` makes of each and its place. `check` gets the file's count."""

    def only(page: Page) -> Array:
        check(1)
        return use(0, page)

    if (numbers is None or numbers == [0]) and (found := loaded(_png_at(item), options, only)):
        yield found
        return
    with opened(item, options, exact=True) as pages:
        check(len(pages))
        for place, number in enumerate(range(len(pages)) if numbers is None else numbers):
            work.checkpoint()
            work.enter("decode: Pillow")
            work.current().count("pillow")
            yield (page := pages[number]()), use(place, page)


def headers(item: Item, options: PixelOptions, numbers: Sequence[int] | None) -> tuple[int, list[Page]]:
    """How many pages a picture has, and the sizes and orientations of these, or of all."""
    head = _start_of(item, _JPEG_HEAD_BYTES)
    if head.startswith(PNG) and (still := _png_at(item)):
        return 1, [still.form.holding(still.size, no_pixels)]
    if head.startswith(JPEG) and (page := unturned_jpeg(head)):
        return 1, [page]
    with opened(item, options, exact=False) as pages:
        return len(pages), [pages[number]() for number in (range(len(pages)) if numbers is None else numbers)]


def _png_at(item: Item) -> Still | None:
    content = _start_of(item, _SMALL_FILE_BYTES)
    if isinstance(item, str) and content.startswith(PNG) and len(content) == _SMALL_FILE_BYTES:
        with suppress(OSError), open_file(item) as file:
            content = file.read()
    return still_of(content) if content.startswith(PNG) else None


def _start_of(item: Item, count: int) -> bytes:
    """At least so many bytes of a file, if it has them. An open file may be remote, and gives none."""
    if not isinstance(item, str | bytes) or native.chosen() == "plain":
        return b""
    try:
        return item if isinstance(item, bytes) else start_of_file(item, count)
    except OSError:
        return b""
