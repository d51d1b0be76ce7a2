"""Several rows from each sample: the segments of an array, or the items of a list."""

import copy
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from stoker.columns.belonging import followers_of
from stoker.columns.deferred import realized
from stoker.columns.kinds import Kind, Plain, Raster, Sequence
from stoker.columns.schema import Schema
from stoker.core import work
from stoker.core.arguments import whole
from stoker.core.digest import digest
from stoker.core.errors import DataError, warn
from stoker.core.values import Array, Batch, Indices, stacked, whole_column
from stoker.dataset.nodes.columns import check_not_attached, only
from stoker.dataset.nodes.node import Draw, Node, Read, Slicer, Wanted
from stoker.dataset.nodes.rows import Rows
from stoker.dataset.nodes.step_memo import Signals
from stoker.dataset.sample import name_row


def pieces_of(sizes: Indices, length: int, stride: int) -> tuple[Indices, Indices]:
    """For each whole piece, the item that it is cut from and where it starts.

    >>> pieces_of(np.array([5, 1, 2]), 2, 2)
    (array([0, 0, 2]), array([0, 2, 0]))
    """
    counts = np.maximum((sizes - length) // stride + 1, 0)
    owners = np.arange(len(sizes)).repeat(counts)
    return owners, np.arange(0, len(owners) * stride, stride) - ((np.cumsum(counts) - counts) * stride).repeat(counts)


class Pieces(Rows):
    """Each row has a piece of the parent's `column` in the column `into`. The other columns are repeated."""

    column: str
    into: str

    def reader(self, wanted: Wanted) -> Read:
        column, into = self.column, self.into
        if wanted is not None and into not in wanted:
            return super().reader(wanted)
        read_whole = super().reader(None if wanted is None else wanted - {into} | {column})

        def read(rows: Indices, draw: Draw) -> Batch:
            batch = read_whole(rows, draw)
            batch[column] = realized(only(batch, [column])[column])
            batch[into] = self._cut(batch[column], rows)
            return batch

        return read

    def stored(self, name: str) -> Array | None:
        return self._stored_pieces(np.arange(self.length)) if name == self.into else super().stored(name)

    def stored_at(self, name: str, rows: Indices) -> Array | None:
        if name != self.into:
            return super().stored_at(name, rows)
        # Whether pieces of unknown sizes stack depends on them all.
        if None in (self.schema[name].shape or ()):
            return None if (values := self.stored(name)) is None else values[rows]
        # Without rows, the first shows the column's type.
        values = self._stored_pieces(rows if len(rows) else np.zeros(1, np.int64))
        return None if values is None else values[: len(rows)]

    def _stored_pieces(self, rows: Indices) -> Array | None:
        parent, owners = self.parents[0], self.rows[rows]
        # A source gives an array of recordings as it lies, and would copy those that are picked from it.
        if None not in (parent.schema.kind(self.column).shape or ()) and all(node.same_rows for node in parent.walk()):
            values = parent.stored(self.column)
        else:
            needed, owners = np.unique(owners, return_inverse=True)
            values = parent.stored_at(self.column, needed)
        return None if values is None else whole_column(self._cut([values[row] for row in owners.tolist()], rows))

    def slicer(self, name: str) -> Slicer | None:
        return None if name == self.into else super().slicer(name)

    def _cut(self, values: Any, rows: Indices) -> Any:
        """The piece that each of these rows has of its value."""
        raise NotImplementedError


class Segments(Pieces):
    """One column cut along an axis, a piece a row."""

    def __init__(self, parent: Node, column: str, length: int, stride: int | None, axis: int) -> None:
        self.column, self.into, self.size = column, column, whole("length", length, 1)
        self.stride = self.size if stride is None else whole("stride", stride, 1)
        if isinstance(parent.schema.kind(column), Raster):
            for name in (column, *followers_of(parent.schema, [column])):
                check_not_attached(name, parent.schema[name], f"segments of {column!r}", _as_plain(name))
        sizes, self.axis = _sizes(parent, column, whole("axis", axis, None))
        owners, self.starts = pieces_of(sizes, self.size, self.stride)
        if not len(owners):
            raise DataError(
                f"column {column!r} is at most {sizes.max(initial=0):,} long on axis {axis}, "
                f"which is too short for segments of {self.size:,}. Choose another axis= or length."
            )
        _warn_of_none(parent, sizes < self.size, f"are shorter than {self.size:,} in {column!r}")
        rest = int(((sizes - self.size) % self.stride)[sizes >= self.size].sum())
        super().__init__(
            parent, owners, f"Left out {rest:,} last values of {column!r} that fill no segment." if rest else None
        )
        self.overlapping, self.cut_from = self.stride < self.size, owners
        kind = parent.schema.kind(column)
        if kind.shape is not None and len(kind.shape) > self.axis:
            kind = replace(kind, shape=(*kind.shape[: self.axis], self.size, *kind.shape[self.axis + 1 :]))
        if isinstance(kind, Sequence) and self.axis == 0:
            kind = Plain(kind.shape, kind.dtype, classes=kind.classes)
        self.schema = Schema({**parent.schema, column: kind}, parent.schema)

    def reader(self, wanted: Wanted) -> Read:
        # Slices are of no use if the column is not wanted, or if unknown columns have to be read with it.
        is_apart = not self.schema.open if wanted is None else self.column in wanted
        read_slices = self.parents[0].slicer(self.column) if is_apart else None
        if read_slices is None:
            return self._reading_once(wanted) if is_apart and self._repeats_exactly() else super().reader(wanted)
        read_rest = super().reader(frozenset(self.schema if wanted is None else wanted) - {self.column})

        def read(rows: Indices, draw: Draw) -> Batch:
            work.enter("read")
            pieces = read_slices(self.rows[rows], self.axis, self.starts[rows], self.size)
            batch = {**read_rest(rows, draw), self.column: pieces}
            return only(batch, list(self.schema)) if wanted is None else batch

        return read

    def _repeats_exactly(self) -> bool:
        """Whether a sample comes out the same for each of its pieces, in values that can be repeated."""
        parent = self.parents[0]
        is_own = not parent.schema.stale and not any(getattr(node, "code", None) for node in parent.walk())
        return is_own and parent.steady_so_far and not parent.schema.named(Raster)

    def _reading_once(self, wanted: Wanted) -> Read:
        """A reader that makes each sample once for a batch, and its signal once for an epoch if there is room."""
        parent, column = self.parents[0], self.column
        names = [name for name in self.schema if wanted is None or name in wanted]
        others = frozenset(names) - {column}
        read_signals, read_rest = parent.reader(frozenset([column])), parent.reader(others)
        # Cheap rows are kept by their steps. Without a type, a signal would take that of its first neighbours.
        keeps = not parent.cheap and self.schema[column].dtype
        signals_of = lru_cache(1 if keeps else 0)(lambda seed, epoch: Signals(self.rows))

        def read(rows: Indices, draw: Draw) -> Batch:
            owners = self.rows[rows]

            def make(slots: Indices) -> Any:
                return realized(read_signals(owners[slots], draw.at(slots))[column])

            batch = {column: self._cut(signals_of(draw.seed, draw.epoch).take(owners.tolist(), make), rows)}
            if others:
                samples, firsts, places = np.unique(owners, return_index=True, return_inverse=True)
                rest = read_rest(samples, draw.at(firsts))
                batch |= {name: _repeated(realized(rest[name]), places) for name in others}
            return only(batch, names)

        return read

    def shapes(self, name: str) -> Indices | None:
        shapes = super().shapes(name)
        if shapes is not None and name == self.column:
            shapes[:, self.axis] = self.size
        return shapes

    def arguments(self) -> object:
        return self.column, self.size, self.axis, self.rows, self.starts

    def fingerprint(self) -> str:
        return digest(super().fingerprint(), self.size, self.stride, self.axis)

    def _cut(self, values: Any, rows: Indices) -> Any:
        before, pieces = (slice(None),) * self.axis, []
        for value, start in zip(values, self.starts[rows].tolist(), strict=True):
            pieces.append(np.asarray(value)[(*before, slice(start, start + self.size))])
            if pieces[-1].shape[self.axis] != self.size:
                raise DataError(f"column {self.column!r} has shape {np.shape(value)}, shorter than when it was cut.")
        if pieces[0].dtype.kind in "UT":
            return [piece.tolist() for piece in pieces]
        column = stacked(pieces)
        return list(map(np.array, column)) if isinstance(column, list) else column


class Spread(Pieces):
    """A row for each item of a list column. The other columns, and the whole list, are repeated."""

    def __init__(self, parent: Node, column: str, into: str) -> None:
        if into in parent.schema:
            raise DataError(f"spread keeps every column, so into= needs a new name; {into!r} is taken.")
        if parent.schema.named(Raster):
            check_not_attached(column, parent.schema.kind(column), "spread", _as_plain(column))
        self.column, self.into = column, into
        sizes, _ = _sizes(parent, column, 0)
        owners, self.items = pieces_of(sizes, 1, 1)
        if not len(owners):
            raise DataError(f"every list in column {column!r} is empty.")
        _warn_of_none(parent, sizes == 0, f"have an empty list in {column!r}")
        super().__init__(parent, owners)
        self.overlapping, self.cut_from = bool(sizes.max() > 1), owners
        self.schema = Schema({**parent.schema, into: _item_kind(parent.schema.kind(column))}, parent.schema)

    def reader(self, wanted: Wanted) -> Read:
        is_apart = wanted is not None and self.into in wanted and self.column not in wanted
        if wanted is None or not (read_slices := is_apart and self.parents[0].slicer(self.column)):
            return super().reader(wanted)
        read_rest = super().reader(wanted - {self.into})

        def read(rows: Indices, draw: Draw) -> Batch:
            work.enter("read")
            pieces = read_slices(self.rows[rows], 0, self.items[rows], 1)
            items = pieces[:, 0] if isinstance(pieces, np.ndarray) else [piece[0] for piece in pieces]
            return {**read_rest(rows, draw), self.into: self._column(items)}

        return read

    def shapes(self, name: str) -> Indices | None:
        return None if name == self.into else super().shapes(name)

    def arguments(self) -> object:
        return self.column, self.into, self.rows

    def _cut(self, values: Any, rows: Indices) -> Any:
        at = self.items[rows]
        if isinstance(values, np.ndarray) and values.ndim > 1 and values.dtype.kind in "biufc":
            return self._column(values[np.arange(len(at)), at])
        return self._column([items[item] for items, item in zip(values, at.tolist(), strict=True)])

    def _column(self, items: Any) -> Any:
        dtype = self.schema[self.into].dtype
        if isinstance(items, np.ndarray) and items.dtype.kind in "biufc" and items.dtype.name == dtype:
            return items.astype(dtype, copy=False)
        if dtype not in (None, "str", "bytes"):
            items = [np.array(item, dtype)[()] for item in items]
        return stacked(list(items))


def _repeated(values: Any, places: Indices) -> Any:
    return [copy.deepcopy(values[at]) for at in places.tolist()] if isinstance(values, list) else values[places]


def _as_plain(name: str) -> str:
    return f"If it is to stay as it is from here on, say so with cast({name}=stoker.Plain())."


def _item_kind(kind: Kind) -> Kind:
    shape = kind.shape and kind.shape[1:]
    varies = shape and shape[0] is None and kind.dtype not in (None, "str", "bytes")
    return (Sequence if varies else Plain)(shape, kind.dtype, classes=kind.classes)


def _sizes(node: Node, column: str, axis: int) -> tuple[Indices, int]:
    """Each row's size on an axis, and that axis counted from the front, found without reading a heavy value."""
    shape = node.schema.kind(column).shape
    if shape is not None and not node.schema.stale:
        axis = _checked(axis, len(shape), column)
        if (size := shape[axis]) is not None:
            return np.full(node.length, size), axis
    shapes = node.shapes(column)
    if shapes is None:
        raise DataError(
            f"the sizes of {column!r} are not known without reading it. Do this before the steps that change it, "
            f"or declare them with cast({column}=stoker.Plain(shape=...))."
        )
    axis = _checked(axis, shapes.shape[1], column)
    return shapes[:, axis], axis


def _checked(axis: int, axes: int, column: str) -> int:
    if not -axes <= axis < axes:
        held = f"{axes} axes" if axes else "a single value"
        raise DataError(
            f"column {column!r} has no axis {axis}: each sample holds {held}. To cut down the rows, use windows."
        )
    return axis % axes


def _warn_of_none(node: Node, lost: Array, reason: str) -> None:
    if lost.any():
        warn(f"{lost.sum():,} samples {reason} and give no row, such as {name_row(node, int(lost.argmax()))}.")
