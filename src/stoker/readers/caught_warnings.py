"""Collecting stoker's warnings, for a report."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from stoker.core.errors import StokerWarning


@contextmanager
def caught_warnings(messages: list[str]) -> Iterator[None]:
    """Add stoker's warnings from the block to `messages`, even if it raises. Those of other libraries are dropped."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", StokerWarning)
        try:
            yield
        finally:
            messages += [str(each.message) for each in caught if issubclass(each.category, StokerWarning)]
