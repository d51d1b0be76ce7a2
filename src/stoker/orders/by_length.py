"""Batches of similar length, which need little padding."""

from dataclasses import dataclass, field

import numpy as np

from stoker.core.arguments import settle, whole
from stoker.core.errors import DataError
from stoker.core.keys import permutation
from stoker.core.protocols import Columns, Epoch, Plan
from stoker.core.values import Array


@dataclass(frozen=True)
class ByLength:
    """Every sample once, in batches of similar length.

    Samples are shuffled and sorted by length within pools, and then the batches are shuffled.

    Args:
        column: The cheap column that holds the lengths, or the texts or sequences themselves.
        pool: How many batches are sorted together. A larger pool needs less padding, and its batches vary less.
    """

    column: str
    pool: int = field(default=100, kw_only=True)

    def __post_init__(self) -> None:
        settle(self, pool=whole("pool", self.pool, 1))

    def plan(self, data: Columns, epoch: Epoch) -> Plan:
        """The rows of one epoch, and where each batch ends.

        Args:
            data, epoch: What the loader gives every `Order`.
        """
        count, size = len(data), epoch.batch_size
        lengths = self._lengths(data.column(self.column))
        # The short batch is set aside at random, so that dropping it does not favour any length.
        full = count - count % size
        indices = permutation(epoch.key("samples"), count)
        pooled = indices[:full]
        pooled = pooled[np.lexsort((lengths[pooled], np.arange(full) // (size * self.pool)))]
        indices[:full] = pooled.reshape(-1, size)[permutation(epoch.key("batches"), full // size)].ravel()
        return Plan(indices, np.minimum(np.arange(size, count + size, size), count))

    def _lengths(self, values: Array) -> Array:
        if values.ndim > 1:
            return np.zeros(len(values))
        if values.dtype.kind in "iuf":
            return values
        try:
            return np.fromiter(map(len, values), np.int64, len(values))
        except TypeError as error:
            raise DataError(f"ByLength needs lengths, texts or sequences in column {self.column!r}.") from error
