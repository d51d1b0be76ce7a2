"""Telling whoever asked when a loader has seen enough to explain itself."""

import weakref
from collections.abc import Callable
from typing import Any

from stoker.torch.fetching.seen import Seen

#: Each is called once for each loader, with the loader, after its first few batches or at the end of a loop.
listeners: list[Callable[[Any], None]] = []


def listen(iterator: Any, loader: Callable[[], Any], seen: Seen) -> None:
    # Workers stop when the last reference to their iterator goes, so nothing here may hold it.
    weak = weakref.ref(iterator)

    def count(batches: int) -> None:
        if seen.untold is not None and seen.untold > batches:
            seen.untold -= batches
            return
        is_first, seen.untold = seen.untold is not None, None
        vars(weak()).pop("_next_data", None)
        for listener in listeners if is_first else ():
            listener(loader())

    def next_data() -> Any:
        owner: Any = weak()
        try:
            batch = type(owner)._next_data(owner)
        except StopIteration:
            count(seen.untold or 0)
            raise
        count(1)
        return batch

    iterator._next_data = next_data
