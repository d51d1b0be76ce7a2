"""Sparse matrices, which are stored as several arrays that mean nothing apart."""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from stoker.core.errors import DataError
from stoker.core.values import Array, Indices
from stoker.readers.ndarrays.columns import Box, Column, Contents

# What stands beside `data` in the layouts of SciPy and MATLAB. Only the first two say where each row begins.
_LAYOUTS = (
    ("indices", "indptr"),
    ("ir", "jc"),
    ("row", "col", "shape"),
    ("coords", "format", "shape"),
    ("offsets", "format", "shape"),
)
_DESCRIPTIONS = ("shape", "format", "_is_array")


class SparseRows:
    """A matrix in compressed rows (CSR), which is delivered dense."""

    def __init__(self, data: Column, indices: Column, starts: Column, shape: tuple[int, int], where: str) -> None:
        self.data, self.indices, self.starts, self.where = data, indices, starts, where
        self.shape, self.dtype = shape, data.dtype

    def take(self, rows: Indices) -> Array:
        firsts, counts = self._bounds[rows], self._bounds[rows + 1] - self._bounds[rows]
        places = np.repeat(firsts - counts.cumsum() + counts, counts) + np.arange(counts.sum())
        return self._dense(counts, lambda column: column.take(places))

    def box(self, box: Box) -> Array:
        bounds = self._bounds[box[0].start : box[0].stop + 1]
        run = slice(int(bounds[0]), int(bounds[-1]))
        return self._dense(np.diff(bounds), lambda column: column.box((run,)))[:, box[1]]

    def _dense(self, counts: Indices, read: Callable[[Column], Array]) -> Array:
        dense = np.zeros((len(counts), self.shape[1]), self.dtype)
        if counts.any():
            columns = read(self.indices).astype(np.int64)
            if not 0 <= columns.min() <= columns.max() < self.shape[1]:
                raise DataError(f"the sparse matrix {self.where} is damaged: it has values outside its shape.")
            # A place may be listed twice, and then its values add up.
            np.add.at(dense, (np.repeat(np.arange(len(counts)), counts), columns), read(self.data))
        return dense

    @cached_property
    def _bounds(self) -> Indices:
        bounds = self.starts.whole().astype(np.int64)
        stored = min(self.data.shape[0], self.indices.shape[0])
        if len(bounds) != self.shape[0] + 1 or (np.diff(bounds, prepend=0, append=stored) < 0).any():
            raise DataError(f"the sparse matrix {self.where} is damaged: its row pointers do not fit its values.")
        return bounds


def join_sparse(contents: Contents, declared: Callable[[str], tuple[int, ...] | None] = lambda name: None) -> None:
    """Put a column in place of each matrix's arrays. `declared` gives the shape of a group that says it is CSR."""
    for prefix, layout in list(_matrices(contents)):
        name = (prefix[:-1] if prefix[-1:] in "/_.-" else prefix) or "array"
        parts = [prefix + part for part in ("data", *layout, *_DESCRIPTIONS) if prefix + part in contents.columns]
        contents.aside.update(dict.fromkeys(parts))
        shape = declared(name) or _shape_of_rows(contents, prefix)
        if shape and len(shape) == 2 and layout in _LAYOUTS[:2] and name not in contents.columns:
            data, indices, starts = (contents.columns[part] for part in parts[:3])
            where = f"{name!r} of {contents.file.name}"
            contents.put(name, SparseRows(data, indices, starts, (int(shape[0]), int(shape[1])), where))
        else:
            contents.refused[name] = (
                "it is a sparse matrix that is not marked as CSR, so its rows cannot be read apart. "
                "Save it with scipy.sparse.save_npz(path, matrix.tocsr())"
            )


def _matrices(contents: Contents) -> Iterator[tuple[str, tuple[str, ...]]]:
    """The start that each matrix's names share, and its layout."""
    for name in contents.columns:
        if name.endswith("data"):
            prefix, flat = name.removesuffix("data"), len(contents.columns[name].shape) == 1
            for layout in _LAYOUTS:
                # Tiles of a picture may have a row, a column and a shape too.
                if all(prefix + part in contents.columns for part in layout) and ("row" not in layout or flat):
                    yield prefix, layout
                    break


def _shape_of_rows(contents: Contents, prefix: str) -> tuple[int, ...] | None:
    """The shape of a matrix that SciPy marks as CSR, or whose pointers fit its rows and not its columns."""
    marked, sides, starts = (contents.columns.get(prefix + part) for part in ("format", "shape", "indptr"))
    if not sides or not starts or sides.shape != (2,) or sides.dtype.kind not in "iu":
        return None
    rows, columns = sides.whole().tolist()
    if marked:
        return (rows, columns) if not marked.shape and marked.box(()).tolist() == "csr" else None
    return (rows, columns) if starts.shape == (rows + 1,) and rows != columns else None
