"""What a thread keeps while it is inside `lazily()`: its tally, and the lazy pictures that it has made."""

import threading
import weakref
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

# How much memory a thread's pictures may take on before those that would be smaller as real ones are made real.
_BYTES_BETWEEN_SWEEPS = 64 << 20
_BYTES_A_PICTURE = 1 << 10


@dataclass
class Tally:
    """What became of the pictures that were opened inside `lazily()`."""

    opened: int = 0
    #: Those of them that stoker decoded.
    fused: int = 0
    #: How often each call ("Image.rotate") or kind of file ("TIFF files") left the work to Pillow.
    fallbacks: Counter[str] = field(default_factory=Counter)

    def add(self, other: "Tally") -> None:
        """Count another's pictures too.

        Args:
            other: A tally, such as a worker's.
        """
        self.opened += other.opened
        self.fused += other.fused
        self.fallbacks.update(other.fallbacks)


class Scope:
    """One outermost `lazily()` block.

    A lazy thumbnail holds its whole source, and each use would resize that again. So a picture that the program keeps,
    as in a cache, is made real: when the block ends, or sooner if that frees memory.
    """

    def __init__(self, tally: Tally, settle: Callable[[Any], object], hindrance: str | None) -> None:
        self.tally = tally
        #: Why no picture is to be lazy.
        self.hindrance = hindrance
        self._settle = settle
        self._pictures: list[weakref.ref[Any]] = []
        #: The size of the sources that were made or decoded since the last sweep.
        self.bytes = 0
        #: The width and height of the file that was opened last.
        self.opened_size: tuple[int, int] | None = None

    def watch(self, picture: Any) -> None:
        """Note a new lazy picture."""
        self.bytes += _BYTES_A_PICTURE
        if self.bytes > _BYTES_BETWEEN_SWEEPS:
            self._sweep()
        self._pictures.append(weakref.ref(picture))

    def close(self) -> None:
        for reference in self._pictures:
            if (picture := reference()) is not None:
                self._settle(picture)

    def _sweep(self) -> None:
        pictures, self._pictures = self._pictures, []
        for reference in pictures:
            picture = reference()
            if picture is None or (lazy := picture._lazy) is None:
                continue
            if lazy.plan and lazy.plan.wastes_memory:
                self._settle(picture)
            else:
                self._pictures.append(reference)
        self.bytes = 0


class _Thread(threading.local):
    scope: Scope | None = None


THREAD = _Thread()
