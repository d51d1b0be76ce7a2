"""The kinds that `paired=` and `lookup` give."""

from dataclasses import dataclass, field

from stoker.columns.kinds import Image, Kind, Volume


@dataclass(frozen=True, repr=False)
class Paired(Image):
    """An image that shows the same area as the one that it is `of`."""

    #: How many of that one's pixels lie along each of its own, if that is a whole number.
    coarser: int = field(default=1, kw_only=True)
    #: Its sides as a multiple of that one's, if all pairs seem to have the same. It settles how sizes are rounded.
    scale: float = field(default=0, kw_only=True, compare=False)
    #: The two are known to end at the same edges, although their sizes may be just off a whole factor.
    is_flush: bool = field(default=False, kw_only=True, compare=False)


class Measured(Paired):
    """Depths, heights or other measurements. Transforms of colour leave them alone, unless they are named."""


class Unrelated(Image):
    """A view, or an image of something else. Transforms draw anew for it."""


class UnrelatedVolume(Volume):
    """The same, for a volume."""


def unrelated(kind: Kind) -> Kind:
    sort = {Image: Unrelated, Volume: UnrelatedVolume}.get(type(kind))  # type: ignore[arg-type]
    return sort(kind.shape, kind.dtype) if sort and not kind.of else kind
