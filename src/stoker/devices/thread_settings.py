"""What libraries keep for each thread, which must not reach a batch that the loop's own thread makes."""

import sys
from collections.abc import Callable
from contextvars import Context
from typing import Any, TypeVar

T = TypeVar("T")


def as_on_a_new_thread(function: Callable[..., T], *arguments: Any) -> T:
    """Call it with fresh context variables, which `np.errstate` is one of, and outside `torch.no_grad`."""
    torch = _torch()
    if torch is None:
        return Context().run(function, *arguments)
    if torch.is_inference_mode_enabled() or not torch.is_grad_enabled():
        # This turns gradients on too.
        with torch.inference_mode(False):
            return Context().run(function, *arguments)
    try:
        return Context().run(function, *arguments)
    finally:
        # The user's code may have turned them off, for what it took to be a worker.
        if not torch.is_grad_enabled():
            torch.set_grad_enabled(True)


def has_thread_settings() -> bool:
    """Whether this thread has settings that `as_on_a_new_thread` cannot set aside, such as `torch.autocast`."""
    torch = _torch()
    return torch is not None and bool(
        torch.is_autocast_enabled("cpu")
        or torch.is_autocast_enabled()
        or torch._C._len_torch_function_stack()
        or torch._C._len_torch_dispatch_stack()
    )


def _torch() -> Any:
    """None unless the program has imported it. Another thread may be in the middle of that."""
    torch = sys.modules.get("torch")
    return None if torch is None or getattr(torch.__spec__, "_initializing", False) else torch
