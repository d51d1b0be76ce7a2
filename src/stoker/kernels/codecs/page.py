"""One picture of a file, as its header describes it, whatever the format."""

import importlib.util
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from stoker.core.errors import DataError, Refusal, some
from stoker.core.values import Array


@dataclass(frozen=True)
class Page:
    #: Gives the stored values, shaped (height, width, channels), while the file is open.
    load: Callable[[], Array]
    #: The stored height and width, before any turn.
    size: tuple[int, int]
    channels: int
    dtype: np.dtype[Any]
    #: What the first channels mean: one of Pillow's "L", "P", "RGB", "CMYK", "LAB" and "YCbCr", or else "bands".
    colours: str
    #: The value of full brightness.
    top: int = 255
    orientation: int = 1
    #: "straight" or "premultiplied", if the channel after the colours is alpha.
    alpha: str | None = None
    #: For "P": a row of RGB or RGBA for each stored value.
    palette: Array | None = None
    #: The stored value that stands for no colour, as in PNG's tRNS.
    transparent: Any = None
    white_is_zero: bool = False
    #: The name of its compression, if that changes values.
    lossy: str | None = None

    def holding(self, size: tuple[int, int], load: Callable[[], Array]) -> "Page":
        """A page of this form with other pixels. `replace` would take as long as decoding a small file."""
        page = object.__new__(Page)
        vars(page).update(vars(self), size=size, load=load)
        return page

    @property
    def colour_channels(self) -> int:
        return {"L": 1, "P": 1, "CMYK": 4, "bands": self.channels}.get(self.colours, 3)


#: A file's pages. Each is looked at only when it is called for.
Pages = Sequence[Callable[[], Page]]


def as_channels(pages: Pages) -> Page:
    """One page whose channels are those of all these."""
    parts = [page() for page in pages]
    if len(parts) == 1:
        return parts[0]
    forms = dict.fromkeys(f"{size_text(part.size)} {part.dtype}" for part in parts)
    if len(forms) > 1:
        raise Refusal(f'its pages differ ({some(forms)}), so they are not channels. Pass pages="rows".')
    channels = sum(part.channels for part in parts)
    return replace(
        parts[0],
        load=lambda: np.concatenate([part.load() for part in parts], axis=2),
        channels=channels,
        colours="RGB" if channels == 3 else "bands",
        alpha=None,
        palette=None,
        transparent=None,
    )


def as_rows(pages: Pages) -> Page:
    """One page of which each of these, or each of their channels, is a row of (width, bands)."""
    page = as_channels(pages)
    width, bands = page.size
    return replace(
        page,
        load=lambda: page.load().transpose(2, 0, 1),
        size=(page.channels, width),
        channels=bands,
        colours={1: "L", 3: "RGB"}.get(bands, "bands"),
        alpha=None,
    )


def reversed_axes(orientation: int) -> tuple[bool, bool]:
    """Whether the upright picture's rows, and its columns, run against the stored order."""
    return orientation in (3, 4, 7, 8), orientation in (2, 3, 6, 7)


def turned(pixels: Array, orientation: int) -> Array:
    """Stored pixels as EXIF says to show them."""
    if orientation == 1:
        return pixels
    pixels = pixels.swapaxes(0, 1) if orientation > 4 else pixels
    return np.flip(pixels, tuple(np.flatnonzero(reversed_axes(orientation))))


def turned_back(pixels: Array, orientation: int) -> Array:
    """Upright pixels as they were stored."""
    return turned(pixels, undoing(orientation))


def undoing(orientation: int) -> int:
    """The orientation that undoes this one. All but the two quarter turns undo themselves."""
    return {6: 8, 8: 6}.get(orientation, orientation)


def turned_size(size: tuple[int, int], orientation: int) -> tuple[int, int]:
    return size[::-1] if orientation > 4 else size


def known_orientation(tag: Any) -> int:
    return int(tag) if tag in range(1, 9) else 1


def size_text(size: Sequence[int]) -> str:
    return f"{size[1]}x{size[0]}"


def top_of(dtype: np.dtype[Any], bits: int) -> int:
    """Full brightness. Floats run to 1, and no picture fills 32 bits: those hold plain levels."""
    return 1 if dtype.kind == "f" else 255 if bits > 16 else 2 ** (bits - (dtype.kind == "i")) - 1


def pixel_limit() -> int:
    """The most pixels in one picture: twice `PIL.Image.MAX_IMAGE_PIXELS`, where Pillow itself refuses."""
    limit = warning_limit()
    return 1 << 62 if limit is None else int(2 * limit)


def warning_limit() -> Any:
    """`PIL.Image.MAX_IMAGE_PIXELS`. It is asked for so often that an import statement would show."""
    return _pillow().MAX_IMAGE_PIXELS


@cache
def _pillow() -> Any:
    return importlib.import_module("PIL.Image")


def too_large() -> DataError:
    return DataError(
        f"the picture has more than the limit of {pixel_limit():,} pixels. "
        "If it is genuine, raise PIL.Image.MAX_IMAGE_PIXELS."
    )


def is_installed(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except ImportError:
        return False


def needs_extra(what: str, package: str, extra: str) -> Refusal:
    return Refusal(
        f"{what} needs {package}, which comes with stoker's {extra!r} extra. "
        f'In stoker\'s source folder, run: pip install ".[{extra}]"'
    )
