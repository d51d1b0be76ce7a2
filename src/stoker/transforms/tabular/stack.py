"""Joining columns into one matrix."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field, replace
from itertools import zip_longest
from typing import Any, Self

import numpy as np

from stoker.columns import kinds
from stoker.columns.action import Action
from stoker.columns.history import Training
from stoker.columns.kinds import Kind, Plain, Raster, follows
from stoker.columns.objects.flat import flattened, split
from stoker.columns.schema import Schema
from stoker.columns.traits import Traits
from stoker.core.added_fields import ADDED
from stoker.core.arguments import settle
from stoker.core.errors import DataError
from stoker.core.keys import Keys
from stoker.core.values import Array, Batch
from stoker.transforms.fitting import Learner, scanned, unfitted
from stoker.transforms.kinds import Indicators, PerPixel, Unmovable, made_from
from stoker.transforms.tabular.base import check_names, check_unused, distinct_names
from stoker.transforms.tabular.cells import blocks, numbers
from stoker.transforms.tabular.digits import check_digits


@dataclass(frozen=True)
class Stack(Learner):
    """Replace several columns with one float32 vector a row. Arrays are flattened.

    Ids and times that float32 would make alike are refused.

    Args:
        columns: The columns, in the order of their features.
        into: The name of the new column.
        keep: Leave the columns in place, so that one of them can be the target. By default they are removed.
        per_item: The columns hold lists of one length, as after `join(gather=True)`. A row then has a vector for each
            item, shaped (items, features), so that four columns of corners become one of boxes.
        allow_missing: Pass missing values on as NaN. By default they raise.
        feature_names: The name of each feature, which `fit` finds. Data that has other features is then refused.

    >>> import stoker
    >>> Stack(["age", "place"]).fit(stoker.from_arrays(age=[30], place=[[52.5, 13.4]])).feature_names
    ('age', 'place[0]', 'place[1]')
    """

    columns: str | Sequence[str]
    _: KW_ONLY
    into: str = "features"
    keep: bool = field(default=False, metadata=ADDED)
    per_item: bool = field(default=False, metadata=ADDED)
    allow_missing: bool = False
    feature_names: tuple[str, ...] | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        settle(self, columns=distinct_names(self.columns))
        check_names(into=self.into)
        if self.feature_names is not None:
            settle(self, feature_names=tuple(self.feature_names))

    @property
    def width(self) -> int:
        """How many features a row has, which is the size of the model's input."""
        if self.feature_names is None:
            raise unfitted(self)
        return len(self.feature_names)

    def fit(self, train: Training) -> Self:
        """A copy with the `feature_names`, and so the `width`, of a dataset.

        Args:
            train: The training split.
        """
        first = next(scanned(self, train, self.columns, lambda name, values: values))
        widths = [1 if self.per_item else blocks(first[name])[0][0:1].size for name in self.columns]
        check_digits(self, train, self.columns, "float32")
        return replace(self, feature_names=self._names(train.schema, widths))

    @property
    def __traits__(self) -> Traits:
        return Traits(self._suited, fresh=True)

    def _suited(self, data: Training) -> Self:
        # A few rows to predict may lie closer together than those of training, which have passed.
        if self.feature_names is None and not self._saved:
            check_digits(self, data, [name for name in self.columns if data.tree.past(name).cheap], "float32")
        return self

    def _check_scalable(self, data: Training, name: str) -> None:
        check_digits(self, data, self.columns, "float32", scaled=True)

    def bind(self, schema: Schema) -> Action:
        """What the transform does to a dataset with these columns. `Dataset.transform` calls it.

        Args:
            schema: The kind of each column before the transform.
        """
        removes = () if self.keep else tuple(self.columns)
        check_unused(self, schema, self.into, removes)
        if self.per_item:
            return Action(
                self._by_item,
                tuple(self.columns),
                {self.into: self._item_kind(schema)},
                removes=removes,
                cheap=True,
                steady=True,
            )
        shapes = [schema.kind(name).shape for name in self.columns]
        names = self.feature_names
        if not schema.stale and all(shape is not None and None not in shape for shape in shapes):
            names = self._names(schema, [math.prod(shape) for shape in shapes])  # type: ignore[arg-type]
            for found, fitted in zip_longest(names, self.feature_names or names):
                if found != fitted:
                    raise DataError(
                        f"Stack was fitted on {self.width} features, and this dataset gives {len(names)}, with "
                        f"{found!r} in place of {fitted!r}. Use the steps fitted on the training split for every split."
                    )

        def run(batch: Batch, keys: Keys) -> Batch:
            parts = [_flat(name, batch[name]) for name in self.columns]
            with np.errstate(over="ignore"):
                matrix = np.concatenate(parts, axis=1, dtype=np.float32)
            if names is not None and matrix.shape[1] != len(names):
                raise DataError(f"Stack expects {len(names)} features a row; got {matrix.shape[1]}.")
            wrong = np.isinf(matrix) if self.allow_missing else ~np.isfinite(matrix)
            if wrong.any():
                row, place = np.argwhere(wrong)[0]
                feature = self._names(schema, [part.shape[1] for part in parts])[place]
                if np.isinf(matrix[row, place]):
                    raise DataError(f"feature {feature!r} is infinite in float32.")
                raise DataError(f"feature {feature!r} is missing. Add T.Impute before Stack, or allow_missing=True.")
            return {self.into: matrix}

        of_pixels = any(isinstance(schema.kind(name), Raster) for name in self.columns)
        kind: Kind = (PerPixel if of_pixels else Plain)((None if names is None else len(names),), "float32")
        for source in filter(follows, map(schema.kind, self.columns)):
            kind = Unmovable(kind.shape, kind.dtype, of=source.of)
        writes = {self.into: kind}
        return Action(run, tuple(self.columns), writes, removes=removes, cheap=True, steady=True)

    def _item_kind(self, schema: Schema) -> Kind:
        kind: Kind = kinds.Sequence((None, len(self.columns)), "float32")
        return made_from(next(filter(follows, map(schema.kind, self.columns)), kind), kind)

    def _by_item(self, batch: Batch, keys: Keys) -> Batch:
        columns = [_items(name, batch[name]) for name in self.columns]
        counts = columns[0][1]
        for name, (_, own) in zip(self.columns, columns, strict=True):
            if own != counts:
                raise DataError(f"the lists in {self.columns[0]!r} and {name!r} differ in length.")
        matrix = np.stack([values for values, _ in columns], axis=1, dtype=np.float32)
        rows = split(matrix, counts)
        for row in () if np.isfinite(matrix).all() else rows:
            # A table may give an image without objects rows of blanks.
            if (wrong := np.isinf(row) if self.allow_missing or np.isnan(row).all() else ~np.isfinite(row)).any():
                name = self.columns[np.argwhere(wrong)[0, 1]]
                raise DataError(f"column {name!r} has an item that is missing, or infinite in float32.")
        return {self.into: rows}

    def _names(self, schema: Schema, widths: list[int]) -> tuple[str, ...]:
        names: list[str] = []
        for name, width in zip(self.columns, widths, strict=True):
            kind = schema.kind(name)
            if isinstance(kind, Indicators) and len(kind.categories) == width:
                names += [f"{name}={category}" for category in kind.categories]
            else:
                names += [name] if width == 1 else [f"{name}[{place}]" for place in range(width)]
        return tuple(names)


def _items(name: str, values: Any) -> tuple[Array, list[int]]:
    """The numbers in all the rows' lists, and how many each row has."""
    with suppress(TypeError):
        if not isinstance(values[0], str):
            items, counts = flattened(values)
            if items.ndim == 1:
                return numbers(name, items), counts
    raise DataError(f"Stack with per_item=True takes a list of numbers in each row, and {name!r} has none.")


def _flat(name: str, values: Array) -> Array:
    parts = [numbers(name, block).reshape(len(block), block[0:1].size) for block in blocks(values)]
    widths = sorted({part.shape[1] for part in parts})
    if len(widths) > 1:
        raise DataError(
            f"column {name!r} has {widths[0]} values in one row and {widths[-1]} in another. "
            "For lists with a value for each object, pass per_item=True."
        )
    return parts[0] if len(parts) == 1 else np.concatenate(parts)
