"""Drawing instance masks straight at their final size.

Crops, resizes, flips and quarter turns only choose which rows and columns of a mask are shown, so they are applied to
its run lengths. From the first record that does more, the masks go through the fused kernel as any mask does.
"""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from stoker.columns.objects.run_lengths import run_lengths
from stoker.columns.pending import Pending
from stoker.columns.records import Crop, Flip, Pad, QuarterTurn, Record, Resize, Warp
from stoker.core import work
from stoker.core.values import Array

#: For each EXIF orientation: whether the stored rows and columns are reversed, and then whether they swap.
_ORIENTATIONS = {2: (0, 1, 0), 3: (1, 1, 0), 4: (1, 0, 0), 5: (0, 0, 1), 6: (1, 0, 1), 7: (1, 1, 1), 8: (0, 1, 1)}
#: The orientation that turns anticlockwise by so many right angles.
_TURNS = (1, 8, 3, 6)


class Layer(NamedTuple):
    """Masks that come from one picture, and what has happened to it since."""

    #: A `Segmentation` for each object, or an upright (height, width) array for each.
    objects: list[Any]
    #: The (height, width) that they are given at, and the EXIF orientation that turns those upright.
    size: tuple[int, int]
    orientation: int = 1
    #: Each record of a whole batch, with this picture's slot in it.
    records: tuple[tuple[Record, int], ...] = ()

    @property
    def has_arrays(self) -> bool:
        return bool(self.objects) and getattr(self.objects[0], "ndim", 0) == 2


def draw(layer: Layer, out: Array) -> None:
    """Draw the masks onto zeros, shaped (objects, height, width)."""
    stage = work.current().stage
    work.enter("decode")
    records = [(r, slot) for r, slot in layer.records if not isinstance(r, Flip | Warp) or _own(r.chosen, slot)]
    grid = _Grid(layer.size, layer.orientation)
    while records and not layer.has_arrays and grid.follow(*records[0]):
        del records[0]
    paint = grid.painter()
    for start in range(0, len(out), 8):
        work.checkpoint()
        masks, canvases = layer.objects[start : start + 8], out[start : start + 8]
        if layer.has_arrays:
            for mask, canvas in zip(_moved(masks, records), canvases, strict=True):
                np.not_equal(mask, 0, out=canvas.view(bool))
        elif not records:
            for mask, canvas in zip(masks, canvases, strict=True):
                paint(mask, canvas, 1)
        else:
            # Eight masks are moved at the cost of one, as the bits of its pixels.
            packed = np.zeros(grid.size, np.uint8)
            for bit, mask in enumerate(masks):
                paint(mask, packed, 1 << bit)
            (packed,) = _moved([packed], records)
            for bit, canvas in enumerate(canvases):
                np.not_equal(packed & (1 << bit), 0, out=canvas.view(bool))
    work.enter(stage)


def _moved(masks: list[Array], records: list[tuple[Record, int]]) -> Any:
    column = Pending.around(masks, True)
    for record, slot in records:
        own = record.take(np.full(len(masks), slot))
        # A fill stands for a class, and is no part of an object.
        column = column.then(replace(own, mask_fill=0) if isinstance(own, Pad | Warp) else own, "decode")
    return column.realize() if records else masks


def _own(values: Array, slot: int) -> Any:
    return values[..., slot if values.shape[-1] > 1 else 0].tolist()


class _Grid:
    """For each row and each column of the result, the stored one that it shows, or -1."""

    def __init__(self, size: tuple[int, int], orientation: int) -> None:
        self._stored, self._lines, self._swapped = size, [np.arange(side) for side in size], False
        self._turn(orientation)

    @property
    def size(self) -> tuple[int, int]:
        return len(self._lines[0]), len(self._lines[1])

    def follow(self, record: Record, slot: int) -> bool:
        """Whether the record only chooses rows and columns. If so, it is applied."""
        own = partial(_own, slot=slot)
        match record:
            case Crop():
                self._lines = list(map(_cut, self._lines, own(record.corner), own(record.size)))
            case Pad() if record.mode == "constant":
                self._lines = list(map(_cut, self._lines, own(-record.start), own(record.after)))
            case Resize():
                self._lines = list(map(_stretched, self._lines, own(record.size)))
            case Flip():
                self._lines[record.axis] = self._lines[record.axis][::-1]
            case QuarterTurn():
                self._turn(_TURNS[own(record.turns)])
            case _:
                return False
        return True

    def painter(self) -> Any:
        """A function that sets a bit of a canvas wherever a segmentation shows."""
        height, width = self._stored
        (rows, down), (columns, across) = map(_ascending, self._lines[:: -1 if self._swapped else 1])
        distinct, repeats = np.unique(columns, return_inverse=True)
        # How many of those that are shown come before each stored row and column.
        above, left = rows.searchsorted(np.arange(height + 1)), distinct.searchsorted(np.arange(width + 2))

        def paint(segmentation: Any, canvas: Array, value: int) -> None:
            lengths = run_lengths(segmentation, height, width)
            if len(lengths) < 2:
                return
            x, y = np.divmod(lengths.cumsum()[: len(lengths) & ~1], height)
            # A run that goes on into the next column has pixels at the top and at the bottom.
            low, high = (0, height) if (x[::2] != x[1::2]).any() else (y[::2].min(), y[1::2].max())
            top, bottom, first, last = map(int, (above[low], above[high], left[x[0]], left[x[-1] + 1]))
            if top == bottom or first == last:
                return
            before, tall = left[x], bottom - top
            edges = (before - first) * tall + (above[y] - top) * (left[x + 1] - before)
            edges = np.concatenate([[0], edges, [(last - first) * tall]])
            values = np.zeros(len(edges) - 1, np.uint8)
            values[1::2] = value
            strip = values.repeat(edges[1:] - edges[:-1]).reshape(-1, tall)
            start, stop = repeats.searchsorted([first, last]).tolist()
            if stop - start > len(strip):
                strip = strip.take(repeats[start:stop] - first, axis=0)
            patch = (canvas.T if self._swapped else canvas)[down, across][top:bottom, start:stop]
            if value == 1:
                patch[...] = strip.T
            else:
                patch |= strip.T

        return paint

    def _turn(self, orientation: int) -> None:
        *reverse, swap = _ORIENTATIONS.get(orientation, (0, 0, 0))
        self._lines = [line[:: 1 - 2 * flag] for line, flag in zip(self._lines, reverse, strict=True)][:: 1 - 2 * swap]
        self._swapped ^= bool(swap)


def _cut(line: Array, start: int, length: int) -> Array:
    kept = line[max(start, 0) : max(start + length, 0)]
    if len(kept) == length:
        return kept
    cut = np.full(length, -1)
    cut[max(-start, 0) :][: len(kept)] = kept
    return cut


def _stretched(line: Array, length: int) -> Array:
    # The kernel, like Pillow, finds the nearest pixel by adding up steps, and that rounding decides the ties.
    steps = np.full(length, len(line) / length)
    steps[0] /= 2
    return line.take(steps.cumsum().astype(np.int64), mode="clip")


def _ascending(line: Array) -> tuple[Array, slice]:
    """The stored rows that a line shows, in their order, and the slice of the result that holds them so."""
    shown = (line >= 0).nonzero()[0]
    first, last = (int(shown[0]), int(shown[-1])) if len(shown) else (0, -1)
    place = slice(first, last + 1) if line[first] <= line[last] else slice(last, first - 1 if first else None, -1)
    return (line[place], place) if len(shown) else (shown, slice(0))
