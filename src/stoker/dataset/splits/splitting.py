"""Splits and folds: dealing rows into parts that share nothing."""

import math
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from stoker.columns.objects.flat import flattened, samples_of
from stoker.columns.objects.kinds import PerObject
from stoker.core.classes import codes_of, grouped
from stoker.core.errors import DataError, Refusal, counted
from stoker.core.keys import key_of, permutation
from stoker.core.values import Array, Indices
from stoker.dataset.nodes.node import Node
from stoker.dataset.nodes.rows import Rows
from stoker.dataset.series.times import time_ranks
from stoker.dataset.splits.leaks import check_apart, check_splittable
from stoker.dataset.tracking.following import followed, followed_extremes, followed_groups
from stoker.dataset.tracking.origins import recordings_of


class Parts(NamedTuple):
    """The part that each row of `node` goes to, or -1 for none."""

    node: Node
    numbers: Indices
    scattered: bool = False

    def part(self, chosen: Array) -> Rows:
        between = int(np.count_nonzero(self.numbers < 0))
        note = (
            f"Left out {counted(between, 'window')} that would reach from one part into the next." if between else None
        )
        node = Rows(self.node, np.flatnonzero(chosen), note, is_choice=True)
        node.is_part, node.scattered = True, self.scattered
        return node


def at_random(node: Node, sizes: Indices, seed: int, stratify: str | None, group: str | None) -> Parts:
    check_splittable(node, by_row=group is None)
    node, strata = (_rarest if isinstance(node.schema.get(stratify or ""), PerObject) else _codes)(node, stratify)
    node, groups = _codes(node, group)
    if group is None and (groups := recordings_of(node)) is not None and groups.max() + 1 < len(sizes):
        raise Refusal(
            f"these rows are pieces of {counted(int(groups.max()) + 1, 'recording')}, too few for {len(sizes)} parts "
            "that share none. To hold out a stretch of time, use subset, as in data.subset(slice(-100, None))."
        )
    numbers = _deal(sizes, seed, strata, groups)
    if group is not None:
        check_apart(node, numbers, group)
    return Parts(node, numbers, scattered=groups is None)


def by_time(node: Node, sizes: Indices, by: str) -> Parts:
    check_splittable(node, by_row=False)
    values, node, _ = followed_extremes(node, by)
    # A window's times include those of its horizon.
    if values.ndim > 1 and f"{by}_next" in node.schema:
        values = np.concatenate([values, followed_extremes(node, f"{by}_next").values], axis=1)
    times = time_ranks(values, by).reshape(len(values), -1)
    numbers = _deal_by_time(sizes, times.min(axis=1), times.max(axis=1), by)
    check_apart(node, numbers, by)
    return Parts(node, numbers)


def _codes(node: Node, name: str | None) -> tuple[Node, Indices | None]:
    if name is None:
        return node, None
    values, node, _ = followed_groups(node, name)
    return node, codes_of(values, name)


def _rarest(node: Node, name: Any) -> tuple[Node, Indices | None]:
    """For each image, the rarest class among its objects. Images without objects are a class of their own."""
    values, node, _ = followed(node, name, "classes")
    labels, counts = flattened(list(values))
    codes = codes_of(labels, name)
    ranks = np.bincount(codes).argsort(kind="stable").argsort()
    rarest = np.full(node.length, len(ranks))
    np.minimum.at(rarest, samples_of(counts), ranks[codes])
    return node, codes_of(rarest, name)


def part_sizes(shares: Sequence[float], length: int) -> Indices:
    """Whole sizes that add up to `length`, from fractions or from counts.

    >>> part_sizes((0.9, 0.1), 25)
    array([23,  2])
    """
    if len(shares) < 2 or not all(isinstance(share, Real) and share > 0 for share in shares):
        raise ValueError(f"split takes two or more shares above zero, as in split(0.9, 0.1); got {tuple(shares)}.")
    counts = all(isinstance(share, Integral) for share in shares)
    if not math.isclose(sum(shares), length if counts else 1, abs_tol=1e-6, rel_tol=0):
        raise ValueError(f"shares must add up to 1, or as counts to {length:,}; {tuple(shares)} make {sum(shares):g}.")
    exact = np.round(np.array(shares) / sum(shares) * length, 6)
    sizes = np.floor(exact).astype(np.int64)
    sizes[np.argsort(sizes - exact, kind="stable")[: length - sizes.sum()]] += 1
    if not sizes.all():
        raise DataError(f"part {sizes.argmin()} would be empty: {length:,} rows are too few for {tuple(shares)}.")
    return sizes


