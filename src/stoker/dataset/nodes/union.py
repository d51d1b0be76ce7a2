"""Datasets end to end."""

from collections.abc import Callable, Sequence
from itertools import chain, pairwise
from typing import Any

import numpy as np

from stoker.columns.deferred import interleaved, realized
from stoker.columns.kinds import Image, Kind, Mask, Plain, Volume
from stoker.columns.schema import Schema
from stoker.core import work
from stoker.core.digest import digest
from stoker.core.errors import DataError, Refusal, some
from stoker.core.protocols import Runs
from stoker.core.values import Array, Batch, Indices, in_one_type, object_array, widened
from stoker.dataset.joining.shared_kinds import shared_kind
from stoker.dataset.nodes.columns import only
from stoker.dataset.nodes.leaf import Leaf
from stoker.dataset.nodes.node import Draw, Node, Read, Slicer, Wanted
from stoker.dataset.nodes.runs import Division, end_to_end, in_turn
from stoker.dataset.nodes.stamps import stamp_of
from stoker.dataset.sources.arrays import Arrays

_MANY_PARTS = 16
#: With fewer rows from each part, it is quicker to pick them one by one.
_ROWS_WORTH_A_READ = 8


class Union(Node):
    """The rows of each part in turn, each made by its own steps. A part that is a union gives its own parts."""

    same_rows = False
    _fingerprint = ""

    def __init__(self, parts: Sequence[Node]) -> None:
        names = list(dict.fromkeys(name for part in parts for name in part.schema))
        for number, part in enumerate(parts):
            lacking = [name for name in names if name not in part.schema]
            if lacking and not part.schema.open:
                raise DataError(
                    f"cannot concat: dataset {number} lacks {some(map(repr, lacking))}. "
                    "Add them with with_columns, or keep the shared columns with select."
                )
        kinds = {name: shared_kind(name, [p.schema for p in parts if name in p.schema]) for name in names}
        has_scans = any(isinstance(kind, Volume | Mask) for kind in kinds.values())
        self.axes_by_plane = _shared_axes(parts) if has_scans else {}
        #: The bounds of the parts as they were given, which is how orders see them.
        self._bounds = np.cumsum([0, *(part.length for part in parts)])
        super().__init__(int(self._bounds[-1]), Schema(kinds, *(part.schema for part in parts)), *parts)
        self._flatten()

    def _flatten(self) -> None:
        parents: list[Node] = []
        starts: list[Any] = []
        nesting: list[Any] = []
        depth = 0
        for part, start in zip(self.parents, self._bounds.tolist(), strict=False):
            if isinstance(part, Union) and self._types_alike(part.schema):
                parents += part.parents
                starts.append(part.starts[:-1] + start)
                nesting.append(part._nesting)
                self.folded_marks += (*part.folded_marks, part.rows_mark)
                depth = max(depth, part.depth)
            else:
                parents.append(part)
                starts.append([start])
                nesting.append([0])
                depth = max(depth, part.depth + 1)
        #: How the calls of concat were nested, in postfix: 0 for the next parent, or how many datasets a call joined.
        self._nesting: Indices = np.concatenate([*nesting, [len(self.parents)]])
        self.starts: Indices = np.concatenate([*starts, [self.length]])
        self.parents, self.depth = tuple(parents), depth

    def _types_alike(self, inner: Schema) -> bool:
        """Whether an inner union's parts come to the same types without it."""
        same = all(kind.dtype == self.schema[name].dtype for name, kind in inner.items())
        return same and inner.stale == self.schema.stale

    def _nested(self, digests: list[Any], *title: object) -> str:
        """The parents' digests, hashed together call by call."""
        found: list[str] = []
        take: Callable[[], str] = iter(digests).__next__
        for count in self._nesting.tolist():
            if count:
                found[-count:] = [digest(*title, *found[-count:])]
            else:
                found.append(take())
        return found[0]

    def part_of(self, row: int) -> tuple[Node, int]:
        """The part that a row is from, and where that part starts."""
        owner = int(self.starts.searchsorted(row, side="right")) - 1
        return self.parents[owner], int(self.starts[owner])

    def parts_of(self, rows: Indices) -> tuple[list[int], list[Indices]]:
        """The parts that these rows are from, and for each part the places of its own among `rows`."""
        order, owners, spans = self._sorted(rows)
        return [int(owners[start]) for start, _ in spans], [order[start:stop] for start, stop in spans]

    def _sorted(self, rows: Indices) -> tuple[Indices, Indices, list[tuple[int, int]]]:
        """The places of the rows part by part, the part of each, and where among them each part's begin and end."""
        owners = self.starts.searchsorted(rows, side="right") - 1
        order = owners.argsort(kind="stable")
        owners = owners[order]
        firsts = [0, *((owners[1:] != owners[:-1]).nonzero()[0] + 1).tolist()] if len(rows) else []
        return order, owners, list(pairwise([*firsts, len(rows)]))

    def reader(self, wanted: Wanted) -> Read:
        readers = [part.reader(wanted) for part in self.parents]
        # A batch's types must not depend on which parts it happens to draw from.
        promoted = {
            name: kind.dtype
            for name, kind in self.schema.items()
            if kind.dtype and not self.schema.stale and any(p.schema[name].dtype != kind.dtype for p in self.parents)
        }
        fixed = (name for name, kind in self.schema.items() if _is_fixed(kind))
        # Every part gives these in one type and shape.
        uniform = set() if self.schema.stale else set(fixed) - set(promoted)
        pictures = self.schema.named(Image, Volume) if self.schema.stale else ()
        arrays = self._arrays([name for name in self.schema if wanted is None or name in wanted], uniform)

        def read(rows: Indices, draw: Draw) -> Batch:
            order, owners, spans = self._sorted(rows)
            if arrays and len(rows) < _ROWS_WORTH_A_READ * len(spans):
                work.begin("read", draw.positions)
                owners = self.starts.searchsorted(rows, side="right") - 1
                picks = list(zip(owners.tolist(), (rows - self.starts[owners]).tolist(), strict=True))
                return {name: np.array([own[part][row] for part, row in picks]) for name, own in arrays.items()}
            own, parts = rows[order] - self.starts[owners], owners.tolist()
            # A range of positions is listed once, and not for each part.
            listed = draw.at(np.arange(len(rows)))
            batches = [readers[parts[a]](own[a:b], listed.at(order[a:b])) for a, b in spans]
            work.enter("concat")
            names = [name for name in dict.fromkeys(chain.from_iterable(batches)) if wanted is None or name in wanted]
            try:
                columns: Batch = {name: [batch[name] for batch in batches] for name in names}
            except KeyError:
                only(next(batch for batch in batches if not set(names) <= set(batch)), names)
                raise
            for name in pictures:
                # Steps scale pixels by their type, so one part's must not take that of another's.
                if len({piece.dtype for piece in columns.get(name, ()) if isinstance(piece, np.ndarray)}) > 1:
                    columns[name] = [list(realized(piece)) for piece in columns[name]]
            places = order.argsort()
            for name, pieces in columns.items():
                if name in uniform and set(map(type, pieces)) == {np.ndarray}:
                    columns[name] = np.concatenate(pieces).take(places, 0) if len(pieces) > 1 else pieces[0]
                else:
                    slots = [order[a:b] for a, b in spans]
                    columns[name] = interleaved(slots, _alike(name, pieces, promoted.get(name)), len(rows))
            return columns

        return read

    def _arrays(self, names: list[str], uniform: set[str]) -> dict[str, list[Any]]:
        """Each column's array in each part, if the parts are many and are nothing but numbers in memory."""
        are_plain = (type(part) is Leaf and part.cheap and isinstance(part.source, Arrays) for part in self.parents)
        if len(self.parents) < _MANY_PARTS or not (uniform.issuperset(names) and all(are_plain)):
            return {}
        if any(self.schema[name].dtype in ("str", "bytes", "object") for name in names):
            return {}
        found: dict[str, list[Any]] = {name: [part.stored(name) for part in self.parents] for name in names}
        is_typed = all({array.dtype for array in found[name]} == {np.dtype(self.schema[name].dtype)} for name in names)
        return found if is_typed else {}

    def stored(self, name: str) -> Array | None:
        return _end_to_end(name, [part.stored(name) for part in self.parents])

    def stored_at(self, name: str, rows: Indices) -> Array | None:
        if 8 * len(rows) >= self.length:
            return None if (values := self.stored(name)) is None else values[rows]
        # Every part has a say in the column's type, so each gives at least its first row.
        needed = np.union1d(rows, self.starts[self.starts < self.length])
        bounds = pairwise(needed.searchsorted(self.starts).tolist())
        parts = zip(self.parents, self.starts.tolist(), bounds, strict=False)
        values = _end_to_end(name, [part.stored_at(name, needed[a:b] - start) for part, start, (a, b) in parts])
        return None if values is None else values[needed.searchsorted(rows)]

    def shapes(self, name: str) -> Indices | None:
        found = [shapes for part in self.parents if (shapes := part.shapes(name)) is not None]
        alike = len(found) == len(self.parents) and len({shapes.shape[1] for shapes in found}) == 1
        return np.concatenate(found) if alike else None

    def slicer(self, name: str) -> Slicer | None:
        slicers = [slicer for part in self.parents if (slicer := part.slicer(name))]
        if len(slicers) < len(self.parents) or len({part.schema.kind(name).dtype for part in self.parents}) > 1:
            return None

        def read(rows: Indices, axis: int, starts: Indices, length: int) -> Any:
            parts, slots = self.parts_of(rows)
            pieces = [
                slicers[n](rows[at] - self.starts[n], axis, starts[at], length)
                for n, at in zip(parts, slots, strict=True)
            ]
            return interleaved(slots, pieces, len(rows))

        return read

    def locate(self, row: int) -> str | None:
        part, start = self.part_of(row)
        return part.locate(row - start)

    def runs(self, division: Division) -> Runs:
        if division == "parts":
            return in_turn(self._bounds)
        return end_to_end([part.runs(division) for part in self.parents])

    def fingerprint(self) -> str:
        # Python 3.11's cached_property would hold a lock that a union beyond a `Relay` needs too.
        self._fingerprint = self._fingerprint or self._nested([part.fingerprint() for part in self.parents], "union")
        return self._fingerprint

    def stamp(self, trusting: bool = False) -> str | None:
        stamps = [part.stamp(trusting) for part in self.parents]
        return None if None in stamps else self._nested(stamps, "Union", stamp_of(()))


