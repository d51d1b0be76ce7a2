"""SSD's changes of colour."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stoker.core.arguments import probability, settle
from stoker.core.keys import Keys, uniform
from stoker.core.values import Array
from stoker.transforms.colour.adjusting import JITTERS, ColorJitter
from stoker.transforms.ranges import within

#: Places in `JITTERS`, with the contrast early or late.
_ORDERS = np.array([[0, 1, 2, 3], [0, 2, 3, 1]]).T


@dataclass(frozen=True)
class RandomPhotometricDistort(ColorJitter):
    """Change brightness, contrast, saturation and hue, and shuffle the channels, each by chance, as in SSD.

    The contrast changes before the saturation or after the hue, equally often. It takes the pixels that `ColorJitter`
    takes.

    Args:
        brightness, contrast, saturation: A range of factors, or one number for that much either side of 1.
        hue: A range of shares of the colour wheel within 0.5 of 0, or one number for that much either way.
        p: The probability of each of the five changes.
        columns: The images to change. By default, all of them.
    """

    brightness: Any = (0.875, 1.125)
    contrast: Any = (0.5, 1.5)
    saturation: Any = (0.5, 1.5)
    hue: Any = (-0.05, 0.05)
    p: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        settle(self, p=probability("p", self.p))

    def _change(self, pictures: list[Array], keys: Keys) -> list[Array]:
        return list(map(_shuffled, super()._change(pictures, keys), self._channels(keys).T.tolist()))

    def _turns(self, keys: Keys) -> tuple[Array, Array]:
        chances, ranges = uniform(keys, 9), [getattr(self, name) for name in JITTERS]
        happens = chances[:4] < [[self.p if bounds else 0] for bounds in ranges]
        amounts = within(np.array([bounds or (0, 0) for bounds in ranges]).T[..., None], chances[4:8])
        order = _ORDERS[:, (chances[8] < 0.5).astype(np.int64)]
        names = np.where(np.take_along_axis(happens, order, axis=0), np.array(JITTERS)[order], "")
        return names, np.take_along_axis(amounts, order, axis=0)

    def _channels(self, keys: Keys) -> Array:
        """The channel that each new one is taken from, shaped (3, pictures)."""
        chances = uniform(keys, 13)[9:]
        return np.where(chances[0] < self.p, chances[1:].argsort(axis=0), np.arange(3)[:, None])


def _shuffled(picture: Array, channels: list[int]) -> Array:
    if picture.shape[2] == 1 or channels == [0, 1, 2]:
        return picture
    # Indexing the last axis with a list takes several times as long.
    return np.stack([picture[..., channel] for channel in channels], axis=-1)
