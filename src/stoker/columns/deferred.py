"""Columns whose values are not read yet: what steps and the loader may do with one."""

from abc import abstractmethod
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from stoker.columns.records import Record
from stoker.core.errors import DataError
from stoker.core.values import Array, Batch, Indices


class Recolour(NamedTuple):
    """A change of what the pixels hold. It reaches only the images that the step was asked to change."""

    #: `change(images, amounts)` gives new images of the same heights and widths, and only reads these.
    change: Callable[[list[Array], Array], list[Array]]
    #: What it needs to know of each sample, along the last axis.
    amounts: Array
    #: The new images have the type and channels of the old.
    keeps_form: bool = False

    def take(self, slots: Indices) -> "Recolour":
        return Recolour(self.change, self.amounts[..., slots], self.keeps_form)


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


class Stacked(Deferred):
    """`count` images for each sample. They are one column of `views`, in which a sample's lie next to each other."""

    def __init__(self, views: Any, count: int) -> None:
        self.views, self.count = views, count

    @classmethod
    def around(cls, values: Any) -> "Stacked":
        if isinstance(values, Stacked):
            return values
        if isinstance(values, np.ndarray) and values.ndim > 1:
            return cls(values.reshape(-1, *values.shape[2:]), values.shape[1])
        if len(counts := set(map(len, values))) > 1:
            raise DataError(f"each sample must have the same number of views; got {sorted(counts)}.")
        return cls([view for views in values for view in views], counts.pop())

    @staticmethod
    def slots_of(samples: Indices, count: int, places: Sequence[int] | None = None) -> Indices:
        """Where these samples' views lie: all of them, or those at `places`."""
        return np.add.outer(samples * count, range(count) if places is None else places).ravel()

    def __len__(self) -> int:
        return len(self.views) // self.count

    def sizes(self) -> Array:
        return np.asarray(self.views.sizes()[:, :: self.count])

    def take(self, slots: Indices) -> Any:
        return Stacked(taken(self.views, self.slots_of(slots, self.count)), self.count)

    def then(self, change: Record | Recolour | Draw, step: str) -> "Deferred":
        raise DataError(f"{step} cannot act on a stack of views. Put it in the chains of T.Views.")

    def fork(self, count: int) -> Sequence["Deferred"]:
        return [Stacked(views, self.count) for views in self.views.fork(count)]

    def realize(self, channels_first: bool = False) -> Array | list[Array]:
        if channels_first and not isinstance(self.views, Deferred):
            return self.folded([np.moveaxis(view, -1, 0) for view in self.views])
        return self.folded(realized(self.views, channels_first))

    def joined(self, pieces: Sequence[tuple[Indices, Any]]) -> "Deferred":
        slots = [self.slots_of(at, self.count) for at, _ in pieces]
        views = [self.around(piece).views for _, piece in pieces]
        return Stacked(interleaved(slots, views, sum(map(len, slots))), self.count)

    def held_bytes(self) -> int:
        return self.views.held_bytes() if isinstance(self.views, Deferred) else 0

    def shrunk(self) -> "Deferred":
        return Stacked(self.views.shrunk(), self.count)

    def untoned(self) -> tuple["Stacked", Any]:
        """As `Pending.untoned`."""
        views, tone = self.views.untoned() if isinstance(self.views, Deferred) else (self.views, None)  # type: ignore[attr-defined]
        return Stacked(views, self.count), tone

    def folded(self, views: Array | list[Array]) -> Array | list[Array]:
        """The stacks, from the finished `views`."""
        if isinstance(views, np.ndarray):
            return views.reshape(-1, self.count, *views.shape[1:])
        stacks = [views[start : start + self.count] for start in range(0, len(views), self.count)]
        for own in stacks:
            if len(forms := sorted({f"{view.dtype} {view.shape}" for view in own})) > 1:
                raise DataError(f"views of {' and '.join(forms)} cannot be stacked. End each chain in one size.")
        return list(map(np.stack, stacks))


def realized(values: Any, channels_first: bool = False) -> Any:
    """A column's values, with any deferred work done."""
    return values.realize(channels_first) if isinstance(values, Deferred) else values


def realized_together(columns: Mapping[str, Any], channels_first: Container[str] = ()) -> Batch:
    """Several columns with their deferred work done, so that forks share it."""
    if len(columns) == 1:
        (name,) = columns
        return {name: realized(columns[name], name in channels_first)}
    made = dict(columns)
    stacks = {n: v for n, v in made.items() if type(v) is Stacked and isinstance(v.views, Deferred)}
    made |= {name: stack.views for name, stack in stacks.items()}
    waiting: dict[type[Deferred], dict[str, tuple[Any, bool]]] = {}
    for name, values in made.items():
        if isinstance(values, Deferred):
            waiting.setdefault(type(values), {})[name] = values, name in channels_first
    for form, own in waiting.items():
        made.update(zip(own, form.realize_together(list(own.values())), strict=True))
    return made | {name: stack.folded(made[name]) for name, stack in stacks.items()}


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
