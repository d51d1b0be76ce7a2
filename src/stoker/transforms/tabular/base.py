"""What the steps on a table's columns share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from stoker.columns.action import Action
from stoker.columns.history import Past, Training
from stoker.columns.kinds import Kind, Plain
from stoker.columns.schema import Schema
from stoker.core.arguments import settle
from stoker.core.errors import DataError, some
from stoker.core.keys import Keys
from stoker.core.protocols import describe
from stoker.core.values import Batch
from stoker.transforms.fitting import Learner, unfitted
from stoker.transforms.kinds import Codes, Indicators, made_from
from stoker.transforms.tabular.cells import Change, changed
from stoker.transforms.tabular.horizons import NEXT, check_stacked_apart, check_twins_agree, with_horizons, without_done
from stoker.transforms.tabular.repeats import check_same_scale, effect, twice


@dataclass(frozen=True)
class ByColumn(Learner):
    """A step that replaces each of `columns` with something made from that column alone."""

    columns: str | Sequence[str]

    _recodes = True

    def __post_init__(self) -> None:
        settle(self, columns=distinct_names(self.columns))

    def _plan(self, name: str, kind: Kind) -> tuple[Change, Kind]:
        raise NotImplementedError

    def bind(self, schema: Schema) -> Action:
        """What the transform does to a dataset with these columns. `Dataset.transform` calls it.

        Args:
            schema: The kind of each column before the transform.
        """
        plans = {name: self._plan(name, schema.kind(name)) for name in self.columns}

        def run(batch: Batch, keys: Keys) -> Batch:
            return {name: changed(values, plans[name][0]) for name, values in batch.items()}

        writes = {name: kind for name, (_, kind) in plans.items()}
        if self._recodes:
            writes = {name: made_from(schema.kind(name), kind) for name, kind in writes.items()}
        return Action(run, tuple(self.columns), writes, columnwise=True, cheap=True, steady=True)

    def _suited(self, data: Training) -> Self:
        """The step to run on `data`: it takes the horizons along, and has not been run on these columns before."""
        shared = [name for name in self.columns if self._suits_horizon(name, data.schema.kind(name))]
        step: Self = without_done(with_horizons(self, data, shared), data)
        for name in step.columns:
            past = data.tree.past(name)
            if self._recodes:
                check_twins_agree(step, data, name, past)
                check_stacked_apart(step, data, name, past)
            step._check_past(name, data.schema.kind(name), past)
        return step

    def _suits_horizon(self, name: str, kind: Kind) -> bool:
        """Whether `<name>_next` follows the column. Values for each place in a window fit no other rows."""
        given = (getattr(self, field.name) for field in fields(self))
        return len(kind.shape or ()) != 1 or not any(isinstance(v, Mapping) and np.ndim(v[name]) for v in given)

    def _check_past(self, name: str, kind: Kind, past: Past) -> None:
        for earlier, _, column in past.steps:
            alike = self._recodes and type(earlier) is type(self)
            if alike and (effect(earlier, column) == effect(self, name) or not self._may_follow(earlier)):
                raise twice(self, name)
        check_same_scale(self, name, past)

    def _may_follow(self, earlier: Self) -> bool:
        """Whether it can be meant to come after another of its class, which has other values."""
        return self._saved

    def _own(self, column: str | None) -> str:
        """Which of `columns` a caller means. A horizon has the statistics of its series."""
        if column is None and len(self.columns) == 1:
            return self.columns[0]
        for name in (column, column.removesuffix(NEXT)) if isinstance(column, str) else ():
            if name in self.columns:
                return name
        raise ValueError(f"column must be one of this {describe(self)}'s: {some(self.columns, 30)}; got {column!r}.")

    def _learnt(self, values: Mapping[str, Any] | None, name: str) -> Any:
        if values is None:
            raise unfitted(self)
        return values[name]

    def _by_column(self, argument: str, given: Any, convert: Callable[[Any], Any]) -> None:
        """Store an argument as a dict with a value for each column. One that is no dict serves them all."""
        if given is None:
            return
        values = given if isinstance(given, Mapping) else dict.fromkeys(self.columns, given)
        if set(values) != set(self.columns):
            raise ValueError(f"{argument} must name the columns {some(self.columns)}; got {some(values)}.")
        settle(self, **{argument: {name: convert(values[name]) for name in self.columns}})


def check_names(**names: Any) -> None:
    for argument, name in names.items():
        if not isinstance(name, str):
            raise TypeError(f"{argument} must be one column's name; got {name!r}.")


def check_unused(step: object, schema: Schema, into: str, replaced: Sequence[str] = ()) -> None:
    """Refuse to write over a column, other than those that the step is meant to replace."""
    if into in schema and into not in replaced:
        raise DataError(f"{describe(step)} would replace the column {into!r}. Pass another name as into=.")


def distinct_names(columns: Any) -> tuple[str, ...]:
    names = (columns,) if isinstance(columns, str) or not np.iterable(columns) else tuple(columns)
    if isinstance(columns, set | frozenset) or not names or not all(isinstance(name, str) for name in names):
        raise TypeError(f"columns must be a column's name or a list of names; got {columns!r}.")
    if len(set(names)) < len(names):
        raise ValueError(f"columns names a column twice: {some(names, 30)}.")
    return names


def with_type(kind: Kind, dtype: str | None) -> Kind:
    """The kind of a column whose numbers have changed their meaning."""
    if isinstance(kind, Codes | Indicators):
        return Plain(kind.shape, dtype)
    return replace(kind, dtype=dtype, classes=None)
