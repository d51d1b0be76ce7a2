"""Following a model's inputs back through a dataset, to the raw columns that they are made of."""

import json
from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any, NamedTuple

import numpy as np

from stoker.columns.deferred import Deferred
from stoker.columns.kinds import Image
from stoker.core.errors import StokerError, some
from stoker.core.protocols import describe
from stoker.core.redaction import redacted
from stoker.dataset.cache.cached import Cached
from stoker.dataset.joining.lookup import Lookup
from stoker.dataset.nodes.casting import Declare
from stoker.dataset.nodes.columns import Beside, Renamed, Selected, only
from stoker.dataset.nodes.leaf import Leaf
from stoker.dataset.nodes.node import Node
from stoker.dataset.nodes.pieces import Segments, Spread
from stoker.dataset.nodes.rows import Rows
from stoker.dataset.nodes.stepped import Stepped
from stoker.dataset.nodes.union import Union
from stoker.dataset.nodes.windows import Windows
from stoker.integrations.deep_calls import at_any_depth
from stoker.readers.images.pages import Paged
from stoker.train.exporting.sources import (
    is_day_first,
    recipe_of,
    with_any_length,
    with_declared_kind,
    with_decoded_pictures,
    with_file_columns,
)
from stoker.train.serving.recipe import Column, Recipe, kind_to
from stoker.transforms.saving import to_json

_CUTTING = {"windows", "segments", "spread"}
_ONE_PICTURE = "A bundle reads one picture for each sample: export a part of the model that takes one."


class Trace(NamedTuple):
    """A recipe, and what tests it: made from the `raw` rows, its sample `number` is the row that was traced."""

    recipe: Recipe
    raw: Node
    number: int = 0

    def then(self, method: str, arguments: Any) -> "Trace":
        return self.changed(steps=[*self.recipe.steps, {method: arguments}])

    def changed(self, **parts: Any) -> "Trace":
        return self._replace(recipe=replace(self.recipe, **parts))


