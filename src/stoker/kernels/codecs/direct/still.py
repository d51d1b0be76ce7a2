"""A picture file that can be decoded straight into an array, without the GIL."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from stoker.core.values import Array
from stoker.kernels.codecs.page import Page, warning_limit
from stoker.kernels.codecs.pillow_pages import orientation_of, page_of

#: The rows from the first number up to the second, and the columns up to the third.
Box = tuple[int, int, int]

_LONGEST_REMEMBERED = 8 << 10


@dataclass(slots=True, eq=False)
class Still:
    content: bytes
    #: The stored height and width.
    size: tuple[int, int]
    #: What its values mean. Files may share one, so its `size` and `load` are not to be used.
    form: Page
    #: Who decodes it, as a loader's stats say.
    decoder: str
    #: Gives the stored values, shaped (height, width, channels), or None if the data is irregular.
    #: Only those in the box are sure to be right, but damage anywhere is noticed.
    read: Callable[["Still", Box], Array | None]

    def whole(self) -> Array | None:
        return self.read(self, (0, *self.size))

    def page(self, stored: Array) -> Page:
        return self.form.holding(self.size, lambda: stored)


def remembered(read: Callable[..., Page | None]) -> Callable[..., Page | None]:
    """For a function that asks Pillow what a header means, which takes longer than decoding a small file.

    It is given the header with a size of one pixel, so that most files of a dataset have the same.
    """
    cached = lru_cache(64)(read)
    return lambda header, *more: (cached if len(header) <= _LONGEST_REMEMBERED else read)(header, *more)


def form_of(picture: Any, oriented: bool) -> Page:
    """What Pillow has read in a header. It does not keep the picture, which may hold much memory."""
    from PIL import Image

    # A PNG's own `getexif` would decode it.
    page = page_of(picture, orientation_of(picture, Image.Image.getexif) if oriented else 1)
    return replace(page, load=no_pixels)


def no_pixels() -> Array:
    raise AssertionError("a form has no pixels")


def is_small_enough(height: int, width: int) -> bool:
    """Whether Pillow would open a picture of this size without so much as a warning."""
    limit = warning_limit()
    return 0 < height * width <= (1 << 31 if limit is None else limit)
