"""Dealing rows into disjoint parts."""

import math
import numbers
from collections.abc import Sequence

import numpy as np

from stoker.core.classes import grouped
from stoker.core.errors import DataError
from stoker.core.keys import key_of, permutation
from stoker.core.values import Indices


def part_sizes(shares: Sequence[float], length: int) -> Indices:
    """Whole sizes that add up to `length`, from fractions or from counts.

    >>> part_sizes((0.9, 0.1), 25)
    array([23,  2])
    """
    if len(shares) < 2 or not all(isinstance(share, numbers.Real) and share > 0 for share in shares):
        raise ValueError(f"split takes two or more shares above zero, as in split(0.9, 0.1); got {tuple(shares)}.")
    counts = all(isinstance(share, numbers.Integral) for share in shares)
    if not math.isclose(sum(shares), length if counts else 1, abs_tol=1e-6, rel_tol=0):
        raise ValueError(f"shares must add up to 1, or as counts to {length:,}; {tuple(shares)} make {sum(shares):g}.")
    exact = np.round(np.array(shares) / sum(shares) * length, 6)
    sizes = np.floor(exact).astype(np.int64)
    sizes[np.argsort(sizes - exact, kind="stable")[: length - sizes.sum()]] += 1
    if not sizes.all():
        raise DataError(f"part {sizes.argmin()} would be empty: {length:,} rows are too few for {tuple(shares)}.")
    return sizes


def deal(sizes: Indices, seed: int, strata: Indices | None, groups: Indices | None) -> Indices:
    """The part that each row goes to."""
    key, length = key_of(seed, "split"), int(sizes.sum())
    if groups is not None:
        return _deal_groups(sizes / length, key, strata, groups)
    rows = permutation(key, length)
    # The parts take turns at an even pace, so any run of rows, such as a class, is shared in proportion.
    moments = np.concatenate([(np.arange(size) + 0.5) / size for size in sizes])
    turns = np.repeat(np.arange(len(sizes)), sizes)[np.argsort(moments, kind="stable")]
    parts = np.empty(length, np.int64)
    parts[rows if strata is None else grouped(rows, _shuffled_codes(strata, key))] = turns
    return parts


def deal_by_time(sizes: Indices, firsts: Indices, lasts: Indices, name: str) -> Indices:
    """The part that each row goes to, given the first and last time that it covers; -1 if it reaches into the next.

    Rows of one time stay together, so each cut is at the nearest change of time.

    >>> deal_by_time(np.array([3, 2]), np.array([4, 3, 2, 1, 0]), np.array([5, 4, 3, 2, 1]), "date")
    array([ 1,  1, -1,  0,  0])
    """
    times, counts = np.unique(firsts, return_counts=True)
    if len(times) < len(sizes):
        raise DataError(f"column {name!r} has {len(times):,} different values, which cannot fill {len(sizes)} parts.")
    cuts = [0]
    for left, wanted in zip(range(len(sizes) - 1, 0, -1), sizes.cumsum(), strict=False):
        nearest = int(np.abs(counts.cumsum() - wanted).argmin()) + 1
        cuts.append(min(max(nearest, cuts[-1] + 1), len(times) - left))
    parts = times[cuts[1:]].searchsorted(firsts, "right")
    parts[times[cuts[1:]].searchsorted(lasts, "right") != parts] = -1
    if len(empty := np.setdiff1d(np.arange(len(sizes)), parts)):
        raise DataError(f"part {empty[0]} would be empty: each of its windows reaches into the time of the next part.")
    return parts


def _shuffled_codes(codes: Indices, key: int) -> Indices:
    return permutation(key_of(key, "strata"), int(codes.max()) + 1)[codes]


def _deal_groups(shares: np.ndarray, key: int, strata: Indices | None, groups: Indices) -> Indices:
    """Give each group to the part furthest behind its share, class by class."""
    members = np.bincount(groups)
    if len(members) < len(shares):
        raise DataError(f"{len(members)} groups cannot fill {len(shares)} parts.")
    order = permutation(key, len(members))
    if strata is not None:
        order = grouped(order, _commonest(groups, _shuffled_codes(strata, key)))
    owed, fractions = [0.0] * len(shares), shares.tolist()
    parts = np.empty(len(members), np.int64)
    for group, size in zip(order.tolist(), members[order].tolist(), strict=True):
        owed = [debt + fraction * size for debt, fraction in zip(owed, fractions, strict=True)]
        parts[group] = part = owed.index(max(owed))
        owed[part] -= size
    for empty in np.setdiff1d(np.arange(len(shares)), parts):
        spare = order[parts[order] == np.bincount(parts).argmax()]
        parts[spare[members[spare].argmin()]] = empty
    return parts[groups]


def _commonest(groups: Indices, strata: Indices) -> Indices:
    """Each group's commonest class."""
    width = int(strata.max()) + 1
    pairs, counts = np.unique(groups * width + strata, return_counts=True)
    pairs = pairs[np.lexsort((counts, pairs // width))]
    return np.asarray(pairs[np.diff(pairs // width, append=-1) != 0] % width)
