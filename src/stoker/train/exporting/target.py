"""Following the target column back through a dataset, to the units that it was read in."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from stoker.columns.deferred import realized
from stoker.columns.kinds import Kind, Raster
from stoker.core.errors import DataError, StokerError
from stoker.core.protocols import describe
from stoker.core.values import Array, Batch, evenly_spread
from stoker.dataset.dataset import Dataset
from stoker.dataset.nodes.casting import Declare
from stoker.dataset.nodes.columns import Beside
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


def units_for(data: Dataset, target: str, outputs: list[Any], fields: list[str]) -> Units:
    """What undoes the transforms of `target`, checked on the model's `outputs` for some samples.

    `fields` are the columns that the loader gives besides the inputs.
    """
    if not isinstance(target, str):
        raise TypeError(f"target is one column's name; got {target!r}. For several, T.Stack them into one.")
    data.schema.kind(target)
    try:
        if len(outputs) != 1:
            raise DataError(f"the model has {len(outputs)} outputs. Wrap it in a module that returns only that one.")
        name = target + NEXT if twin_of(data, target) == target + NEXT else target
        units, output = _units(data.tree.root, name), np.asarray(outputs[0][0])
        if not {name, target}.intersection(fields):
            _check_trained_on(data, units, fields)
        if np.ndim(units.scale):
            units = _for_each_feature(units, output.shape, _shape_of(data, name))
        elif output.dtype.kind == "f":
            units = _for_scores(data, name, units, output)
        units(output[None])
    except DataError as error:
        raise StokerError(f"cannot export with target={target!r}: {error}") from None
    return units


def _check_trained_on(data: Dataset, units: Units, fields: list[str]) -> None:
    others = {}
    for name in fields:
        with suppress(DataError):
            others[name] = _units(data.tree.root, name)
    scaled = [name for name, other in others.items() if other != Units()]
    if scaled and units not in others.values():
        raise DataError(
            f"the loader's fields name {scaled[0]!r}, which has other units. Pass target={scaled[0]!r}, or the dataset "
            "in place of the loader if the model does predict this column."
        )


def _shape_of(data: Dataset, name: str) -> tuple[int | None, ...]:
    return data.schema[name].shape or np.shape(realized(data.tree.read([0], name)[name])[0])


def _for_each_feature(units: Units, output: tuple[int, ...], target: tuple[int | None, ...]) -> Units:
    """Only the target's own shape, or all of it in one row, shows which feature each output is."""
    if None in target:
        fits = len(output) == len(target)
    elif len(output) == 1 and output[0] == (size := int(np.prod(np.array(target)))):
        times = size // len(units.scale)
        return Units(units.scale * times, units.offset * times)
    else:
        fits = _squeezed(output) == _squeezed(target)
    if not fits:
        raise DataError(
            f"its {len(units.scale)} features have their own scales, so a sample's output must have its shape, "
            f"{target}, or be that flattened; got {output}. Name the column that the model predicts."
        )
    return units


def _for_scores(data: Dataset, name: str, units: Units, output: Array) -> Units:
    """Whole numbers may be counts or classes, and the size of the output tells which the model takes them for."""
    values = _whole_numbers(data, name) if units == Units() or _are_their_numbers(units) else None
    shape = _shape_of(data, name)
    one_each = output.size == 1 or (values is not None and _squeezed(output.shape) == _squeezed(shape))
    if values is not None and units == Units():
        count = max(2, int(values.max()) + 1) if one_each else output.shape[-1]
        if one_each and (count > 2 or values.min() < 0):
            return units
        fits = one_each or _squeezed(output.shape[:-1]) == _squeezed(shape)
        if not fits or not 0 <= values.min() <= values.max() < count:
            raise DataError(
                f"it holds whole numbers from {values.min()} to {values.max()}, and outputs of shape {output.shape} "
                "are no scores for those. If they are classes, number them with T.Ordinal. If not, leave target out."
            )
        units = Units(categories=[False, True] if values.dtype == bool and count == 2 else list(range(count)))
    if one_each and len(units.categories or ()) == 2:
        raise DataError(
            "it has two classes, and the model gives one number, which may be a logit or a probability. Wrap the "
            "model in one that returns `logit > 0` or `probability > 0.5`, or leave target out to get the number."
        )
    return Units() if one_each and _are_their_numbers(units) else units


def _whole_numbers(data: Dataset, name: str) -> Array | None:
    """The column's values, or some of them, if they were read or are delivered as integers or booleans."""
    if isinstance(data.schema[name], Raster) or None in _shape_of(data, name):
        return None
    rows, stored = evenly_spread(len(data), _COMPARED_ROWS), data.tree.stored(name)
    some = np.asarray(realized(data.tree.read(rows, name)[name]))
    if stored is not None and stored.dtype.kind in "biu" and np.array_equal(stored[rows], some):
        return stored
    return some if some.dtype.kind in "biu" else None


def _squeezed(shape: tuple[int | None, ...]) -> list[int | None]:
    return [size for size in shape if size != 1]


@at_any_depth
def _units(node: Node, name: str) -> Units:
    match node:
        case Leaf():
            return _as_read(node.schema.kind(name))
        case Stepped() if name in written_by(node, 0):
            return _stepped(node, name)
        case Beside() if node.is_given and all(name in part.schema for part in node.parents):
            return _if_unchanged(node, name, "with_columns")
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
    parent = node.parents[0]
    before = parent.read([0], *node.bound().inputs(None) or ())
    if name in parent.schema or name in before:
        return _if_unchanged(node, name, describe(node.step))
    if scaled := [column for column in before if Dataset(parent).tree.past(column).recodings]:
        raise DataError(
            f"{describe(node.step)} makes {name!r} after {scaled[0]!r} was transformed, so its units are unknown. "
            "Put it before the transforms, or name what it reads with reads=."
        )
    return Units()


def _if_unchanged(node: Node, name: str, changer: str) -> Units:
    parent, rows = node.parents[0], evenly_spread(node.length, _COMPARED_ROWS)
    if _values(parent.read(rows, name), name) != _values(node.read(rows, name), name):
        raise DataError(
            f"{changer} changes {name!r}, and a bundle holds no Python code to undo that. Give the result "
            "a name of its own to predict in its units, or move the change into the model and the loss."
        )
    return _units(parent, name)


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
