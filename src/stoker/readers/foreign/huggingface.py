"""Hugging Face datasets, read straight from their Arrow tables."""

import copy
import io
import sys
from collections.abc import Callable
from collections.abc import Sequence as Names
from functools import cached_property, partial
from typing import Any

import numpy as np

from stoker.columns.kinds import Image, Kind, Plain, Sequence
from stoker.columns.pending import Pending
from stoker.core import work
from stoker.core.conversion import converted
from stoker.core.digest import digest
from stoker.core.errors import DataError, some
from stoker.core.values import Array, Batch, Indices, adopted, evenly_spread, object_array, stacked
from stoker.kernels import pillow
from stoker.kernels.codecs.options import DEFAULTS, PixelOptions
from stoker.kernels.codecs.pillow_pages import open_picture
from stoker.kernels.encoded import Encoded
from stoker.readers.foreign.huggingface_cells import (
    array_of,
    arrays_of,
    content_of,
    holds_plain_values,
    holds_times,
    is_picture,
    nesting_of,
    portable_digest,
    storage_of,
)
from stoker.readers.picture_modes import image_kind

_TENSOR_FORMATS = ("numpy", "torch", "tensorflow", "jax")
_ROWS_SAMPLED = 32


def is_huggingface(obj: Any) -> bool:
    """Whether this is a `datasets.Dataset`. The library's other containers are refused."""
    # The user's own package may well be called `datasets`.
    if not any(cls.__module__.startswith("datasets.") for cls in type(obj).__mro__):
        return False
    if "datasets.arrow_dataset" not in sys.modules:
        return False
    datasets = sys.modules["datasets"]
    if isinstance(obj, datasets.IterableDataset | datasets.IterableDatasetDict):
        raise DataError(f"an {type(obj).__name__} is a stream, with no random access. Load it without streaming=True.")
    if isinstance(obj, datasets.DatasetDict):
        split = next(iter(obj), "train")
        raise DataError(f"a DatasetDict holds the splits {some(obj)}. Pass one, as in from_dataset(splits[{split!r}]).")
    return isinstance(obj, datasets.Dataset)


def gives_its_table(obj: Any) -> bool:
    """Whether the items are the table's values, with no code of the user's in between."""
    own = type(obj).__getitem__ is sys.modules["datasets"].Dataset.__getitem__
    return own and obj.format["type"] != "custom" and "dtype" not in obj.format["format_kwargs"]


