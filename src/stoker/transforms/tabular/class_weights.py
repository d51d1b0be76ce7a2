"""Weights that make rare classes count as much as common ones."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np

from stoker.columns import kinds
from stoker.columns.action import Action
from stoker.columns.history import Training
from stoker.columns.kinds import Kind, Mask
from stoker.columns.schema import Schema
from stoker.core.arguments import settle, whole
from stoker.core.errors import DataError, some, warn
from stoker.core.keys import Keys
from stoker.core.values import Array, Batch
from stoker.transforms.fitting import Learner, afresh, scanned, schema_of, unfitted
from stoker.transforms.kinds import Codes, Indicators, PerPixel, PixelIndicators, Weights, made_from
from stoker.transforms.tabular.base import check_names, check_unused
from stoker.transforms.tabular.cells import blocks, changed

MOST_CLASSES = 1 << 24
_COUNTED_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class ClassWeights(Learner):
    """Add a float32 weight for each label, pixel or voxel, so that rare classes count as much as common ones.

    `fit` gives a class the weight `total / (classes present * its count)`, and 0 if training lacks it.
    `torch.tensor(step.weights)` suits a torch loss.

    Args:
        column: The column of labels or masks. For class names, apply `Ordinal` first.
        into: The name of the new column.
        ignore: A value that is not counted and weighs 0, such as 255 in a mask.
        one_hot: Whether classes lie along the last axis. After `T.OneHot` that is known.
        num_classes: How many classes there are. By default the column's classes, or else its highest number, tell.
        weights: The weight of each class, in place of what `fit` finds.

    >>> import stoker
    >>> ClassWeights("label").fit(stoker.from_arrays(label=[0, 0, 0, 0, 1])).weights
    (0.625, 2.5)
    """

    column: str = "label"
    _: KW_ONLY
    into: str = "weight"
    ignore: int | None = None
    one_hot: bool | None = None
    num_classes: int | None = None
    weights: Sequence[float] | None = None

    def __post_init__(self) -> None:
        check_names(column=self.column, into=self.into)
        if self.ignore is not None:
            settle(self, ignore=whole("ignore", self.ignore, None))
        if self.num_classes is not None:
            settle(self, num_classes=whole("num_classes", self.num_classes, 1))
        if self.weights is not None:
            weights = np.asarray(self.weights, np.float64)
            if weights.ndim != 1 or not len(weights) or not (np.isfinite(weights) & (weights >= 0)).all():
                raise ValueError(f"weights must be a number from 0 up for each class; got {self.weights!r}.")
            settle(self, weights=tuple(weights.tolist()))

    @afresh
    def fit(self, train: Training) -> Self:
        """A copy with the `weights` of a dataset, unless they were given.

        Args:
            train: The training split.
        """
        if self.weights is not None:
            return self
        kind = schema_of(train).kind(self.column)
        names = kind.categories if isinstance(kind, Codes | Indicators) else kind.classes or ()
        names = names if names and train.tree.keeps_classes(self.column) else ()
        known = self.num_classes or len(names)
        counts = self._counts(train, self._is_one_hot(kind), known)
        ignored = np.arange(len(counts)) == self.ignore
        counts[ignored] = 0
        if not counts.any():
            raise DataError(f"cannot fit ClassWeights: column {self.column!r} has no value that is not ignored.")
        absent = np.flatnonzero((counts == 0) & ~ignored).tolist()
        if absent:
            listed = some(names[number] if number < len(names) else number for number in absent)
            warn(f"column {self.column!r} has nothing of class {listed} in the training split, so its weight is 0.")
        weights = np.divide(counts.sum() / np.count_nonzero(counts), counts, np.zeros(len(counts)), where=counts > 0)
        return replace(self, weights=weights.tolist())

    def bind(self, schema: Schema) -> Action:
        """What the transform does to a dataset with these columns. `Dataset.transform` calls it.

        Args:
            schema: The kind of each column before the transform.
        """
        if self.weights is None:
            raise unfitted(self)
        check_unused(self, schema, self.into)
        kind = schema.kind(self.column)
        one_hot, count = self._is_one_hot(kind), len(self.weights)
        floats = (kind.dtype or "").startswith("float") and not isinstance(kind, Mask)
        if self.one_hot is None and not one_hot and floats and (kind.shape or ())[-1:] == (count,):
            raise self._ambiguous()
        table = np.where(np.arange(count) == self.ignore, 0, self.weights).astype(np.float32)
        lookup = np.append(table, np.float32(0))

        def change(values: Array) -> Array:
            if one_hot:
                return np.einsum("...k,k->...", self._vectors(values, count), table).astype(np.float32, copy=False)
            return lookup.take(self._numbers(values, count))

        def run(batch: Batch, keys: Keys) -> Batch:
            return {self.into: changed(batch[self.column], change)}

        shape = kind.shape[:-1] if one_hot and kind.shape else kind.shape
        spatial = isinstance(kind, Mask | PerPixel) or len(shape or ()) > 1
        made = kinds.Sequence if isinstance(kind, kinds.Sequence) else PerPixel if spatial else Weights
        writes = {self.into: made_from(kind, made(shape, "float32"))}
        return Action(run, (self.column,), writes, cheap=not spatial, steady=True)

    def _is_one_hot(self, kind: Kind) -> bool:
        return isinstance(kind, Indicators | PixelIndicators) if self.one_hot is None else self.one_hot

    def _counts(self, train: Training, one_hot: bool, known: int) -> Array:
        def read(name: str, values: Any) -> Any:
            return changed(values, lambda block: (self._vectors if one_hot else self._numbers)(block, known or None))

        counts, suspect = np.zeros(known), self.one_hot is None and not one_hot
        for batch in scanned(self, train, [self.column], read):
            for block in blocks(batch[self.column]):
                suspect = suspect and _looks_one_hot(block)
                found = block.reshape(-1, block.shape[-1]).sum(axis=0, dtype=float) if one_hot else _tally(block)
                counts = _added(counts, found)
        if suspect:
            raise self._ambiguous()
        return counts

    def _ambiguous(self) -> DataError:
        return DataError(
            f"column {self.column!r} looks one-hot along its last axis. "
            "Pass one_hot=True, or one_hot=False if it holds class numbers."
        )

    def _numbers(self, values: Array, count: int | None) -> Array:
        """Class numbers, with -1 for the ignored value."""
        if values.dtype.kind not in "biuf":
            raise DataError(f"column {self.column!r} must hold class numbers. For names, add T.Ordinal before.")
        with np.errstate(invalid="ignore"):
            found = values.astype(np.int32)
        wrong = (found < 0) | (found >= (count or MOST_CLASSES))
        if not np.can_cast(values.dtype, np.int32):
            wrong |= found != values
        if self.ignore is not None:
            ignored = values == self.ignore
            found[ignored], wrong[ignored] = -1, False
        if wrong.any():
            raise DataError(
                f"column {self.column!r} holds {values[wrong][0]}, and the classes are the whole numbers below "
                f"{count or MOST_CLASSES:,}. Pass it as ignore=, give num_classes=, or for vectors pass one_hot=True."
            )
        return found

    def _vectors(self, values: Array, count: int | None) -> Array:
        if values.dtype.kind not in "biuf" or values.ndim < 2 or count not in (None, values.shape[-1]):
            raise DataError(
                f"column {self.column!r} must hold one-hot vectors{f' of {count}' if count else ''} along its last "
                f"axis; got {values.dtype} of shape {values.shape[1:]}."
            )
        if values.size and not 0 <= values.min() <= values.max() <= 1:
            raise DataError(f"column {self.column!r} is not one-hot: it holds {values.min()} to {values.max()}.")
        return values


def _tally(numbers: Array) -> Array:
    # `bincount` widens its input to 64 bits, which for a whole scan is a large copy.
    flat, counts = numbers.ravel(), np.zeros(0)
    for start in range(0, len(flat), _COUNTED_AT_ONCE):
        counts = _added(counts, np.bincount(flat[start : start + _COUNTED_AT_ONCE] + 1)[1:])
    return counts


def _added(first: Array, second: Array) -> Array:
    total = np.zeros(max(len(first), len(second)))
    total[: len(first)] += first
    total[: len(second)] += second
    return total


def _looks_one_hot(block: Array) -> bool:
    if block.ndim < 2 or block.shape[-1] < 2 or not block.size or block.min() < 0 or block.max() > 1:
        return False
    sums = block.sum(axis=-1, dtype=np.int32)
    return bool(sums.max() == 1 and sums.mean() > 0.5)