def _deal(sizes: Indices, seed: int, strata: Indices | None, groups: Indices | None) -> Indices:
    """The part that each row goes to."""
    key, length = key_of(seed, "split"), int(sizes.sum())
    if groups is not None:
        return _deal_groups(sizes / length, key, strata, groups)
    rows = permutation(key, length)
    rows = rows if strata is None else grouped(rows, _shuffled_codes(strata, key))
    parts = np.full(length, largest := int(sizes.argmax()), np.min_scalar_type(-len(sizes)))
    places, turns = _even_turns(sizes, largest)
    parts[rows[places]] = turns
    return parts


def _even_turns(sizes: Indices, largest: int) -> tuple[Indices, Indices]:
    """The parts take turns at an even pace, so any run of rows, such as a class, is shared in proportion.

    It gives the places of the turns that are not the largest part's, and whose they are.

    >>> _even_turns(np.array([4, 2, 1]), 0)
    (array([1, 3, 5]), array([1, 2, 1]))
    """
    others = np.where(np.arange(len(sizes)) == largest, 0, sizes)
    moments = np.concatenate([np.arange(0.5, size) / size for size in others.tolist()])
    order = np.argsort(moments, kind="stable")
    moments, turns = moments[order], np.arange(len(sizes)).repeat(others)[order]
    # Only the nearest of the largest part's turns may fall on either side. At one moment the earlier part goes first.
    before = (moments * sizes[largest]).astype(np.int64)
    nearest = (before + 0.5) / sizes[largest]
    before += (nearest < moments) | ((nearest == moments) & (turns > largest))
    return before + np.arange(len(before)), turns


def _deal_by_time(sizes: Indices, firsts: Indices, lasts: Indices, name: str) -> Indices:
    """The part that each row goes to, given the first and last time that it covers; -1 if it reaches into the next.

    Rows of one time stay together, so each cut is at the nearest change of time.

    >>> _deal_by_time(np.array([3, 2]), np.array([4, 3, 2, 1, 0]), np.array([5, 4, 3, 2, 1]), "date")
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
    parts = np.empty(len(members), np.int64)
    parts[order] = np.fromiter(_turns(shares.tolist(), members[order].astype(np.float64).tolist()), np.int64)
    for empty in np.flatnonzero(np.bincount(parts, minlength=len(shares)) == 0):
        spare = order[parts[order] == np.bincount(parts).argmax()]
        parts[spare[members[spare].argmin()]] = empty
    return parts[groups]


def _turns(fractions: list[float], sizes: list[float]) -> list[int]:
    """The part that is owed the most as each group comes. Each answer depends on the last, so NumPy cannot help."""
    if len(fractions) == 2:
        return _turns_of_two(fractions[0], fractions[1], sizes)
    owed, turns, parts = [0.0] * len(fractions), [], list(enumerate(fractions))
    for size in sizes:
        most = -math.inf
        for part, fraction in parts:
            owed[part] = debt = owed[part] + fraction * size
            if debt > most:
                most, turn = debt, part
        owed[turn] = most - size
        turns.append(turn)
    return turns


def _turns_of_two(first: float, second: float, sizes: list[float]) -> list[int]:
    """Without a loop over the parts, the usual split takes a third of the time."""
    one, other, turns = 0.0, 0.0, []
    for size in sizes:
        one += first * size
        other += second * size
        if other > one:
            other -= size
            turns.append(1)
        else:
            one -= size
            turns.append(0)
    return turns


def _commonest(groups: Indices, strata: Indices) -> Indices:
    """Each group's commonest class."""
    width = int(strata.max()) + 1
    pairs, counts = np.unique(groups * width + strata, return_counts=True)
    pairs = pairs[np.lexsort((counts, pairs // width))]
    return np.asarray(pairs[np.diff(pairs // width, append=-1) != 0] % width)
