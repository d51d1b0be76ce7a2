"""A file's stored arrays as columns: fields apart, text decoded and numbers in native byte order."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from stoker.core.errors import Refusal
from stoker.core.values import Array, Indices, object_array
from stoker.readers.format import Format
from stoker.readers.ndarrays.coordinates import Coordinates
from stoker.readers.ndarrays.spans import Spans

TEXT = np.dtypes.StringDType()

#: A start and a stop on every axis.
Box = tuple[slice, ...]


def whole_box(shape: tuple[int, ...]) -> Box:
    return tuple(slice(0, size) for size in shape)


def extent(box: Box) -> tuple[int, ...]:
    return tuple(cut.stop - cut.start for cut in box)


def within(values: Array, box: Box) -> Array:
    """The values in a box, as an array even if they have no axes."""
    return values[box] if box else values


class Block(Protocol):
    """One array as it is stored. Many threads read it at once.

    One with `is_seekable = True` gives a few rows without decoding all the others.
    """

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def take(self, rows: Indices) -> Array:
        """A fresh array of these rows of the first axis."""
        ...

    def box(self, box: Box) -> Array:
        """The values in a box, which may be read-only."""
        ...


@dataclass(frozen=True, eq=False)
class Column:
    """A block, or one field of its records."""

    block: Block
    fields: tuple[str, ...]
    shape: tuple[int, ...]
    #: The type of the values as they are delivered. Objects are bytes, or arrays of `item`.
    dtype: np.dtype[Any]
    item: np.dtype[Any] | None
    encoding: str = "utf-8"

    def take(self, rows: Indices) -> Array:
        values = self._decoded(self.block.take(rows))
        return np.ascontiguousarray(values) if self.fields else values

    def box(self, box: Box) -> Array:
        axes = len(self.block.shape)
        return within(self._decoded(self.block.box(box[:axes])), (*[slice(None)] * axes, *box[axes:]))

    def whole(self) -> Array:
        return self._decoded(self.block.box(whole_box(self.block.shape)))

    def _decoded(self, values: Array) -> Array:
        for name in self.fields:
            values = values[name]
        if values.dtype == self.dtype and self.item is None:
            return values
        if values.dtype.kind == "U":
            # NumPy makes strings of big-endian characters without swapping them.
            values = values.astype(values.dtype.newbyteorder("="), copy=False)
        if values.dtype.kind not in "OSV":
            return values.astype(self.dtype)
        items = values.ravel().tolist()
        if self.dtype.kind == "T":
            return np.array(self._text(items), TEXT).reshape(values.shape)
        if self.item is not None:
            # A row that is asked for twice must not be one array.
            items = [item.copy() for item in items]
        return object_array(items).reshape(values.shape)

    def _text(self, items: list[bytes]) -> list[str]:
        # Version 1 bundles name an error handler too, as in utf-8:backslashreplace.
        codec = self.encoding.split(":")
        try:
            return [item.decode(*codec) for item in items]
        except UnicodeDecodeError as error:
            raise Refusal(
                f"the string {error.object!r:.60} is not {self.encoding}. Name its encoding, as in "
                'encoding="latin-1", or leave its array out with columns=.'
            ) from error


@dataclass(eq=False)
class Contents:
    """What one file holds."""

    file: Spans
    encoding: str
    columns: dict[str, Column] = field(default_factory=dict)
    #: Why each of the other arrays cannot be a column.
    unread: dict[str, str] = field(default_factory=dict)
    #: Columns that cannot be read as things stand, and what to do about each.
    blocked: dict[str, str] = field(default_factory=dict)
    #: What is intact but would be misread, by the name of its array or group, and what to do about each.
    refused: dict[str, str] = field(default_factory=dict)
    #: Columns that are read only by their own name, and why. The parts of another column need no reason.
    aside: dict[str, str | None] = field(default_factory=dict)
    #: Columns whose values are not the stored ones.
    interpreted: set[str] = field(default_factory=set)
    #: Columns of numbers that spell text.
    texts: set[str] = field(default_factory=set)
    #: The names of a column's first axis, where the file gives any.
    first_axes: dict[str, set[str]] = field(default_factory=dict)
    #: What a column's numbers count, where that may differ from file to file.
    units: dict[str, str] = field(default_factory=dict)
    #: For each of a column's later axes that has coordinates: its number, and whether they rise or fall.
    directions: dict[str, dict[str, str]] = field(default_factory=dict)
    #: The coordinates of those axes, by their names.
    coordinates: dict[str, dict[str, Coordinates]] = field(default_factory=dict)
    #: Advice on columns that are slow to read a row at a time.
    slow: dict[str, str] = field(default_factory=dict)
    #: Other files that hold some of the values.
    linked: list[str] = field(default_factory=list)

    def add(self, name: str, block: Block) -> list[str]:
        """Add a block's columns, and give their names. Without a name, its fields go by their own."""
        added = []
        for fields, shape, stored in _leaves(block.dtype):
            full = "/".join(filter(None, (name, *fields)))
            types = _delivered(stored)
            if types is None:
                self.unread[full] = "it holds references, or ragged rows that are records or big-endian"
            else:
                self.columns[full] = Column(block, fields, block.shape + shape, *types, self.encoding)
                added.append(full)
        return added

    def put(self, name: str, block: Block, same_values: bool = False) -> None:
        """Add or replace a column by one that is made from others."""
        self.columns[name] = Column(block, (), block.shape, block.dtype, None)
        if not same_values:
            self.interpreted.add(name)


class Survey(Protocol):
    """What differs between the formats of arrays."""

    @property
    def format(self) -> Format: ...

    def options(self) -> dict[str, Any]:
        """The reader's options that bear on the values."""
        ...

    def __call__(self, file: Spans) -> Contents:
        """Find out what a file holds, without reading its values."""
        ...


def _leaves(dtype: np.dtype[Any]) -> Iterator[tuple[tuple[str, ...], tuple[int, ...], np.dtype[Any]]]:
    if dtype.base.names is None:
        yield (), dtype.shape, dtype.base
    for name in dtype.base.names or ():
        for fields, shape, leaf in _leaves(dtype.base[name]):
            yield (name, *fields), dtype.shape + shape, leaf


def _delivered(stored: np.dtype[Any]) -> tuple[np.dtype[Any], np.dtype[Any] | None] | None:
    # h5py says in a type's metadata what its objects are.
    metadata: Mapping[str, Any] = stored.metadata or {}
    varying = metadata.get("vlen")
    if stored.kind in "SU" or varying is str or varying is bytes:
        return TEXT, None
    if stored.kind == "V":
        return np.dtype(object), None
    if stored.kind != "O":
        return np.dtype(stored.newbyteorder("=").str), None
    # h5py gives ragged rows of the other byte order unswapped, yet labelled as native.
    if varying is not None and np.dtype(varying).kind in "biufc" and np.dtype(varying).isnative:
        return np.dtype(object), np.dtype(varying)
    return None
