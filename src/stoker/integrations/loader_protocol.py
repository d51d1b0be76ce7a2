"""All that this package knows of a loader, which is defined in a layer above it."""

from typing import Any, Protocol, runtime_checkable


class Cursor(Protocol):
    """A loader's place in its run."""

    #: Whether anything has chosen or advanced the place.
    moved: bool

    def announce(self, epoch: int, saved: int) -> None:
        """Follow a trainer's count of epochs. `saved` is the loader's own, in the checkpoint that was resumed from."""


@runtime_checkable
class Loader(Protocol):
    """A `stoker.Loader` among the things that a program hands to another library."""

    @property
    def world_size(self) -> int: ...

    def batch(self, epoch: int, n: int) -> Any: ...

    def set_epoch(self, epoch: int) -> None: ...
