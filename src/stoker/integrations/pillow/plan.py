"""What is to be made of a source: crops, flips and one resize, folded as `kernels.geometry` folds them for a batch.

For one picture, plain integers take a tenth of the time of that table's arrays.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from stoker.core.values import Array
from stoker.integrations.pillow.sources import Axis, Source, real_picture, whole
from stoker.kernels.geometry import EXTENT, TOTAL
from stoker.kernels.pictures import Finish


class Plan(NamedTuple):
    """Each axis follows its row of a geometry table. A grey source can fill three `channels`."""

    source: Source
    rows: Axis
    columns: Axis
    channels: int
    filter: str | None = None

    @staticmethod
    def of(data: Array | bytes, shape: tuple[int, ...]) -> "Plan":
        return Plan(Source(data, shape), whole(shape[0]), whole(shape[1]), shape[2])

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.rows[TOTAL], self.columns[TOTAL], self.channels

    @property
    def can_resize(self) -> bool:
        rows, columns = self.rows, self.columns
        return self.filter is None and rows[EXTENT] == rows[TOTAL] and columns[EXTENT] == columns[TOTAL]

    @property
    def changes_nothing(self) -> bool:
        height, width, channels = self.source.shape
        return self.rows == whole(height) and self.columns == whole(width) and self.channels == channels

    @property
    def wastes_memory(self) -> bool:
        """Whether the source is larger than Pillow's picture of the result."""
        return self.source.nbytes > self.rows[TOTAL] * self.columns[TOTAL] * (1 if self.channels == 1 else 4)

    def crop(self, left: int, top: int, width: int, height: int) -> "Plan":
        """Where the box sticks out, it holds zeros."""
        source, rows, columns, channels, filter = self
        return Plan(source, _cropped(rows, top, height), _cropped(columns, left, width), channels, filter)

    def flip(self, vertically: bool, horizontally: bool) -> "Plan":
        source, rows, columns, channels, filter = self
        rows, columns = _flipped(rows) if vertically else rows, _flipped(columns) if horizontally else columns
        return Plan(source, rows, columns, channels, filter)

    def resize(self, size: Sequence[int], filter: str, halfway: Sequence[int] | None = None) -> "Plan":
        """Only while `can_resize`. Sizes are (width, height)."""
        source, rows, columns, channels, _ = self.resize(halfway, filter).run() if halfway else self
        return Plan(source, _resized(rows, size[1]), _resized(columns, size[0]), channels, filter)

    def grey(self) -> "Plan | None":
        """None unless it costs nothing. Greying does not commute with resizing, but the decoder does it first."""
        source, rows, columns, _, filter = self
        data, (height, width, channels) = source.data, source.shape
        if channels == 3:
            if filter or not isinstance(data, bytes):
                return None
            source = Source(data, (height, width, 1), source.swapped)
        return Plan(source, rows, columns, 1, filter)

    def swap(self) -> "Plan | None":
        """Swap the axes. None unless the decoder can, before it resizes."""
        source, rows, columns, channels, filter = self
        data, (height, width, held) = source.data, source.shape
        if filter or not isinstance(data, bytes):
            return None
        return Plan(Source(data, (width, height, held), not source.swapped), columns, rows, channels)

    def render(self, lookup: Array | None = None, channels_first: bool = False, out: Array | None = None) -> Array:
        source, rows, columns, channels, filter = self
        if out is None:
            shape = (channels, rows[TOTAL], columns[TOTAL]) if channels_first else self.shape
            out = np.empty(shape, np.uint8 if lookup is None else np.float32)
        source.render((rows, columns), Finish(filter or "nearest", None, None, channels_first, lookup), out, channels)
        return out

    def run(self) -> "Plan":
        """A plan that goes on from this one's result."""
        array = self.array()
        return Plan.of(array, array.shape)

    def core(self) -> Any:
        """The result, as Pillow holds a picture's pixels."""
        if self.channels != self.source.shape[2]:
            return self._replace(channels=1).core().convert("RGB")
        return real_picture(self.array()).im

    def array(self) -> Array:
        """The result, contiguous and only to be read."""
        return np.ascontiguousarray(self.source.array()) if self.changes_nothing else self.render()


def _cropped(axis: Axis, corner: int, total: int) -> Axis:
    start, length, mirror, size, offset, extent, flip, before, _ = axis
    first = corner - before
    low, high = first, first + total
    if low < 0 or high > extent:
        low, high = min(max(low, 0), extent), min(max(high, 0), extent)
    before = 0 if first >= 0 else min(-first, total)
    return start, length, mirror, size, offset + (extent - high if flip else low), high - low, flip, before, total


def _flipped(axis: Axis) -> Axis:
    start, length, mirror, size, offset, extent, flip, before, total = axis
    return start, length, mirror, size, offset, extent, 1 - flip, total - extent - before, total


def _resized(axis: Axis, size: int) -> Axis:
    _, _, _, _, offset, extent, flip, _, _ = axis
    return offset, extent, flip, size, 0, size, 0, 0, size