class HuggingFace:
    """Numbers are kept in flat arrays once used. Text, lists and pictures stay in the memory-mapped table."""

    by_sample = True

    def __init__(self, obj: Any, options: PixelOptions = DEFAULTS) -> None:
        self.pixel_options = options
        if not len(obj):
            raise DataError("the Dataset is empty.")
        form = obj.format
        # A copy, since set_format changes a dataset in place.
        self.obj = obj.with_format(None)
        self._narrowed = set(form["columns"]) if form["type"] in _TENSOR_FORMATS else set()
        #: The library whose arrays the format gives a column in.
        self.column_libraries = dict.fromkeys(self._narrowed, form["type"])
        self._features = {
            name: feature
            for name, feature in obj.features.items()
            if form["output_all_columns"] or name in form["columns"]
        }
        self.modes = {name: self._mode(name) for name, feature in self._features.items() if is_picture(feature)}
        self.schema = {name: self._kind(name) for name in self._features}
        self.in_memory = all(kind.shape == () and kind.dtype != "str" for kind in self.schema.values())

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not hasattr(type(self), name)}

    def __len__(self) -> int:
        return len(self.obj)

    def read(self, rows: Indices, names: Names[str]) -> Batch:
        return {name: self._readers[name](rows) for name in names}

    def stored(self, name: str) -> Array | None:
        kind = self.schema[name]
        if isinstance(kind, Sequence) and name not in self._stored:
            cells = self._cells(name, np.arange(len(self)))
            self._stored[name] = object_array([array_of(name, cell, kind, fresh=False) for cell in cells])
        elif kind.shape != () and name not in self._stored and not holds_times(self._features[name]):
            return None
        if name not in self._stored:
            from stoker.tables.column_types.columns import flat

            column = flat(self.obj.data.column(name))
            values: Any = getattr(column, "array", column)
            if name in self._narrowed and values.dtype.kind in "iuf":
                were_floats = "int" not in str(self.obj.data.column(name).type)
                values = converted(values, kind.dtype, f"column {name!r}", rounding=were_floats)
            self._stored[name] = values if self._indices is None else values[self._indices]
        return self._stored[name]

    def shapes(self, name: str) -> Indices | None:
        kind = self.schema[name]
        if isinstance(kind, Image) or not kind.shape or None in kind.shape[1:]:
            return None
        lengths = [storage_of(chunk).value_lengths().fill_null(0) for chunk in self.obj.data.column(name).chunks]
        shapes = np.tile(np.array([0, *kind.shape[1:]], np.int64), (len(self), 1))
        shapes[:, 0] = np.concatenate(lengths)[slice(None) if self._indices is None else self._indices]
        return shapes

    def locate(self, row: int) -> str | None:
        name = next(iter(self.modes), None)
        return name and (self._cells(name, np.array([row]))[0].as_py() or {}).get("path")

    def shard_bounds(self) -> Indices:
        """A shard is an Arrow file. After `shuffle`, `select` or the like, rows no longer follow the files."""
        blocks = getattr(self.obj.data, "blocks", None) if self._indices is None else None
        return np.unique(np.cumsum([0, *(len(block[0]) for block in blocks)] if blocks else [0, len(self)]))

    def fingerprint(self) -> str:
        # The library's own changes with the folder, and from run to run after a map that it cannot hash.
        parts: list[object] = []
        for name in sorted(self.schema):
            if self.schema[name].shape == () and self.schema[name].dtype != "str":
                parts += [name, self.stored(name)]
            else:
                cells = self._cells(name, evenly_spread(len(self), _ROWS_SAMPLED))
                parts += [name, [portable_digest(cell.as_py()) for cell in cells]]
        return digest(*parts)

    @cached_property
    def may_hold_dates(self) -> set[str]:
        """The columns of which a few rows are cheap to look at, for dates."""
        return {name for name, kind in self.schema.items() if kind.dtype == "str" or holds_times(self._features[name])}

    @cached_property
    def samples_origin(self) -> str:
        """Two sources of one dataset hold the same samples."""
        return self.fingerprint()

    @property
    def taken_from(self) -> "tuple[HuggingFace, Indices] | None":
        """The whole table and the rows of it that these are, if the library has chosen some."""
        if self._indices is None:
            return None
        whole = copy.copy(self)
        whole.obj = copy.copy(self.obj)
        whole.obj._indices = None
        return whole, self._indices

    @property
    def repeats_samples(self) -> bool:
        """Whether some row of the table is here twice."""
        return self._indices is not None and len(np.unique(self._indices)) < len(self)

    @cached_property
    def _indices(self) -> Indices | None:
        """Each row's place in the table, after `select`, `shuffle`, `sort` or `filter`."""
        indices = self.obj._indices
        return None if indices is None else indices.column(0).to_numpy().astype(np.int64)

    @cached_property
    def _stored(self) -> dict[str, Array]:
        return {}

    @cached_property
    def _chunks(self) -> dict[str, tuple[list[Any], Indices]]:
        columns = {name: list(map(storage_of, self.obj.data.column(name).chunks)) for name in self._features}
        return {name: (chunks, np.cumsum([0, *map(len, chunks)])) for name, chunks in columns.items()}

    @cached_property
    def _readers(self) -> dict[str, Callable[[Indices], Any]]:
        def reader(name: str, kind: Kind) -> Callable[[Indices], Any]:
            if name in self.modes:
                return partial(self._pictures, name)
            if kind.dtype is None and holds_plain_values(self._features[name]):
                return partial(self._values, name)
            if kind.dtype is None:
                return partial(_decoded, self.obj.select_columns([name]), name)
            return partial(self._text if kind.dtype == "str" else self._arrays if kind.shape else self._numbers, name)

        return {name: reader(name, kind) for name, kind in self.schema.items()}

    def _cells(self, name: str, rows: Indices, in_table: bool = False) -> list[Any]:
        # Arrow's take would first join all the chunks.
        chunks, starts = self._chunks[name]
        rows = rows if in_table or self._indices is None else self._indices[rows]
        found = starts.searchsorted(rows, "right") - 1
        return [chunks[chunk][row] for chunk, row in zip(found.tolist(), (rows - starts[found]).tolist(), strict=True)]

    def _numbers(self, name: str, rows: Indices) -> Array:
        values = self.stored(name)
        assert values is not None
        return values.take(rows)

    def _text(self, name: str, rows: Indices) -> list[str | None]:
        return [cell.as_py() for cell in self._cells(name, rows)]

    def _values(self, name: str, rows: Indices) -> Any:
        return stacked([adopted(cell.as_py()) for cell in self._cells(name, rows)])

    def _arrays(self, name: str, rows: Indices) -> Any:
        kind = self.schema[name]
        values = arrays_of(name, self._cells(name, rows), kind)
        return values if isinstance(kind, Sequence) else stacked(values)

    def _pictures(self, name: str, rows: Indices) -> Pending:
        cells = self._cells(name, rows)
        contents = work.each(lambda slot: content_of(name, cells[slot].as_py()), len(cells))
        return Pending.of(Encoded(contents, self.modes[name], options=self.pixel_options), len(contents))

    def _mode(self, name: str) -> pillow.Mode:
        """The feature's own, or else what suits a sample of the whole table, so that all its subsets agree."""
        if self._features[name].mode:
            return str(self._features[name].mode)
        found = set()
        for cell in self._cells(name, evenly_spread(self.obj.data.num_rows, _ROWS_SAMPLED), in_table=True):
            try:
                with open_picture(io.BytesIO(content_of(name, cell.as_py()))) as picture:
                    found.add(picture.mode)
            except (DataError, OSError):
                continue  # It fails in its batch, where on_error applies.
        coloured = found & {"RGB", "CMYK"} or found > {"RGBA"}
        return "RGB" if coloured else "index" if "P" in found and found <= {"P", "L"} else None

    def _kind(self, name: str) -> Kind:
        if name in self.modes:
            return image_kind(self.modes[name])
        shape, feature = nesting_of(self._features[name])
        kind = type(feature).__name__
        element = "int64" if kind == "ClassLabel" else feature.dtype if kind.startswith(("Value", "Array")) else ""
        if element.endswith("string") and not shape:
            return Plain((), "str")
        if not element.startswith(("bool", "int", "uint", "float", "double")):
            return Plain()
        dtype = np.dtype("float32" if element == "float" else element)
        if name in self._narrowed and dtype.kind != "b":
            dtype = np.dtype("float32" if dtype.kind == "f" else "int64")
        if not shape and dtype.kind != "f" and self.obj.data.column(name).null_count:
            from stoker.tables.column_types.columns import flat

            # Floats would round large identifiers.
            if not isinstance(flat(self.obj.data.column(name)), np.ndarray):
                return Plain()
            dtype = np.dtype("float32" if name in self._narrowed else "float64")
        padded = bool(shape) and shape[0] is None and None not in shape[1:]
        return (Sequence if padded else Plain)(shape, dtype, classes=getattr(feature, "names", None))


def _decoded(obj: Any, name: str, rows: Indices) -> Any:
    """Any other feature, as the library itself decodes it."""
    return stacked([adopted(value) for value in obj[rows.tolist()][name]])
