"""The dataset's own order."""

from dataclasses import dataclass

from stoker.core.protocols import Columns, Epoch, Plan
from stoker.orders.lazy import counted


@dataclass(frozen=True)
class Sequential:
    """Every sample once, from the first row to the last."""

    def plan(self, data: Columns, epoch: Epoch) -> Plan:
        return Plan(counted(range(len(data))))
