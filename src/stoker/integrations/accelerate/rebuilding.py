"""Keeping the drop-in through Accelerate's `prepare`, which builds a loader of torch's from its attributes.

`worker_init_fn` is an attribute that may be any function. So that one carries the message, and the class that builds
the new loader is wrapped to take it out again.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from stoker.integrations.patching import wrap

_MODULE = "accelerate.data_loader"


@dataclass
class _Carrier:
    given: Callable[[int], None] | None
    kind: type
    attributes: dict[str, Any]

    def __call__(self, worker: int) -> None:
        if self.given is not None:
            self.given(worker)


def carrying(
    given: Callable[[int], None] | None, kind: type, attributes: dict[str, Any]
) -> Callable[[int], None] | None:
    """What a `worker_init_fn` property returns.

    If Accelerate is copying it, the loader that it builds becomes a `kind`, and gets these attributes too.
    """
    frame: Any = sys._getframe(2)
    while frame.f_code.co_name == "__getattr__" and frame.f_back:
        frame = frame.f_back
    if frame.f_globals.get("__name__") != _MODULE:
        return given
    wrap(_MODULE, "DataLoaderAdapter.__init__", _built)
    return _Carrier(given, kind, attributes)


def _built(build: Callable[..., None], adapter: Any, *arguments: Any, **options: Any) -> None:
    carrier = options.get("worker_init_fn")
    if not isinstance(carrier, _Carrier):
        return build(adapter, *arguments, **options)
    build(adapter, *arguments, **{**options, "worker_init_fn": carrier.given})
    # torchdata's loader has iterators of its own.
    if type(rebuilt := adapter.base_dataloader) in carrier.kind.__mro__:
        rebuilt.__class__ = carrier.kind
        vars(rebuilt).update(carrier.attributes)
