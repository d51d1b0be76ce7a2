"""Datasets end to end."""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np

from stoker.columns.deferred import interleaved, realized
from stoker.columns.kinds import Image, Kind, Mask, Volume
from stoker.columns.schema import Schema
from stoker.columns.widening import check_widening, with_mixed_scales
from stoker.core import work
from stoker.core.arguments import settle
from stoker.core.digest import digest
from stoker.core.errors import DataError, Refusal, some
from stoker.core.protocols import Runs
from stoker.core.values import Array, Batch, Indices, common_shape, in_one_type, object_array, shared_type, widened
from stoker.dataset.nodes.columns import only
from stoker.dataset.nodes.leaf import Leaf
from stoker.dataset.nodes.node import Draw, Node, Read, Slicer, Wanted
from stoker.dataset.nodes.runs import Division, end_to_end, in_turn
from stoker.dataset.nodes.stamps import stamp_of

#: The fields of a kind that parts may state differently. Any other, as of a user's own kind, has to be equal.
_MERGED = ("shape", "dtype", "classes", "categories", "of")


class Union(Node):
    """The rows of each part in turn, each made by its own steps."""

    same_rows = False

    def __init__(self, parts: Sequence[Node]) -> None:
        names = list(dict.fromkeys(name for part in parts for name in part.schema))
        for number, part in enumerate(parts):
            lacking = [name for name in names if name not in part.schema]
            if lacking and not part.schema.open:
                raise DataError(
                    f"cannot concat: dataset {number} lacks {some(map(repr, lacking))}. "
                    "Add them with with_columns, or keep the shared columns with select."
                )
        kinds = {name: _shared_kind(name, [p.schema for p in parts if name in p.schema]) for name in names}
        has_scans = any(isinstance(kind, Volume | Mask) for kind in kinds.values())
        self.axes_by_plane = _shared_axes(parts) if has_scans else {}
        self.starts = np.cumsum([0, *(part.length for part in parts)])
        super().__init__(int(self.starts[-1]), Schema(kinds, *(part.schema for part in parts)), *parts)

    def part_of(self, row: int) -> tuple[Node, int]:
        """The part that a row is from, and where that part starts."""
        owner = int(self.starts.searchsorted(row, side="right")) - 1
        return self.parents[owner], int(self.starts[owner])

    def parts_of(self, rows: Indices) -> tuple[list[int], list[Indices]]:
        """The parts that these rows are from, and for each part the places of its own among `rows`."""
        owners = self.starts.searchsorted(rows, side="right") - 1
        parts = np.unique(owners).tolist()
        return parts, [np.flatnonzero(owners == part) for part in parts]

    def reader(self, wanted: Wanted) -> Read:
        readers = [part.reader(wanted) for part in self.parents]
        # A batch's types must not depend on which parts it happens to draw from.
        promoted = {
            name: kind.dtype
            for name, kind in self.schema.items()
            if kind.dtype and not self.schema.stale and any(p.schema[name].dtype != kind.dtype for p in self.parents)
        }

        pictures = self.schema.named(Image, Volume) if self.schema.stale else ()

        def read(rows: Indices, draw: Draw) -> Batch:
            parts, slots = self.parts_of(rows)
            batches = [readers[n](rows[at] - self.starts[n], draw.at(at)) for n, at in zip(parts, slots, strict=True)]
            work.enter("concat")
            names = list({name: 0 for batch in batches for name in batch if wanted is None or name in wanted})
            batches = [only(batch, names) for batch in batches]
            for name in pictures:
                # Steps scale pixels by their type, so one part's must not take that of another's.
                if name in names and len({b[name].dtype for b in batches if isinstance(b[name], np.ndarray)}) > 1:
                    batches = [{**batch, name: list(realized(batch[name]))} for batch in batches]
            pieces = {name: _alike(name, [batch[name] for batch in batches], promoted.get(name)) for name in names}
            return {name: interleaved(slots, pieces[name], len(rows)) for name in names}

        return read

    def stored(self, name: str) -> Array | None:
        found = [part.stored(name) for part in self.parents]
        columns = [column for column in found if column is not None]
        if len(columns) < len(found):
            return None
        if len({column.shape[1:] for column in columns}) > 1:
            return object_array([row for column in columns for row in column])
        return np.concatenate(in_one_type(columns, f"column {name!r}"))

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
            return in_turn(self.starts)
        return end_to_end([part.runs(division) for part in self.parents])

    def fingerprint(self) -> str:
        return digest("union", *(part.fingerprint() for part in self.parents))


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


