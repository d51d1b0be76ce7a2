"""Which files can be decoded directly, and their pixels."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

from stoker.core import work
from stoker.core.values import Array
from stoker.kernels import native
from stoker.kernels.codecs.direct.png import png_still
from stoker.kernels.codecs.direct.progressive import progressive_still
from stoker.kernels.codecs.direct.still import Still
from stoker.kernels.codecs.direct.webp import webp_still
from stoker.kernels.codecs.options import PixelOptions
from stoker.kernels.codecs.page import Page, Pages
from stoker.kernels.codecs.picture_file import JPEG, Item, advising, explaining, file_of, opened
from stoker.kernels.codecs.png_chunks import PNG

_OPENERS = {PNG[:3]: png_still, JPEG: progressive_still, b"RIF": webp_still}


def still_of(content: bytes, oriented: bool = True) -> Still | None:
    """A file's header, or None if the file is for Pillow. Without `oriented`, EXIF is not read."""
    opener = _OPENERS.get(content[:3])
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


@contextmanager
def loaded(still: Still | None, options: PixelOptions) -> Iterator[Page | None]:
    """A file's decoded page, or None if it is for Pillow. What fails in the block is explained as in `opened`."""
    if still:
        work.enter(f"decode: {still.decoder}")
    pixels = still.whole() if still else None
    if still is None or pixels is None:
        yield None
        return
    work.current().count(still.decoder.lower())
    with explaining(still.content), advising(options):
        yield still.page(pixels)


@contextmanager
def mask_pages(item: Item, options: PixelOptions) -> Iterator[Pages]:
    """As `opened` with `exact`, for a file whose pages are about to be decoded."""
    with loaded(_png_at(item), options) as page:
        if page:
            yield [lambda: page]
            return
    with opened(item, options, exact=True) as pages:
        yield [partial(_counted, page) for page in pages]


@contextmanager
def header_pages(item: Item, options: PixelOptions) -> Iterator[Pages]:
    """As `opened`, for the sizes and orientations alone."""
    if still := _png_at(item):
        yield [lambda: replace(still.form, size=still.size)]
        return
    with opened(item, options, exact=False) as pages:
        yield pages


def _counted(page: Callable[[], Page]) -> Page:
    work.enter("decode: Pillow")
    work.current().count("pillow")
    return page()


def _png_at(item: Item) -> Still | None:
    """An open file may be remote, and is not read whole."""
    if isinstance(item, str | bytes) and native.chosen() != "plain":
        with suppress(OSError), file_of(item) as file:
            if file.read(len(PNG)) == PNG:
                file.seek(0)
                return still_of(file.read())
    return None
