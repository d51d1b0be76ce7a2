"""Looking inside torch's learning-rate schedulers, which have no public way to list their parts."""

from collections.abc import Iterator
from typing import Any


def parts_of(scheduler: Any) -> Iterator[Any]:
    """The scheduler, and then those that a `SequentialLR` or `ChainedScheduler` holds, at any depth."""
    yield scheduler
    for part in getattr(scheduler, "_schedulers", ()):
        yield from parts_of(part)
