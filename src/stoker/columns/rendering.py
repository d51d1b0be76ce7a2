"""Making the pixels of pending columns, a few samples at a time, straight into the batch's memory."""

import math
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from stoker.columns.deferred import Draw, Recolour
from stoker.columns.holding import GAUGE
from stoker.columns.records import Crop, Flip, Pad, PillowWarp, Record, Resize, Warp
from stoker.core import work
from stoker.core.errors import DataError
from stoker.core.values import Array, Indices, counting, picked
from stoker.kernels.pictures import (
    Arrays,
    Decoded,
    Group,
    Pictures,
    Some,
    decoded_groups,
    sizes_of,
    unwrapped,
    views_at,
)
from stoker.kernels.room import Room
from stoker.kernels.view import TooLarge, View
from stoker.kernels.volume_view import VolumeView

#: Gives float32 (scale, bias), one of each a channel, for pixels of this type and number of channels.
#: For uint8 images it may give (table, None), with each channel's 256 results.
Tone = Callable[[np.dtype[Any], int], tuple[Array, Any]]

_LEAST_WORTH_A_THREAD = 4
_FLOAT32 = np.dtype(np.float32)
#: The most that a thread holds of pictures between two passes, unless one picture is more.
_BYTES_BETWEEN_PASSES = 8 << 20
#: The most that a thread holds of pictures at their full size for their forks, unless one picture is more.
_BYTES_FOR_FORKS = 8 << 20
_ROOM = Room()


@dataclass(eq=False, slots=True)
class Recorded:
    """The `Draw` of a change that is known already."""

    change: Record | Recolour

    def __call__(self, sizes: Array, slots: Indices) -> list[Record | Recolour]:
        own = self.change.take(slots)
        if isinstance(own, Record) and not np.array_equal(own.before, sizes[-len(own.before) :]):
            raise DataError("its pixels have another size than its header gave. Has the file just been replaced?")
        return [own]


@dataclass(eq=False, slots=True)
class Part:
    """Pictures that share a source and their steps, and their slots in the batch.

    It is never changed, but a frozen class takes three times as long to make.
    """

    pictures: Pictures
    slots: Indices
    #: Each step's name and draw, and the slots that the pictures had when it was added.
    moves: tuple[tuple[str, Draw, Indices], ...] = ()
    #: The sizes after the moves, if those are known.
    sizes: Array | None = None
    tone: tuple[str, Tone] | None = None
    #: Whether the first move resizes, so that no picture is held at its full size.
    resized_first: bool = False

    def some(self, rows: Indices, places: Indices) -> "Part":
        """These of its pictures. `places` gives each old slot's new one."""
        moves = tuple((step, draw, slots[rows]) for step, draw, slots in self.moves)
        sizes = None if self.sizes is None else self.sizes[:, rows]
        return Part(Some(self.pictures, rows), places[self.slots[rows]], moves, sizes, self.tone)

    def measured(self) -> Array:
        if self.sizes is not None:
            return self.sizes
        stage, sizes = work.current().stage, sizes_of(self.pictures, np.arange(len(self.slots))).T
        for step, draw, slots in self.moves:
            work.enter(step)
            for change in draw(sizes, slots):
                if isinstance(change, Record):
                    sizes = np.concatenate([sizes[: -len(change.before)], change.after])
        work.enter(stage)
        return sizes


