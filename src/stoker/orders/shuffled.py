"""A new random order each epoch."""

from dataclasses import dataclass

import numpy as np

from stoker.core.arguments import settle, whole
from stoker.core.classes import grouped
from stoker.core.keys import permutation
from stoker.core.protocols import Columns, Epoch, Plan


@dataclass(frozen=True)
class Shuffled:
    """Every sample once, in a new order each epoch.

    Args:
        block: Keep runs of this many neighbouring rows together: the runs are shuffled, and so are the rows within
            each. That suits storage that is slow to seek, and mixes less.
    """

    block: int | None = None

    def __post_init__(self) -> None:
        if self.block is not None:
            settle(self, block=whole("block", self.block, 1))

    def plan(self, data: Columns, epoch: Epoch) -> Plan:
        """The rows in this epoch's order.

        Args:
            data, epoch: What the loader gives every `Order`.
        """
        indices = permutation(epoch.key("samples"), len(data))
        # The patches of a sample come from one read.
        if self.block is None and (samples := getattr(data, "read_together", None)) is not None:
            return Plan(grouped(indices, permutation(epoch.key("blocks"), int(samples.max()) + 1)[samples]))
        if self.block is None:
            return Plan(indices)
        turns = permutation(epoch.key("blocks"), -(-len(data) // self.block))
        return Plan(grouped(indices, turns[np.arange(len(data)) // self.block]))
