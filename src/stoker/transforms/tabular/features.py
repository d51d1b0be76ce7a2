"""A column of numbers as features, each with a statistic of its own."""

from collections.abc import Iterator, Sequence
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


def _finite_numbers(name: str, values: Array) -> Array:
    found = numbers(name, values).astype(np.float64)
    if np.isinf(found).any():
        raise DataError(f"column {name!r} holds {found[np.isinf(found)][0]}. Correct it, or make it NaN.")
    return found


def features(step: object, train: Training, names: Sequence[str]) -> Iterator[tuple[str, Array]]:
    """Pieces of these columns as float64 (observations, features): a feature for each place on the last axis.

    A column whose last axis varies in length, or runs along a window of rows, is one feature.
    """
    widths: dict[str, int] = {}
    pools = pooled(train, names)
    leading = {name: _observed_axes(train, name) for name in names}
    read = sources(pools)
    for batch in scanned(step, train, read, lambda name, values: changed(values, lambda v: _finite_numbers(name, v))):
        for name, pool in pools.items():
            filled = (block for source in pool for block in blocks(batch[source]) if block.size)
            found = [block.reshape(-1, block.shape[-1] if block.ndim > leading[name] else 1) for block in filled]
            if any(widths.setdefault(name, block.shape[1]) != block.shape[1] for block in found):
                raise DataError(
                    f"{describe(step)} takes the last axis of {name!r} for its features, but its length varies. "
                    f"For a sequence of numbers, use cast({name}=stoker.Sequence((None,)))."
                )
            if found:
                yield name, np.concatenate(found)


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
