"""Numbers as buckets."""

from dataclasses import KW_ONLY, dataclass, field, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np

from stoker.columns.history import Training
from stoker.columns.kinds import Kind, Mask, Sequence
from stoker.columns.rounding import is_noise
from stoker.core.arguments import settle, whole
from stoker.core.errors import DataError
from stoker.core.values import Array
from stoker.transforms.fitting import afresh
from stoker.transforms.kinds import Codes
from stoker.transforms.tabular.base import ByColumn, with_type
from stoker.transforms.tabular.cells import Change, numbers
from stoker.transforms.tabular.digits import check_float64
from stoker.transforms.tabular.features import features, no_values, quantiles_of


@dataclass(frozen=True)
class Bucketize(ByColumn):
    """Replace a number with the index of its bucket, as int64. A value on a boundary belongs to the bucket above it.

    Args:
        columns: The column to replace, or a list of them.
        boundaries: Where each bucket but the last ends, in rising order, or a dict of those by column.
        buckets: In place of `boundaries`, a number of buckets for `fit` to fill evenly. Where many values are alike
            there are fewer: boundaries that coincide are merged, and none lies at the lowest or the highest value.

    >>> import stoker
    >>> data = stoker.from_arrays(age=[19, 20, 75]).transform(Bucketize("age", (20, 40, 60)))
    >>> [int(row["age"]) for row in data]
    [0, 1, 3]
    """

    boundaries: Any = field(default=None, hash=False)
    _: KW_ONLY
    buckets: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.boundaries is None) == (self.buckets is None):
            raise ValueError("give either boundaries, or buckets= for fit to find them.")
        if self.buckets is not None:
            settle(self, buckets=whole("buckets", self.buckets, 2))
        self._by_column("boundaries", self.boundaries, _rising)

    @afresh
    def fit(self, train: Training) -> Self:
        """A copy with `boundaries` at the quantiles of a dataset, unless they were given.

        Args:
            train: The training split.
        """
        if self.buckets is None:
            return self
        shares = [number / self.buckets for number in range(1, self.buckets)]
        found = quantiles_of(self, train, self.columns, [0, *shares, 1], pool=True)
        boundaries = {name: self._cuts(train, name, found[name]) for name in self.columns}
        return replace(self, boundaries=boundaries, buckets=None)

    def _plan(self, name: str, kind: Kind) -> tuple[Change, Kind]:
        boundaries = np.array(self._learnt(self.boundaries, name))

        def change(values: Array) -> Array:
            found = numbers(name, values)
            if np.isnan(found).any():
                raise DataError(f"column {name!r} has a missing value, which is in no bucket. Add T.Impute before.")
            # The float32 nearest to 0.7 lies below 0.7, and yet is on that boundary.
            edges = boundaries.astype(found.dtype) if found.dtype == np.float32 else boundaries
            return edges.searchsorted(found, "right").astype(np.int64, copy=False)

        if isinstance(kind, Mask | Sequence):
            return change, with_type(kind, "int64")
        names = tuple(f"[{low:.12g}, {high:.12g})" for low, high in pairwise([-np.inf, *boundaries, np.inf]))
        return change, Codes(kind.shape, "int64", categories=names)

    def _cuts(self, train: Training, name: str, found: Array | None) -> Array:
        if found is None:
            raise no_values(self, name)
        check_float64(self, train, name, found)
        dtype, edges = train.schema.kind(name).dtype, found.ravel()
        edges = edges[np.append(True, ~is_noise(edges[:-1], edges[1:], dtype))]
        if len(edges) != 2:
            return edges[1:-1]
        # Nearly all values are one or both of the extremes. One bucket for all would leave nothing of the column.
        if is_noise(found[-2], found[-1], dtype):
            return edges[1:]
        pieces = (values for _, values in features(self, train, [(name,)]))
        higher = (piece[(piece > edges[0]) & ~is_noise(edges[0], piece, dtype)] for piece in pieces)
        return np.array([min(values.min(initial=edges[1]) for values in higher)])

    def _suits_horizon(self, name: str, kind: Kind) -> bool:
        return True


def _rising(boundaries: Any) -> tuple[float, ...]:
    edges = np.asarray(boundaries, np.float64)
    if edges.ndim != 1 or not np.isfinite(edges).all() or (np.diff(edges) <= 0).any():
        raise ValueError(
            f"boundaries must be a list of rising numbers; got {boundaries!r}. For a number of buckets, pass buckets=."
        )
    return tuple(edges.tolist())
