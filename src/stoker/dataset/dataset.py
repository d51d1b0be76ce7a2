"""Dataset: an immutable table of named columns, and the steps applied to them."""

import operator
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from stoker.columns.action import Step
from stoker.columns.kinds import Kind, Mask, Volume
from stoker.columns.schema import Schema
from stoker.columns.source import Source
from stoker.columns.traits import suited
from stoker.core.arguments import whole
from stoker.core.errors import Refusal, counted, some
from stoker.core.protocols import describe
from stoker.core.values import Array, Batch, Indices
from stoker.dataset.cache.cached import Cached
from stoker.dataset.filtering import passing
from stoker.dataset.joining.join import joined
from stoker.dataset.joining.lookup import looked_up
from stoker.dataset.nodes.casting import Declare
from stoker.dataset.nodes.chains import folded_rows, relayed, renamed, selected, with_given
from stoker.dataset.nodes.leaf import Leaf, leaf_for
from stoker.dataset.nodes.mapping import Map, MapBatch
from stoker.dataset.nodes.node import Node
from stoker.dataset.nodes.object_casting import declaration, owners_first, with_objects_cast
from stoker.dataset.nodes.patches import Patches
from stoker.dataset.nodes.pieces import Segments, Spread
from stoker.dataset.nodes.rows import Rows, indices_of, no_row, taken
from stoker.dataset.nodes.stepped import Stepped
from stoker.dataset.nodes.union import Union
from stoker.dataset.nodes.windows import By, Windows
from stoker.dataset.sample import plain_samples, read_sample, scanned
from stoker.dataset.sources.arrays import Arrays
from stoker.dataset.sources.tabular import Tabular
from stoker.dataset.splits.leaks import check_fitted_apart, check_no_further_rows
from stoker.dataset.splits.splitting import at_random, by_time, part_sizes
from stoker.dataset.tracking.following import at_hand
from stoker.dataset.tracking.left_behind import check_past
from stoker.dataset.tracking.loose_lists import ready_for, with_type_seen
from stoker.dataset.tree import Tree
from stoker.integrations.keras.call import check_not_given_to_keras
from stoker.integrations.torch_loader import check_not_read_by_another_loader, held_by_torch_dataset
from stoker.tables.options import Options

Function = Callable[..., Mapping[str, Any]]