@at_any_depth
def trace(node: Node, wanted: frozenset[str], rows: list[int]) -> Trace:
    """What makes the wanted columns of these rows. Steps that write none of them are left out."""
    match node:
        case Leaf():
            names = tuple(name for name in node.schema if name in wanted)
            return Trace(recipe_of(node, names), _raw(node, wanted, rows))
        case Stepped():
            return _stepped(node, wanted, rows)
        case Beside():
            return _beside(node, wanted, rows)
        case Renamed():
            renames = {old: new for old, new in node.new_names.items() if new in wanted}
            below = trace(node.parents[0], frozenset(node.old_names.get(name, name) for name in wanted), rows)
            return below.then("rename", renames) if renames else below
        case Union():
            return _union(node, wanted, rows)
        case Windows():
            return _windows(node, wanted, rows)
        case Segments() if node.column in wanted:
            below = trace(node.parents[0], wanted, node.rows[rows[:1]].tolist())
            cut = {"column": node.column, "length": node.size, "stride": node.stride, "axis": node.axis}
            below = below._replace(recipe=with_any_length(below.recipe, node.column, node.axis))
            return below.then("segments", cut)._replace(number=int(node.starts[rows[0]]) // node.stride)
        case Spread() if node.into in wanted:
            below = trace(node.parents[0], wanted - {node.into} | {node.column}, node.rows[rows[:1]].tolist())
            spread = below.then("spread", {"column": node.column, "into": node.into})
            return spread._replace(number=int(node.items[rows[0]]))
        case Paged():
            return trace(node.parents[0], wanted, node.rows[rows].tolist())._replace(raw=_raw(node, wanted, rows))
        case Rows():
            return trace(node.parents[0], wanted, node.rows[rows].tolist())
        case Lookup() if not wanted.isdisjoint(node.parents[1].schema):
            raise StokerError(f"cannot export a model that takes a column from lookup. {_ONE_PICTURE}")
        case Selected() | Cached() | Lookup():
            return trace(node.parents[0], wanted, rows)
    raise StokerError(f"cannot export: {some(map(repr, sorted(wanted)))} passes through {describe(node)}.")


def _raw(node: Node, wanted: frozenset[str], rows: list[int]) -> Node:
    return Selected(Rows(node, np.array(rows)), tuple(sorted(wanted)))


def _stepped(node: Stepped, wanted: frozenset[str], rows: list[int]) -> Trace:
    parent, step = node.parents[0], node.step
    bound = node.bound()
    action = bound.action
    written = wanted & written_by(node, rows[0])
    if not written:
        return trace(parent, wanted, rows)
    if isinstance(step, Declare):
        below = trace(parent, wanted, rows)
        below = below._replace(recipe=with_declared_kind(below.recipe, step.column, step.kind))
        if step.kind == Image() and isinstance(_first(parent, step.column, rows[0]), bytes):
            below = below._replace(recipe=with_decoded_pictures(below.recipe, _raw_name(parent, step.column)))
        return below.then("cast", {step.column: kind_to(step.kind)})
    failure = f"cannot export {describe(step)}, which makes the model's input from {some(map(repr, sorted(written)))}"
    if bound.asks_for_rows:
        raise StokerError(
            f"{failure}: it asks for further rows of the dataset, and a bundle holds none. Export without that step."
        )
    try:
        saved = to_json(_narrowed(step, written) if action.columnwise else step)
    except TypeError:
        raise StokerError(
            f"{failure}: it is Python code, and a bundle holds none. Use built-in steps, or move it into the model. "
            "A function that only changes labels is left out if it returns only those."
        ) from None
    if action.random:
        raise StokerError(f"{failure}: it is random. Export with the validation data, which has no such step.")
    below = trace(parent, (wanted - written).union(bound.inputs(written) or ()), rows)
    return below.then("transform", json.loads(saved))


def _first(node: Node, name: str, row: int) -> Any:
    values = node.read([row], name)[name]
    return values if isinstance(values, Deferred) else values[0]


def written_by(node: Stepped, row: int) -> frozenset[str]:
    """The columns that a step writes. Of the user's code, only running it on a row reveals that."""
    bound = node.bound()
    if bound.action.writes is not None:
        return frozenset(bound.action.writes)
    rows, names = np.array([row]), bound.inputs(None)
    batch = node.parents[0].read(rows, *names or ())
    return frozenset(node.tried(bound, batch if names is None else only(batch, names), rows))


def _narrowed(step: Any, needed: frozenset[str]) -> Any:
    """A step that treats each column by itself, without the columns that serving lacks."""
    columns = getattr(step, "columns", None)
    if columns is None or needed.issuperset(columns):
        return step
    kept = [name for name in columns if name in needed]
    arguments = {field.name: getattr(step, field.name) for field in fields(step) if field.init}
    learnt = {
        argument: {name: values[name] for name in kept}
        for argument, values in arguments.items()
        if isinstance(values, Mapping) and set(values) == set(columns)
    }
    return replace(step, columns=kept, **learnt)


def _beside(node: Beside, wanted: frozenset[str], rows: list[int]) -> Trace:
    first, second = node.parents
    added, on = wanted.intersection(second.schema), node.on and redacted(node.on)
    if node.is_given and (replaced := sorted(added.intersection(first.schema))):
        raise StokerError(
            f"cannot export with_columns, which replaces {some(map(repr, replaced))} with values that were worked out "
            "elsewhere. Use a built-in step, or give the new values a new name and pass them to predict."
        )
    if not added:
        below = trace(first, wanted, rows)
        return below.changed(on=below.recipe.on or on)
    right = trace(second, added, rows)
    right = right._replace(recipe=with_file_columns(right.recipe, node))
    if added == wanted:
        return right
    left = trace(first, wanted - added, rows)
    a, b = left.recipe, right.recipe
    if any(_CUTTING.intersection(step) for step in (*a.steps, *b.steps)):
        raise StokerError(f"cannot export: {some(map(repr, sorted(added)))} is added after the rows are cut up.")
    if twice := sorted(a.columns.keys() & b.columns.keys()):
        if twice[0] in a.pictures:
            raise StokerError(
                f"cannot export: the model needs the pictures {some(map(repr, sorted(wanted)))}. {_ONE_PICTURE} "
                "A pair is cropped and resized by the first picture, so read the model's input first, as in "
                'read_images(inputs, paired={"target": targets}).'
            )
        raise StokerError(f"cannot export: two different raw columns are called {twice[0]!r}.")
    reader, pixels = b.reader or a.reader, b.pixels or a.pixels
    both = Recipe(a.columns | b.columns, a.steps + b.steps, reader, a.table or b.table, a.on or on, pixels)
    return Trace(both, Beside(left.raw, right.raw))


def _union(node: Union, wanted: frozenset[str], rows: list[int]) -> Trace:
    recipes = [trace(part, wanted, [0]).recipe for part in node.parents if part.length]
    ways = [(recipe.steps, recipe.reader, recipe.pixels) for recipe in recipes]
    if ways.count(ways[0]) < len(ways):
        raise StokerError("cannot export: the parts of concat are prepared differently. Export with one of them.")
    owner, start = node.part_of(rows[0])
    if not start <= min(rows) <= max(rows) < start + owner.length:
        raise StokerError("cannot export windows that run from one part of concat into the next. Pass group=.")
    traced = trace(owner, wanted, [row - start for row in rows])
    columns = {
        name: _spelt_as_all(column, [recipe.columns[name] for recipe in recipes if name in recipe.columns])
        for name, column in traced.recipe.columns.items()
    }
    return traced.changed(columns=columns)


def _spelt_as_all(column: Column, parts: list[Column]) -> Column:
    """Where the parts of a concat disagree, training has settled nothing."""
    marks, forms = ({getattr(part, name) for part in parts} - {None} for name in ("decimal", "dates"))
    decimal = "" if len(marks) > 1 else next(iter(marks), None)
    return replace(column, decimal=decimal, dates=forms.pop() if len(forms) == 1 else None)


def _windows(node: Windows, wanted: frozenset[str], rows: list[int]) -> Trace:
    sources = frozenset(map(node.source_of, wanted))
    horizon = 0 if sources == wanted else node.horizon
    spanned = node.rows_of(np.array(rows[:1]), 0, node.size + horizon)[0].tolist()
    by = node.by if node.by in node.parents[0].schema else None
    below = trace(node.parents[0], sources.union(filter(None, (node.group, by))), spanned)
    cut = {"length": node.size, "horizon": horizon, "stride": node.stride, "group": node.group, "by": by or False}
    times = below.recipe.times or [_raw_name(node.parents[0], name) for name in node.times]
    # Dates that the model takes as text have to stay as they are written.
    is_input = not node.times or node.times[0] in sources
    day_first = below.recipe.day_first if is_input else is_day_first(node, times[0])
    return below.changed(times=times, day_first=day_first).then("windows", cut)


def _raw_name(node: Node, name: str) -> str:
    while node.parents:
        node, name = node.column_below(name)
    return name
