"""Columns whose values are not read yet: what steps and the loader may do with one."""

from abc import abstractmethod
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from stoker.columns.records import Record
from stoker.core.values import Array, Batch, Indices


class Recolour(NamedTuple):
    """A change of what the pixels hold. It reaches only the images that the step was asked to change."""

    #: `change(images, amounts)` gives new images of the same heights and widths, and only reads these.
    change: Callable[[list[Array], Array], list[Array]]
    #: What it needs to know of each sample, along the last axis.
    amounts: Array

    def take(self, slots: Indices) -> "Recolour":
        return Recolour(self.change, self.amounts[..., slots])


#: A step's changes for the samples that have these sizes, shaped (axes, samples), and these slots in the batch.
Draw = Callable[[Array, Indices], Iterable[Record | Recolour]]


# It is no ABC, since each batch tests for it many times, and that would be a call of Python code.
class Deferred:
    """A batch's images, masks or volumes, with the changes that are yet to be made to them. It never changes."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def sizes(self) -> Array:
        """The sizes after the changes so far, shaped (axes, samples). This may read files, but keeps no pixels."""

    @abstractmethod
    def take(self, slots: Indices) -> Any:
        """The values at `slots`, which ascend."""

    @abstractmethod
    def then(self, change: Record | Recolour | Draw, step: str) -> "Deferred":
        """The column with one more change, whose time and failures are `step`'s.

        A `Draw` is asked for the records of a few samples at a time, once their files are open. So a batch needs no
        pass of its own to find its sizes, unless another column has to follow it.
        """

    @abstractmethod
    def fork(self, count: int) -> Sequence["Deferred"]:
        """Columns that each take their own changes. Realized together, they share one decoding."""

    @abstractmethod
    def realize(self, channels_first: bool = False) -> Array | list[Array]:
        """The values: one array if they come out alike, else a list."""

    @abstractmethod
    def joined(self, pieces: Sequence[tuple[Indices, Any]]) -> "Deferred":
        """One column from this and others of its kind, read or not, each at its slots. `pieces` holds them all."""

    def held_bytes(self) -> int:
        """The memory that it keeps in use until it is realized."""
        return 0

    def shrunk(self) -> "Deferred":
        """The same column, with its changes made now if that frees memory."""
        return self

    @classmethod
    def realize_together(cls, columns: Sequence[tuple[Self, bool]]) -> list[Array | list[Array]]:
        """`realize` for several columns, each with its `channels_first`."""
        return [column.realize(channels_first) for column, channels_first in columns]


def realized(values: Any, channels_first: bool = False) -> Any:
    """A column's values, with any deferred work done."""
    return values.realize(channels_first) if isinstance(values, Deferred) else values


def realized_together(columns: Mapping[str, Any], channels_first: Container[str] = ()) -> Batch:
    """Several columns with their deferred work done, so that forks share it."""
    if len(columns) == 1:
        (name,) = columns
        return {name: realized(columns[name], name in channels_first)}
    made = dict(columns)
    waiting: dict[type[Deferred], dict[str, tuple[Any, bool]]] = {}
    for name, values in made.items():
        if isinstance(values, Deferred):
            waiting.setdefault(type(values), {})[name] = values, name in channels_first
    for form, own in waiting.items():
        made.update(zip(own, form.realize_together(list(own.values())), strict=True))
    return made


def taken(values: Any, slots: Indices) -> Any:
    """Any column's values at `slots`, which ascend."""
    if len(slots) == len(values):
        return values
    if isinstance(values, Deferred):
        return values.take(slots)
    return values[slots] if isinstance(values, np.ndarray) else [values[slot] for slot in slots.tolist()]


def interleaved(slots: list[Indices], pieces: list[Any], count: int) -> Any:
    """One column of `count` rows from pieces, each at its slots."""
    if len(pieces) == 1:
        return pieces[0]
    for piece in pieces:
        if isinstance(piece, Deferred):
            return piece.joined(list(zip(slots, pieces, strict=True)))
    places = np.empty(count, np.int64)
    places[np.concatenate(slots)] = np.arange(count)
    if all(isinstance(piece, np.ndarray) for piece in pieces) and len({piece.shape[1:] for piece in pieces}) == 1:
        return np.concatenate(pieces)[places]
    values = [value for piece in pieces for value in piece]
    return [values[place] for place in places.tolist()]
