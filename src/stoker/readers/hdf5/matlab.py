"""MATLAB's arrays, whose axes HDF5 lists backwards."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from stoker.core.errors import Refusal
from stoker.core.values import Array, Indices
from stoker.readers.hdf5.packing import text_of
from stoker.readers.ndarrays.choosing import candidates
from stoker.readers.ndarrays.columns import Box, Column, Contents, whole_box
from stoker.readers.ndarrays.sparse import SparseRows

AXES = ("stored", "matlab", "matlab_last")


class Turned:
    """A column with its axes reversed, from the axis `first` on."""

    def __init__(self, column: Column, first: int) -> None:
        self.column, self.first = column, first
        self.shape, self.dtype = self._turned(column.shape), column.dtype

    def take(self, rows: Indices) -> Array:
        if self.first:
            return self._transposed(self.column.take(rows)).copy()
        edges = [0, *(np.flatnonzero(np.diff(rows) != 1) + 1).tolist(), len(rows)]
        runs = [slice(int(rows[start]), int(rows[stop - 1]) + 1) for start, stop in pairwise(edges)]
        return np.ascontiguousarray(np.concatenate([self.box((run, *whole_box(self.shape[1:]))) for run in runs]))

    def box(self, box: Box) -> Array:
        return self._transposed(self.column.box(self._turned(box)))

    def _transposed(self, values: Array) -> Array:
        return values.transpose(self._turned(tuple(range(values.ndim))))

    def _turned(self, items: tuple[Any, ...]) -> tuple[Any, ...]:
        return (*items[: self.first], *items[self.first :][::-1])


def arrange(
    contents: Contents,
    described: Mapping[str, Any],
    axes: str | None,
    wanted: Sequence[str] | None,
    images: Sequence[str],
    by_row: bool,
) -> None:
    """Put the axes of a file's arrays in the order that is asked for, or that their lengths call for."""
    classes = {name: text_of(attributes.get("MATLAB_class")) for name, attributes in described.items()}
    contents.texts.update(name for name, kind in classes.items() if kind == "char")
    if axes is None and any(classes.values()):
        axes = _settled(contents, candidates(contents, wanted)) if by_row else None
        if axes is None and images:
            raise Refusal(
                f"{contents.file.name} is from MATLAB, whose axes are stored backwards, so the pictures in "
                f'{images[0]!r} would be transposed. Pass axes="{"matlab_last" if by_row else "matlab"}" for the '
                'height, width and channels that MATLAB shows, or axes="stored" for the order of h5py.'
            )
    if axes not in ("matlab", "matlab_last"):
        return
    for name, column in list(contents.columns.items()):
        if column.dtype.kind in "biufc" and len(column.shape) > 1 + (axes == "matlab_last"):
            contents.put(name, Turned(column, int(axes == "matlab_last")))
            if isinstance(column.block, SparseRows) and by_row:
                contents.refused[name] = "it is a sparse matrix, stored a column at a time. Save full() of it"


def _settled(contents: Contents, chosen: list[str]) -> str | None:
    """Samples are counted by the end of the shape on which more arrays agree."""
    shapes = {
        name: column.shape
        for name, column in contents.columns.items()
        if len(column.shape) > 1 and math.prod(column.shape) > 1
        if name not in contents.aside and name not in contents.texts
    }
    dense = [name for name in chosen if name in shapes and not isinstance(contents.columns[name].block, SparseRows)]
    if not dense:
        return None
    main = max(dense, key=lambda name: math.prod(shapes[name]))

    def support(end: int) -> tuple[int, int]:
        agreeing = {name for name, shape in shapes.items() if shape[end] == shapes[main][end] > 1}
        return len(agreeing.intersection(chosen)), len(agreeing)

    if support(0) == support(-1) and len(shapes[main]) == 2:
        columns, rows = shapes[main]
        raise Refusal(
            f"{main!r} in {contents.file.name} is a MATLAB matrix of {rows:,} by {columns:,}. Pass "
            f'axes="matlab" if its {rows:,} rows are the samples, or axes="matlab_last" if its {columns:,} columns are.'
        )
    return "matlab" if support(-1) > support(0) else None
