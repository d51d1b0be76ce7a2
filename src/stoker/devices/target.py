"""What every destination of batches can do, and the plainest one: NumPy."""

from collections.abc import Callable
from typing import Any, NamedTuple

from stoker.core.conversion import converted
from stoker.core.nested import map_leaves
from stoker.core.values import Array


class Pixels(NamedTuple):
    """A batch of images whose last touches are left to the device."""

    array: Array
    #: What to multiply each channel by and what to add, if that has yet to be done.
    tone: tuple[Array, Array] | None
    #: Whether the channels are already where the batch is to have them. If not, they are last and go first.
    in_place: bool


class Target:
    """Where batches go. This one leaves them as NumPy arrays.

    A column is sent by the worker that made it. On a device that `waits`, the consumer then receives it.
    """

    device: Any = None
    #: Converts a plain array in one call; None if there is nothing to do. A `TypeError` says why it cannot.
    convert: Callable[[Array], Any] | None = None
    #: Takes all that `convert` has left as NumPy arrays to the device in one call.
    put_together: Callable[[list[Array]], list[Any]] | None = None
    #: Images should come as `Pixels`, before they are normalised, or with their channels last.
    normalises = turns = False
    waits = False
    #: Whether the ranks' batches must be equal in shape.
    one_shape = False

    def __init__(self, dtype: str | None = None) -> None:
        self.dtype = dtype

    def send(self, values: Any, batch_axis: int = 0) -> Any:
        """Convert all the arrays of numbers in any nesting."""
        return values

    def on_host(self, array: Array) -> Any:
        """Convert an array that has to stay on the CPU."""
        return array

    def finish(self, pictures: Any) -> Any:
        """Give images or volumes that have been sent their final type and layout."""

        def cast(array: Any) -> Any:
            floating = hasattr(array, "astype") and array.dtype.kind == "f"
            return converted(array, self.dtype, "a picture", rounding=True) if floating else array

        return map_leaves(cast, pictures) if self.dtype else pictures

    def mark(self) -> Any:
        """A mark of all that has been sent so far."""
        return None

    def receive(self, values: Any, mark: Any) -> Any:
        """What was sent before `mark`, ready for the consumer's own work."""
        return values
