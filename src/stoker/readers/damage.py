"""Passing over a damaged file while a dataset is opened. It fails later, in its batch, where `on_error` applies."""

from collections.abc import Iterator
from contextlib import contextmanager

from stoker.core.errors import DataError, Refusal
from stoker.storage.remote.failures import OutageError


@contextmanager
def unless_damaged() -> Iterator[None]:
    """Leave the block at a `DataError`. A refusal and an outage are no damage, and are raised."""
    try:
        yield
    except (Refusal, OutageError):
        raise
    except DataError:
        pass
