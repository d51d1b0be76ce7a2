"""Kinds that steps leave behind for the steps after them."""

from dataclasses import dataclass, field

from stoker.columns.kinds import Plain


@dataclass(frozen=True, repr=False)
class _Named(Plain):
    categories: tuple[str, ...] = field(default=(), kw_only=True)


class Codes(_Named):
    """Numbers that stand for `categories`."""


class Indicators(_Named):
    """One-hot vectors, with a place on the last axis for each of `categories`."""


class Weights(Plain):
    """A weight for each sample's label, which is mixed when the labels are."""


class PerPixel(Plain):
    """Values made from a picture or a mask, pixel by pixel. They would stay behind if it moved."""


class PixelIndicators(PerPixel):
    """One-hot vectors made from a mask."""
