"""Exact quantiles of a column that may not fit in memory."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from stoker.core.values import Array

#: Gives the column anew, as float64 pieces shaped (observations, features).
Pieces = Callable[[], Iterator[Array]]

HELD_VALUES = 1 << 24
_SIGN = np.uint64(1 << 63)


def quantiles(pieces: Pieces, shares: Sequence[float]) -> Array | None:
    """What `np.nanquantile` gives along the first axis; None if a feature has no value."""
    held: list[Array] = []
    counts, size = np.zeros(1, np.int64), 0
    for piece in pieces():
        counts, size = counts + (~np.isnan(piece)).sum(axis=0), size + piece.size
        held.append(piece)
        if size > HELD_VALUES:
            held.clear()
    if not counts.all():
        return None
    places = np.multiply.outer(shares, counts - 1)
    ranks = np.concatenate([np.floor(places), np.ceil(places)]).astype(np.int64)
    # NumPy sorts sooner than it partitions at several places, and puts NaN last.
    found = np.take_along_axis(np.sort(np.concatenate(held), axis=0), ranks, 0) if held else _ranked(pieces, ranks)
    (below, above), past = np.split(found, 2), places % 1
    return np.where(past < 0.5, below + (above - below) * past, above - (above - below) * (1 - past))


def _ranked(pieces: Pieces, ranks: Array) -> Array:
    """The values with these ranks, shaped (ranks, features). Each of eight passes finds one more byte of them."""
    found, width = np.zeros(ranks.shape, np.uint64), ranks.shape[1]
    for shift in map(np.uint64, range(56, -1, -8)):
        tallies = np.zeros((len(ranks), width * 256), np.int64)
        for piece in pieces():
            # With these bits turned, floats sort as unsigned integers do.
            bits = np.ascontiguousarray(piece).view(np.uint64)
            heads, present = np.where(bits & _SIGN, ~bits, bits | _SIGN) >> shift, ~np.isnan(piece)
            bins = (heads & np.uint64(255)).astype(np.int64) + 256 * np.arange(width)
            for tally, known in zip(tallies, found, strict=True):
                tally += np.bincount(bins[present & (heads >> np.uint64(8) == known)], minlength=len(tally))
        counts = tallies.reshape(*ranks.shape, 256)
        passed = counts.cumsum(axis=2) <= ranks[..., None]
        ranks = ranks - (counts * passed).sum(axis=2)
        found = found << np.uint64(8) | passed.sum(axis=2).astype(np.uint64)
    return np.where(found & _SIGN, found ^ _SIGN, ~found).view(np.float64)
