"""Finding out what a step does to a cheap column. The user's code does not say, so it is tried on some rows."""

from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np

from stoker.columns.deferred import realized
from stoker.columns.kinds import Image, Kind, Mask, Volume
from stoker.columns.objects.kinds import Objects
from stoker.core.classes import codes_of
from stoker.core.errors import DataError, Refusal, reason
from stoker.core.protocols import describe
from stoker.core.values import Array, Batch, Indices, evenly_spread, stacked, whole_column
from stoker.dataset.nodes.mapping import Map
from stoker.dataset.nodes.node import Draw, Node
from stoker.dataset.nodes.object_casting import DeclareObjects
from stoker.dataset.nodes.stepped import Stepped
from stoker.dataset.sources.arrays import taker
from stoker.dataset.tracking.column_use import Unread, Watched, may_name
from stoker.dataset.tracking.value_check import agreeing, how_to_follow, is_blended, one_a_row

#: What a column is followed for. Classes stay the same when they become one-hot.
Use = Literal["values", "classes"]
#: The column is as it was, or a function of rows makes it, or it cannot be had cheaply.
Verdict = Literal["same"] | Callable[[Indices], Any] | None

_ROWS_AT_ONCE = 8192
_TRIED_VALUES = 64
_FEW_ROWS = 256
_DECODED_VALUES = 8
_MOST_DECODED_CLASSES = 1024


