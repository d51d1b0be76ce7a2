"""The columns that a join adds where a file has several rows, or none."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from stoker.columns.kinds import Kind, Plain, Sequence
from stoker.columns.schema import Schema
from stoker.core.conversion import converted
from stoker.core.errors import Refusal
from stoker.core.values import Array, Indices, Ragged, object_array
from stoker.dataset.nodes.leaf import Leaf
from stoker.dataset.nodes.node import Node
from stoker.dataset.sources.arrays import Arrays
from stoker.dataset.sources.tabular import Stray, sequence_kinds
from stoker.tables.table import text_type


def gathered(columns: Mapping[str, Array], counts: Indices, schema: Schema) -> Node:
    """A row for each count, with the list of that many values."""
    offsets = np.concatenate([[0], np.cumsum(counts)])
    lists: dict[str, Any] = {}
    for name, values in columns.items():
        if values.dtype != object:
            lists[name] = Ragged(values, offsets)
            continue
        _check_no_stray(values)
        if schema[name] == Plain((), "str"):
            # Much repeated text is stored as objects, but saved states know these lists as text.
            lists[name] = Ragged(values.astype(text_type(None in values)), offsets)
        else:
            lists[name] = np.fromiter((piece.tolist() for piece in np.split(values, offsets[1:-1])), object)
    return Leaf(Arrays(lists, sequence_kinds(lists)))


def with_gaps(columns: Mapping[str, Array], schema: Schema) -> Node:
    """The columns, and one more row in which every value is missing."""
    longer: dict[str, Any] = {}
    kinds: dict[str, Kind] = {}
    for name, values in columns.items():
        kind = schema[name]
        if values.dtype == object and isinstance(kind, Sequence):
            longer[name], kinds[name] = Ragged.of([*values, values[0][:0]]), kind
        elif values.dtype.kind in "biufcmM":
            longer[name] = _with_nan(values, name)
            kinds[name] = Plain(values.shape[1:], longer[name].dtype, classes=kind.classes)
        elif values.dtype.kind in "UT" and values.ndim == 1:
            longer[name] = np.array([*values.tolist(), None], np.dtypes.StringDType(na_object=None))
        else:
            _check_no_stray(values)
            longer[name] = object_array([*values.tolist(), None])
    return Leaf(Arrays(longer, kinds))


def _with_nan(values: Array, name: str) -> Array:
    """Whole numbers and flags have no NaN, so they become floats."""
    if values.dtype.kind in "biu":
        try:
            values = converted(values, np.float64, f"column {name!r}")
        except Refusal as error:
            raise Refusal(
                f'{error} missing="keep" needs floats, for NaN. Read the column as text, with '
                f'read_table(..., types={{"{name}": str}}), or leave it out with select.'
            ) from None
    gap = np.full((1, *values.shape[1:]), "NaT" if values.dtype.kind in "mM" else np.nan, values.dtype)
    return np.concatenate([values, gap])


def _check_no_stray(values: Array) -> None:
    for value in values:
        if isinstance(value, Stray):
            value.refuse()
