"""The nodes that read from a source."""

from functools import cached_property, partial
from typing import Any

import numpy as np

from stoker.columns.schema import Schema
from stoker.columns.source import Source
from stoker.core import work
from stoker.core.digest import digest
from stoker.core.errors import DataError
from stoker.core.protocols import Runs
from stoker.core.redaction import redacted
from stoker.core.values import Array, Batch, Indices
from stoker.dataset.nodes.node import Draw, Node, Read, Slicer, Wanted
from stoker.dataset.nodes.runs import Division, in_turn
from stoker.dataset.sources.arrays import Arrays
from stoker.integrations.generators.users_code import UsersCode


class Leaf(Node):
    """Fills in the optional parts of the `Source` protocol."""

    def __init__(self, source: Source) -> None:
        super().__init__(len(source), Schema(source.schema))
        self.source = source
        self.cheap = bool(getattr(source, "in_memory", False))

    def reader(self, wanted: Wanted) -> Read:
        names = tuple(name for name in self.schema if wanted is None or name in wanted)
        # A source that only guesses its columns has to say if a row turns out to have more.
        read_source = getattr(self.source, "read_whole", self.source.read) if wanted is None else self.source.read
        doubted = () if type(self.source) is Arrays else names

        def read(rows: Indices, draw: Draw) -> Batch:
            work.begin("read", draw.positions)
            batch = read_source(rows, names)
            for name in doubted:
                if len(batch[name]) != len(rows):
                    raise DataError(f"the source gave {len(batch[name])} values of {name!r} for {len(rows)} rows.")
            return batch

        return read if names else lambda rows, draw: {}

    def stored(self, name: str) -> Array | None:
        stored = getattr(self.source, "stored", None)
        return stored(name) if stored and name in self.schema else None

    def stored_at(self, name: str, rows: Indices) -> Array | None:
        if isinstance(self.source, Arrays) and (lists := self.source.lists_at(name, rows)) is not None:
            return lists
        values = self.stored(name)
        return None if values is None else values[rows]

    def locate(self, row: int) -> str | None:
        locate = getattr(self.source, "locate", None)
        where = locate(row) if locate else None
        return redacted(where) if where and "://" in str(where) else where

    def runs(self, division: Division) -> Runs:
        if division == "parts" or not hasattr(self.source, "shard_bounds"):
            return in_turn([0, self.length])
        bounds = np.asarray(self.source.shard_bounds())
        is_list = bounds.ndim == 1 and bounds.size > 0 and bounds.dtype.kind in "iu"
        if not is_list or (bounds[0], bounds[-1]) != (0, self.length) or (bounds[1:] < bounds[:-1]).any():
            raise DataError(
                f"{type(self.source).__name__}.shard_bounds must give rising row numbers from 0 to {self.length:,}; "
                f"got {bounds}."
            )
        return in_turn(bounds)

    def fingerprint(self) -> str:
        return self._fingerprint

    @cached_property
    def _fingerprint(self) -> str:
        fingerprint = getattr(self.source, "fingerprint", None)
        return digest(self.length, fingerprint() if fingerprint else sorted(self.schema))

    def stamp(self, trusting: bool = False) -> str | None:
        if isinstance(self.source, Arrays):
            return self.source.stamp(trusting)
        stamp = getattr(self.source, "stamp", lambda: None)()
        if stamp is None and not trusting:
            return None
        return digest(type(self.source).__name__, self.length, repr(self.schema), stamp or self.fingerprint())

    def shapes(self, name: str) -> Indices | None:
        shapes = getattr(self.source, "shapes", None)
        return shapes(name) if shapes else None

    def slicer(self, name: str) -> Slicer | None:
        if isinstance(self.source, Arrays):
            return self.source.slicer(name)
        read_slices = getattr(self.source, "read_slices", None)
        return partial(read_slices, name) if read_slices and self.stored(name) is None else None

    def notes(self) -> list[str]:
        return list(map(redacted, getattr(self.source, "notes", ())))


class UsersLeaf(Leaf):
    """For a source which is, or runs, the user's code. Whatever it draws follows from the samples' keys."""

    def __init__(self, source: Source, code: UsersCode) -> None:
        super().__init__(source)
        self.code = code

    def reader(self, wanted: Wanted) -> Read:
        read_source = super().reader(wanted)
        # With its length, a validation set that makes its samples up does not repeat the training set's.
        purpose = f"read {self.length}"

        def read(rows: Indices, draw: Draw) -> Batch:
            return self.code.run(lambda: read_source(rows, draw), lambda: draw.keys(purpose), draw.epoch)

        return read


def leaf_for(source: Any) -> Leaf:
    built_in = type(source).__module__.startswith("stoker.")
    code = getattr(source, "users_code", None) if built_in else UsersCode(source)
    return UsersLeaf(source, code) if isinstance(code, UsersCode) else Leaf(source)
