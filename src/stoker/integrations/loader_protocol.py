"""All that this package knows of a loader, which is defined in a layer above it."""

from collections.abc import Mapping
from typing import Any, Protocol, runtime_checkable

from stoker.columns.schema import Schema


class Cursor(Protocol):
    """A loader's place in its run."""

    #: Whether anything has chosen or advanced the place.
    moved: bool


@runtime_checkable
class Loader(Protocol):
    """A `stoker.Loader` among the things that a program hands to another library."""

    @property
    def world_size(self) -> int: ...

    def batch(self, epoch: int, n: int) -> Any: ...

    def set_epoch(self, epoch: int) -> None: ...


class Settings(Protocol):
    """The arguments of a loader that decide what its batches hold."""

    @property
    def fields(self) -> Any: ...

    @property
    def collate(self) -> Mapping[str, Any] | None: ...

    @property
    def channels_first(self) -> bool: ...


class Engine(Protocol):
    """What is behind a loader."""

    @property
    def settings(self) -> Settings: ...

    @property
    def schema(self) -> Schema: ...

    @property
    def world_size(self) -> int: ...

    @property
    def may_pad(self) -> bool:
        """Whether a batch may have rows that are not valid, if all ranks are to get batches of one size."""
