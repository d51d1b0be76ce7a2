"""Following the bounds of shards, and of a concat's parts, through the nodes that change rows."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from stoker.core.protocols import Runs
from stoker.core.values import Indices

#: What rows are told apart by.
Division = Literal["shards", "parts"]


def in_turn(bounds: Sequence[int] | Indices) -> Runs:
    """The runs of shards or parts that follow one another between these bounds."""
    return _tidied(np.asarray(bounds, np.int64), np.arange(len(bounds) - 1), len(bounds) - 1)


def end_to_end(parts: Sequence[Runs]) -> Runs:
    """The runs of datasets that follow one another, with their owners numbered on."""
    bounds, owners, rows, total = [np.zeros(1, np.int64)], [], 0, 0
    for part in parts:
        bounds.append(part.bounds[1:] + rows)
        owners.append(part.owners + total)
        rows, total = rows + int(part.bounds[-1]), total + part.total
    return Runs(np.concatenate(bounds), np.concatenate(owners), total)


def of_rows(runs: Runs, rows: Indices) -> Runs:
    """The runs of a dataset that is these rows of another."""
    if len(runs.owners) == 1:
        return _tidied(np.array([0, len(rows)]), runs.owners, runs.total)
    if (rows[:-1] <= rows[1:]).all():
        return _tidied(rows.searchsorted(runs.bounds), runs.owners, runs.total)
    return _tidied(np.arange(len(rows) + 1), runs.owners[runs.bounds.searchsorted(rows, side="right") - 1], runs.total)


def _tidied(bounds: Indices, owners: Indices, total: int) -> Runs:
    """Without empty runs, and with neighbours of one owner joined."""
    filled = bounds[:-1] < bounds[1:]
    starts, owners = bounds[:-1][filled], owners[filled]
    first = np.diff(owners, prepend=-1) != 0
    return Runs(np.append(starts[first], bounds[-1]), owners[first], total)
