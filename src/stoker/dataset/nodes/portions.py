"""Large samples pass through the steps a few at a time, so that a batch is never held at its full size.

The last step that may make them smaller reads a portion of the rows through all that comes before it, and keeps only
the result. Draws follow from positions, so the values are those that the whole batch would get.
"""

import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from stoker.columns.deferred import Deferred
from stoker.columns.holding import GAUGE, Crowded, Gauge, held_bytes
from stoker.columns.kinds import Raster
from stoker.columns.traits import traits_of
from stoker.core import work
from stoker.core.values import Batch, Indices
from stoker.dataset.nodes.leaf import Leaf, UsersLeaf
from stoker.dataset.nodes.mapping import Map, MapBatch
from stoker.dataset.nodes.node import Draw, Node, Read
from stoker.dataset.nodes.parts import joined
from stoker.kernels.room import Room

#: A batch that takes no more than this goes through whole. A larger one goes in portions of the second size.
_WHOLE_BYTES, _PORTION_BYTES = 64 << 20, 16 << 20
#: What a sample is taken for until one has been measured: a phone's photo.
_UNKNOWN_BYTES = 36 << 20
#: A sample of less than this holds no pixels yet, only the names of its files.
_NAMES_BYTES = 64
_ROOM = Room()


def portioned(node: Any, read: Read, run: Callable[[Batch, Indices, Draw], Batch]) -> Read:
    """The reader of a step's node, from that of its parent and what runs the step."""
    if not _may_shrink(node.step) or not (node.schema.named(Raster) or isinstance(node.step, Map)):
        return lambda rows, draw: run(read(rows, draw), rows, draw)

    def measured(rows: Indices, draw: Draw) -> Batch:
        batch = read(rows, draw)
        if (gauge := GAUGE.get()) is not None:
            gauge.note(batch.values())
        return run(batch, rows, draw)

    def read_in_portions(rows: Indices, draw: Draw) -> Batch:
        if len(rows) < 2 or GAUGE.get() is not None:
            return measured(rows, draw)
        if node not in _PORTIONS:
            _PORTIONS[node] = _Portions(node) if _can_be_cut(node) else None
        portions = _PORTIONS[node]
        return measured(rows, draw) if portions is None else portions.read(measured, rows, draw)

    return read_in_portions


class _Portions:
    """What the latest samples of one node have taken, which decides how the next are cut. Threads share it."""

    def __init__(self, node: Node) -> None:
        self._pixels = node.schema.named(Raster)
        #: None of the user's code runs, so a sample may be read twice.
        self._is_free = not any(map(_runs_users_code, node.walk()))
        #: The bytes of a sample at its largest, and at the end.
        self._largest: int | None = None
        self._final = 0

    def read(self, read: Read, rows: Indices, draw: Draw) -> Batch:
        if self._fit(len(rows)):
            try:
                return self._gauged(read, rows, draw, 2 * max(_WHOLE_BYTES, 2 * len(rows) * self._final))
            except Crowded:
                pass
        pieces = [self._portion(read, rows, draw, 0, 1)] if self._largest is None else []
        if pieces and self._is_free and (self._largest or 0) < _NAMES_BYTES:
            return self.read(read, rows, draw)
        done = len(pieces)
        if self._fit(len(rows)):
            pieces += self._run(read, rows, draw, done, 0, len(rows) - done)
        else:
            spread = work.spread(partial(self._run, read, rows, draw, done), len(rows) - done, self._at_once)
            pieces += [piece for own in spread for piece in own]
        work.begin("collate", draw.positions)
        slots = np.split(
            np.arange(len(rows)), np.cumsum([len(next(iter(piece.values()), ())) for piece in pieces[:-1]])
        )
        return joined(slots, pieces, self._pixels)

    def _fit(self, count: int) -> bool:
        """Whether so many samples are small, or hardly larger on their way than at its end."""
        return self._largest is not None and self._largest <= max(_WHOLE_BYTES // count, 2 * self._final)

    @property
    def _at_once(self) -> int:
        return max(1, _PORTION_BYTES // (self._largest or 1))

    def _run(self, read: Read, rows: Indices, draw: Draw, offset: int, start: int, stop: int) -> list[Batch]:
        pieces, start, stop = [], start + offset, stop + offset
        count = stop - start if self._fit(len(rows)) else self._at_once
        while start < stop:
            work.checkpoint()
            try:
                pieces.append(self._portion(read, rows, draw, start, min(stop, start + count)))
                start, count = start + count, self._at_once
            except Crowded:
                count = max(1, min(count // 2, self._at_once))
        return pieces

    def _portion(self, read: Read, rows: Indices, draw: Draw, start: int, stop: int) -> Batch:
        count, own = stop - start, draw.at(np.arange(start, stop))
        with _ROOM.taken(count * (_UNKNOWN_BYTES if self._largest is None else self._largest)):
            batch = self._gauged(read, rows[start:stop], own, 2 * max(_WHOLE_BYTES, 2 * count * self._final))
            for name, values in batch.items():
                if isinstance(values, Deferred) and values.held_bytes() * len(rows) > _WHOLE_BYTES * count:
                    batch[name] = values.shrunk()
        self._final = sum(map(held_bytes, batch.values())) // count
        return batch

    def _gauged(self, read: Read, rows: Indices, draw: Draw, most: int) -> Batch:
        gauge = Gauge(len(rows), most)
        token = GAUGE.set(gauge)
        try:
            return read(rows, draw)
        finally:
            GAUGE.reset(token)
            # A large sample among small ones is forgotten by degrees.
            self._largest = max(gauge.peak // len(rows), (self._largest or 0) * 7 // 8)


_PORTIONS: "weakref.WeakKeyDictionary[Node, _Portions | None]" = weakref.WeakKeyDictionary()


def _may_shrink(step: Any) -> bool:
    traits = traits_of(step)
    return traits.shrinks or isinstance(step, Map) or bool(traits.code) or any(map(_may_shrink, traits.parts))


def _can_be_cut(node: Node) -> bool:
    """Whether samples may be large, and nothing so far sees more than one of them."""
    nodes: list[Any] = list(node.walk())
    in_memory = all(each.cheap for each in nodes if isinstance(each, Leaf))
    if in_memory and not node.schema.named(Raster):
        return False
    sources = (each.source for each in nodes if isinstance(each, UsersLeaf))
    steps = (each.step for each in nodes if hasattr(each, "step") and not getattr(each, "steady", True))
    return all(getattr(source, "by_sample", False) for source in sources) and all(map(_is_by_sample, steps))


def _runs_users_code(node: Node) -> bool:
    return bool(
        getattr(node, "code", None) or traits_of(step := getattr(node, "step", None)).code or traits_of(step).parts
    )


def _is_by_sample(step: Any) -> bool:
    traits, is_built_in = traits_of(step), type(step).__module__.startswith("stoker.")
    return is_built_in and not (traits.mixes or isinstance(step, MapBatch)) and all(map(_is_by_sample, traits.parts))
