"""Normalising pixels."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cache, lru_cache, partial
from typing import Any, Self

import numpy as np

from stoker.columns.action import Action
from stoker.columns.history import Training
from stoker.columns.kinds import Image, Volume
from stoker.columns.pending import Pending
from stoker.columns.rendering import Tone
from stoker.columns.schema import Schema
from stoker.columns.traits import Traits
from stoker.core.arguments import settle
from stoker.core.errors import DataError, Refusal
from stoker.core.keys import Keys
from stoker.core.values import Array, Batch
from stoker.transforms.colour.pixel_range import SHARES, Range, are_levels, are_shares, range_of
from stoker.transforms.tabular.repeats import twice
from stoker.transforms.targets import column_names, targets

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class Normalize:
    """Give images and volumes as float32 `(pixel / scale - mean) / std`.

    Args:
        mean, std: One number, or one for each channel. They are for pixels from 0 to 1; those for pixels from 0 to 255
            go with `scale=1`.
        scale: What pixels are divided by first. The default is 255 for uint8 and 1 for floats. Other integer types have
            to give it.
        columns: The images and volumes to normalize. By default, all of them.
    """

    mean: float | Sequence[float] = 0.0
    std: float | Sequence[float] = 1.0
    _: KW_ONLY
    scale: float | None = None
    columns: str | Sequence[str] | None = field(default=None, repr=False)

    _as_released = False

    def __post_init__(self) -> None:
        mean, std = (np.ravel(np.asarray(values, np.float64)) for values in (self.mean, self.std))
        if not (mean.size and std.size and np.isfinite([*mean, *std]).all() and (std > 0).all()):
            raise ValueError(f"mean must be finite and std above zero; got {self.mean!r} and {self.std!r}.")
        if mean.size != std.size and 1 not in (mean.size, std.size):
            raise ValueError(f"mean has {mean.size} values and std has {std.size}.")
        if self.scale is not None and not 0 < self.scale < np.inf:
            raise ValueError(f"scale is what pixels are divided by, and must be above zero; got {self.scale!r}.")
        settle(self, scale=None if self.scale is None else float(self.scale))
        settle(self, mean=tuple(mean.tolist()), std=tuple(std.tolist()), columns=column_names(self.columns))

    def bind(self, schema: Schema) -> Action:
        names = targets(self, schema, self.columns, Image, Volume)
        volumes, tone = schema.named(Volume), self._tone(not self._as_released)
        for kind in (schema[name] for name in names):
            if kind.dtype and kind.shape and kind.shape[-1] and not schema.stale:
                tone(np.dtype(kind.dtype), kind.shape[-1])

        def run(batch: Batch, keys: Keys) -> Batch:
            return {
                name: Pending.around(values, axes=3 if name in volumes else 2).toned("Normalize", tone)
                for name, values in batch.items()
            }

        writes = {name: replace(schema[name], dtype="float32") for name in names}
        return Action(run, names, writes, columnwise=True, deferred=True)

    @property
    def __traits__(self) -> Traits:
        return Traits(self._suited, recodes=True)

    def _suited(self, data: Training) -> Self:
        for name in targets(self, data.schema, self.columns, Image, Volume):
            past = data.tree.past(name)
            known = range_of(past)
            harmless = self.scale is None and ((known and known.is_shares) or self._numbers == Normalize()._numbers)
            if not harmless and any(isinstance(e, Normalize) and e._numbers == self._numbers for e in past.recodings):
                raise twice(self, name)
            dtype = data.schema[name].dtype
            if known and self.scale is None and (dtype.startswith("float") if dtype else not known.is_levels):
                self._check_floats(name, known)
        return self

    def _check_floats(self, name: str, known: Range) -> None:
        levels = are_levels(self.mean, self.std)
        if known.is_levels and not levels:
            advice = "Floats are not divided by 255, so pass scale=255."
        elif (known.is_shares and levels) or (known.is_centred and np.min(self.mean) > 0):
            advice = "They are scaled already, so remove the earlier step or this one. If both are meant, pass scale=1."
        else:
            return
        raise Refusal(f"{self._described}, and the pixels of {name!r} run from {known} by now. {advice}")

    def _range_after(self, known: Range | None, name: str, is_uint8: bool) -> Range | None:
        if known is None:
            return SHARES.scaled(self.mean, self.std) if are_shares(self.mean, self.std) else None
        return known.scaled(0, self.scale or (255 if is_uint8 else 1)).scaled(self.mean, self.std)

    @property
    def _numbers(self) -> tuple[Any, ...]:
        return self.mean, self.std, self.scale

    @property
    def _described(self) -> str:
        mean, std = (", ".join(f"{number:g}" for number in np.ravel(values)) for values in (self.mean, self.std))
        return f"Normalize has the mean {mean} and the std {std}"

    @lru_cache(maxsize=64)  # noqa: B019
    def _tone(self, checked: bool) -> Tone:
        """Equal steps share one, so that the parts of a `concat` can leave it to the device together."""
        return cache(partial(self._coefficients, checked))

    def _check_units(self, dtype: np.dtype[Any]) -> None:
        """Refuse a mean and a deviation of the stored integers, which are divided before those apply."""
        if dtype == np.uint8 and self.scale is None and are_levels(self.mean, self.std):
            raise Refusal(
                f"{self._described}, but divides uint8 pixels by 255 first. If these are for pixels from 0 to 255, "
                "pass scale=1. If they are for pixels from 0 to 1, pass scale=255."
            )
        if dtype.kind not in "iu" or dtype == np.uint8 or self.scale is None:
            return
        if np.max(self.mean) > max(1, np.iinfo(dtype).max / self.scale):
            raise Refusal(
                f"{self._described}, but divides {dtype} pixels by {self.scale:g} first, and none is then as high "
                "as that mean. If these are for the pixels as they are stored, pass scale=1."
            )

    def _coefficients(self, checked: bool, dtype: np.dtype[Any], channels: int) -> tuple[Array, Array]:
        """What to multiply each channel by, and what to add."""
        if checked:
            self._check_units(dtype)
        scale = self.scale or (255 if dtype == np.uint8 else 1 if dtype.kind in "fb" else None)
        if scale is None:
            raise DataError(f"Normalize does not know the range of {dtype} pixels. Pass scale=, such as scale=4095.")
        mean, std = np.broadcast_arrays(self.mean, self.std)
        if len(mean) not in (1, channels):
            raise DataError(f"Normalize has values for {len(mean)} channels, but the image has {channels}.")
        return np.full(channels, 1 / (scale * std), np.float32), np.full(channels, -mean / std, np.float32)