class Dataset:
    """Named columns with random access. Methods return new datasets, and read no heavy column.

    A column is cheap if its values are in memory, as labels and paths are. It is heavy if they are read a batch at a
    time, as images are.

    Args:
        source: Your own `stoker.Source`. The readers, such as `read_images` and `from_arrays`, make datasets without
            one.

    >>> import stoker
    >>> data = stoker.from_arrays(x=[1, 2, 3]).map(lambda sample: {"y": 10 * sample["x"]})
    >>> len(data), int(data[2]["y"])
    (3, 30)
    """

    def __init__(self, source: Source | Node) -> None:
        if not isinstance(source, Node | Source):
            raise TypeError(f"a source has schema, __len__ and read. For {type(source).__name__}, use from_dataset.")
        node = relayed(source) if isinstance(source, Node) else with_objects_cast(leaf_for(source))
        #: What stoker's other layers may know of the dataset. It is not part of the public interface.
        self.tree: Tree[Dataset] = Tree(node, Dataset)
        # The tree is pickled first, since it knows in what order.
        self._node = node

    def __len__(self) -> int:
        """The number of samples."""
        return self._node.length

    def __getitem__(self, index: int) -> Batch:
        """One sample as a dict. Random transforms draw as at seed 0, epoch 0, position `index`.

        Args:
            index: The row number. A negative one counts from the end.
        """
        if type(index) is not int and (isinstance(index, str | slice | list) or np.ndim(index)):
            raise TypeError("data[i] takes one row number. Use data.column(name) or data.subset(rows).")
        if self._node.random_steps:
            check_not_read_by_another_loader()
        if self._node.askers and held_by_torch_dataset():
            name = self._node.askers[0]
            raise Refusal(
                f"torch's Subset, random_split and ConcatDataset cannot follow {name}, which asks for further rows of "
                "the dataset: any rows that are left out would still be mixed in. Use data.split or data.subset "
                f"before {name}, and stoker.concat to put datasets together."
            )
        row, length = operator.index(index), self._node.length
        if not -length <= row < length:
            raise no_row(row, length)
        return read_sample(self._node, row % length, self.tree.plain_reader())

    def __iter__(self) -> Iterator[Batch]:
        """Every sample in order, as `data[i]` gives it. To train, use a `Loader`."""
        if type(self).__getitem__ is Dataset.__getitem__ and (read := self.tree.plain_reader()):
            return plain_samples(self._node, read)
        return (self[index] for index in range(len(self)))

    def __format__(self, spec: str) -> str:
        check_not_given_to_keras(self)
        return super().__format__(spec)

    def __repr__(self) -> str:
        width = max(map(len, self.schema), default=0)
        lines = [f"Dataset of {counted(len(self), 'sample')}"]
        lines += [f"  {name:{width}}  {kind}" for name, kind in self.schema.items()]
        if name := self._class_column:
            lines.append(f"  classes: {some(each for each in self.schema[name].classes or () if each != '')}")
        if steps := _outline(self._node):
            lines.append(f"  steps: {', '.join(steps)}")
        if self.schema.stale:
            lines.append("  (as they were before map, which may change and add columns)")
        return "\n".join(lines)

    @property
    def schema(self) -> Schema:
        """Each column's kind."""
        return self._node.schema

    @property
    def classes(self) -> list[str] | None:
        """The class names in the order of their numbers, if they are known.

        After a `map` that regroups or renumbers the labels they are not, until `cast` names the new ones.
        """
        name = self._class_column
        return list(self.schema[name].classes or ()) if name and self.tree.keeps_classes(name) else None

    @property
    def indices(self) -> Indices:
        """The number of each row in the dataset that `subset`, `head`, `filter`, `split` or `folds` took it from.

        It is read-only, and lasts through every method that keeps the rows, such as `transform`. So a batch's
        predictions belong at `part.indices[batch["index"]]`. Other datasets raise an `AttributeError`.

        >>> import stoker
        >>> stoker.from_arrays(x=[1, 5, 3]).filter(lambda sample: sample["x"] > 2).rename(x="y").indices
        array([1, 2])
        """
        if (rows := indices_of(self._node)) is None:
            raise AttributeError(
                "this dataset has no indices. Only the result of subset, head, filter, split or folds has them, until "
                "concat, windows, segments, spread or a join changes its rows. To follow rows through those, number "
                "them first, with with_columns(row=np.arange(len(data)))."
            )
        return at_hand(rows, "indices")

    def column(self, name: str) -> Array:
        """A cheap column's stored values, read-only. Transforms do not change them, and nothing is decoded.

        Args:
            name: The column.
        """
        self.schema.kind(name)
        return at_hand(self._node.stored(name), name)

    def scan(self, *names: str) -> Iterator[Batch]:
        """Every row in order, after the transforms, in batches of some megabytes.

        Random transforms draw as they do for `data[i]`. Values that do not stack come as lists.

        Args:
            names: The columns to read. By default, all.
        """
        for name in names:
            self.schema.kind(name)
        return scanned(self._node, names)

    def with_columns(self, /, **arrays: Any) -> "Dataset":
        """Add or replace cheap columns.

        Args:
            arrays: For each column's name, an array or list with one value a row.
        """
        return Dataset(with_given(self._node, Leaf(Arrays(arrays))))

    def select(self, *names: str) -> "Dataset":
        """Keep only some columns.

        Args:
            names: The columns to keep, in their new order.
        """
        if not names or not all(isinstance(name, str) for name in names):
            raise TypeError('select takes column names, as in select("image", "label"). For rows, use subset.')
        return Dataset(selected(self._node, names))

    def rename(self, /, **names: str) -> "Dataset":
        """Rename columns.

        Args:
            names: The new name of each column, as in `rename(old="new")`.
        """
        return Dataset(renamed(self._node, names))

    def cast(self, /, **kinds: Kind) -> "Dataset":
        """Declare what columns hold, so that transforms and batching treat them accordingly.

        Args:
            kinds: The kind of each column, as in `cast(pixels=stoker.Image((28, 28, 1)))`. Its shape and type also say
                how to read flat values or raw bytes. Boxes, keypoints and other values of objects may be lists, arrays
                or JSON, and are brought to the form that they have in a pipeline.
        """
        data = self
        for name, kind in owners_first(kinds):
            renames = bool(getattr(kind, "classes", None) and self.schema.kind(name).classes)
            check_past(data, name, kind)
            kind = with_type_seen(data._node, name, kind)
            data = data.transform(declaration(name, kind, renames and not self.tree.keeps_classes(name)))
        return data

    def join(self, table: Any, on: str, missing: str = "raise", *, gather: bool = False) -> "Dataset":
        """Add the columns of a table to the files that its rows name.

        The files keep their order. For the table's, as a submission needs, use `read_images(table, root=, path=)`.

        Args:
            table: A path, a data frame or a dataset.
            on: A column of the table, or a pattern such as "{patient}/{scan}.dcm". It is matched to the column `path`,
                with or without the suffix. A missing name matches nothing, not even another missing name.
            missing: What becomes of a file without a row: "raise", "drop" to leave it out, or "keep" to give it missing
                values (NaN, NaT or None), or with `gather` empty lists.
            gather: A file may have several rows, and each added column holds the list of their values.
        """
        return Dataset(joined(self._node, table_node(table), on, missing, gather))

    def lookup(
        self, other: "Dataset", rows: str, into: str | Mapping[str, str], *, column: str | None = None
    ) -> "Dataset":
        """Add the image, or another column, of the row of `other` that each sample names, as pairs and triplets need.

        It has random draws of its own, both in the transforms of `other` and in those that follow here.

        Args:
            other: The dataset to take it from. It may be this one.
            rows: The column of row numbers in `other`. A random `map` may choose them anew in each epoch.
            into: The name of the new column. A dict gives the new names of several columns, which are then read
                together, as an image and its mask have to be.
            column: The column of `other` to take. By default, its image.

        >>> import stoker
        >>> words = stoker.from_arrays(word=["a", "b", "c"])
        >>> stoker.from_arrays(j=[2, 0]).lookup(words, rows="j", into="other", column="word")[0]["other"]
        'c'
        """
        if not isinstance(other, Dataset):
            raise TypeError(f"lookup takes its rows from a stoker dataset; got {type(other).__name__}.")
        return Dataset(looked_up(self._node, other._node, rows, into, column))

    def windows(
        self, length: int, horizon: int = 0, stride: int = 1, group: str | None = None, *, by: By = None
    ) -> "Dataset":
        """Windows down the rows, oldest first. None bridges rows that were left out, or a step back in time.

        The sources of a `concat` are separate series, unless a column of times goes on from one to the next.
        Windows are plain arrays, which crops and flips leave alone, so apply those first.

        Args:
            length: The rows in a window.
            horizon: How many rows after each window to give as `<column>_next`.
            stride: The rows from one window's start to the next one's.
            group: A column that tells series apart. A window stays within one, and keeps one value of it.
            by: A column of dates or numbers to sort each series by. By default rows keep their order, unless a
                column of dates shows that they are listed newest first. They are then reversed, but a day's rows keep
                their order if a column such as `hour` rises within it. `False` takes them as they stand, gaps and all.

        >>> import stoker
        >>> stoker.from_arrays(x=range(1, 26)).windows(3, horizon=2, stride=5)[1]
        {'x': array([6, 7, 8]), 'x_next': array([ 9, 10])}
        """
        return Dataset(Windows(self._node, length, horizon, stride, group, by))

    def segments(self, column: str, length: int, stride: int | None = None, axis: int = -1) -> "Dataset":
        """Cut each sample's signal into pieces, one a row, repeating the other columns.

        Args:
            column: The column to cut.
            length: The length of a piece. An end that fills no piece is left out.
            stride: The distance from one piece's start to the next one's. By default `length`, so that they do not
                overlap.
            axis: The axis of one sample's value to cut along.
        """
        return Dataset(Segments(self._node, column, length, stride, axis))

    def patches(
        self,
        size: Any,
        count: int,
        *,
        foreground: float | None = None,
        classes: Sequence[int] | None = None,
        mask: str | None = None,
        fill: Any = 0,
        mask_fill: int = 0,
    ) -> "Dataset":
        """Several random patches of each volume or image, one a row, from one read. They are drawn anew each epoch.

        Row `i` is a patch of row `i // count`, and repeats its other columns. Earlier transforms run once for all the
        patches of a sample, and later ones draw for each patch. `shuffle=True` keeps a sample's patches next to each
        other. With several ranks or worker processes, a batch size that is a multiple of `count` keeps it to one read.

        Args:
            size: A volume's (depth, height, width), or an image's (height, width). One number is a cube or a square.
            count: How many patches each sample gives in an epoch.
            foreground: The probability that a patch is centred on the foreground. By default 0.5, if there is a mask.
            classes, mask, fill, mask_fill: As in `T.RandomPatch`.

        >>> import stoker
        >>> scans = stoker.from_arrays(volume=np.zeros((5, 20, 30, 30, 1))).cast(volume=stoker.Volume())
        >>> patches = scans.patches((8, 16, 16), 4)
        >>> len(patches), patches[0]["volume"].shape
        (20, (8, 16, 16, 1))
        """
        from stoker.transforms.geometry.patch import RandomPatch

        if np.ndim(size) == 0 and self.schema.named(Volume):
            size = (size,) * 3
        if foreground is None:
            foreground = 0.5 if self.schema.named(Mask) or mask is not None or classes is not None else 0
        step = RandomPatch(size, foreground=foreground, classes=classes, mask=mask, fill=fill, mask_fill=mask_fill)
        return Dataset(Patches(ready_for(step, self._node), suited(step, self), count))

    def bucket(self, sizes: Sequence[tuple[int, int]], *, interpolation: Any = "bilinear") -> "Dataset":
        """Cover and crop each image to the size of nearest aspect ratio, and add the cheap column `bucket`.

        `bucket` is that size's place in `sizes`, so `ByClass(column="bucket")` gives batches of one size. It comes from
        the columns `height` and `width`, which `read_images(sizes=True)` gives. Without them, every image is read now.

        Args:
            sizes: A list of (height, width).
            interpolation: As in `T.Resize`.
        """
        from stoker.dataset.buckets import with_buckets
        from stoker.transforms.geometry.aspect import CropToAspect

        step = CropToAspect(sizes, interpolation)
        return Dataset(with_buckets(self._node, step)).transform(step)

    def spread(self, column: str, *, into: str) -> "Dataset":
        """A row for each item of a column of lists, such as an image's captions, repeating the other columns.

        Args:
            column: The column of lists. It stays whole.
            into: The name of the new column that holds the item.
        """
        return Dataset(Spread(self._node, column, into))

    def transform(self, *steps: Step | Callable[..., Any]) -> "Dataset":
        """Apply transforms, in order. They run when samples are read.

        torchvision's and timm's transforms are taken too, in a `Compose` or one by one. Those that stoker has become
        its own, and the rest are wrapped in `T.Wrap`; printing the dataset shows which. `ToTensor` scales as it does
        in torchvision, but images stay channels last until a loader delivers them to torch. stoker's own
        steps round as they always do, and move any masks too.

        Args:
            steps: Transforms from `stoker.transforms`, or your own that follow `stoker.Step`, or torchvision's.
        """
        node = self._node
        for are_steps, group in groupby(steps, lambda step: isinstance(step, Step) and not isinstance(step, type)):
            given: list[Any] = list(group)
            for step in given if are_steps else _translated(given, node.schema):
                check_fitted_apart(step, node)
                step = suited(step, Dataset(node))
                node = relayed(Stepped(ready_for(step, node), step))
        return Dataset(node)

    def map(self, fn: Function, reads: str | Sequence[str] | None = None, random: bool = False) -> "Dataset":
        """Call a function on each sample, and merge in the dict of columns that it returns.

        What it draws from `random`, `np.random`, torch or a generator that it keeps follows from the seed, the epoch
        and the sample's position.

        Args:
            fn: Gets a dict of one sample's columns. It may run on several threads at once.
            reads: The columns that `fn` gets. By default all, which decodes every image.
            random: Call it as `fn(sample, rng)`, with a NumPy generator that is seeded for that sample.
        """
        return self.transform(Map(fn, _names(reads), random))

    def map_batch(self, fn: Function, reads: str | Sequence[str] | None = None, random: bool = False) -> "Dataset":
        """As `map`, but call the function once a batch.

        Args:
            fn: Gets and returns a dict of whole columns, each with a row for each sample of the batch.
            reads: The columns that `fn` gets. By default, all.
            random: Call it as `fn(batch, rng)`, with a NumPy generator that is seeded for that batch.
        """
        return self.transform(MapBatch(fn, _names(reads), random))

    def subset(self, rows: Any) -> "Dataset":
        """Some of the rows.

        Args:
            rows: Row numbers, a slice, or a mask with a boolean for each row.
        """
        check_no_further_rows(self._node, "subset")
        return _part(taken(folded_rows(self._node), rows))

    def filter(self, fn: Callable[[Mapping[str, Any]], Any], reads: str | Sequence[str] | None = None) -> "Dataset":
        """The rows of which `fn` is true, in their order. It runs once, now, and no heavy column is read.

        Args:
            fn: Gets each sample's cheap columns, as the steps so far leave them, and returns whether to keep it.
            reads: The columns that `fn` gets. By default, any that it asks for.

        >>> import stoker
        >>> stoker.from_arrays(x=[1, 5, 3]).filter(lambda sample: sample["x"] > 2, reads="x").column("x")
        array([5, 3])
        """
        check_no_further_rows(self._node, "filter")
        node, flags = passing(self._node, fn, _names(reads))
        return _part(taken(folded_rows(node), flags))

    def head(self, n: int) -> "Dataset":
        """The first rows.

        Args:
            n: How many. If there are fewer, all are kept.
        """
        check_no_further_rows(self._node, "head")
        return _part(taken(folded_rows(self._node), slice(whole("n", n))))

    def split(
        self,
        *shares: float,
        seed: int = 0,
        stratify: str | None = None,
        group: str | None = None,
        by: str | None = None,
    ) -> tuple["Dataset", ...]:
        """Parts that share no row, file or recording. Each keeps its rows in their order.

        Args:
            shares: The parts' sizes, as fractions or counts. Where rows have to stay together, they are as near
                as that allows.
            seed: Decides which rows go where.
            stratify: A column whose classes keep their proportions in every part. With a class for each object, an
                image counts for the rarest that it shows.
            group: A column whose equal rows stay together. By default the segments of each sample do, and the
                windows of each series.
            by: A column of dates or numbers. Each part is then wholly earlier than the next, and nothing is random.

        >>> import stoker
        >>> days = stoker.from_arrays(date=["2024-03-01", "2024-01-01", "2024-02-01"])
        >>> days.split(2, 1, by="date")[1].column("date").tolist()
        ['2024-03-01']
        """
        if by is not None and (stratify, group) != (None, None):
            raise ValueError("by= cuts all rows at one time, so it goes with neither stratify= nor group=.")
        check_no_further_rows(self._node, "split")
        sizes, seed = part_sizes(shares, len(self)), whole("seed", seed, None)
        parts = at_random(self._node, sizes, seed, stratify, group) if by is None else by_time(self._node, sizes, by)
        return tuple(_part(parts.part(parts.numbers == part)) for part in range(len(shares)))

    def folds(
        self, count: int = 5, *, seed: int = 0, stratify: str | None = None, group: str | None = None
    ) -> list[tuple["Dataset", "Dataset"]]:
        """(training, validation) pairs for cross-validation. Each row is validated on once.

        Args:
            count: The number of pairs.
            seed: Decides which rows go where.
            stratify: A column whose classes keep their proportions in every fold.
            group: A column whose equal rows stay together, as in `split`.
        """
        check_no_further_rows(self._node, "folds")
        sizes = part_sizes([1 / whole("count", count, 2)] * count, len(self))
        parts = at_random(self._node, sizes, whole("seed", seed, None), stratify, group)
        held = (parts.numbers == fold for fold in range(count))
        return [(_part(parts.part(~rows)), _part(parts.part(rows))) for rows in held]

    def cache(self, folder: str | os.PathLike[str] | None = None, version: str | int | None = None) -> "Dataset":
        """Keep the result of the transforms so far on disk, memory-mapped. It fills as rows are first read.

        Call it before any random transform.

        Args:
            folder: A local folder for the file. By default, one in stoker's cache folder.
            version: Needed after `map` or `from_dataset`. Change it whenever the files or settings that such code reads
                change.
        """
        return Dataset(Cached(self._node, folder, version))

    @property
    def _class_column(self) -> str | None:
        return next((name for name in ("label", *self.schema) if self.schema.get(name, Kind()).classes), None)