class Output:
    """A column's array, made when the first shapes are known, and room for samples that do not fit it."""

    def __init__(self, count: int, is_mask: bool, channels_first: bool) -> None:
        self.is_mask, self.channels_first = is_mask, channels_first and not is_mask
        self._count = count
        self._block: Array | None = None
        self._apart: dict[int, Array] = {}
        self._lock = threading.Lock()
        self.gauge = GAUGE.get()

    def claim(self, slots: Indices, sizes: Array, channels: int, dtype: np.dtype[Any]) -> Arrays:
        """Where to write these samples. A mask's arrays have one channel, which the result lacks."""
        before, after = ((channels,), ()) if self.channels_first else ((), () if self.is_mask else (channels,))
        is_repeated = not sizes.strides[1]
        sides = (sizes[:, :1] if is_repeated else sizes).tolist()
        shape = (*before, *map(itemgetter(0), sides), *after)
        alike = is_repeated or sides == [side[:1] * len(side) for side in sides]
        if self.gauge is not None:
            self.gauge.expect(self._count, math.prod(shape) * dtype.itemsize)
        with self._lock:
            if self._block is None and alike and not self._apart:
                self._block = work.allocate((self._count, *shape), dtype)
            block = self._block
            if alike and block is not None and (block.shape[1:], block.dtype) == (shape, dtype):
                return views_at(block[..., None] if self.is_mask else block, slots)
            outs = work.allocate_each([(*before, *size, *after) for size in sizes.T.tolist()], dtype)
            self._apart.update(zip(slots.tolist(), outs, strict=True))
        return [out[..., None] for out in outs] if self.is_mask else outs

    def result(self) -> Array | list[Array]:
        if self._block is None:
            return [self._apart[slot] for slot in range(self._count)]
        return [self._apart.get(slot, row) for slot, row in enumerate(self._block)] if self._apart else self._block


class _Loose(Output):
    """Gives each picture an array of its own, with a channel axis."""

    def claim(self, slots: Indices, sizes: Array, channels: int, dtype: np.dtype[Any]) -> Arrays:
        outs = [np.empty((*size, channels), dtype) for size in sizes.T.tolist()]
        self._apart.update(zip(slots.tolist(), outs, strict=True))
        return outs

    def at(self, slots: Indices) -> list[Array]:
        return [self._apart.pop(slot) for slot in slots.tolist()]


