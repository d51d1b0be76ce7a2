"""Coming between one of torch's worker processes and its fetching, for which torch has no hook.

A stand-in for the dataset would show in `get_worker_info()`. The patch is made in the worker alone.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from stoker.integrations.patching import wrap


def wrap_fetchers(around: Callable[[Any], Any]) -> None:
    """Call this last in a `worker_init_fn`. The worker then uses `around(fetcher)` for each epoch's fetcher."""
    wrap("torch.utils.data.dataloader", "_DatasetKind.create_fetcher", partial(_created, around, []))


def _created(around: Callable[[Any], Any], first: list[Any], create: Callable[..., Any], *arguments: Any) -> Any:
    if not first:
        first += arguments
    # The dataset may have a loader of its own inside.
    is_the_workers = all(given is known for given, known in zip(arguments, first, strict=True))
    return around(create(*arguments)) if is_the_workers else create(*arguments)
