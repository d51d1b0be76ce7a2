"""The kinds that `paired=` and `lookup` give."""

from dataclasses import dataclass, field

from stoker.columns.kinds import Image


@dataclass(frozen=True, repr=False)
class Paired(Image):
    """An image that shows the same area as the one that it is `of`."""

    #: How many of that one's pixels lie along each of its own, if that is a whole number.
    coarser: int = field(default=1, kw_only=True)


class Measured(Paired):
    """Depths, heights or other measurements. Transforms of colour leave them alone, unless they are named."""


class Unrelated(Image):
    """An image of something else, for which transforms draw anew."""
