"""Drawing every class equally often."""

from dataclasses import dataclass, field

import numpy as np

from stoker.core.arguments import settle, whole
from stoker.core.classes import codes_of
from stoker.core.protocols import Columns, Epoch, Plan
from stoker.orders.weighted import draw_weighted


@dataclass(frozen=True)
class Balanced:
    """Draw samples with replacement, so that each class is equally likely.

    Args:
        column: The cheap column that holds each sample's class.
        samples: How many to draw in an epoch. By default, as many as the dataset has.
    """

    column: str = "label"
    samples: int | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if self.samples is not None:
            settle(self, samples=whole("samples", self.samples, 1))

    @property
    def class_column(self) -> str:
        """The column of classes. A sample that fails is replaced by one of its class."""
        return self.column

    def plan(self, data: Columns, epoch: Epoch) -> Plan:
        """The samples drawn for one epoch.

        Args:
            data, epoch: What the loader gives every `Order`.
        """
        codes = codes_of(data.column(self.column), self.column)
        return draw_weighted(1 / np.bincount(codes)[codes], self.samples or len(data), epoch)
