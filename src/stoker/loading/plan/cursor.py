"""The loader's place in its run."""

import weakref
from time import monotonic
from typing import Any, NamedTuple

from stoker.core.errors import StokerError, warn

_LOOKS_BEFORE_WARNING = 2
# So many peeks in quick succession are a training loop. Those that log samples have many steps between them.
_LOOKS_OF_A_LOOP = 32
_SECONDS_BETWEEN_STEPS = 10.0
_STEPS_BETWEEN_LOGS = 10
_GO_ON = "To go on, loop over the loader, or keep one iterator and call next on that."


class Place(NamedTuple):
    epoch: int
    position: int = 0


class Cursor:
    """Where the next loop starts, and how far batches have been delivered.

    A loop's first batch counts only while that loop lives: one that ends there was a look. Nor does it count
    while another loop is under way, whose epoch a saved state would otherwise cut short.
    """

    #: How many loops all loaders have begun, peeks aside.
    _loops = 0
    #: A weak reference to the cursor whose loop began last, and the size of that loop's batches.
    _leading: tuple[Any, float] = (lambda: None, 1)

    def __init__(self) -> None:
        self.next = self._delivered = Place(0)
        self._looking: dict[object, Place] = {}
        self._looks = 0
        #: The latest run of peeks: how many, when the last began, and `_progress()` then.
        self._streak = (0, 0.0, (0, 0))
        self._under_way: object = None
        #: Whether anything has chosen or advanced the place.
        self.moved = False
        #: The epoch that a trainer announced last; None after a state was loaded.
        self._announced: int | None = -2

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_looking": {}, "_under_way": None}

    @property
    def delivered(self) -> Place:
        if self._under_way is not None:
            return self._delivered
        return next(reversed(self._looking.values()), self._delivered)

    def move(self, place: Place) -> None:
        self.next = self._delivered = place
        self.moved = True
        self._looking, self._looks, self._under_way = {}, 0, None

    def load(self, place: Place) -> None:
        self.move(place)
        self._announced = None

    def announce(self, epoch: int, saved: int) -> None:
        """Follow a trainer's count of epochs, but do not go back as it counts on.

        A loader that it cycles beside a longer one is ahead of that count, and would repeat its batches.
        `saved` is its own count in the checkpoint that the trainer has resumed from.
        """
        if saved > epoch and not self.moved:
            self.load(Place(saved))
        if self._announced == epoch - 1 and self.delivered.position:
            self.move(Place(self.delivered.epoch + 1))
        counts_on, self._announced = self._announced in (None, epoch - 1), epoch
        stays = self.next.epoch == epoch or (counts_on and self.next.epoch > epoch)
        self.move(self.next if stays else Place(epoch))

    def begin(self, epochs_differ: bool) -> Place:
        (count, began, then), now = self._streak, self._progress()
        few_steps = then[0] == now[0] and now[1] - then[1] < _STEPS_BETWEEN_LOGS
        goes_on = self._looks and few_steps and monotonic() - began < _SECONDS_BETWEEN_STEPS
        self._streak = (count + 1 if goes_on else 0, monotonic(), now)
        if epochs_differ and self._streak[0] >= _LOOKS_OF_A_LOOP:
            self._streak = (0, 0.0, now)
            raise StokerError(
                f"next(iter(loader)) has given the same batch {_LOOKS_OF_A_LOOP} times in a row, where torch's loader "
                f"would have shuffled again. {_GO_ON} For one batch again and again, use loader.batch(0, 0)."
            )
        if self._looks == _LOOKS_BEFORE_WARNING:
            warn(f"next(iter(loader)) only looks, and gives the same batch every time. {_GO_ON}")
        return self.next

    def deliver(self, loop: object, start: Place, n: int, position: int, last: bool) -> None:
        """Record that `loop`, which began at `start`, has delivered its batch `n`, up to `position`."""
        if n == 0 and not last:
            self._looking[loop] = Place(start.epoch, position)
            self._looks += 1
            return
        # Another loop, or set_epoch, may have moved the cursor since this loop began.
        if n <= 1 and self.next is start:
            self.move(Place(start.epoch + 1))
            Cursor._loops += 1
            Cursor._leading = weakref.ref(self), (position - start.position) / (n + 1)
        # A named tuple's own constructor is a Python function, which shows in batches of small rows.
        self._delivered = self.next if last else tuple.__new__(Place, (start.epoch, position))
        self._under_way = None if last else loop
        self._looking.clear()

    def end(self, loop: object) -> None:
        self._looking.pop(loop, None)
        if self._under_way is loop:
            self._under_way = None

    @classmethod
    def _progress(cls) -> tuple[int, int]:
        """The number of the program's latest loop, and how many steps it has taken."""
        cursor, size = cls._leading[0](), cls._leading[1]
        return cls._loops, round(cursor._delivered.position / size) if cursor else 0