@dataclass(frozen=True, eq=False)
class Fork:
    """The finished pictures of a part, each `repeats` times in a row. All the forks of one part share that work."""

    part: Part
    is_mask: bool
    repeats: int = 1

    def groups(self, rows: Indices) -> Iterator[tuple[Indices, Group]]:
        for found, group in self.shared(np.unique(own := rows // self.repeats)):
            places, arrays = _among(own, found, group)
            yield rows[places], arrays

    def sizes(self, rows: Indices) -> Array:
        own, places = np.unique(rows // self.repeats, return_inverse=True)
        return self.part.some(own, np.zeros(self.part.slots.max() + 1, np.int64)).measured().T[places]

    def shared(self, rows: Indices) -> Iterator[tuple[Indices, Decoded]]:
        """Some of the part's own rows, a bounded amount at a time."""
        part, output = self.part, _Loose(0, self.is_mask, False)
        for found, whole in _opened(part, rows):
            is_ready = isinstance(whole, Decoded) and not (part.moves or part.tone)
            sizes = whole.sizes.prod(axis=1) * (whole.channels * whole.dtype.itemsize)
            for run in _runs(sizes, _BYTES_FOR_FORKS):
                work.checkpoint()
                own, group = found[run], whole if len(found) == 1 else whole.some(run)
                if is_ready:
                    yield own, group  # type: ignore[misc]
                    continue
                _render_group(part, own, group, output)
                yield from decoded_groups(own.tolist(), output.at(part.slots[own]))


def render(jobs: Iterable[tuple[Part, Output]]) -> None:
    """Write each part to its column's output."""
    forks: dict[Part, tuple[Fork, list[tuple[Part, Output, Indices]]]] = {}
    for part, output in jobs:
        source, rows = unwrapped(part.pictures, counting(0, len(part.slots)))
        if isinstance(source, Fork):
            forks.setdefault(source.part, (source, []))[1].append((part, output, rows // source.repeats))
        else:
            work.spread(partial(_render_alone, part, output), len(rows), _LEAST_WORTH_A_THREAD)
    for fork, users in forks.values():
        rows = np.unique(np.concatenate([own for _, _, own in users]))
        work.spread(partial(_render_forks, fork, rows, users), len(rows), _LEAST_WORTH_A_THREAD)


def _opened(part: Part, rows: Indices) -> Iterator[tuple[Indices, Group]]:
    groups = getattr(part.pictures, "large_groups", None) if part.resized_first else None
    return (groups or part.pictures.groups)(rows)


def _render_alone(part: Part, output: Output, start: int, stop: int) -> None:
    for rows, group in _opened(part, counting(start, stop)):
        _render_group(part, rows, group, output)


def _render_forks(fork: Fork, rows: Indices, users: list[tuple[Part, Output, Indices]], start: int, stop: int) -> None:
    for found, group in fork.shared(rows[start:stop]):
        for part, output, own in users:
            places, arrays = _among(own, found, group)
            if len(places):
                _render_group(part, places, arrays, output)


def _among(wanted: Indices, found: Indices, group: Decoded) -> tuple[Indices, Any]:
    """The places of the `wanted` rows that a group has, and a group of those."""
    order = found.argsort()
    nearest = order[np.minimum(found.searchsorted(wanted, sorter=order), len(found) - 1)]
    places = np.flatnonzero(found[nearest] == wanted)
    arrays, own = group.arrays, nearest[places]
    return places, Decoded([arrays[at] for at in own.tolist()], group.sizes[own]) if len(own) else None


def _runs(sizes: Array, most: int) -> Iterator[slice]:
    """Runs that take no more than `most` together, or are of one picture."""
    start = held = 0
    for stop, size in enumerate([*sizes.tolist(), most + 1]):
        if stop > start and held + size > most:
            yield slice(start, stop)
            start, held = stop, 0
        held += size


def _render_group(part: Part, rows: Indices, group: Group, output: Output) -> None:
    """All at once where one pass does it, or the pictures are small. Otherwise, a few at a time."""
    if group.sizes.shape[1] == 3:
        _render_view(part, rows, VolumeView(group, output.is_mask), output)
        return
    try:
        _render_view(part, rows, View(group, output.is_mask, _BYTES_BETWEEN_PASSES), output)
        return
    except TooLarge as large:
        sizes = large.sizes
    if len(rows) == 1:
        with _ROOM.taken(int(sizes[0])):
            _render_view(part, rows, View(group, output.is_mask), output)
        return
    for run in _runs(sizes, _BYTES_BETWEEN_PASSES):
        work.checkpoint()
        _render_group(part, rows[run], group.some(run), output)


def _render_view(part: Part, rows: Indices, view: View | VolumeView, output: Output) -> None:
    enter = work.current().enter
    for step, draw, slots in part.moves:
        enter(step)
        for change in draw(view.sizes, picked(slots, rows)):
            _follow(view, change)
    dtype, channels, scale, bias = view.dtype, view.channels, None, None
    if part.tone is not None:
        enter(part.tone[0])
        scale, bias = part.tone[1](dtype, channels)
        dtype = _FLOAT32
    enter("plan")
    outs = output.claim(picked(part.slots, rows), view.sizes, channels, dtype)
    view.render(outs, scale, bias, output.channels_first)


def _follow(view: View | VolumeView, change: Record | Recolour) -> None:
    match change:
        case Crop():
            view.crop(change.corner, change.size)
        case Resize():
            view.resize(change.size, change.interpolation)
        case Flip():
            view.flip(change.axis, change.chosen)
        case Pad():
            view.pad(change.start, change.end, change.mode, change.mask_fill if view.is_mask else change.fill)
        case PillowWarp() if isinstance(view, View) and not view.is_mask and view.dtype == np.uint8:
            view.recolour(change.warped)
        case Warp():
            fill = change.mask_fill if view.is_mask else change.fill
            view.warp(change.matrix, change.after, change.chosen, change.interpolation, change.mode, fill)
        case Recolour() if isinstance(view, View) and not view.is_mask:
            view.recolour(lambda pictures: change.change(pictures, change.amounts))
