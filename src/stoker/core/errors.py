"""Everything that stoker raises or warns about the user's data."""

import os
import sys
import warnings
from collections.abc import Iterable
from itertools import islice
from types import FrameType

from stoker.core.redaction import redacted

PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


class StokerError(Exception):
    """The base of stoker's errors. A location in the message is shown without its password, token or signature.

    Args:
        args: The message, as for any exception.
    """

    def __init__(self, *args: object) -> None:
        super().__init__(*(redacted(arg) if isinstance(arg, str) else arg for arg in args))


class DataError(StokerError):
    """Data that cannot be opened or matched, or that the arguments given would misread.

    Args:
        args: The message, as for any exception.
    """


class Refusal(DataError):
    """Input that is intact, but that the arguments given would misread. The message names the one that settles it.

    `on_error="replace"` never hides it: a substitute would drop every sample of that sort without a word.
    """


class SplitsRefusal(Refusal):
    """A folder of several splits. `sources` has, by each split's name, what to give the reader to read it alone."""

    def __init__(self, message: str, sources: dict[str, str | list[str]] | None = None) -> None:
        super().__init__(message)
        self.sources = sources or {}


class SampleError(StokerError):
    """A sample that could not be read or transformed. The original exception is its `__cause__`.

    `index`, `file` and `step` are also attributes. Each is None when it is not known.

    Args:
        message: What failed, and why.
        index: The sample's row in the dataset.
        file: Where the sample is stored. A URL loses its password, token or signature.
        step: The stage that failed, such as "read", "decode" or a transform's name.
    """

    def __init__(
        self, message: str, *, index: int | None = None, file: str | None = None, step: str | None = None
    ) -> None:
        super().__init__(message)
        self.index = index
        self.file = file and redacted(file)
        self.step = step


class StokerWarning(UserWarning):
    """Something that is allowed, but often a mistake."""


def warn(message: str) -> None:
    """Warn at the line of the user's code that led here."""
    level = 1
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code.co_filename.startswith(PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(redacted(message), StokerWarning, stacklevel=level)


def is_refusal(error: BaseException | None) -> bool:
    """Whether an error is a `Refusal`, or was raised from one."""
    return error is not None and (isinstance(error, Refusal) or is_refusal(error.__cause__))


def some(items: Iterable[object], limit: int = 8) -> str:
    """List the first few items for a message.

    >>> some("abcd", limit=2)
    'a, b and 2 more'
    """
    rest = iter(items)
    shown = ", ".join(str(item) for item in islice(rest, limit))
    hidden = sum(1 for _ in rest)
    return f"{shown} and {hidden:,} more" if hidden else shown


def printable(text: str) -> str:
    """A file's name may hold bytes that are no text, and characters that move the cursor or reverse a line."""
    return text.translate({ord(c): ascii(c)[1:-1] for c in set(text) if not c.isprintable() and c != "\n"})


def reason(error: BaseException) -> str:
    """An exception as a phrase for a message."""
    return str(error) if isinstance(error, StokerError) else redacted(f"{type(error).__name__}: {error}")


def counted(count: int, one: str, many: str | None = None) -> str:
    """A number of things, for a message.

    >>> counted(1, "file"), counted(1200, "file"), counted(2, "class", "classes")
    ('1 file', '1,200 files', '2 classes')
    """
    return f"{count:,} {one if count == 1 else many or one + 's'}"
