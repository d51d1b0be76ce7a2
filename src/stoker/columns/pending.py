"""Fusing: a column of images, masks or volumes that collects steps, and runs them all once its pixels are needed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import repeat
from typing import Any

import numpy as np

from stoker.columns.deferred import Deferred, Draw, Recolour, Stacked, realized, taken
from stoker.columns.holding import held_bytes
from stoker.columns.records import Record
from stoker.columns.rendering import Fork, Output, Part, Recorded, Tone, render
from stoker.columns.views.rejoining import rejoined
from stoker.core import work
from stoker.core.values import Array, Indices, counting
from stoker.kernels.pictures import InMemory, Pictures, unwrapped
from stoker.kernels.volumes.voxels import VolumeSource

#: Changes finished pictures in place. It gets all that the column had when it was added, channels last.
Edit = Callable[[list[Array]], None]


@dataclass(eq=False, slots=True)
class Pending(Deferred):
    """The `Deferred` of the fused kernel. Its changes come first, then one tone, and then any edits."""

    parts: tuple[Part, ...]
    is_mask: bool = False
    #: Run last, in the batch's own memory, each on the pictures at its slots.
    edits: tuple[tuple[str, Edit, Indices], ...] = ()
    #: 3 for volumes and their masks.
    axes: int = 2

    @classmethod
    def of(cls, pictures: Pictures, count: int, is_mask: bool = False, axes: int = 2) -> "Pending":
        return cls((Part(pictures, counting(0, count)),), is_mask, (), axes)

    @classmethod
    def around(cls, values: Any, is_mask: bool = False, axes: int = 2) -> "Pending":
        """A column's values, ready for one more change."""
        if isinstance(values, Pending) and values.is_mask == is_mask and values.axes == axes and not values.edits:
            # No change or tone can follow what is run last.
            for part in values.parts:
                if part.tone:
                    break
            else:
                return values
        return cls.of(InMemory(realized(values), is_mask, axes=axes), len(values), is_mask, axes)

    @classmethod
    def merged(cls, pieces: Sequence[tuple[Indices, "Pending"]]) -> "Pending":
        """One column from several, each at its slots."""
        parts = [replace(part, slots=slots[part.slots]) for slots, piece in pieces for part in piece.parts]
        edits = [(step, edit, slots[own]) for slots, piece in pieces for step, edit, own in piece.edits]
        return replace(pieces[0][1], parts=rejoined(parts), edits=tuple(edits))

    @classmethod
    def edited(cls, values: Any, step: str, edit: Edit) -> "Pending":
        """A column of images with one more edit, which costs no copy and keeps the tone and layout fused."""
        images = values if isinstance(values, Pending) else cls.around(values)
        edits = (*images.edits, (step, edit, counting(0, len(images))))
        return Pending(images.parts, images.is_mask, edits, images.axes)

    @classmethod
    def realize_together(cls, columns: Sequence[tuple["Pending", bool]]) -> list[Array | list[Array]]:
        paired = [(column, Output(len(column), column.is_mask, first)) for column, first in columns]
        render([(part, output) for column, output in paired for part in column.parts])
        return [column._finished(output) for column, output in paired]

    def __len__(self) -> int:
        count = 0
        for part in self.parts:
            count += len(part.slots)
        return count

    def sizes(self) -> Array:
        sizes = np.empty((self.axes, len(self)), np.int64)
        for part in self.parts:
            sizes[:, part.slots] = part.measured()
        return sizes

    def take(self, slots: Indices) -> Any:
        # An edit may pair pictures, so it needs them all.
        if self.edits:
            return taken(self.realize(), slots)
        places = np.full(len(self), -1)
        places[slots] = np.arange(len(slots))
        found = ((part, np.flatnonzero(places[part.slots] >= 0)) for part in self.parts)
        return replace(self, parts=tuple(part.some(rows, places) for part, rows in found if len(rows)))

    def then(self, change: Record | Recolour | Draw, step: str, resizes: bool = False) -> "Pending":
        draw: Draw = change if callable(change) else Recorded(change)
        parts = []
        for part in self.around(self, self.is_mask, self.axes).parts:
            sizes = part.sizes if isinstance(change, Recolour) else None
            if isinstance(change, Record) and len(change.before) == self.axes:
                sizes = change.after[:, part.slots]
            moves, resized_first = (
                (*part.moves, (step, draw, part.slots)),
                part.resized_first if part.moves else resizes,
            )
            parts.append(Part(part.pictures, part.slots, moves, sizes, None, resized_first))
        return Pending(tuple(parts), self.is_mask, (), self.axes)

    def fork(self, count: int) -> list["Pending"]:
        column = self.around(self, self.is_mask, self.axes) if self.edits else self
        parts = tuple(Part(Fork(part, self.is_mask), part.slots, sizes=part.sizes) for part in column.parts)
        return [replace(column, parts=parts)] * count

    def repeated(self, count: int) -> "Pending":
        """Each picture `count` times in a row, from one decoding. That of a fork is the one that it shares."""
        is_fork = not self.edits and all(isinstance(p.pictures, Fork) and not (p.moves or p.tone) for p in self.parts)
        forks: list[tuple[Any, Indices]] = [(p.pictures, p.slots) for p in (self if is_fork else self.fork(1)[0]).parts]
        parts = (Part(replace(fork, repeats=fork.repeats * count), Stacked.slots_of(at, count)) for fork, at in forks)
        return Pending(tuple(parts), self.is_mask, (), self.axes)

    def realize(self, channels_first: bool = False) -> Array | list[Array]:
        output = Output(len(self), self.is_mask, channels_first)
        render(zip(self.parts, repeat(output)))
        return self._finished(output)

    def joined(self, pieces: Sequence[tuple[Indices, Any]]) -> "Pending":
        form = self.is_mask, self.axes
        return self.merged([(at, p if isinstance(p, Pending) else self.around(p, *form)) for at, p in pieces])

    def held_bytes(self) -> int:
        # Arrays that have to be checked are views of a memory map.
        held = (s for s in self._sources() if not (isinstance(s, InMemory) and (s.check or s.is_borrowed)))
        return sum(held_bytes(getattr(source, "arrays", getattr(source, "items", None))) for source in held)

    def shrunk(self) -> "Pending":
        # A source of volumes may resample them itself.
        changes = any(part.moves for part in self.parts) or any(isinstance(s, VolumeSource) for s in self._sources())
        if not changes or self.sizes().prod(axis=0).sum() > self.held_bytes():
            return self
        # The tone stays put off, since it would make the pixels four times as large.
        plain, tone = self.untoned()
        column = self.around(plain.realize(), self.is_mask, self.axes)
        return replace(column, parts=(replace(column.parts[0], tone=self.parts[0].tone),)) if tone else column

    def toned(self, step: str, tone: Tone) -> "Pending":
        parts = [Part(p.pictures, p.slots, p.moves, p.sizes, (step, tone), p.resized_first) for p in self.parts]
        return Pending(tuple(parts), self.is_mask, (), self.axes)

    def untoned(self) -> tuple["Pending", Tone | None]:
        """The pictures without their tone, and the tone, if all have the same one and nothing follows it."""
        tone = self.parts[0].tone
        if tone is None or self.edits or any(part.tone != tone for part in self.parts):
            return self, None
        return replace(self, parts=tuple(replace(part, tone=None) for part in self.parts)), tone[1]

    def _sources(self) -> list[Pictures]:
        """Of what forks are made from, only arrays count. To let go of files, each would decode them anew."""
        sources = [unwrapped(part.pictures, part.slots[:0])[0] for part in self.parts]
        behind = [unwrapped(s.part.pictures, s.part.slots[:0])[0] for s in sources if isinstance(s, Fork)]
        return [*sources, *dict.fromkeys(source for source in behind if isinstance(source, InMemory))]

    def _finished(self, output: Output) -> Array | list[Array]:
        result = output.result()
        if output.gauge is not None:
            output.gauge.note([result])
        for step, edit, slots in self.edits:
            work.enter(step)
            edit(list(map(_channels_last(result, output.channels_first).__getitem__, slots.tolist())))
        return result


def _channels_last(pictures: Array | list[Array], are_first: bool) -> Array | list[Array]:
    if not are_first:
        return pictures
    return (
        [one.transpose(1, 2, 0) for one in pictures] if isinstance(pictures, list) else pictures.transpose(0, 2, 3, 1)
    )
