"""Blanking out a box."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cache, partial
from typing import Any

import numpy as np

from stoker.columns.action import Action
from stoker.columns.kinds import Image
from stoker.columns.pending import Pending
from stoker.columns.schema import Schema
from stoker.core.added_fields import ADDED
from stoker.core.arguments import one_of, probability, settle, whole
from stoker.core.errors import DataError
from stoker.core.keys import Keys, key_of, keys_at, uniform, uniforms
from stoker.core.values import Array, Batch
from stoker.kernels.levels import pixel_of
from stoker.transforms.colour.pixel_range import Filling
from stoker.transforms.ranges import fill_of, span, within
from stoker.transforms.targets import column_names, targets

_ATTEMPTS = 10
_QUANTILES = 4096


@dataclass(frozen=True)
class RandomErasing(Filling):
    """Fill a random box in some of the images. Masks stay as they are.

    If ten tries find no box that fits, nothing is erased.

    Args:
        p: The probability that an image gets a box.
        scale: The lowest and highest share of the image's area that the box covers.
        ratio: The lowest and highest ratio of the box's height to its width.
        value: A number, one for each channel, or "random", which gives standard normal noise of 4,096 steps in float
            images, and evenly spread levels in unsigned ones. "random_color" fills a box with one such pixel.
        count: How many boxes such an image gets, or the fewest and the most. As in timm, they share the area.
        columns: The images to change. By default, all of them.
    """

    p: float = 0.5
    scale: tuple[float, float] = (0.02, 0.33)
    ratio: tuple[float, float] = (0.3, 3.3)
    value: Any = 0
    _: KW_ONLY
    count: Any = field(default=1, metadata=ADDED)
    columns: str | Sequence[str] | None = field(default=None, repr=False)

    _fill_argument = "value"

    def __post_init__(self) -> None:
        settle(self, p=probability("p", self.p), columns=column_names(self.columns))
        settle(self, scale=span("scale", self.scale, 0, 1), ratio=span("ratio", self.ratio, 0, strictly=True))
        if isinstance(self.value, str):
            one_of("value, unless it is a number,", self.value, ("random", "random_color"))
        else:
            settle(self, value=fill_of("value", self.value))
        counts = [whole("count", count, 1) for count in np.ravel(self.count).tolist()]
        if len(counts) not in (1, 2) or counts[0] > counts[-1]:
            raise ValueError(f"count must be a number or (fewest, most); got {self.count!r}.")
        settle(self, count=tuple(counts) if counts[0] < counts[-1] else counts[0])

    def bind(self, schema: Schema) -> Action:
        names = targets(self, schema, self.columns, Image)

        def run(batch: Batch, keys: Keys) -> Batch:
            edit = partial(self._erase, keys=keys)
            return {name: Pending.edited(values, "RandomErasing", edit) for name, values in batch.items()}

        return Action(run, names, {name: schema[name] for name in names}, random=True, columnwise=True, deferred=True)

    @property
    def _counts(self) -> tuple[int, ...]:
        return self.count if isinstance(self.count, tuple) else (self.count, self.count)

    def _boxes(self, sizes: Array, keys: Keys, number: int = 0) -> tuple[Array, Array]:
        """The corner and size of each picture's box of this number, shaped (2, pictures). Zeros erase nothing."""
        chances, (fewest, most) = uniform(keys, 4 + 2 * _ATTEMPTS), self._counts
        counts = fewest + (chances[-1] * (most - fewest + 1)).astype(np.int64)
        wanted = (chances[2] < self.p) & (number < counts)
        chances = uniform(_box_keys(keys, number), 3 + 2 * _ATTEMPTS) if number else chances[:-1]
        areas = sizes.prod(axis=0) * within(self.scale, chances[3::2]) / counts
        ratios = np.exp(within(np.log(self.ratio), chances[4::2]))
        tries = np.rint(np.sqrt([areas * ratios, areas / ratios])).astype(np.int64)
        fits = (tries < sizes[:, None]).all(axis=0)
        boxes = tries[:, fits.argmax(axis=0), np.arange(len(keys))] * (fits.any(axis=0) & wanted)
        return (chances[:2] * (sizes - boxes + 1)).astype(np.int64), boxes

    def _erase(self, pictures: list[Array], keys: Keys) -> None:
        sizes = np.array([picture.shape[:2] for picture in pictures]).T
        forms = {(picture.dtype, picture.shape[2]) for picture in pictures}
        pixels = {form: pixel_of(self.value, *form, "value") for form in forms if not isinstance(self.value, str)}
        for number in range(self._counts[1]):
            own, (corners, boxes) = _box_keys(keys, number), self._boxes(sizes, keys, number)
            for slot in np.flatnonzero(boxes.all(axis=0)).tolist():
                (top, left), (height, width) = corners[:, slot].tolist(), boxes[:, slot].tolist()
                box = pictures[slot][top : top + height, left : left + width]
                self._fill(box, pixels.get((box.dtype, box.shape[2])), int(own[slot]))

    def _fill(self, box: Array, pixel: Array | None, key: int) -> None:
        if self.value == "random":
            box[...] = _noise(key_of(key, "noise"), box.size, box.dtype).reshape(box.shape)
            return
        levels = _noise(key_of(key, "noise"), box.shape[2], box.dtype) if pixel is None else pixel
        if pixel is not None and not isinstance(self.value, tuple):
            box[...] = pixel[0]
            return
        # A channel at a time, since NumPy is slow on an innermost axis of three.
        for channel, level in enumerate(levels):
            box[..., channel] = level


def _box_keys(keys: Keys, number: int) -> Keys:
    return keys_at(key_of("box", number), keys) if number else keys


def _noise(key: int, count: int, dtype: np.dtype[Any]) -> Array:
    if dtype.kind not in "fu":
        raise DataError(f'value="random" needs float or unsigned pixels; got {dtype}. Put it after T.Normalize.')
    if dtype.kind == "u":
        return (uniforms(key, count) * (np.iinfo(dtype).max + 1.0)).astype(dtype)
    return _normal_quantiles().take((uniforms(key, count) * _QUANTILES).astype(np.int64))


@cache
def _normal_quantiles() -> Array:
    from statistics import NormalDist

    return np.array([NormalDist().inv_cdf((rank + 0.5) / _QUANTILES) for rank in range(_QUANTILES)], np.float32)
