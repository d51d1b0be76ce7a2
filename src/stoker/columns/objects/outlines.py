"""A batch's instance masks before they are drawn."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress, islice
from typing import Any

import numpy as np

from stoker.columns.deferred import Deferred, Draw, Recolour
from stoker.columns.holding import GAUGE
from stoker.columns.objects.drawing import Layer, draw
from stoker.columns.records import Record
from stoker.core import work
from stoker.core.errors import DataError, Refusal
from stoker.core.values import Array, Indices


class Padded(list[Array]):
    """Each sample's masks, as views of the one array that padding them with zeros would give."""

    block: Array


@dataclass(eq=False, slots=True)
class Outlines(Deferred):
    """Polygons, run lengths or arrays, with the records so far. Only the objects that are left are ever drawn."""

    #: Each sample has a layer for each picture that it is made of.
    samples: list[tuple[Layer, ...]]
    #: Shaped (2, samples).
    final: Array

    @classmethod
    def of(cls, segmentations: Sequence[Sequence[Any]], sizes: Array, orientations: Any = 1) -> "Outlines":
        """A column from what annotations hold. Nothing is checked until it is drawn.

        Args:
            segmentations: For each sample, a `Segmentation` for each object.
            sizes: The heights and widths that these are given at, shaped (2, samples).
            orientations: For each sample, the EXIF orientation that turns them upright.
        """
        sizes, turns = np.asarray(sizes, np.int64), np.broadcast_to(orientations, len(segmentations))
        layers = map(Layer, map(list, segmentations), map(tuple, sizes.T.tolist()), turns.tolist())
        return cls([(layer,) for layer in layers], np.where(np.isin(turns, (5, 6, 7, 8)), sizes[::-1], sizes))

    @classmethod
    def around(cls, values: Any) -> "Outlines":
        """A column's values, drawn or not, ready for one more change."""
        if isinstance(values, Outlines):
            return values
        arrays = list(map(np.asarray, values))
        for array in arrays:
            if array.ndim != 3 and len(np.atleast_1d(array)):
                raise DataError(f"expected masks shaped (objects, height, width); got {array.shape}.")
        return cls.of(arrays, np.array([array.shape[1:] if array.ndim == 3 else (0, 0) for array in arrays]).T)  # type: ignore[arg-type]

    @classmethod
    def overlaid(cls, columns: Sequence["Outlines"]) -> "Outlines":
        """For each sample, its objects in the first column, then those in the second, and so on. Their sizes agree."""
        samples = zip(*(column.samples for column in columns), strict=True)
        return cls([sum(layers, ()) for layers in samples], columns[0].final)

    def __len__(self) -> int:
        return len(self.samples)

    def counts(self) -> list[int]:
        """How many objects each sample has."""
        return [sum(len(layer.objects) for layer in layers) for layers in self.samples]

    def sizes(self) -> Array:
        return self.final

    def take(self, slots: Indices) -> "Outlines":
        return Outlines([self.samples[slot] for slot in slots.tolist()], self.final[:, slots])

    def kept(self, keep: Sequence[Array]) -> "Outlines":
        """The column with only some objects. `keep` has the flags of each sample."""

        def some(layers: tuple[Layer, ...], flags: Any) -> tuple[Layer, ...]:
            return tuple(
                Layer(list(compress(each.objects, islice(flags, len(each.objects)))), *each[1:]) for each in layers
            )

        return Outlines(
            [some(own, iter(flags.tolist())) for own, flags in zip(self.samples, keep, strict=True)], self.final
        )

    def then(self, change: Record | Recolour | Draw, step: str = "") -> "Outlines":
        column = self
        for record in change(self.final, np.arange(len(self))) if callable(change) else [change]:
            if isinstance(record, Record):
                column._check_size(record)
                samples = [
                    tuple(Layer(*layer[:3], (*layer.records, (record, slot))) for layer in layers if layer.objects)
                    for slot, layers in enumerate(column.samples)
                ]
                column = Outlines(samples, np.broadcast_to(record.after, self.final.shape))
        return column

    def fork(self, count: int) -> list["Outlines"]:
        return [self] * count

    def joined(self, pieces: Sequence[tuple[Indices, Any]]) -> "Outlines":
        own = [self.around(piece) for _, piece in pieces]
        samples = [layers for piece in own for layers in piece.samples]
        whole = Outlines(samples, np.concatenate([piece.final for piece in own], axis=1))
        return whole.take(np.concatenate([slots for slots, _ in pieces]).argsort())

    def held_bytes(self) -> int:
        layers = (layer for layers in self.samples for layer in layers if layer.has_arrays)
        return sum(mask.nbytes for layer in layers for mask in layer.objects)

    def shrunk(self) -> "Outlines":
        return self.around(self.realize()) if self._drawn_bytes() < self.held_bytes() else self

    def realize(self, channels_first: bool = False) -> list[Array]:
        if (gauge := GAUGE.get()) is not None:
            gauge.expect(1, self._drawn_bytes())
        counts, sizes = self.counts(), self.final.T.tolist()
        outs = work.allocate_each([(count, *size) for count, size in zip(counts, sizes, strict=True)], np.uint8)
        self._draw(outs)
        if gauge is not None:
            gauge.note([outs])
        return outs

    def padded(self) -> list[Array]:
        """As `realize`, and `Padded` if the samples have one size."""
        if (self.final != self.final[:, :1]).any():
            return self.realize()
        counts = self.counts()
        block = work.allocate((len(self), max(counts), *self.final[:, 0].tolist()), np.uint8)
        self._draw(block)
        outs = Padded(masks[:count] for masks, count in zip(block, counts, strict=True))
        outs.block = block
        return outs

    def visible(self) -> Array:
        """For each object of the batch, whether it has a pixel left. Only a few are drawn at a time."""
        flags: list[Any] = []
        for layers, size in zip(self.samples, self.final.T.tolist(), strict=True):
            for layer in layers:
                for start in range(0, len(layer.objects), 8):
                    some = Layer(layer.objects[start : start + 8], *layer[1:])
                    draw(some, masks := np.zeros((len(some.objects), *size), np.uint8))
                    flags.extend(map(np.ndarray.any, masks.view(bool)))
        return np.array(flags, bool)

    def _draw(self, outs: Any) -> None:
        def sample(slot: int) -> None:
            out = outs[slot]
            out.fill(0)
            for layer in self.samples[slot]:
                if layer.objects:
                    draw(layer, out[: len(layer.objects)])
                    out = out[len(layer.objects) :]

        work.each(sample, len(self))

    def _drawn_bytes(self) -> int:
        return int(self.final.prod(axis=0) @ self.counts())

    def _check_size(self, record: Record) -> None:
        differs = (record.before != self.final).any(axis=0)
        for slot in differs.nonzero()[0].tolist():
            if any(layer.objects for layer in self.samples[slot]):
                (h, w), (height, width) = self.final[:, slot], record.take(slot).before
                raise Refusal(f"the objects' masks are {w}x{h}, and their image is {width}x{height}.")
