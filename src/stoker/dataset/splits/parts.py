"""Splits and folds: parts of a dataset that share nothing."""

from typing import NamedTuple

import numpy as np

from stoker.core.classes import codes_of
from stoker.core.errors import Refusal, counted
from stoker.core.values import Array, Indices
from stoker.dataset.nodes.node import Node
from stoker.dataset.nodes.rows import choice_of
from stoker.dataset.series.times import time_ranks
from stoker.dataset.splits.leaks import check_apart, check_splittable
from stoker.dataset.splits.recordings import recordings_of
from stoker.dataset.splits.splitting import deal, deal_by_time
from stoker.dataset.tracking.following import followed, followed_groups


class Parts(NamedTuple):
    """The part that each row of `node` goes to, or -1 for none."""

    node: Node
    numbers: Indices
    scattered: bool = False

    def part(self, chosen: Array) -> Node:
        between = int((self.numbers < 0).sum())
        note = (
            f"Left out {counted(between, 'window')} that would reach from one part into the next." if between else None
        )
        node = choice_of(self.node, np.flatnonzero(chosen), note)
        node.is_part, node.scattered = True, self.scattered
        return node


def at_random(node: Node, sizes: Indices, seed: int, stratify: str | None, group: str | None) -> Parts:
    check_splittable(node, by_row=group is None)
    node, strata = _codes(node, stratify)
    node, groups = _codes(node, group)
    if group is None and (groups := recordings_of(node)) is not None and groups.max() + 1 < len(sizes):
        raise Refusal(
            f"these rows are pieces of {counted(int(groups.max()) + 1, 'recording')}, too few for {len(sizes)} parts "
            "that share none. To hold out a stretch of time, use subset, as in data.subset(slice(-100, None))."
        )
    numbers = deal(sizes, seed, strata, groups)
    if group is not None:
        check_apart(node, numbers, group)
    return Parts(node, numbers, scattered=groups is None)


def by_time(node: Node, sizes: Indices, by: str) -> Parts:
    check_splittable(node, by_row=False)
    values, node, _ = followed(node, by)
    # A window's times include those of its horizon.
    if values.ndim > 1 and f"{by}_next" in node.schema:
        values = np.concatenate([values, followed(node, f"{by}_next").values], axis=1)
    times = time_ranks(values, by).reshape(len(values), -1)
    numbers = deal_by_time(sizes, times.min(axis=1), times.max(axis=1), by)
    check_apart(node, numbers, by)
    return Parts(node, numbers)


def _codes(node: Node, name: str | None) -> tuple[Node, Indices | None]:
    if name is None:
        return node, None
    values, node, _ = followed_groups(node, name)
    return node, codes_of(values, name)
