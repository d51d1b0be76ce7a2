"""The range that pixels have after the steps so far, and the arguments that do not belong to it."""

from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from stoker.columns.history import Past, Training
from stoker.columns.kinds import Image, Volume
from stoker.columns.traits import Traits
from stoker.core.errors import Refusal
from stoker.core.protocols import describe

#: No deviation or fill that is meant for pixels from 0 to 1, or for standardised ones, is larger.
_LARGEST_SHARE = 5


class Range(NamedTuple):
    """The values of black and of white: a number each, or one a channel."""

    low: Any
    high: Any

    def __str__(self) -> str:
        return f"{np.min(self.low):.3g} to {np.max(self.high):.3g}"

    def scaled(self, mean: Any, std: Any) -> "Range":
        return Range(np.subtract(self.low, mean) / std, np.subtract(self.high, mean) / std)

    @property
    def is_centred(self) -> bool:
        return bool(np.min(self.low) < -0.01 * np.max(self.high))

    @property
    def is_shares(self) -> bool:
        return bool(np.allclose(self.low, 0, atol=0.01) and np.allclose(self.high, 1, atol=0.01))

    @property
    def is_levels(self) -> bool:
        return bool(np.allclose(self.low, 0) and np.allclose(self.high, 255))


LEVELS, SHARES, STANDARD = Range(0, 255), Range(0, 1), Range(-3, 3)


def range_of(past: Past) -> Range | None:
    """The range of a column of pixels, if its type or its steps tell."""
    known = LEVELS if past.dtype == "uint8" else None
    for step, data, name in past.steps:
        if hasattr(step, "_range_after"):
            is_uint8 = data.schema.kind(name).dtype == "uint8" and (known is LEVELS or not data.schema.stale)
            known = step._range_after(LEVELS if is_uint8 else known, name, is_uint8)
    return known


def are_levels(mean: Any, std: Any) -> bool:
    """Whether these cannot be the mean and deviation of pixels from 0 to 1."""
    return bool(np.max(mean) > 1 or np.max(std) > _LARGEST_SHARE)


def are_shares(mean: Any, std: Any) -> bool:
    """Whether these look like the mean and deviation of pixels from 0 to 1."""
    return bool(0 < np.min(mean) <= np.max(mean) < 1 and np.max(std) <= 1)


class Filling:
    """A step that paints new pixels. It refuses a colour from 0 to 255 for pixels that have been scaled."""

    _fill_argument: ClassVar[str] = "fill"
    _shrinks: ClassVar[bool] = False

    @property
    def __traits__(self) -> Traits:
        return Traits(self._suited, shrinks=self._shrinks)

    def _suited(self, data: Training) -> Self:
        argument = self._fill_argument
        fill = getattr(self, argument, 0)
        if isinstance(fill, str) or np.max(fill) <= _LARGEST_SHARE:
            return self
        for name in data.schema.named(Image, Volume):
            known = range_of(data.tree.past(name)) if name in (getattr(self, "columns", None) or [name]) else None
            if known and np.max(fill) > _LARGEST_SHARE * np.max(known.high):
                raise Refusal(
                    f"{describe(self)} has {argument}={fill}, and the pixels of {name!r} run from {known} by now. "
                    f"Put it before the step that scales them, or give {argument}= in their units."
                )
        return self
