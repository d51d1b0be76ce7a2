"""Windows down the rows."""

from collections.abc import Container
from typing import Any, Literal

import numpy as np

from stoker.columns.deferred import realized
from stoker.columns.kinds import Kind, Plain
from stoker.columns.objects.kinds import Objects
from stoker.columns.schema import Schema
from stoker.core import work
from stoker.core.arguments import whole
from stoker.core.classes import codes_of
from stoker.core.digest import digest
from stoker.core.errors import DataError, Refusal, counted, warn
from stoker.core.protocols import Runs
from stoker.core.values import Array, Batch, Indices
from stoker.dataset.nodes.columns import check_not_attached
from stoker.dataset.nodes.node import Draw, Node, Read, Wanted
from stoker.dataset.nodes.pieces import Pieces, pieces_of
from stoker.dataset.nodes.runs import Division, of_rows
from stoker.dataset.sample import is_plain
from stoker.dataset.series.ordering import check_one_series, series_of
from stoker.dataset.series.times import by_first_appearance, first_rows
from stoker.dataset.tracking.following import followed_groups
from stoker.dataset.tracking.origins import recordings_of
from stoker.integrations.deep_calls import at_any_depth

By = str | Literal[False] | None

_NEXT = "_next"
_ABOUT_GAPS = (
    "A window never bridges rows that were left out, or a step back in time. "
    "Pass group= if the rows are of several series, or by=False to take them as they stand."
)


