"""Bringing numbers to a common scale."""

from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Self

import numpy as np

from stoker.columns.history import Past, Training
from stoker.columns.kinds import Image, Kind, Volume
from stoker.columns.rounding import is_noise
from stoker.core.arguments import settle
from stoker.core.conversion import converted
from stoker.core.errors import DataError, Refusal
from stoker.core.values import Array
from stoker.transforms.colour.pixel_range import STANDARD, Range, are_levels, are_shares, range_of
from stoker.transforms.fitting import afresh
from stoker.transforms.tabular.base import ByColumn, with_type
from stoker.transforms.tabular.cells import Change, numbers
from stoker.transforms.tabular.decoding import Columns, undone
from stoker.transforms.tabular.digits import check_float64
from stoker.transforms.tabular.features import Group, check_width, features, groups_of, no_values, parted, per_feature


class _Scaler(ByColumn):
    def inverse(self, values: Any, column: Columns = None) -> Array:
        """Scaled values in the column's own units, as float64. What `clip` has cut off stays lost.

        Args:
            values: An array or tensor on any device, such as predictions. Several features lie along its last axis.
            column: The column that they are values of, or its `<column>_next`, or a list of those that lie along the
                last axis. By default, all of `columns` in their order.

        >>> Standardize("price", mean=200, std=50).inverse([-1, 0.5])
        array([150., 225.])
        """
        return undone(self, values, column, self._unscaled, lambda name: line_of(self, name)[0].size)

    def _unscaled(self, values: Array, name: str) -> Array:
        scale, offset = line_of(self, name)
        check_width(name, values[None] if values.ndim == 1 else values, scale)
        return values * scale + offset

    def _line(self, name: str) -> tuple[Any, Any]:
        raise NotImplementedError

    def _may_follow(self, earlier: Self) -> bool:
        """A change of units may come before or after a fitted scale. Two fits mean that one was made again."""
        return not (self._written and earlier._written)


