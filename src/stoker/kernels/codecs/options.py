"""The arguments that decide which pixels a picture file gives."""

import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from stoker.core.arguments import one_of, settle, whole

#: "RGB" and "L" give uint8, None the stored channels and type, and "index" a mask's class numbers.
#: "pillow" is exactly `Image.open(file).convert("RGB")`, as torchvision loads: EXIF is ignored and deep pixels clip.
Mode = str | None
Colour = tuple[int, ...]

WHITE = (255, 255, 255)
#: The values of `pages` that make one picture of all of a file's pages.
AS_BANDS = ("channels", "CHW", "HWC")


@dataclass(frozen=True)
class PixelOptions:
    """The arguments of `read_images` that bear these names. `PixelOptions(**vars(options))` survives JSON.

    >>> options = PixelOptions(background="black", bands=[3, 2, 1], mask_colors={255: 1, 0: 0})
    >>> options.background, options.bands, options.mask_colors
    ((0, 0, 0), (3, 2, 1), (((0,), 0), ((255,), 1)))
    """

    exif: bool | None = None
    background: Any = WHITE
    pages: str | None = None
    bands: Any = None
    mask_colors: Any = None
    stretch_masks: bool = False
    #: For version 1 bundles: the files that stoker 0.1 decoded give the pixels that they gave then.
    version_1: bool = False

    def __post_init__(self) -> None:
        one_of("exif", self.exif, (None, True, False))
        one_of("pages", self.pages, (None, "first", "rows", "volume", *AS_BANDS))
        one_of("stretch_masks", self.stretch_masks, (True, False))
        settle(self, exif=None if self.exif is None else bool(self.exif))
        if self.background is not None:
            settle(self, background=_background(self.background))
        if self.bands is not None:
            settle(self, bands=_bands(self.bands))
        if self.mask_colors is not None:
            settle(self, mask_colors=_mask_colours(self.mask_colors))

    def check_mode(self, mode: Mode) -> None:
        if mode and self.bands and len(self.bands) not in (1, 3):
            raise ValueError(f'mode="{mode}" takes one band or three; for bands={list(self.bands)}, pass mode=None.')

    def wants_stored_values(self, mode: Mode) -> bool:
        """Whether every band and bit is needed, and not only what the picture looks like."""
        return mode not in ("RGB", "L") or self.bands is not None or self.pages in AS_BANDS


def _background(given: Any) -> Colour:
    if isinstance(given, str) and given != "white":
        from PIL import ImageColor

        try:
            return ImageColor.getrgb(given)[:3]
        except ValueError:
            pass
    levels = WHITE if isinstance(given, str) and given == "white" else np.ravel(given).tolist()
    if len(levels) not in (1, 3) or not all(type(level) is int and 0 <= level <= 255 for level in levels):
        raise ValueError(f"background is a colour's name, a level from 0 to 255, (r, g, b) or None; got {given!r}.")
    return tuple(levels) * (3 // len(levels))


def _bands(given: Any) -> tuple[int, ...]:
    bands = tuple(whole("a band", band) for band in (given if np.iterable(given) else [given]))
    if not bands:
        raise ValueError("bands is empty. Leave it out to read them all.")
    return bands


def _mask_colours(given: Any) -> tuple[tuple[Colour, int], ...]:
    numbered = {}
    for key, number in given.items() if isinstance(given, Mapping) else given:
        levels = key if isinstance(key, tuple | list) else [key]
        if len(levels) not in (1, 3, 4) or not all(isinstance(level, numbers.Integral) for level in levels):
            raise TypeError(f"a key of mask_colors is a whole number, (r, g, b) or (r, g, b, a); got {key!r}.")
        numbered[tuple(map(int, levels))] = whole(f"mask_colors[{key!r}]", number, None)
    if not numbered:
        raise ValueError("mask_colors is empty. Give each colour's class, as in {(0, 0, 0): 0, (255, 0, 0): 1}.")
    return tuple(sorted(numbered.items()))


class FixedOptions(PixelOptions):
    """The options of a column whose reader takes no such arguments, so that no error may advise one."""


DEFAULTS: PixelOptions = FixedOptions()
