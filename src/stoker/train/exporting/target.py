"""Following the target column back through a dataset, to the units that it was read in."""

from dataclasses import replace
from typing import Any

import numpy as np

from stoker.columns.kinds import Kind, Raster
from stoker.core.errors import DataError, StokerError
from stoker.core.protocols import describe
from stoker.core.values import Array, Batch, evenly_spread
from stoker.dataset.dataset import Dataset
from stoker.dataset.nodes.casting import Declare
from stoker.dataset.nodes.leaf import Leaf
from stoker.dataset.nodes.node import Node
from stoker.dataset.nodes.stepped import Stepped
from stoker.dataset.nodes.union import Union
from stoker.dataset.nodes.windows import Windows
from stoker.integrations.deep_calls import at_any_depth
from stoker.train.exporting.tracing import written_by
from stoker.train.serving.units import Units
from stoker.transforms import Cast, Impute, MinMax, OneHot, Ordinal, Stack, Standardize
from stoker.transforms.tabular.horizons import NEXT, twin_of
from stoker.transforms.tabular.scaling import line_of

_COMPARED_ROWS = 64


def units_for(data: Dataset, target: str, outputs: list[Any]) -> Units:
    """What undoes the transforms of `target`, checked on the model's `outputs` for some samples."""
    if not isinstance(target, str):
        raise TypeError(f"target is one column's name; got {target!r}. For several, T.Stack them into one.")
    data.schema.kind(target)
    try:
        if len(outputs) != 1:
            raise DataError(f"the model has {len(outputs)} outputs. Wrap it in a module that returns only that one.")
        units = _units(data.tree.root, target + NEXT if twin_of(data, target) == target + NEXT else target)
        sample = np.asarray(outputs[0][0])
        if _are_their_numbers(units) and sample.size == 1:
            # Counts are read as classes too, and a model with one output takes them for numbers.
            units = Units()
        units(sample[None])
    except DataError as error:
        raise StokerError(f"cannot export with target={target!r}: {error}") from None
    return units


@at_any_depth
def _units(node: Node, name: str) -> Units:
    match node:
        case Leaf():
            return _as_read(node.schema.kind(name))
        case Stepped() if name in written_by(node, 0):
            return _stepped(node, name)
        case Union():
            first, *others = (_units(part, name) for part in node.parents if part.length)
            if any(other != first for other in others):
                raise DataError("the parts of concat prepare it differently. Export with one of them.")
            return first
        case Windows():
            return _units(node.parents[0], node.source_of(name))
    return _units(*node.column_below(name))


def _as_read(kind: Kind) -> Units:
    if kind.classes and (isinstance(kind, Raster) or kind.shape):
        raise DataError("it has several classes for each sample, so only you can turn scores into them. Leave it out.")
    names, numbers = list(map(str, kind.classes or ())), list(range(len(kind.classes or ())))
    return Units(categories=(numbers if names == list(map(str, numbers)) else names) or None)


def _stepped(node: Stepped, name: str) -> Units:
    parent, step = node.parents[0], node.step
    if node.is_users:
        return _after_users_code(node, name)
    if isinstance(step, Stack):
        parts = [(_line(parent, column), np.shape(parent.read([0], column)[column][0])) for column in step.columns]
        scales = [np.broadcast_to(part.scale, shape).ravel() for part, shape in parts]
        offsets = [np.broadcast_to(part.offset, shape).ravel() for part, shape in parts]
        return _of_line(np.concatenate(scales), np.concatenate(offsets))
    if isinstance(step, Standardize | MinMax):
        below, (scale, offset) = _line(parent, name), line_of(step, name)
        return _of_line(scale * below.scale, offset * below.scale + below.offset)
    if isinstance(step, Declare) and step.kind.classes:
        return _as_read(node.schema[name])
    below = _units(parent, name)
    if isinstance(step, Ordinal | OneHot) and step.categories:
        own = [*step.categories[name], *[None] * (step.unseen == "other")]
        if below == Units():
            return Units(categories=own)
        return Units(categories=[below(np.array([one])).item() if isinstance(one, int | float) else one for one in own])
    if isinstance(step, Ordinal | OneHot | Impute | Cast | Declare):
        return below
    raise DataError(
        f"{describe(step)} on {name!r} cannot be undone. Leave target out, and convert predictions yourself."
    )


def _after_users_code(node: Stepped, name: str) -> Units:
    """The code may hand a column on, or make a new one of values that no step has scaled."""
    parent, rows = node.parents[0], evenly_spread(node.length, _COMPARED_ROWS)
    before = parent.read(rows[:1], *node.bound().inputs(None) or ())
    if name in parent.schema or name in before:
        if _values(parent.read(rows, name), name) == _values(node.read(rows, name), name):
            return _units(parent, name)
        raise DataError(
            f"{describe(node.step)} changes {name!r}, and a bundle holds no Python code to undo that. Give the result "
            "a name of its own to predict in its units, or move the change into the model and the loss."
        )
    if scaled := [column for column in before if Dataset(parent).tree.past(column).recodings]:
        raise DataError(
            f"{describe(node.step)} makes {name!r} after {scaled[0]!r} was transformed, so its units are unknown. "
            "Put it before the transforms, or name what it reads with reads=."
        )
    return Units()


def _values(batch: Batch, name: str) -> str:
    """A column's values without their shape, to float32's precision."""
    flat = np.concatenate([np.ravel(value) for value in batch[name]])
    return str((flat.astype(np.float32) if flat.dtype.kind in "biuf" else flat).tolist())


def _line(node: Node, name: str) -> Units:
    units = _units(node, name)
    if units.categories is not None and not _are_their_numbers(units):
        raise DataError(f"{name!r} holds categories, which are then taken for numbers. Leave target out.")
    return replace(units, categories=None)


def _of_line(scale: Array, offset: Array) -> Units:
    scale, offset = np.broadcast_arrays(scale, offset)
    return Units(scale.item(), offset.item()) if scale.size == 1 else Units(scale.tolist(), offset.tolist())


def _are_their_numbers(units: Units) -> bool:
    return units.categories is not None and units.categories == list(range(len(units.categories)))