@dataclass(frozen=True)
class Standardize(_Scaler):
    """Give float32 `(value - mean) / std`, with the mean and the population deviation of the training split.

    Missing values are left out of the fit, and stay NaN. A column that is constant, but for rounding, has a `std` of 1.

    Args:
        columns: The column to replace, or a list of them.
        mean: What to subtract: a number, one for each feature along the last axis, or a dict of those by column. By
            default `fit` finds it.
        std: What to divide by, in the same forms. By default `fit` finds it.

    >>> import stoker
    >>> Standardize("x").fit(stoker.from_arrays(x=[1, 5]))
    Standardize(columns=('x',), mean={'x': 3.0}, std={'x': 2.0})
    """

    _: KW_ONLY
    mean: Any = field(default=None, hash=False)
    std: Any = field(default=None, hash=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._by_column("mean", self.mean, per_feature)
        self._by_column("std", self.std, per_feature)
        if any((min(std) if isinstance(std, tuple) else std) <= 0 for std in (self.std or {}).values()):
            raise ValueError(f"std must be above zero; got {self.std}.")

    @afresh
    def fit(self, train: Training) -> Self:
        """A copy with the `mean` and `std` of a dataset, where they were not given.

        Args:
            train: The training split.
        """
        if self.mean and self.std:
            return self
        means, stds = {}, {}
        for name, seen in _measured(self, train).items():
            means[name], std = seen.origin + seen.mean, np.sqrt(seen.squares / seen.count)
            if not np.isfinite(std).all():
                raise DataError(
                    f"cannot fit Standardize: column {name!r} holds numbers too large to square. Use T.MinMax."
                )
            stds[name] = np.where(is_noise(seen.low, seen.high, train.schema.kind(name).dtype) | (std == 0), 1, std)
        return replace(self, mean=self.mean or means, std=self.std or stds)

    def _plan(self, name: str, kind: Kind) -> tuple[Change, Kind]:
        mean, std = np.broadcast_arrays(self._learnt(self.mean, name), self._learnt(self.std, name))

        def change(values: Array) -> Array:
            check_width(name, values, mean)
            return _float32(name, np.subtract(numbers(name, values), mean, dtype=np.float64) / std)

        return change, with_type(kind, "float32")

    def _line(self, name: str) -> tuple[Any, Any]:
        return self._learnt(self.std, name), self._learnt(self.mean, name)

    def _check_past(self, name: str, kind: Kind, past: Past) -> None:
        super()._check_past(name, kind, past)
        known = range_of(past) if isinstance(kind, Image | Volume) else None
        if known is None or not (self.mean and self.std) or self._written or self._saved:
            return
        mean, std = self.mean[name], self.std[name]
        if (known.is_levels and are_shares(mean, std)) or (known.is_shares and are_levels(mean, std)):
            raise Refusal(
                f"Standardize has mean={mean} and std={std}, and the pixels of {name!r} run from {known}. On uint8 "
                "pixels, use T.Normalize(mean, std) for numbers from 0 to 1, and add scale=1 for those from 0 to 255."
            )

    def _range_after(self, known: Range | None, name: str, is_uint8: bool) -> Range | None:
        return known.scaled(self.mean[name], self.std[name]) if known else STANDARD


@dataclass(frozen=True)
class MinMax(_Scaler):
    """Map the training split's lowest and highest values to the ends of `feature_range`, as float32.

    Missing values stay NaN. A column that is constant, but for rounding, is only shifted.

    Args:
        columns: The column to replace, or a list of them.
        feature_range: The (lowest, highest) result for the training split.
        clip: Keep other data within that range too.
        low: The value that becomes the lowest result: a number, one for each feature along the last axis, or a dict of
            those by column. By default `fit` finds it.
        high: The value that becomes the highest, in the same forms. By default `fit` finds it.
    """

    feature_range: tuple[float, float] = (0.0, 1.0)
    _: KW_ONLY
    clip: bool = False
    low: Any = field(default=None, hash=False)
    high: Any = field(default=None, hash=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        ends = self.feature_range
        if np.shape(ends) != (2,) or not -np.inf < ends[0] < ends[1] < np.inf:
            raise ValueError(f"feature_range must be (lowest, highest); got {ends!r}.")
        settle(self, feature_range=(float(ends[0]), float(ends[1])))
        self._by_column("low", self.low, per_feature)
        self._by_column("high", self.high, per_feature)

    @afresh
    def fit(self, train: Training) -> Self:
        """A copy with the `low` and `high` of a dataset, where they were not given.

        Args:
            train: The training split.
        """
        if self.low and self.high:
            return self
        low, high = {}, {}
        for name, seen in _measured(self, train).items():
            least = np.asarray(self.low[name]) if self.low else seen.low
            most = np.asarray(self.high[name]) if self.high else seen.high
            constant = is_noise(np.minimum(least, most), np.maximum(least, most), train.schema.kind(name).dtype)
            low[name] = np.where(constant, most, least) if self.high else least
            high[name] = np.where(constant, least, most)
        return replace(self, low=self.low or low, high=self.high or high)

    def _plan(self, name: str, kind: Kind) -> tuple[Change, Kind]:
        (low, span), (first, last) = self._extent(name), self.feature_range

        def change(values: Array) -> Array:
            check_width(name, values, low)
            scaled = np.subtract(numbers(name, values), low, dtype=np.float64) / span * (last - first) + first
            return _float32(name, scaled.clip(first, last) if self.clip else scaled)

        return change, with_type(kind, "float32")

    def _range_after(self, known: Range | None, name: str, is_uint8: bool) -> Range | None:
        return Range(*self.feature_range)

    def _extent(self, name: str) -> tuple[Array, Array]:
        low, high = np.broadcast_arrays(self._learnt(self.low, name), self._learnt(self.high, name))
        if (high < low).any():
            raise DataError(f"MinMax has a low of {low} for {name!r}, which is above its high of {high}.")
        return low, np.where(high > low, high - low, 1)

    def _line(self, name: str) -> tuple[Any, Any]:
        (low, span), (first, last) = self._extent(name), self.feature_range
        return span / (last - first), low - first * span / (last - first)


def line_of(step: _Scaler, name: str) -> tuple[Array, Array]:
    """The (scale, offset) that undo a scaler: the column held `scaled * scale + offset`."""
    scale, offset = np.broadcast_arrays(*step._line(name))
    return scale, offset


def _float32(name: str, values: Array) -> Array:
    return converted(values, np.float32, f"after scaling, column {name!r}", rounding=True)


def _measured(step: ByColumn, train: Training) -> dict[str, "_Moments"]:
    for name in step.columns:
        for earlier, data, column in train.tree.past(name).steps:
            if hasattr(earlier, "_check_scalable"):
                earlier._check_scalable(data, column)
    together = {group: _Moments.empty(len(group)) for group in groups_of(train, step.columns)}
    for group, values in features(step, train, list(together)):
        together[group].add(values)
    apart = {name: own for group, seen in together.items() for name, own in seen.parted(group).items()}
    moments = {name: apart[name] for name in step.columns}
    for name, seen in moments.items():
        if not np.all(seen.count):
            raise no_values(step, name)
        check_float64(step, train, name, seen.low, seen.high)
    return moments


@dataclass
class _Moments:
    """Each feature's count, extremes, mean and squared deviations, merged piece by piece.

    Values are taken from an `origin` among them, so that large ones that differ little lose no digits.
    """

    low: Any
    high: Any
    origin: Any
    count: Any
    mean: Any
    squares: Any

    @classmethod
    def empty(cls, width: int) -> Self:
        unknown, zeros = np.full(width, np.nan), np.zeros(width)
        return cls(unknown, unknown, unknown, np.zeros(width, np.int64), zeros, zeros)

    def parted(self, group: Group) -> dict[str, "_Moments"]:
        statistics = [parted(group, values) for values in vars(self).values()]
        return {name: _Moments(*(shares[name] for shares in statistics)) for name in group}

    @np.errstate(over="ignore", invalid="ignore")
    def add(self, values: Array) -> None:
        self.low, self.high = np.fmin(self.low, np.fmin.reduce(values)), np.fmax(self.high, np.fmax.reduce(values))
        self.origin = np.where(np.isnan(self.origin), self.low, self.origin)
        values = values - self.origin
        count = (~np.isnan(values)).sum(axis=0)
        mean = np.nansum(values, axis=0) / np.maximum(count, 1)
        share, shift = count / np.maximum(self.count + count, 1), mean - self.mean
        self.squares = self.squares + np.nansum((values - mean) ** 2, axis=0) + shift**2 * self.count * share
        self.mean, self.count = self.mean + shift * share, self.count + count
