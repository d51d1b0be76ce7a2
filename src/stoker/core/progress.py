"""A progress bar for long work, shown only on a terminal."""

import sys
import threading
from collections.abc import Iterable, Iterator
from time import monotonic
from typing import TypeVar

from stoker.core.redaction import redacted

T = TypeVar("T")

_QUIET_SECONDS = 0.5
_ONE_BAR = threading.Lock()


def progress(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """Yield `items`, with a bar on standard error once they have taken half a second."""
    rest = iter(items)
    if sys.stderr is not None and sys.stderr.isatty():
        start = monotonic()
        for done, item in enumerate(rest, 1):
            yield item
            if monotonic() - start > _QUIET_SECONDS and _ONE_BAR.acquire(blocking=False):
                try:
                    yield from _with_bar(rest, description, done, total)
                finally:
                    _ONE_BAR.release()
    yield from rest


def _with_bar(items: Iterator[T], description: str, done: int, total: int | None) -> Iterator[T]:
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escape(redacted(description)), total=total, completed=done)
        for item in items:
            yield item
            bar.advance(task)
