"""Fusing: a column of pictures that collects steps, and runs them all once its pixels are needed."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from stoker.columns.deferred import Deferred, realized
from stoker.core import work
from stoker.core.values import Array, Indices
from stoker.kernels.pictures import InMemory, Pictures
from stoker.kernels.view import View

#: Changes a view. It is told which slots of the batch the view's pictures had when it was added.
Move = Callable[[View, Indices], None]
#: Gives float32 (scale, bias), one of each a channel, for pixels of this type and number of channels.
Tone = Callable[[np.dtype[Any], int], tuple[Array, Array]]
#: Changes finished pictures in place. It gets all that the column had when it was added, channels last.
Edit = Callable[[list[Array]], None]

_LEAST_WORTH_A_THREAD = 4


@dataclass(frozen=True, eq=False)
class _Part:
    """Pictures that share a source and their steps, and their slots in the batch."""

    pictures: Pictures
    slots: Indices
    moves: tuple[tuple[str, Move, Indices], ...] = ()
    tone: tuple[str, Tone] | None = None


@dataclass(frozen=True, eq=False)
class Pending(Deferred):
    """A batch's images or masks, with the steps that have yet to be run on them."""

    parts: tuple[_Part, ...]
    is_mask: bool = False
    #: Run last, in the batch's own memory, each on the pictures at its slots.
    edits: tuple[tuple[str, Edit, Indices], ...] = ()

    @classmethod
    def of(cls, pictures: Pictures, count: int, is_mask: bool = False) -> "Pending":
        return cls((_Part(pictures, np.arange(count)),), is_mask)

    @classmethod
    def around(cls, values: Any, is_mask: bool = False) -> "Pending":
        """A column's values, ready for one more step."""
        if isinstance(values, Pending) and values.is_mask == is_mask and not values._finished:
            return values
        return cls.of(InMemory(realized(values), is_mask), len(values), is_mask)

    @classmethod
    def merged(cls, pieces: Sequence[tuple[Indices, "Pending"]]) -> "Pending":
        """One column from several, each at its slots."""
        parts = [replace(part, slots=slots[part.slots]) for slots, piece in pieces for part in piece.parts]
        edits = [(step, edit, slots[own]) for slots, piece in pieces for step, edit, own in piece.edits]
        return cls(tuple(parts), pieces[0][1].is_mask, tuple(edits))

    @classmethod
    def edited(cls, values: Any, step: str, edit: Edit) -> "Pending":
        """A column of images with one more edit, which costs no copy and keeps the tone and layout fused."""
        images = values if isinstance(values, Pending) else cls.around(values)
        return replace(images, edits=(*images.edits, (step, edit, np.arange(len(images)))))

    @property
    def _finished(self) -> bool:
        """Whether a move or tone would have to follow what is run last."""
        return bool(self.edits) or any(part.tone for part in self.parts)

    def __len__(self) -> int:
        return sum(len(part.slots) for part in self.parts)

    def moved(self, step: str, move: Move) -> "Pending":
        parts = [_Part(p.pictures, p.slots, (*p.moves, (step, move, p.slots)), p.tone) for p in self.parts]
        return Pending(tuple(parts), self.is_mask)

    def toned(self, step: str, tone: Tone) -> "Pending":
        return Pending(tuple(_Part(p.pictures, p.slots, p.moves, (step, tone)) for p in self.parts), self.is_mask)

    def untoned(self) -> tuple["Pending", Tone | None]:
        """The pictures without their tone, and the tone, if all have the same one and nothing follows it."""
        tone = self.parts[0].tone
        if tone is None or self.edits or any(part.tone != tone for part in self.parts):
            return self, None
        return Pending(tuple(replace(part, tone=None) for part in self.parts), self.is_mask), tone[1]

    def realize(self, channels_first: bool = False) -> Array | list[Array]:
        """The pixels: one array if the pictures come out alike, else a list."""
        output = _Output(len(self))
        for part in self.parts:
            task = partial(self._render, part, output, channels_first and not self.is_mask)
            work.spread(task, len(part.slots), _LEAST_WORTH_A_THREAD)
        result = output.result()
        for step, edit, slots in self.edits:
            work.enter(step)
            edit([result[slot].transpose(1, 2, 0) if channels_first else result[slot] for slot in slots.tolist()])
        return result

    def _render(self, part: _Part, output: "_Output", channels_first: bool, start: int, stop: int) -> None:
        for rows, group in part.pictures.groups(np.arange(start, stop)):
            view = View(group, self.is_mask)
            for step, move, slots in part.moves:
                work.enter(step)
                move(view, slots[rows])
            channels, dtype = view.group.channels, view.group.dtype
            scale = bias = None
            if part.tone is not None:
                work.enter(part.tone[0])
                scale, bias = part.tone[1](dtype, channels)
                dtype = np.dtype(np.float32)
            work.enter("plan")
            sizes, counts = view.sizes.tolist(), [] if self.is_mask else [[channels] * len(rows)]
            shapes = list(zip(*(counts + sizes if channels_first else sizes + counts), strict=True))
            outs = output.claim(part.slots[rows].tolist(), shapes, dtype)
            if self.is_mask:
                outs = [out[..., None] for out in outs]
            view.render(outs, scale, bias, channels_first)


class _Output:
    """The batch's array, made when the first shapes are known, and room for pictures that do not fit it."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._block: Array | None = None
        self._apart: dict[int, Array] = {}
        self._lock = threading.Lock()

    def claim(self, slots: list[int], shapes: Sequence[tuple[int, ...]], dtype: np.dtype[Any]) -> list[Array]:
        alike = len(set(shapes)) == 1
        with self._lock:
            if self._block is None and alike and not self._apart:
                self._block = work.allocate((self._count, *shapes[0]), dtype)
            block = self._block
            if alike and block is not None and (block.shape[1:], block.dtype) == (shapes[0], dtype):
                outs = list(map(block.__getitem__, slots))
            else:
                outs = [np.empty(shape, dtype) for shape in shapes]
                self._apart.update(zip(slots, outs, strict=True))
        return outs

    def result(self) -> Array | list[Array]:
        if self._block is None:
            return [self._apart[slot] for slot in range(self._count)]
        return [self._apart.get(slot, row) for slot, row in enumerate(self._block)] if self._apart else self._block
