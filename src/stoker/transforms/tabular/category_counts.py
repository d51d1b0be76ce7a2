"""Which categories a column holds, how often, and in what order."""

from collections import Counter
from collections.abc import Iterable, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Any

import numpy as np

from stoker.columns.history import Training
from stoker.core.classes import class_order
from stoker.core.errors import DataError
from stoker.core.values import Array, is_missing
from stoker.transforms.fitting import scanned
from stoker.transforms.tabular.cells import blocks, packed
from stoker.transforms.tabular.horizons import pooled, sources

MOST_CATEGORIES = 10_000_000


def counted(step: object, train: Training, names: Sequence[str], exact: bool = True) -> dict[str, Counter[Any]]:
    """How often each value occurs in each column. Missing values count as None.

    Without `exact`, only which values occur is right, and is found sooner.
    """
    counts: dict[str, Counter[Any]] = {name: Counter() for name in names}
    pools = pooled(train, names)
    for batch in scanned(step, train, sources(pools), lambda name, values: packed(values)):
        for name, seen in counts.items():
            for block in (block for source in pools[name] for block in blocks(batch[source])):
                if block.dtype == object:
                    items = block.ravel().tolist()
                    for cell, count in Counter(items if exact else set(items)).items():
                        seen[category_of(cell)] += count
                    continue
                cells, spread = distinct(block)
                seen.update(dict(zip(cells, np.bincount(spread).tolist(), strict=True)))
            if len(seen) > MOST_CATEGORIES:
                raise DataError(f"column {name!r} has over {MOST_CATEGORIES:,} different values, too many to count.")
    return counts


def in_order(values: Iterable[Any]) -> list[Any]:
    """Numbers, then text as classes are ordered, then None."""
    found = list(values)
    others = sorted(value for value in found if not isinstance(value, str | None))
    return [*others, *class_order(value for value in found if isinstance(value, str)), *[None] * (None in found)]


def one_order(orders: list[list[Any]]) -> list[Any] | None:
    """The only order that agrees with them all; None if there is none, or several.

    >>> one_order([["low", "mid"], ["mid", "high"]]), one_order([["low", "high"], ["mid", "high"]])
    (['low', 'mid', 'high'], None)
    """
    neighbours = {pair for order in orders for pair in pairwise(order)}
    sorter: TopologicalSorter[Any] = TopologicalSorter({level: () for order in orders for level in order})
    for lower, higher in neighbours:
        sorter.add(higher, lower)
    try:
        merged = list(sorter.static_order())
    except CycleError:
        return None
    return merged if (merged or not orders) and neighbours.issuperset(pairwise(merged)) else None


def distinct(values: Array) -> tuple[list[Any], Array]:
    """The different values, and which of them each cell holds."""
    if values.dtype.kind in "biuf":
        cells, spread = np.unique(values.ravel(), return_inverse=True)
        # A float32 counts as the number that it prints as, so that 0.1 is one category in either type.
        shortest = cells.astype(str).astype(np.float64) if cells.dtype.kind == "f" else cells
        return [category_of(cell) for cell in shortest.tolist()], spread
    items = (values.astype(str) if values.dtype.kind in "mM" else values).ravel().tolist()
    places: dict[Any, int] = {}
    merged = {item: places.setdefault(category_of(item), len(places)) for item in dict.fromkeys(items)}
    return list(places), np.fromiter(map(merged.__getitem__, items), np.int64, len(items))


def category_of(cell: Any) -> Any:
    if type(cell) is str or type(cell) is int:
        return cell
    cell = cell.item() if isinstance(cell, np.generic) else cell
    if is_missing(cell):
        return None
    if not isinstance(cell, str | bytes | int | float):
        raise DataError(f"a category is a number or text; got {type(cell).__name__}.")
    if isinstance(cell, float) and cell.is_integer():
        return int(cell)
    return cell.decode() if isinstance(cell, bytes) else cell
