"""Dataset: an immutable table of named columns, and the steps applied to them."""

import operator
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from stoker.core.arguments import whole
from stoker.core.callers import called_from
from stoker.core.classes import codes_of
from stoker.core.counting import counted
from stoker.core.errors import DataError, some
from stoker.core.protocols import Source, Step
from stoker.core.schema import Kind, Schema
from stoker.core.values import Array, Batch, Indices
from stoker.dataset.arrays import Arrays
from stoker.dataset.casting import Declare
from stoker.dataset.columns import Beside, Renamed, Selected
from stoker.dataset.joining import joined
from stoker.dataset.leaf import Leaf
from stoker.dataset.leaks import check_fitted_apart, check_splittable
from stoker.dataset.lineage import past_of
from stoker.dataset.mapping import Map, MapBatch
from stoker.dataset.node import Node
from stoker.dataset.pieces import Segments, Spread
from stoker.dataset.rows import Rows, chosen_rows
from stoker.dataset.sample import read_sample, scanned
from stoker.dataset.splitting import deal, part_sizes
from stoker.dataset.stepped import Stepped
from stoker.dataset.tabular import Tabular
from stoker.dataset.union import Union
from stoker.dataset.windows import Windows
from stoker.frameworks.keras_call import check_not_given_to_keras
from stoker.storage.tables.options import Options
from stoker.transforms.past import Past

Function = Callable[..., Mapping[str, Any]]


