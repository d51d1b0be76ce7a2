"""Columns whose values are not read yet."""

from abc import ABC, abstractmethod
from typing import Any

from stoker.core.values import Array


class Deferred(ABC):
    """A batch's pictures or volumes, with the changes that have yet to be made to them."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def realize(self, channels_first: bool = False) -> Array | list[Array]:
        """The values: one array if they come out alike, else a list."""


def realized(values: Any, channels_first: bool = False) -> Any:
    """A column's values, with any deferred work done."""
    return values.realize(channels_first) if isinstance(values, Deferred) else values
