"""Gaussian blurring, and its plain twin. `native/augment/blur.h` does the same sums in the same order."""

import numpy as np

from stoker.core import work
from stoker.core.values import Array
from stoker.kernels import native
from stoker.kernels.levels import DEEP, bytes_of, float_for, rounded

# Smaller weights are lost in a float32 sum, so their taps are skipped.
_NEGLIGIBLE = 1e-8
#: The time of the native box blur grows with its sigma, and Pillow's does not.
WIDEST_SIGMA = 16


def blur(pictures: list[Array], size: tuple[int, int], sigmas: Array) -> list[Array]:
    """Blur pictures of one type, each by its sigma, with a kernel of odd (height, width). Edges are mirrored."""
    down, across = (_weights(side, sigmas) for side in size)
    kernels = native.augment_kernels()
    dtype = pictures[0].dtype
    if kernels is None or dtype not in (np.uint8, *DEEP):
        return [_plain(*job) for job in zip(pictures, down, across, strict=True)]
    outs = [np.empty(picture.shape, dtype) for picture in pictures]
    kernels.blur(list(map(bytes_of, pictures)), list(map(bytes_of, outs)), down, across, dtype.itemsize)
    return outs


def blur_as_pillow(picture: Array, sigma: float) -> Array:
    """What `ImageFilter.GaussianBlur(sigma)` makes of a grey or RGB uint8 picture: three box blurs each way."""
    kernels = native.augment_kernels()
    if kernels is None or not 0 <= sigma <= WIDEST_SIGMA:
        from PIL import Image, ImageFilter

        source = Image.fromarray(picture[..., 0] if picture.shape[2] == 1 else picture)
        return np.atleast_3d(np.array(source.filter(ImageFilter.GaussianBlur(float(sigma)))))
    out = np.empty(picture.shape, np.uint8)
    kernels.box_blur(np.ascontiguousarray(picture), out, sigma)
    return out


def _weights(side: int, sigmas: Array) -> Array:
    """For each sigma, the weights from the middle outwards."""
    bell = np.exp(-0.5 * (np.arange(side // 2 + 1) / sigmas[:, None]) ** 2)
    weights = bell / (2 * bell.sum(axis=1, keepdims=True) - 1)
    return np.where(weights < _NEGLIGIBLE, 0, weights).astype(np.float32)


def _plain(picture: Array, down: Array, across: Array) -> Array:
    work.checkpoint()
    values = picture.astype(float_for(picture.dtype))
    for weights in (down[down > 0], across[across > 0]):
        reach, length = len(weights) - 1, len(values)
        padded = np.pad(values, [(reach, reach), (0, 0), (0, 0)], "reflect")
        sums = values * weights[0]
        for tap in range(1, reach + 1):
            sums += (padded[reach - tap :][:length] + padded[reach + tap :][:length]) * weights[tap]
        values = sums.swapaxes(0, 1)
    return rounded(values, picture.dtype)