def concat(*datasets: Dataset) -> Dataset:
    """The rows of each dataset in turn. Each keeps its own transforms.

    Args:
        datasets: Datasets with the same columns and classes.
    """
    if not datasets or not all(isinstance(data, Dataset) for data in datasets):
        raise TypeError("concat takes datasets, as in concat(first, second) or concat(*parts).")
    return Dataset(Union([data._node for data in datasets]))


def table_node(table: Any, local_copy: bool = False) -> Node:
    """A dataset's node, or that of a table given as `read_table` takes it."""
    if isinstance(table, Dataset):
        return table._node
    from stoker.tables.parsing import parse_table

    return Leaf(Tabular(parse_table(table, Options(), local_copy)))


def _outline(root: Node) -> list[str]:
    """The steps, and the methods that cut rows up, in the order in which they run."""
    found = []
    for node in root.walk():
        match node:
            case Stepped() if not isinstance(node.step, Declare):
                found.append(describe(node.step))
            case Windows():
                found.append(f"windows({node.size}, horizon={node.horizon})")
            case Segments():
                found.append(f"segments({node.column!r}, {node.size})")
            case Spread():
                found.append(f"spread({node.column!r})")
            case Patches(parents=[Stepped(step=step)]):
                found[-1] = f"patches({getattr(step, 'size', None)}, {node.count})"
    return found


def _part(node: Rows) -> Dataset:
    node.has_indices = True
    return Dataset(node)


def _translated(given: list[Any], schema: Schema) -> list[Step]:
    """Among torchvision's transforms, a function is one of them, as it would be in a Compose."""
    from stoker.transforms.foreign.compose import steps_of
    from stoker.transforms.foreign.parts import is_foreign

    for step in given:
        if isinstance(step, type):
            raise TypeError(f"transform takes steps, and not their classes. Write {step.__name__}(...).")
        if isinstance(step, list | tuple):
            raise TypeError("transform takes steps one by one. For a list of them, write transform(*steps).")
        if not callable(step) or not any(map(is_foreign, given)):
            raise TypeError(
                f"transform takes steps, such as T.Resize(256); got {step!r}. For your own function, use map, and for "
                "another library's transform, T.Wrap."
            )
    return steps_of(given, schema)


def _names(reads: str | Sequence[str] | None) -> tuple[str, ...] | None:
    if reads is not None and not len(reads):
        raise ValueError("reads must name at least one column.")
    return None if reads is None else (reads,) if isinstance(reads, str) else tuple(reads)
