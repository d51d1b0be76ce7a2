"""Giving `fit` an Accelerator of its own."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

from accelerate.state import AcceleratorState, GradientState, PartialState


@contextmanager
def fresh_state() -> Iterator[None]:
    """Accelerate keeps one precision and device for the whole process, and has no public way to change them.

    Inside the block it starts afresh, and afterwards it is as it was.
    """
    with ExitStack() as patches:
        for kind in (PartialState, AcceleratorState, GradientState):
            patches.enter_context(patch.dict(kind._shared_state, clear=True))
        yield
