"""The protocol of an order, which users can write their own of."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Protocol, runtime_checkable

from stoker.core.keys import key_of
from stoker.core.values import Array, Indices


class Columns(Protocol):
    """What an order may know of a dataset."""

    def __len__(self) -> int: ...

    def column(self, name: str) -> Array: ...


@dataclass(frozen=True)
class Epoch:
    """What an order is asked to plan. `batch_size` is the global one, over all ranks."""

    seed: int
    number: int
    batch_size: int
    _: KW_ONLY
    #: The loader will leave out every short batch.
    drops: bool = False

    def key(self, purpose: str) -> int:
        """A random seed of this epoch's own, different for each purpose."""
        return key_of(self.seed, self.number, purpose)


@dataclass(frozen=True, eq=False)
class Plan:
    """The rows of an epoch in order. A batch-wise order also says where each batch `ends`."""

    indices: Indices
    ends: Indices | None = None


@runtime_checkable
class Order(Protocol):
    """Which samples form each batch: a pure function of the epoch and the cheap columns.

    An order that groups by class names its column as `class_column`, so that a sample that fails is
    replaced by one of its class.
    """

    def plan(self, data: Columns, epoch: Epoch) -> Plan: ...


def describe(part: Any) -> str:
    """The name of a step or function, for stats and errors."""
    return str(getattr(part, "__name__", type(part).__name__))
