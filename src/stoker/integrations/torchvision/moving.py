"""torchvision's commonest random steps on a Pillow image, with the same draws and the same calls of Pillow.

Once the pixels are fused, their layers of calls and their tiny tensors are a fifth of a sample's time. Each function
gives None, before it draws, for settings that are out of the ordinary.
"""

import math
import threading
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from PIL import Image

_FILTERS = {
    "nearest": Image.Resampling.NEAREST,
    "bilinear": Image.Resampling.BILINEAR,
    "bicubic": Image.Resampling.BICUBIC,
    "lanczos": Image.Resampling.LANCZOS,
}
#: How often torchvision draws a box before it gives up.
TRIES = 10


class _Numbers(threading.local):
    """Tensors to draw into, from torch's global generator. Made from arrays, they belong to no device mode."""

    def __init__(self) -> None:
        self.reals, self.wholes = np.zeros(1, np.float32), np.zeros(1, np.int64)
        with torch.inference_mode(False):
            self.real, self.whole = torch.from_numpy(self.reals), torch.from_numpy(self.wholes)

    def between(self, span: Any, exponential: bool = False) -> float:
        self.real.uniform_(*span)
        if exponential:
            self.real.exp_()
        return float(self.reals.item())

    def below(self, limit: int) -> int:
        self.whole.random_(0, limit)
        return int(self.wholes.item())


_NUMBERS = _Numbers()


def flipped(way: Image.Transpose, step: Any, picture: Image.Image) -> Image.Image | None:
    if type(step.p) not in (float, int) or not 0 <= step.p <= 1:
        return None
    return picture.transpose(way) if _NUMBERS.between((0, 1)) < as_float32(step.p) else picture


def resized_crop(step: Any, picture: Image.Image) -> Image.Image | None:
    size, scale, ratio, mode = step.size, step.scale, step.ratio, step.interpolation
    # Only v2 has the logarithms at hand, and only v2 takes a filter's name.
    logarithms = vars(step).get("_log_ratio")
    name = mode if logarithms is not None and type(mode) is str else getattr(mode, "_value_", None)
    is_usual = _is_pair(size, int) and _is_pair(scale, float, int) and _is_pair(ratio, float, int)
    if not is_usual or name not in _FILTERS or step.antialias is False or scale[0] > scale[1] or ratio[0] > ratio[1]:
        return None
    aspects = logarithms_of(*ratio) if logarithms is None else logarithms.tolist()
    top, left, height, width = random_box(_NUMBERS, picture.size[::-1], scale, ratio, aspects)
    picture = picture.crop((left, top, left + width, top + height))
    return picture if picture.size == (size[1], size[0]) else picture.resize((size[1], size[0]), _FILTERS[name])


def random_box(draws: Any, size: tuple[int, int], scale: Any, ratio: Any, aspects: Any) -> tuple[int, int, int, int]:
    """`RandomResizedCrop`'s top, left, height and width. `draws.between(aspects, True)` gives an aspect ratio."""
    height, width = size
    for _ in range(TRIES):
        area, aspect = height * width * draws.between(scale), draws.between(aspects, True)
        down, across = round(math.sqrt(area / aspect)), round(math.sqrt(area * aspect))
        if 0 < down <= height and 0 < across <= width:
            return draws.below(height - down + 1), draws.below(width - across + 1), down, across
    down = round(width / ratio[0]) if width / height < ratio[0] else height
    across = round(height * ratio[1]) if width / height > ratio[1] else width
    return (height - down) // 2, (width - across) // 2, down, across


def _is_pair(values: Any, *kinds: type) -> bool:
    is_two = type(values) in (tuple, list) and len(values) == 2
    return is_two and type(values[0]) in kinds and type(values[1]) in kinds and values[0] > 0 and values[1] > 0


@lru_cache(maxsize=64)
def logarithms_of(low: float, high: float) -> list[float]:
    return torch.from_numpy(np.array([low, high], np.float32)).log().tolist()


@lru_cache(maxsize=256)
def as_float32(p: float) -> float:
    """torch compares a chance with a probability in the tensor's type."""
    return float(np.float32(p))
