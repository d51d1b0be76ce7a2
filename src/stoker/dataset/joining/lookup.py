"""Columns from the row of another dataset that each sample names."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from stoker.columns.belonging import followers_of
from stoker.columns.further_rows import blaming
from stoker.columns.kinds import Mask, Raster
from stoker.columns.pairs.kinds import unrelated
from stoker.columns.schema import Schema
from stoker.core import work
from stoker.core.digest import digest
from stoker.core.errors import DataError, Refusal
from stoker.core.values import Array, Batch, Indices, as_array
from stoker.dataset.nodes.columns import Renamed, Selected, only
from stoker.dataset.nodes.leaf import Leaf
from stoker.dataset.nodes.node import Draw, Node, Read, Wanted
from stoker.dataset.nodes.stepped import Stepped


class Lookup(Node):
    """The first parent's columns, and all those of the second at the rows that the column `rows` gives."""

    looks_elsewhere = True

    def __init__(self, node: Node, other: Node, rows: str) -> None:
        node.schema.kind(rows)
        for name in other.schema.keys() & node.schema.keys():
            raise DataError(f"there is a column {name!r} already. Give lookup another name, with into=.")
        kinds = {name: unrelated(kind) for name, kind in other.schema.items()}
        super().__init__(node.length, Schema({**node.schema, **kinds}, node.schema, other.schema), node, other)
        self.rows, self.askers = rows, node.askers
        # The draws of later steps stay as they are when the other dataset's steps change.
        self.random_steps = node.random_steps + bool(other.random_steps)
        writes = (step.bound().action.writes for step in node.all_of(Stepped))
        self._is_as_stored = all(names is not None and rows not in names for names in writes)
        if self._is_as_stored and (stored := node.stored(rows)) is not None:
            self._checked(stored)

    def reader(self, wanted: Wanted) -> Read:
        node, other = self.parents
        names = [name for name in other.schema if wanted is None or name in wanted]
        if not names:
            return node.reader(wanted)
        read, read_other = (
            node.reader(wanted and wanted.difference(names) | {self.rows}),
            other.reader(frozenset(names)),
        )
        purpose, is_spare = f"lookup {next(iter(other.schema))}", wanted is not None and self.rows not in wanted

        def read_both(rows: Indices, draw: Draw) -> Batch:
            batch = read(rows, draw)
            work.begin("lookup", draw.positions)
            theirs = self._checked(only(batch, [self.rows])[self.rows])
            # The keys stand in for positions. They already depend on the seed.
            own = Draw(0, draw.epoch, draw.keys(purpose).view(np.int64))
            found = blaming(partial(read_other, theirs, own), other, theirs, "lookup", is_beside=True)
            if is_spare:
                del batch[self.rows]
            return {**batch, **found}

        return read_both

    def column_below(self, name: str) -> tuple[Node, str]:
        return self.parents[name in self.parents[1].schema], name

    def stored(self, name: str) -> Array | None:
        return self.stored_at(name, np.arange(self.length)) if name in self.parents[1].schema else super().stored(name)

    def stored_at(self, name: str, rows: Indices) -> Array | None:
        node, other = self.parents
        if name not in other.schema:
            return node.stored_at(name, rows)
        theirs = node.stored_at(self.rows, rows) if self._is_as_stored else None
        return None if theirs is None else other.stored_at(name, self._checked(theirs))

    def fingerprint(self) -> str:
        return digest(*(parent.fingerprint() for parent in self.parents))

    def arguments(self) -> object:
        return self.rows

    def is_within(self) -> bool:
        """Whether the rows that it looks up come from the same files as its own."""
        own, theirs = ({leaf.fingerprint() for leaf in node.all_of(Leaf) if _holds_data(leaf)} for node in self.parents)
        return not own.isdisjoint(theirs) or self.parents[0].rows_mark is self.parents[1].rows_mark

    def _checked(self, values: object) -> Indices:
        rows, length = as_array(values), self.parents[1].length
        if rows.ndim != 1 or (rows.size and rows.dtype.kind not in "iuf"):
            raise Refusal(
                f"lookup takes one row number for each sample, but column {self.rows!r} holds {rows.dtype} of shape "
                f'{rows.shape[1:]}. For pictures that a table names, use read_images(table, path=["a", "b"]).'
            )
        if (astray := ~((rows >= 0) & (rows < length) & (rows == np.floor(rows)))).any():
            raise Refusal(
                f"column {self.rows!r} holds {rows[astray][0]}, which is no row of the other dataset. "
                f"That has {length:,} rows, numbered from 0."
            )
        return rows.astype(np.int64)


def looked_up(node: Node, other: Node, rows: str, into: str | Mapping[str, str], column: str | None) -> Lookup:
    """The node for the arguments of `Dataset.lookup`."""
    schema = other.schema
    if isinstance(into, str):
        images = [name for name in schema.named(Raster) if not (schema[name].of or isinstance(schema[name], Mask))]
        if column is None and len(images) != 1 and "image" not in images:
            raise DataError(
                f"say which of the other dataset's columns to look up, with column=. They are {list(schema)}."
            )
        into = {column or (images[0] if len(images) == 1 else "image"): into}
    elif column is not None or not into:
        raise TypeError('into= is a name, or in place of column= a dict, such as {"image": "other", "mask": "its"}.')
    owners = _owners(schema)
    for name in into.keys() & owners.keys():
        if owners[name] not in into:
            raise Refusal(
                f"{name!r} belongs to {owners[name]!r}, and crops and flips have to move both. "
                f"Look them up together, as in into={{{owners[name]!r}: ..., {name!r}: ...}}."
            )
    chosen = Selected(other, tuple(into))
    # Among this dataset's images, they have to say which is theirs.
    owned = {name: replace(schema[name], of=owners[name]) for name in into if name in owners and not schema[name].of}
    chosen.schema = Schema({**chosen.schema, **owned}, chosen.schema)
    return Lookup(node, Renamed(chosen, into), rows)


def _owners(schema: Schema) -> dict[str, str]:
    """The image that each column moves with."""
    rasters = schema.named(Raster)
    images = [name for name in rasters if not isinstance(schema[name], Mask)]
    masks = dict.fromkeys(schema.named(Mask), "image" if "image" in images else images[0]) if images else {}
    return masks | followers_of(schema, rasters)


def _holds_data(leaf: Leaf) -> bool:
    """Two datasets may have equal labels, and nothing else in common."""
    return not leaf.cheap or bool(leaf.schema.named(Raster)) or any(kind.shape for kind in leaf.schema.values())
