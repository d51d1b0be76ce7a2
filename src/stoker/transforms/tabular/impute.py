"""Filling in missing values."""

from collections import Counter
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np

from stoker.columns.history import Training
from stoker.columns.kinds import Kind
from stoker.core.arguments import one_of
from stoker.core.conversion import converted
from stoker.core.errors import DataError, Refusal
from stoker.core.values import Array, is_missing
from stoker.transforms.fitting import afresh
from stoker.transforms.tabular.base import ByColumn, with_type
from stoker.transforms.tabular.category_counts import counted, in_order
from stoker.transforms.tabular.cells import Change, numbers
from stoker.transforms.tabular.features import (
    Group,
    check_width,
    features,
    groups_of,
    no_values,
    parted,
    per_feature,
    quantiles_of,
)


@dataclass(frozen=True)
class Impute(ByColumn):
    """Replace NaN and missing text with a value that is learnt from the training split, or with a constant.

    Text stays text, float32 stays float32, and other numbers become float64.

    Args:
        columns: The column to replace, or a list of them.
        strategy: "mean", "median", "most_frequent" or "constant". Of values that are as frequent, the first in order is
            taken.
        fill_value: The number or text for "constant", which has nothing to fit.
        values: What `fit` finds, if you know it already: text, a number, one for each feature along the last axis, or a
            dict of those by column.
    """

    strategy: str = "mean"
    _: KW_ONLY
    fill_value: float | str | None = None
    values: Any = field(default=None, hash=False)

    _recodes = False
    _as_released = False

    def __post_init__(self) -> None:
        super().__post_init__()
        one_of("strategy", self.strategy, ("mean", "median", "most_frequent", "constant"))
        if (self.strategy == "constant") != (self.fill_value is not None):
            raise ValueError('fill_value and strategy="constant" go together.')
        given = self.values if self.fill_value is None else self.fill_value
        self._by_column("values", given, lambda value: value if isinstance(value, str) else per_feature(value))

    @afresh
    def fit(self, train: Training) -> Self:
        """A copy with the `values` of a dataset, unless they were given.

        Args:
            train: The training split.
        """
        if self.values is not None:
            return self
        if self.strategy == "most_frequent":
            values = self._modes(train)
        elif self.strategy == "median":
            values = {
                name: None if found is None else found[0]
                for name, found in quantiles_of(self, train, self.columns, [0.5]).items()
            }
        else:
            values = self._means(train)
        for name in self.columns:
            if values.get(name) is None:
                raise no_values(self, name)
        return replace(self, values=values)

    def _plan(self, name: str, kind: Kind) -> tuple[Change, Kind]:
        fill = self._learnt(self.values, name)
        if isinstance(fill, str):
            # A text column that is empty in every row, as in one request, is read as floats.
            if kind.dtype not in ("str", "float64", None):
                raise DataError(f"column {name!r} holds {kind.dtype}, so Impute cannot fill it with {fill!r}.")
            return np.frompyfunc(partial(_text_or, fill, name), 1, 1), replace(kind, dtype=kind.dtype and "str")
        dtype, fill = "float32" if kind.dtype == "float32" else "float64", np.asarray(fill)

        def change(values: Array) -> Array:
            check_width(name, values, fill)
            found = numbers(name, values)
            if found is not values or found.dtype.kind != "f":
                self._check_exact(name, values, found)
            return converted(np.where(np.isnan(found), fill, found), dtype, f"column {name!r}", rounding=True)

        return change, with_type(kind, dtype)

    def _check_exact(self, name: str, values: Array, found: Array) -> None:
        for cell in () if self._as_released else values[(found >= 2**53) | (found <= -(2**53))].tolist():
            if str(cell).strip().lstrip("+-").isdecimal() and int(float(cell)) != int(cell):
                raise Refusal(
                    f"column {name!r} holds {cell}, which Impute would round to float64. Leave the column out of "
                    f"Impute. For ids with gaps, T.Ordinal({name!r}) gives the missing value a number of its own."
                )

    def _means(self, train: Training) -> dict[str, Any]:
        groups = groups_of(train, self.columns)
        sums: dict[Group, Any] = {group: np.zeros(len(group)) for group in groups}
        counts = dict(sums)
        for group, values in features(self, train, groups):
            sums[group] = sums[group] + np.nansum(values, axis=0)
            counts[group] = counts[group] + (~np.isnan(values)).sum(axis=0)
        means: dict[str, Any] = {}
        for group in groups:
            known = parted(group, counts[group])
            means |= {
                name: total / known[name] for name, total in parted(group, sums[group]).items() if known[name].all()
            }
        return means

    def _modes(self, train: Training) -> dict[str, Any]:
        modes = {name: _mode(counts) for name, counts in counted(self, train, self.columns).items()}
        # Floats are counted as they print, which for float16 can be some way from what the column holds.
        halves = [name for name, mode in modes.items() if mode and train.schema.kind(name).dtype == "float16"]
        return modes | {name: np.float16(modes[name]) for name in halves if not isinstance(modes[name], str)}


def _text_or(fill: str, name: str, cell: Any) -> Any:
    if is_missing(cell):
        return fill
    if isinstance(cell, float):
        raise DataError(f"column {name!r} holds numbers, so Impute cannot fill it with {fill!r}.")
    return cell


def _mode(counts: Counter[Any]) -> Any:
    return max(in_order(value for value in counts if value is not None), key=counts.__getitem__, default=None)
