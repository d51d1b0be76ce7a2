"""Passing over a damaged file while a dataset is opened. It fails later, in its batch, where `on_error` applies."""

from collections.abc import Iterator
from contextlib import contextmanager

from stoker.core.errors import DataError
from stoker.storage.remote.place import OutageError


@contextmanager
def unless_damaged(*, raising: tuple[type[Exception], ...] = ()) -> Iterator[None]:
    """Leave the block at a `DataError`, unless it is one of `raising` or the storage is away, which is no damage."""
    try:
        yield
    except DataError as error:
        if isinstance(error, (OutageError, *raising)):
            raise