def _is_fixed(kind: Kind) -> bool:
    return type(kind) is Plain and bool(kind.dtype) and kind.shape is not None and None not in kind.shape


def _end_to_end(name: str, found: list[Array | None]) -> Array | None:
    columns = [column for column in found if column is not None]
    if len(columns) < len(found):
        return None
    if len({column.shape[1:] for column in columns}) > 1:
        return object_array([row for column in columns for row in column])
    return np.concatenate(in_one_type(columns, f"column {name!r}"))


def _shared_axes(parts: Sequence[Node]) -> dict[int, str]:
    """The axis codes that scans with slices in each plane must have, as their readers report them."""
    shared: dict[int, str] = {}
    for number, part in enumerate(parts):
        while part.parents and not isinstance(part, Union):
            part = part.parents[0]
        for plane, axes in getattr(part.source if isinstance(part, Leaf) else part, "axes_by_plane", {}).items():
            if (usual := shared.setdefault(plane, axes)) != axes:
                raise Refusal(
                    f"cannot concat: the axes of the scans in dataset {number} are {axes}, and those of an earlier one "
                    f"are {usual}, so one would be mirrored or turned against the other. "
                    f'Read each with orient="{usual}".'
                )
    return shared


def _alike(name: str, pieces: list[Any], dtype: str | None) -> list[Any]:
    """The parts' values of a column in one type: the column's own, if that is known."""
    what = f"column {name!r}"
    if dtype is None:
        return in_one_type(pieces, what) if all(isinstance(piece, np.ndarray) for piece in pieces) else pieces
    return [
        [widened(np.asarray(value), dtype, what) for value in piece]
        if isinstance(piece, list)
        else widened(piece, dtype, what)
        for piece in map(realized, pieces)
    ]
