"""Where the installed Pillow gives the fused pass's pixels. Builds differ in their JPEG library and in their resize."""

from functools import cache

import numpy as np
from PIL import Image, features

from stoker.integrations.pillow.plan import Plan
from stoker.integrations.pillow.sources import real_picture

# Some versions of Pillow resize a picture that is this much taller than wide in another order.
_TALL = 100


@cache
def decodes_alike() -> bool:
    """Other JPEG libraries enlarge the colour planes otherwise."""
    return bool(features.check_feature("libjpeg_turbo"))


def resizes_alike(before: tuple[int, int], after: tuple[int, int], filter: str) -> bool:
    """Each of a resize's two passes rounds, and before version 13 Pillow always took the widths first."""
    heights_first = before[1] - after[1] > max(0, 2 * (before[0] - after[0])) and before[0] != after[0]
    return before[1] <= _TALL * before[0] and _agrees(filter, heights_first)


class _Plain(Image.Image):
    """Subclasses are always resized by Pillow."""


@cache
def _agrees(filter: str, heights_first: bool) -> bool:
    noise = (np.arange(48 * 40 * 3, dtype=np.uint64) ** 3 % 251).astype(np.uint8).reshape(48, 40, 3)
    # (width, height), on either side of where the order changes.
    sizes = [(35, 37), (61, 47), (31, 9)] if heights_first else [(35, 38), (13, 17), (61, 53), (23, 71)]
    picture, plan = real_picture(noise), Plan.of(noise, noise.shape)
    picture.__class__ = _Plain
    return all(
        picture.resize(size, Image.Resampling[filter.upper()]).tobytes() == plan.resize(*size, filter).array().tobytes()
        for size in sizes
    )
