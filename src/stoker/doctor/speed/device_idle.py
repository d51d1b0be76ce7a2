"""How long an asynchronous device stands idle while Python waits for a batch. Nothing here waits for the device."""

import contextlib
import sys
import threading
from collections import deque
from collections.abc import Callable
from time import perf_counter
from typing import Any, Protocol

#: Is told the idle seconds of one wait, once they are known.
Tell = Callable[[float], None]


class Device(Protocol):
    name: str

    def asked(self) -> None:
        """A step's work has been queued, and the next batch is about to be asked for."""

    def arrived(self, tell: Tell) -> None:
        """The batch has come."""

    def collect(self) -> None:
        """Tell of the waits that the device has got past."""


def busy_device() -> Device | None:
    """The device that this program has put to work, found without importing or starting anything."""
    torch = sys.modules.get("torch")
    if torch is not None and torch.cuda.is_initialized():
        cuda = torch.cuda
        index = max(range(cuda.device_count()), key=cuda.memory_allocated)
        if cuda.memory_allocated(index):
            return Events("CUDA", cuda.Event, lambda event: event.record(cuda.current_stream(index)))
    if torch is not None and torch.backends.mps.is_available() and torch.mps.current_allocated_memory():
        return Events("MPS", torch.mps.Event, lambda event: event.record())
    # TensorFlow imports JAX, and asking JAX for its arrays would make it claim the GPU's memory.
    started = getattr(sys.modules.get("jax._src.xla_bridge"), "backends_are_initialized", None)
    if started is not None and started() and sys.modules["jax"].live_arrays():
        return Futures(sys.modules["jax"].live_arrays)
    return None


class Events:
    """An event is stamped when the device reaches it, so two around a wait are as far apart as the device was idle."""

    def __init__(self, name: str, event: Callable[..., Any], record: Callable[[Any], None]) -> None:
        self.name, self._event, self._record = name, event, record
        self._asked: Any = None
        self._queued: deque[tuple[Any, Any, Tell]] = deque()

    def asked(self) -> None:
        self._asked = self._mark()

    def arrived(self, tell: Tell) -> None:
        self._queued.append((self._asked, self._mark(), tell))
        self.collect()

    def collect(self) -> None:
        while self._queued and self._queued[0][1].query():
            asked, arrived, tell = self._queued.popleft()
            try:
                tell(asked.elapsed_time(arrived) / 1000)
            except RuntimeError:
                # MPS refuses two events with one stamp.
                tell(0.0)

    def _mark(self) -> Any:
        event = self._event(enable_timing=True)
        self._record(event)
        return event


class Futures:
    """JAX has no events, so a thread notes when the arrays that were still being computed are ready."""

    name = "JAX"

    def __init__(self, live_arrays: Callable[[], list[Any]]) -> None:
        self._live_arrays = live_arrays
        self._ready_at: list[float] = []

    def asked(self) -> None:
        pending = [array for array in self._live_arrays() if not array.is_deleted() and not array.is_ready()]
        self._ready_at = [] if pending else [perf_counter()]
        if pending:
            threading.Thread(target=_note_when_ready, args=(pending, self._ready_at), name="stoker-watch").start()

    def arrived(self, tell: Tell) -> None:
        tell(perf_counter() - self._ready_at[0] if self._ready_at else 0.0)

    def collect(self) -> None:
        pass


def _note_when_ready(pending: list[Any], ready_at: list[float]) -> None:
    while pending:
        # The next step may have been given the array's memory. A failed step raises in the user's own code.
        with contextlib.suppress(RuntimeError, ValueError):
            pending.pop().block_until_ready()
    ready_at.append(perf_counter())
