"""Giving `fit` an Accelerator of its own."""

from collections.abc import Iterator
from contextlib import contextmanager

from accelerate.state import AcceleratorState, GradientState, PartialState


@contextmanager
def fresh_state() -> Iterator[None]:
    """Accelerate keeps one precision and device for the whole process, and has no public way to change them.

    Inside the block it starts afresh, and afterwards it is as it was.
    """
    states = [kind._shared_state for kind in (PartialState, AcceleratorState, GradientState)]
    earlier_states = [dict(state) for state in states]
    try:
        for state in states:
            state.clear()
        yield
    finally:
        for state, earlier in zip(states, earlier_states, strict=True):
            state.clear()
            state.update(earlier)
