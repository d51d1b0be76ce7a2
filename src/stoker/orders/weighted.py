"""Drawing samples in proportion to their weights."""

from dataclasses import dataclass, field

import numpy as np

from stoker.core.arguments import settle, whole
from stoker.core.errors import DataError
from stoker.core.keys import uniforms
from stoker.core.protocols import Columns, Epoch, Plan
from stoker.core.values import Array


@dataclass(frozen=True)
class Weighted:
    """Draw samples with replacement, in proportion to their weights.

    Args:
        column: The cheap column that holds the weights: finite numbers that are not negative, and not all zero.
        samples: How many to draw in an epoch. By default, as many as the dataset has.
    """

    column: str
    samples: int | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if self.samples is not None:
            settle(self, samples=whole("samples", self.samples, 1))

    def plan(self, data: Columns, epoch: Epoch) -> Plan:
        """The samples drawn for one epoch.

        Args:
            data, epoch: What the loader gives every `Order`.
        """
        weights = data.column(self.column)
        if weights.ndim != 1 or weights.dtype.kind not in "biuf":
            raise DataError(f"Weighted needs one number a sample in column {self.column!r}.")
        wrong = ~(np.isfinite(weights) & (weights >= 0))
        if wrong.any():
            row = wrong.argmax()
            raise DataError(f"row {row} of {self.column!r} is {weights[row]}; weights are finite and not negative.")
        if not weights.any():
            raise DataError(f"every weight in column {self.column!r} is zero.")
        return draw_weighted(weights, self.samples or len(data), epoch)


def draw_weighted(weights: Array, samples: int, epoch: Epoch) -> Plan:
    edges = np.cumsum(weights / np.float64(weights.max()))
    edges /= edges[-1]
    draws, rows = uniforms(epoch.key("draws"), samples), np.empty(samples, np.int64)
    # Looked up roughly in order, the draws find the edges in the processor's cache.
    order = (draws * 65536).astype(np.uint16).argsort(kind="stable")
    rows[order] = edges.searchsorted(draws[order], side="right")
    return Plan(rows)