class Windows(Node):
    """Each column as `length` rows of the parent, and the `horizon` rows after them as `<column>_next`.

    No window crosses a gap, or from one group to another, and the `group` column keeps one value a window.
    With `known_series`, rows that have no group are one series whatever they look like. With `from_end`, the
    last window of each series ends at its newest row.
    """

    same_rows = False

    def __init__(
        self,
        parent: Node,
        length: int,
        horizon: int,
        stride: int,
        group: str | None,
        by: By = None,
        *,
        known_series: bool = False,
        from_end: bool = False,
    ) -> None:
        self.size, self.horizon = whole("length", length, 1), whole("horizon", horizon)
        self.stride, self.group = whole("stride", stride, 1), group
        if not (by is None or by is False or isinstance(by, str)):
            raise TypeError(f"by is the name of a column of times, or False; got {by!r}.")
        for name in parent.schema.named(Objects):
            check_not_attached(name, parent.schema[name], "windows", "Drop it with select.")
        span = self.size + self.horizon
        if span > 1 and _is_scattered(parent):
            raise Refusal(
                "a split takes rows at random, so windows after it would have gaps. "
                'Split with group=, or by time, as in by="date".'
            )
        parent, codes = _groups(parent, group, by is not False and span > 1)
        series = series_of(parent, codes, group, by if span > 1 else by or False, span)
        if group is None and span > 1 and not known_series:
            check_one_series(parent, series)
        #: The column of times that has put the rows in another order than they had, if one has.
        self.by = series.by
        #: The columns of times that the rows follow, whether or not they have reordered them.
        self.times = series.times
        sizes = np.diff(np.flatnonzero(np.concatenate([[True], ~series.follows, [True]]))) if len(codes) else codes
        owners, offsets = pieces_of(sizes, span, self.stride)
        self._check_sizes(np.bincount(codes), sizes)
        #: The parent's rows group by group, oldest first, and where in them each window starts.
        self.order = series.order
        spare = (sizes - span) % self.stride
        self.starts = (np.cumsum(sizes) - sizes + from_end * spare)[owners] + offsets
        steps_back = self.order[1:] < self.order[:-1]
        self._in_order = not steps_back.any()
        self.overlapping = self.stride < span
        if span > 1 and (group is not None or codes.any()):
            self.cut_from = first_rows(codes)[codes[self.order[sizes.cumsum() - sizes]]][owners]
        self._unused = int(spare[sizes >= span].sum() + sizes[sizes < span].sum())
        self._side = "first" if from_end else "last"
        self._gaps = len(sizes) - int(codes.max()) - 1
        reordered = (steps_back & series.follows).any()
        #: The rows give these windows as they stand, so the arguments alone identify them.
        self._plain = not (from_end or self._gaps or reordered or (group is None and codes.any()))

        kinds = {name: kind if name == group else _repeated(kind, self.size) for name, kind in parent.schema.items()}
        for name, kind in parent.schema.items() if self.horizon else ():
            _refuse_clash(name, parent.schema)
            if name != group:
                kinds[name + _NEXT] = _repeated(kind, self.horizon)
        super().__init__(len(owners), Schema(kinds, parent.schema), parent)
        for name, why in parent.schema.__removed__.items() if self.horizon else ():
            self.schema.__removed__[name + _NEXT] = f"it would come from {name!r}, but {why}"

    def reader(self, wanted: Wanted) -> Read:
        ahead = self.horizon and (wanted is None or any(self.source_of(name) != name for name in wanted))
        span = self.size + self.horizon if ahead else self.size
        read_parent = self.parents[0].reader(None if wanted is None else frozenset(map(self.source_of, wanted)))

        # Where no step sees a row's neighbours, the horizons are read after all the windows, and need no parting.
        is_apart, size = ahead and self.parents[0].steady_so_far, self.size
        blocks = [(0, size), (size, span)] if is_apart else [(0, span)]
        lengths, needs_keys = np.array([last - first for first, last in blocks]), not is_plain(self.parents[0])

        def read(rows: Indices, draw: Draw) -> Batch:
            if needs_keys:
                # A window's rows share its key, so a random step treats them alike.
                draw = draw.at(np.tile(np.arange(len(rows)), len(blocks)).repeat(lengths.repeat(len(rows))))
            else:
                draw = Draw(draw.seed, draw.epoch, range(len(rows) * span))
            flat, split, batch = read_parent(self._rows_in(rows, blocks), draw), len(rows) * size, {}
            for name, values in flat.items():
                values = realized(values)
                work.enter("windows")
                if name == self.group:
                    batch[name] = values[:split:size] if is_apart else values[::span]
                    continue
                batch[name] = _folded(values[:split], size, 0) if is_apart else _folded(values, span, 0, size)
                if ahead:
                    _refuse_clash(name, flat)
                    after = _folded(values[split:], span - size, 0) if is_apart else _folded(values, span, size)
                    batch[name + _NEXT] = after
            return batch

        return read

    def stored(self, name: str) -> Array | None:
        return self.stored_at(name, np.arange(self.length))

    def stored_at(self, name: str, rows: Indices) -> Array | None:
        source = self.source_of(name)
        if name == self.group:
            return self.parents[0].stored_at(source, self.order[self.starts[rows]])
        first, last = (0, self.size) if source == name else (self.size, self.size + self.horizon)
        values = self.parents[0].stored_at(source, self.rows_of(rows, first, last).ravel())
        return None if values is None else values.reshape(len(rows), last - first, *values.shape[1:])

    def locate(self, row: int) -> str | None:
        return self.parents[0].locate(int(self.order[self.starts[row]]))

    def runs(self, division: Division) -> Runs:
        return of_rows(self.parents[0].runs(division), self.order[self.starts])

    def arguments(self) -> object:
        return self.size, self.horizon, self.stride, self.group, self.order, self.starts

    def fingerprint(self) -> str:
        arguments = self.size, self.horizon, self.stride, self.group
        rows = () if self._plain else (self.order, self.starts)
        return digest(self.parents[0].fingerprint(), "windows", *arguments, *rows)

    def notes(self) -> list[str]:
        notes = [f"Windows take the rows in the order of {self.by!r}."] if self.by else []
        notes += [f"Windows stop at {counted(self._gaps, 'gap')} in the rows."] if self._gaps else []
        notes += [f"Left out {self._unused:,} {self._side} rows that fill no window."] if self._unused else []
        return super().notes() + notes

    def _check_sizes(self, groups: Indices, stretches: Indices) -> None:
        """Each is a count of rows: in a group, or between two gaps."""
        span = self.size + self.horizon
        if groups.max(initial=0) < span:
            longest = "the longest group" if self.group or len(groups) > 1 else "the dataset"
            raise DataError(f"a window takes {span:,} rows, and {longest} has {groups.max(initial=0):,}.")
        if stretches.max() < span:
            raise Refusal(f"a window takes {span:,} rows, and at most {stretches.max():,} follow on. {_ABOUT_GAPS}")
        if short := int((groups < span).sum()):
            which = f"groups in {self.group!r}" if self.group else "samples that were cut up"
            warn(f"{short:,} {which} have fewer than {span:,} rows, and give no window.")
        if 10 * (used := stretches[stretches >= span].sum()) < groups[groups >= span].sum():
            warn(f"only {used:,} of {groups.sum():,} rows are in a window. {_ABOUT_GAPS}")

    def source_of(self, name: str) -> str:
        return name.removesuffix(_NEXT) if self.horizon and name not in self.parents[0].schema else name

    def rows_of(self, windows: Indices, first: int, last: int) -> Indices:
        return self._rows_in(windows, [(first, last)]).reshape(len(windows), last - first)

    def _rows_in(self, windows: Indices, blocks: list[tuple[int, int]]) -> Indices:
        """For each block in turn, each window's rows from its first to its last."""
        starts, done = self.starts[windows, None], 0
        places = np.empty(len(windows) * sum(last - first for first, last in blocks), np.int64)
        for first, last in blocks:
            block = places[done : (done := done + len(windows) * (last - first))]
            np.add(starts, np.arange(first, last), out=block.reshape(len(windows), last - first))
        return places if self._in_order else self.order.take(places)


def _refuse_clash(name: str, columns: Container[str]) -> None:
    if name + _NEXT in columns:
        raise DataError(f"windows add {name + _NEXT!r}, and a column has that name. Rename it first.")


def _groups(node: Node, group: str | None, by_recording: bool) -> tuple[Node, Indices]:
    """The dataset, held to its groups, and each row's. Without a column, the pieces of each sample are a group."""
    if group is not None:
        values, node, _ = followed_groups(node, group)
        return node, by_first_appearance(codes_of(values, group))
    codes = recordings_of(node) if by_recording else None
    return node, np.zeros(node.length, np.int64) if codes is None else by_first_appearance(codes)


@at_any_depth
def _is_scattered(node: Node) -> bool:
    """Whether these are rows of a random split. The pieces of one sample are in order all the same."""
    return node.scattered or (not isinstance(node, Pieces) and any(map(_is_scattered, node.parents)))


def _repeated(kind: Kind, count: int) -> Kind:
    shape = None if kind.shape is None else (count, *kind.shape)
    return Plain(shape, kind.dtype, classes=kind.classes)


def _folded(values: Any, span: int, first: int, last: int | None = None) -> Any:
    last = last or span
    if isinstance(values, np.ndarray):
        return np.ascontiguousarray(values.reshape(len(values) // span, span, *values.shape[1:])[:, first:last])
    return [values[start + first : start + last] for start in range(0, len(values), span)]