class Dataset:
    """Named columns with random access. Methods return new datasets, and read no heavy column.

    >>> import stoker
    >>> data = stoker.from_arrays(x=[1, 2, 3]).map(lambda sample: {"y": 10 * sample["x"]})
    >>> len(data), int(data[2]["y"])
    (3, 30)
    """

    def __init__(self, source: Source | Node) -> None:
        if not isinstance(source, Node | Source):
            raise TypeError(f"a source has schema, __len__ and read. For {type(source).__name__}, use from_dataset.")
        self._node = source if isinstance(source, Node) else Leaf(source)

    def __len__(self) -> int:
        return self._node.length

    def __getitem__(self, index: int) -> Batch:
        """One sample as a dict, drawn as at seed 0, epoch 0, position `index`."""
        if isinstance(index, str | slice | list) or np.ndim(index):
            raise TypeError("data[i] takes one row number. Use data.column(name) or data.subset(rows).")
        if self._node.random_steps and called_from("torch.utils.data._utils.fetch", "stoker.readers.foreign"):
            raise DataError(
                "this dataset has random steps, and read a sample at a time it would draw the same in every epoch. "
                "Give it to stoker.Loader itself, with stoker.concat and data.map in place of other wrappers. "
                "The Hugging Face Trainer takes that loader with stoker.torch.TrainerMixin."
            )
        return read_sample(self._node, int(chosen_rows([operator.index(index)], len(self))[0]))

    def __iter__(self) -> Iterator[Batch]:
        return (self[index] for index in range(len(self)))

    def __format__(self, spec: str) -> str:
        check_not_given_to_keras(self)
        return super().__format__(spec)

    def __repr__(self) -> str:
        width = max(map(len, self.schema), default=0)
        lines = [f"Dataset of {counted(len(self), 'sample')}"]
        lines += [f"  {name:{width}}  {kind}" for name, kind in self.schema.items()]
        if self.schema._stale:
            lines.append("  (as they were before map, which may change and add columns)")
        if self.classes:
            lines.append(f"  classes: {some(self.classes)}")
        return "\n".join(lines)

    @property
    def schema(self) -> Schema:
        """Each column's kind."""
        return self._node.schema

    @property
    def classes(self) -> list[str] | None:
        """The class names in the order of their numbers, if the reader knows them."""
        kinds = [self.schema.get("label", Kind()), *self.schema.values()]
        return next((list(kind.classes) for kind in kinds if kind.classes), None)

    def column(self, name: str) -> Array:
        """A cheap column's stored values, read-only. Steps do not change them, and nothing is decoded."""
        self.schema.kind(name)
        values = self._node.stored(name)
        if values is None:
            raise DataError(
                f"column {name!r} is not stored in memory: it is read or computed a batch at a time. "
                f"To order or split by it, add its values with with_columns."
            )
        view = values.view()
        view.flags.writeable = False
        return view

    def scan(self, *names: str) -> Iterator[Batch]:
        """These columns, or all, after the steps: every row in order, in batches of some megabytes.

        Rows are drawn as `data[i]` draws them. Values that do not stack come as lists.
        """
        for name in names:
            self.schema.kind(name)
        return scanned(self._node, names)

    def with_columns(self, /, **arrays: Any) -> "Dataset":
        """Add or replace cheap columns, each with one value a row."""
        return Dataset(Beside(self._node, Leaf(Arrays(arrays))))

    def select(self, *names: str) -> "Dataset":
        """Keep only these columns."""
        if not names or not all(isinstance(name, str) for name in names):
            raise TypeError('select takes column names, as in select("image", "label"). For rows, use subset.')
        return Dataset(Selected(self._node, names))

    def rename(self, /, **names: str) -> "Dataset":
        """Rename columns, as in `rename(old="new")`."""
        return Dataset(Renamed(self._node, names))

    def cast(self, /, **kinds: Kind) -> "Dataset":
        """Declare columns' kinds, and the shape and type of flat values or raw bytes."""
        return self.transform(*(Declare(name, kind) for name, kind in kinds.items()))

    def join(self, table: Any, on: str, missing: str = "raise", *, gather: bool = False) -> "Dataset":
        """Add the columns of a table (a path, a data frame or a dataset) to the files that its rows name.

        `on` is a column of the table, or a pattern such as "{patient}/{scan}.dcm". It is matched to `path`,
        with or without the suffix. With `gather`, a file may have several rows, and each added column holds the
        list of their values.

        `missing` says what becomes of a file without a row: "raise", "drop" to leave it out, or "keep" to give it
        missing values (NaN, NaT or None), or with `gather` empty lists.
        """
        return Dataset(joined(self._node, table_node(table), on, missing, gather))

    def windows(self, length: int, horizon: int = 0, stride: int = 1, group: str | None = None) -> "Dataset":
        """Windows of `length` rows, one every `stride` rows, with the `horizon` rows after each as `<column>_next`.

        A window stays among the rows that agree in the column `group`.

        >>> import stoker
        >>> stoker.from_arrays(x=range(1, 26)).windows(3, horizon=2, stride=5)[1]
        {'x': array([6, 7, 8]), 'x_next': array([ 9, 10])}
        """
        return Dataset(Windows(self._node, length, horizon, stride, group))

    def segments(self, column: str, length: int, stride: int | None = None, axis: int = -1) -> "Dataset":
        """Cut each sample's `column` along `axis` into pieces of `length`, one a row, repeating the other columns."""
        return Dataset(Segments(self._node, column, length, stride, axis))

    def spread(self, column: str, *, into: str) -> "Dataset":
        """A row for each item of the lists in `column`. The item is the column `into`, and the list stays whole."""
        return Dataset(Spread(self._node, column, into))

    def transform(self, *steps: Step) -> "Dataset":
        """Apply steps from `stoker.transforms`, in order."""
        node = self._node
        for step in steps:
            if isinstance(step, type) or not isinstance(step, Step):
                raise TypeError(
                    f"transform takes steps, such as T.Resize(256); got {step!r}. For your own function, use map."
                )
            check_fitted_apart(step, node)
            suited = getattr(step, "_suited", None)
            node = Stepped(node, suited(Dataset(node)) if suited else step)
        return Dataset(node)

    def map(self, fn: Function, reads: str | Sequence[str] | None = None, random: bool = False) -> "Dataset":
        """Merge in the dict that `fn` returns for each sample.

        `fn` gets a dict of the columns in `reads`, or of all, and may run on several threads at once.
        With `random=True` it is called as `fn(sample, rng)`, with a NumPy generator seeded from the key.
        """
        return self.transform(Map(fn, _names(reads), random))

    def map_batch(self, fn: Function, reads: str | Sequence[str] | None = None, random: bool = False) -> "Dataset":
        """As `map`, but `fn` gets and returns whole columns, with a row for each sample of the batch."""
        return self.transform(MapBatch(fn, _names(reads), random))

    def subset(self, rows: Any) -> "Dataset":
        """The rows given by indices, a slice or a mask of booleans."""
        node = Rows(self._node, chosen_rows(rows, len(self)))
        node.overlapping = node.repeats()
        return Dataset(node)

    def split(
        self, *shares: float, seed: int = 0, stratify: str | None = None, group: str | None = None
    ) -> tuple["Dataset", ...]:
        """Disjoint parts, sized by fractions or counts.

        The column `stratify` keeps its proportions in every part. Rows that agree in the column
        `group` stay together, so sizes are then as near as the groups allow.
        """
        parts = self._deal(part_sizes(shares, len(self)), seed, stratify, group)
        return tuple(self._part(parts == part, group) for part in range(len(shares)))

    def folds(
        self, count: int = 5, *, seed: int = 0, stratify: str | None = None, group: str | None = None
    ) -> list[tuple["Dataset", "Dataset"]]:
        """`count` (training, validation) pairs for cross-validation. Each row is validated on once."""
        parts = self._deal(part_sizes([1 / whole("count", count, 2)] * count, len(self)), seed, stratify, group)
        return [(self._part(parts != fold, group), self._part(parts == fold, group)) for fold in range(count)]

    def cache(self, folder: str | os.PathLike[str] | None = None, version: str | int | None = None) -> "Dataset":
        """Keep the result of the steps so far on disk, memory-mapped. It fills as rows are first read.

        After `map` or `from_dataset`, give a `version`, and change it whenever that code changes.
        """
        from stoker.dataset.cache import Cached

        return Dataset(Cached(self._node, folder, version))

    @property
    def _rows_mark(self) -> object:
        return self._node.rows_mark

    def _past(self, name: str) -> Past:
        return past_of(self._node, name, Dataset)

    def _part(self, chosen: Array, group: str | None) -> "Dataset":
        node = Rows(self._node, np.flatnonzero(chosen))
        node.is_part, node.scattered = True, group is None
        return Dataset(node)

    def _deal(self, sizes: Indices, seed: int, stratify: str | None, group: str | None) -> Indices:
        check_splittable(self._node, grouped=group is not None)
        strata, groups = (None if name is None else codes_of(self.column(name), name) for name in (stratify, group))
        return deal(sizes, whole("seed", seed, None), strata, groups)


def concat(*datasets: Dataset) -> Dataset:
    """The rows of each dataset in turn. They need the same columns and classes, and each keeps its own steps."""
    if not datasets or not all(isinstance(data, Dataset) for data in datasets):
        raise TypeError("concat takes datasets, as in concat(first, second) or concat(*parts).")
    return Dataset(Union([data._node for data in datasets]))


def table_node(table: Any, local_copy: bool = False) -> Node:
    """A dataset's node, or that of a table given as `read_table` takes it."""
    if isinstance(table, Dataset):
        return table._node
    from stoker.storage.tables.parsing import parse_table

    return Leaf(Tabular(parse_table(table, Options(), local_copy)))


def _names(reads: str | Sequence[str] | None) -> tuple[str, ...] | None:
    if reads is not None and not len(reads):
        raise ValueError("reads must name at least one column.")
    return None if reads is None else (reads,) if isinstance(reads, str) else tuple(reads)