def _shared_kind(name: str, schemas: list[Schema]) -> Kind:
    kinds = [schema[name] for schema in schemas]
    refit = "Fit the step once, and give it to every part or to their union."
    lists = [kind.classes or () for kind in kinds]
    longest = max(lists, key=len)
    # Single numbers mean the same where one part only has further classes. Multi-hot rows would differ in width.
    if all(kind.shape == () for kind in kinds):
        lists = [longest if names == longest[: len(names)] else names for names in lists]
    classes = _agreed(name, "classes", lists, "Read them all with the same classes=[...].")
    _agreed(name, "categories", [getattr(kind, "categories", None) for kind in kinds], refit)
    tokens = _agreed(name, "tokens", [kind.tokens for kind in kinds], refit)
    dtypes = {kind.dtype for kind in kinds}
    known = dtypes - {None}
    are_scaled = isinstance(kinds[0], Image) or (isinstance(kinds[0], Volume) and "uint8" in known)
    clashing = len(known) > 1 and (are_scaled or bool(known & {"str", "bytes"}))
    if clashing or len({type(kind) for kind in kinds}) > 1:
        raise DataError(f"cannot concat: column {name!r} differs between the datasets: {some(dict.fromkeys(kinds))}.")
    for own in fields(kinds[0]):
        if own.name not in _MERGED and own.compare:
            values = [getattr(kind, own.name) for kind in kinds]
            if other := [value for value in values[1:] if stamp_of(value, True) != stamp_of(values[0], True)]:
                raise DataError(
                    f"cannot concat: column {name!r} has {own.name}={values[0]!r} in one dataset, and "
                    f"{other[0]!r} in another. Cast them all to the same kind."
                )
    shapes = [kind.shape for kind in kinds if kind.shape is not None]
    shape = common_shape(shapes) if len(shapes) == len(kinds) and len(set(map(len, shapes))) == 1 else None
    dtype = None if None in dtypes else shared_type(dtypes, f"column {name!r}")
    mixed = check_widening(f"column {name!r}", known, len(shape or ())) or any(kind.mixed_scales for kind in kinds)
    shared = replace(kinds[0], shape=shape, dtype=dtype, classes=classes, of=_shared_owner(name, schemas))
    settle(shared, tokens=tokens or (), header_of=next(filter(None, (kind.header_of for kind in kinds)), None))
    return with_mixed_scales(shared) if mixed else shared


def _shared_owner(name: str, schemas: list[Schema]) -> str | None:
    """The column that this one belongs to, if any part names it. The others have to mean the same one."""
    named = next(filter(None, (schema[name].of for schema in schemas)), None)
    for schema in schemas if named else ():
        pictures = schema.named(Image, Volume)
        by_default = None if name in pictures else pictures[0] if len(pictures) == 1 else "image"
        if (schema[name].of or by_default) != named:
            raise DataError(
                f"cannot concat: column {name!r} has of={named!r} in one dataset, and of={schema[name].of!r} in "
                "another, so it would follow different columns. Cast them all with the same of=."
            )
    return named


def _agreed(name: str, what: str, lists: Sequence[tuple[str, ...] | None], advice: str) -> tuple[str, ...] | None:
    """What a column's numbers stand for, in all the parts that say."""
    found = list(dict.fromkeys(filter(None, lists)))
    if len(found) > 1:
        raise DataError(
            f"cannot concat: the {what} of {name!r} differ, so one number would mean two things.\n"
            f"  One has {some(found[0])}; another has {some(found[1])}.\n  {advice}"
        )
    return found[0] if found else None