class Trial:
    """One step, and `light`: what it is given, without the heavy columns."""

    def __init__(self, node: Stepped, light: Node, use: Use) -> None:
        self._node, self._light, self._use = node, light, use
        self._bound = node.bound()
        self._action = self._bound.action
        #: The columns that the step is known to look at.
        self._needs = set(self._bound.inputs(None) or ())
        #: It may make other columns too.
        self._does_more = True

    def verdict(self, name: str) -> Verdict:
        action, before = self._action, self._node.parents[0].schema
        if action.writes is not None and name not in action.writes:
            return None if name in action.removes else "same"
        if self._node.is_users:
            return self._tried(name)
        old, new = before.get(name, Kind()), self._node.schema[name]
        if action.random:
            # MixUp blends labels, but a sample still belongs to its own class.
            is_moved = isinstance(new, Image | Mask | Volume) or (isinstance(new, Objects) and self._use == "values")
            return None if is_moved else "same"
        encodes = not action.cheap or len(new.shape or ()) > len(old.shape or ())
        if self._use == "classes" and encodes and (name in before or before.open):
            return "same"
        with suppress(Unread):
            self._inputs(name, np.arange(min(1, self._node.length)))
            return partial(self._made, name)
        return None

    def before(self, name: str, rows: Indices) -> Any:
        """A column as the step is given it."""
        try:
            return self._light.read(rows, name)[name]
        except Refusal:
            raise
        except (KeyError, DataError):
            raise Unread(name) from None

    def whole(self, name: str, make: Verdict) -> Array | None:
        """Every row of a column that the step changes."""
        if not callable(make):
            return None
        rows = np.arange(self._node.length)
        try:
            pieces = [make(piece) for piece in np.array_split(rows, len(rows) // _ROWS_AT_ONCE + 1) if len(piece)]
        except Refusal:
            raise
        except (Exception, Unread) as error:
            raise DataError(
                f"cannot find column {name!r} after {describe(self._node.step)}, which fails on some rows.\n"
                f"  {reason(error)}\n  Leave them out with filter before that step."
            ) from error
        if pieces and len({(p.shape[1:], p.dtype) if isinstance(p, np.ndarray) else id(p) for p in pieces}) == 1:
            return whole_column(pieces[0] if len(pieces) == 1 else np.concatenate(pieces))
        return whole_column([value for piece in pieces for value in piece])

    def kept_share(self, name: str) -> float:
        """How much of its worst-treated class keeps its number, as far as can be told without heavy columns."""
        if isinstance(self._node.schema.get(name), Objects):
            return self._kept_of_objects(name)
        try:
            verdict = self.verdict(name)
        except _Unfollowable as error:
            return error.kept
        old = self._light.stored(name) if callable(verdict) else None
        if old is None or old.ndim != 1 or (new := self.whole(name, verdict)) is None:
            return 1
        codes = np.unique(old, return_inverse=True)[1]
        return float((np.bincount(codes, agreeing(new, old)) / np.bincount(codes)).min(initial=1))

    def _kept_of_objects(self, name: str) -> float:
        """Code may drop objects. A class is renumbered where it goes from an image while a new one comes."""
        step, before = self._node.step, self._node.parents[0]
        if isinstance(step, Map) and not may_name(step.fn, name):
            return 1
        rows, seen, lost = evenly_spread(before.length, _TRIED_VALUES), Counter[Any](), Counter[Any]()
        for old, new in zip(before.read(rows, name)[name], self._node.read(rows, name)[name], strict=True):
            old, new = Counter(np.ravel(old).tolist()), Counter(np.ravel(new).tolist())
            seen.update(old)
            lost.update(old - new if new - old else ())
        return min((1 - lost[label] / count for label, count in seen.items()), default=1)

    def _tried(self, name: str) -> Verdict:
        rows, make = self._spread(name, _TRIED_VALUES), partial(self._made, name)
        try:
            if not len(rows) or make(rows[:1]) is None:
                return "same"
            new = make(rows)
        except (Exception, Unread):
            return self._tried_with_heavy_columns(name)
        kept = self._kept(name, rows, new)
        if self._action.random:
            return "same" if kept.all() or not self._has(name) else self._unfollowable(name, "at random", kept)
        if self._use == "values" or not self._does_more or self._node.length <= _FEW_ROWS:
            return make
        # It may load a file for each row, so it is not run on them all. Batches are checked against this answer.
        return "same" if kept.all() else make

    def _tried_with_heavy_columns(self, name: str) -> Verdict:
        step = self._node.step
        if not self._has(name):
            return None
        if isinstance(step, Map) and not may_name(step.fn, name):
            return "same"
        rows, new = self._decoded(name, self._spread(name, _DECODED_VALUES))
        if (kept := self._kept(name, rows, new)).all():
            return "same"
        if self._action.random:
            return self._unfollowable(name, "at random", kept)
        return self._by_class(name) or self._unfollowable(name, "by more than its old value", kept)

    def _has(self, name: str) -> bool:
        """Whether the step is given this column, and it is cheap."""
        with suppress(Unread):
            return self.before(name, np.arange(1)) is not None
        return False

    def _by_class(self, name: str) -> Verdict:
        """What the step makes of each class, if the first and last sample of each agree on that."""
        with suppress(DataError, TypeError):
            codes = codes_of(self._light.stored(name), name)  # type: ignore[arg-type]
            if codes.max() < _MOST_DECODED_CLASSES:
                (rows, firsts), (_, lasts) = (self._decoded(name, ends) for ends in _ends(codes))
                if len(rows) == len(lasts) == codes.max() + 1 and agreeing(lasts, whole_column(firsts)).all():
                    return taker(whole_column(firsts)[codes])
        return None

    def _unfollowable(self, name: str, how: str, kept: Array) -> Verdict:
        message = f"{describe(self._node.step)} changes {name!r} {how}, so rows cannot be chosen by it in advance."
        raise _Unfollowable(f"{message}\n  {how_to_follow(name)}", float(kept.mean()))

    def _kept(self, name: str, rows: Indices, new: Any) -> Array:
        """Whether each of these rows has the value that it had."""
        try:
            old = whole_column(self.before(name, rows)) if len(rows) else np.empty(0)
        except Unread:
            return np.zeros(len(rows), bool)
        if self._action.random and self._use == "classes" and old.dtype.kind != "f" and is_blended(new):
            return np.ones(len(rows), bool)
        return agreeing(new, old) & (self._use == "classes" or whole_column(new).shape == old.shape)

    def _spread(self, name: str, count: int) -> Indices:
        """Some rows to try: the first and last of up to `count` of the column's values."""
        node = self._node
        kind = node.schema.get(name, Kind())
        with suppress(DataError):
            if kind.shape in (None, ()) and (stored := node.stored(name)) is not None and len(stored):
                firsts, lasts = _ends(codes_of(stored, name))
                chosen = evenly_spread(len(firsts), count)
                return np.union1d(firsts[chosen], lasts[chosen])
        return evenly_spread(node.length, count)

    def _decoded(self, name: str, rows: Iterable[int]) -> tuple[Indices, Any]:
        """The column in those of these rows that can be read, with all that the step needs."""
        read, found = self._node.reader(frozenset([name])), {}
        for row in rows:
            # A row that fails is reported when a batch needs it.
            with suppress(Exception):
                found[row] = realized(read(np.array([row]), Draw(0, 0, range(row, row + 1)))[name])[0]
        return np.array(list(found), np.int64), self._for_use(stacked(list(found.values())))

    def _for_use(self, values: Any) -> Any:
        return one_a_row(values) if self._use == "classes" and not self._action.random else values

    def _inputs(self, name: str, rows: Indices) -> Batch:
        if self._node.asks_for_rows:
            # Further rows come with their heavy columns.
            raise Unread(name)
        needs = self._bound.inputs(frozenset([name])) or [name] if self._action.columnwise else self._needs
        if isinstance(step := self._node.step, DeclareObjects) and not step.needs_sizes:
            # The image only tells whether objects turn with a photo, which keeps their number and sizes.
            needs = [name, *(n for n in needs if isinstance(self._node.schema[n], Objects) and self._has(n))]
        inputs = {column: self.before(column, rows) for column in needs}
        if self._action.reads is None and name not in inputs:
            with suppress(Unread):
                inputs[name] = self.before(name, rows)
        return inputs

    def _made(self, name: str, rows: Indices) -> Any:
        """The column as the step writes it, or None if it does not. It gets more columns as it asks for them."""
        step, bound = self._node.step, self._bound
        watched = Watched(step.fn, name) if isinstance(step, Map) else None
        if isinstance(step, Map) and watched:
            bound = replace(bound, action=replace(step, fn=watched).bind(self._node.parents[0].schema))
        while True:
            # Rows are counted by the first column, so there has to be one.
            inputs = self._inputs(name, rows) or {"": rows}
            try:
                values = self._node.tried(bound, inputs, rows).get(name)
                self._does_more = watched is None or watched.does_more
                return None if values is None else self._for_use(realized(values))
            except (Unread, KeyError) as error:
                asked = set(error.args or self._light.schema) - self._needs
                if self._action.reads is not None or not asked:
                    raise
                self._needs |= asked


class _Unfollowable(Refusal):
    def __init__(self, message: str, kept: float = 0) -> None:
        super().__init__(message)
        #: The share of the rows tried that kept their value.
        self.kept = kept


def _ends(codes: Indices) -> tuple[Indices, Indices]:
    """The first and the last row of each code."""
    rows = np.arange(len(codes))
    firsts, lasts = np.empty((2, codes.max() + 1), np.int64)
    firsts[codes[::-1]], lasts[codes] = rows[::-1], rows
    return firsts, lasts
