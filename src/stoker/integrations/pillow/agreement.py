"""Where the installed Pillow gives the fused pass's pixels. Builds differ in their JPEG library and in their resize."""

from functools import cache, lru_cache
from operator import attrgetter
from typing import Any

import numpy as np
from PIL import Image, ImageFile, ImageOps, features

from stoker.integrations.pillow.plan import Plan
from stoker.integrations.pillow.sources import real_picture

# Some versions of Pillow resize a picture that is this much taller than wide in another order.
_TALL = 100
_PICTURES = attrgetter("load", "copy", "convert", "crop", "resize", "transpose", "paste", "tobytes")


@cache
def decodes_alike() -> bool:
    """Other JPEG libraries enlarge the colour planes otherwise."""
    return bool(features.check_feature("libjpeg_turbo"))


def resizes_alike(before: tuple[int, int], after: tuple[int, int], filter: str) -> bool:
    """Each of a resize's two passes rounds, and before version 13 Pillow always took the widths first."""
    heights_first = before[1] - after[1] > max(0, 2 * (before[0] - after[0])) and before[0] != after[0]
    return before[1] <= _TALL * before[0] and _agrees(filter, heights_first)


def takes_widths_first(before: tuple[int, int], filter: str) -> bool:
    """Whether a resize that is not alike becomes so as two: of the width, and then of the height."""
    return before[1] <= _TALL * before[0] and _agrees(filter, True, apart=True)


class _Plain(Image.Image):
    """Subclasses are always resized by Pillow."""


@cache
def _agrees(filter: str, heights_first: bool, apart: bool = False) -> bool:
    noise = (np.arange(48 * 40 * 3, dtype=np.uint64) ** 3 % 251).astype(np.uint8).reshape(48, 40, 3)
    picture, plan = real_picture(noise), Plan.of(noise, noise.shape)
    picture.__class__ = _Plain
    # On either side of where the order changes.
    for width, height in [(35, 37), (61, 47), (31, 9)] if heights_first else [(35, 38), (13, 17), (61, 53), (23, 71)]:
        ours = (plan.resize((width, 48), filter).run() if apart else plan).resize((width, height), filter)
        if picture.resize((width, height), Image.Resampling[filter.upper()]).tobytes() != ours.array().tobytes():
            return False
    return True


def is_unpatched() -> bool:
    """Whether the functions that lazy pictures do without are still Pillow's, and not the program's."""
    return _are_pillows(*_PICTURES(Image.Image), ImageFile.ImageFile.load, ImageOps.expand)


@lru_cache(maxsize=8)
def _are_pillows(*functions: Any) -> bool:
    # A wrapper can borrow a function's names, but not its globals.
    modules = [getattr(function, "__globals__", {}).get("__name__", "") for function in functions]
    return all(
        _are_pillows(function.__wrapped__) if module.startswith("stoker.") else module.startswith("PIL.")
        for function, module in zip(functions, modules, strict=True)
    )
