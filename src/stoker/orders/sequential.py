"""The dataset's own order."""

from dataclasses import dataclass

from stoker.core.protocols import Columns, Epoch, Plan
from stoker.orders.lazy import counted


@dataclass(frozen=True)
class Sequential:
    """Every sample once, from the first row to the last."""

    def plan(self, data: Columns, epoch: Epoch) -> Plan:
        """The rows in order, which is the same in every epoch.

        Args:
            data, epoch: What the loader gives every `Order`.
        """
        return Plan(counted(range(len(data))))
