"""Telling a missing file, a changed one, an outage and a lasting failure apart."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from stoker.core.errors import DataError, reason
from stoker.core.redaction import redacted
from stoker.storage.places import changed

_FAILED_CONDITION, _BEYOND_THE_END = 412, 416


class NotFoundError(DataError):
    """The storage answered that it has no such file."""


class OutageError(DataError):
    """The storage did not answer. That tells nothing about the file, so no decision may rest on it."""


@contextmanager
def if_readable() -> Iterator[None]:
    """Leave the block where a file is missing or cannot be read. An outage is still raised."""
    try:
        yield
    except OutageError:
        raise
    except DataError:
        pass


def explained(error: BaseException, url: str) -> DataError:
    """A library's error as one of stoker's, which shows no secret."""
    # fsspec reports any failure of a web server as a missing file, caused by the real failure.
    if isinstance(error, FileNotFoundError) and type(error.__cause__).__module__.startswith("aiohttp"):
        error = error.__cause__ or error
    status = _status(error)
    if isinstance(error, FileNotFoundError) or status == 404:
        return NotFoundError(f"there is no file or folder at {url}.")
    if status in (_FAILED_CONDITION, _BEYOND_THE_END):
        return changed(url)
    return (OutageError if _may_pass(error) else DataError)(f"cannot read {url}: {redacted(reason(error), url)}")


def _status(error: BaseException) -> object:
    """aiohttp's errors have it, and so has botocore's behind one of s3fs."""
    answer = getattr(error.__cause__, "response", None)
    if isinstance(answer, dict):
        return answer.get("ResponseMetadata", {}).get("HTTPStatusCode")
    return getattr(error, "status", None)


def _may_pass(error: BaseException) -> bool:
    status = getattr(error, "status", None)
    if isinstance(status, int):
        return status >= 500 or status in (408, 429)
    lasting = (
        PermissionError,
        IsADirectoryError,
        NotADirectoryError,
        ImportError,
        ValueError,
        TypeError,
        NotImplementedError,
    )
    no_keys = type(error).__name__.endswith("CredentialsError")
    return not (isinstance(error, lasting) or no_keys or getattr(error, "errno", None) == errno.ENOSPC)
