"""Mixing a batch's pictures in place, and its plain twin."""

import numpy as np

from stoker.core.values import Array
from stoker.kernels import native
from stoker.kernels.levels import float_for, rounded


def mix(pictures: list[Array], kept: float) -> None:
    """Make each picture but the first `kept` parts itself, and the rest the one before it as that was.

    The pictures agree in shape, type and layout, and each fills its memory without gaps.
    """
    kernels, dtype = native.augment_kernels(), pictures[0].dtype
    if kernels is not None and dtype == np.float32:
        kernels.mix([picture.ravel("K") for picture in pictures], kept, 1 - kept)
        return
    own, other = np.array([kept, 1 - kept], float_for(dtype))
    for slot in range(len(pictures) - 1, 0, -1):
        pictures[slot][...] = rounded(pictures[slot] * own + pictures[slot - 1] * other, dtype)
