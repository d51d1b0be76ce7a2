"""A column of numbers as features, each with a statistic of its own."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from stoker.columns.history import Training
from stoker.columns.kinds import Image, Volume
from stoker.core.errors import DataError
from stoker.core.protocols import describe
from stoker.core.values import Array
from stoker.transforms.fitting import scanned
from stoker.transforms.tabular.cells import blocks, changed, numbers
from stoker.transforms.tabular.horizons import pooled, sources
from stoker.transforms.tabular.quantiles import HELD_VALUES, quantiles

#: Columns whose features are measured side by side: several of one number a row, or any one.
Group = tuple[str, ...]


def _finite_numbers(name: str, values: Any) -> Any:
    if not isinstance(values, np.ndarray):
        return changed(values, partial(_finite_numbers, name))
    found = numbers(name, values).astype(np.float64, copy=False)
    if np.count_nonzero(np.isinf(found)):
        raise DataError(f"column {name!r} holds {found[np.isinf(found)][0]}. Correct it, or make it NaN.")
    return found


def groups_of(train: Training, names: Sequence[str], most: int | None = None) -> list[Group]:
    """These columns in groups of at most so many."""
    pools, schema = pooled(train, names), train.schema
    single = {
        name: None for name in names if not schema.stale and schema.kind(name).shape == () and pools[name] == (name,)
    }
    together, most = tuple(single), most or len(names)
    others = [(name,) for name in names if name not in single]
    return [together[start : start + most] for start in range(0, len(together), most)] + others


def parted(group: Group, values: Any) -> dict[str, Array]:
    """Each column's share of statistics that have the group's features along their last axis."""
    return {group[0]: values} if len(group) == 1 else {name: values[..., n : n + 1] for n, name in enumerate(group)}


def features(step: object, train: Training, groups: Sequence[Group]) -> Iterator[tuple[Group, Array]]:
    """Pieces of these columns as float64 (observations, features): a feature for each place on the last axis.

    A column whose last axis varies in length, or runs along a window of rows, is one feature.
    """
    widths: dict[str, int] = {}
    pools = pooled(train, [name for group in groups for name in group])
    leading = {group[0]: _observed_axes(train, group[0]) for group in groups}
    for batch in scanned(step, train, sources(pools), _finite_numbers):
        for group in groups:
            if len(group) > 1:
                # With each feature's values next to each other, NumPy adds them up as it does a single column's.
                yield group, np.array([batch[name] for name in group]).T
                continue
            name, pool = group[0], pools[group[0]]
            filled = (block for source in pool for block in blocks(batch[source]) if block.size)
            found = [block.reshape(-1, block.shape[-1] if block.ndim > leading[name] else 1) for block in filled]
            if any(widths.setdefault(name, block.shape[1]) != block.shape[1] for block in found):
                raise DataError(
                    f"{describe(step)} takes the last axis of {name!r} for its features, but its length varies. "
                    f"For a sequence of numbers, use cast({name}=stoker.Sequence((None,)))."
                )
            if found:
                yield group, np.concatenate(found)


def quantiles_of(
    step: object, train: Training, names: Sequence[str], shares: Sequence[float], pool: bool = False
) -> dict[str, Array | None]:
    """Each column's quantiles, shaped (shares, features); None if a feature has no value.

    With `pool`, all of a column's values are one feature.
    """

    def of_group(group: Group) -> dict[str, Any]:
        def pieces() -> Iterator[Array]:
            found = (values for _, values in features(step, train, [group]))
            return (values.reshape(-1, 1) for values in found) if pool and len(group) == 1 else found

        if (found := quantiles(pieces, shares)) is not None:
            return parted(group, found)
        return {name: of_group((name,))[name] for name in group} if len(group) > 1 else {group[0]: None}

    groups = groups_of(train, names, max(1, HELD_VALUES // max(1, len(train))))
    return {name: found for group in groups for name, found in of_group(group).items()}


def _observed_axes(train: Training, name: str) -> float:
    """How many of a batch's first axes count observations, and so cannot be that of the features."""
    kind = train.schema.kind(name)
    if (kind.shape or (1,))[-1] is None and not isinstance(kind, Image | Volume):
        return np.inf
    return 1 if train.tree.past(name).windows is None else 2


def per_feature(values: Any) -> float | tuple[float, ...]:
    """A statistic as it is stored: a number, or one for each feature."""
    array = np.asarray(values, np.float64)
    if array.ndim > 1 or not array.size or not np.isfinite(array).all():
        raise ValueError(f"expected a finite number, or one for each feature; got {values!r}.")
    return array.item() if array.size == 1 else tuple(array.tolist())


def check_width(name: str, values: Array, statistic: Array) -> None:
    if statistic.ndim and (values.ndim < 2 or values.shape[-1] != len(statistic)):
        raise DataError(f"column {name!r} was fitted with {len(statistic)} features, but has shape {values.shape[1:]}.")


def no_values(step: object, name: str) -> DataError:
    return DataError(f"cannot fit {describe(step)}: column {name!r} has a feature that is missing in every row.")
