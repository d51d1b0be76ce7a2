"""Refusing a plan that would give wrong batches, which an order of the user's own might make."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from stoker.core.digest import digest
from stoker.core.errors import DataError
from stoker.core.protocols import LazyIndices, Plan
from stoker.core.values import Indices
from stoker.orders.lazy import Counted, counted, is_lazy

_SAMPLED_POSITIONS = 256


@dataclass(frozen=True)
class Guarded:
    """Lazy numbers, each checked as it is taken. It has those methods of an array that a schedule uses."""

    numbers: LazyIndices
    #: The highest number that is right, and the sentence that says so.
    highest: int
    rule: str

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, span: slice) -> Indices:
        if isinstance(self.numbers, Counted):
            # Its first and last numbers have been checked, and rows in order are the commonest plan.
            run = self.numbers.numbers[span]
            return np.arange(run.start, run.stop, run.step, dtype=np.int64)
        return self.take(np.arange(*span.indices(len(self)), dtype=np.int64))

    def item(self, position: int) -> int:
        return int(self.take(np.array([position], np.int64))[0])

    def take(self, positions: Indices) -> Indices:
        if not len(positions):
            return positions
        # `take` may compute in place.
        taken = np.asarray(self.numbers.take(positions.copy()))
        if taken.shape != positions.shape or taken.dtype.kind not in "iu":
            raise DataError(
                f"{self.rule} For {len(positions):,} positions, `take` gave {taken.dtype} of shape {taken.shape}."
            )
        numbers = taken.astype(np.int64)
        # Without their sign, negative numbers are too high as well.
        if np.count_nonzero(wrong := numbers.view(np.uint64) > self.highest):
            raise DataError(f"{self.rule} At position {positions[wrong.argmax()]:,} it has {taken[wrong.argmax()]}.")
        return numbers


#: A plan's rows or ends.
Numbers = Indices | Guarded


class CheckedPlan(NamedTuple):
    """A plan whose arrays have been checked whole, and whose lazy numbers will be as they are taken."""

    indices: Numbers
    ends: Numbers | None
    depends_on_batch_size: bool

    @property
    def lazy(self) -> bool:
        return isinstance(self.indices, Guarded) or isinstance(self.ends, Guarded)

    def fingerprint(self) -> str:
        """Text that differs for another plan. A lazy one is judged by a sample of its positions."""
        return digest(_sampled(self.indices), _sampled(self.ends))


def checked(plan: Plan, length: int, batch_size: int, order: str) -> CheckedPlan:
    if not isinstance(plan, Plan):
        raise TypeError(f"{order}.plan must return a stoker.Plan; got {type(plan).__name__}.")
    rule = f"{order} must plan at least one row, each a whole number from 0 to {length - 1}."
    indices = _numbers(plan.indices, length - 1, rule)
    if plan.ends is None:
        return CheckedPlan(indices, None, bool(plan.depends_on_batch_size))
    rule = f"{order} must cut all its {len(indices):,} rows into batches of 1 to {batch_size}."
    ends = _numbers(plan.ends, len(indices), rule)
    # The size of a lazy batch is checked when it is cut.
    sizes = () if isinstance(ends, Guarded) else np.unique(np.diff(ends, prepend=0))
    if ends.item(len(ends) - 1) != len(indices) or not all(0 < size <= batch_size for size in sizes):
        raise DataError(rule)
    return CheckedPlan(indices, ends, True)


def _numbers(values: Any, highest: int, rule: str) -> Numbers:
    values = counted(values) if isinstance(values, range) else values
    if is_lazy(values) and hasattr(values, "__len__") and len(values):
        guarded = Guarded(values, highest, rule)
        if isinstance(values, Counted):
            guarded.take(np.array([0, len(values) - 1]))
        return guarded
    array = np.asarray(() if is_lazy(values) else values)
    if array.ndim != 1 or not array.size or array.dtype.kind not in "iu":
        raise DataError(rule)
    array = array.astype(np.int64, copy=False)
    if np.maximum.reduce(array.view(np.uint64)) > highest:
        raise DataError(rule)
    return array


def _sampled(numbers: Numbers | None) -> object:
    if not isinstance(numbers, Guarded):
        return numbers
    positions = [(len(numbers) - 1) * n // (_SAMPLED_POSITIONS - 1) for n in range(_SAMPLED_POSITIONS)]
    return len(numbers), numbers.take(np.array(positions, np.int64)).tolist()
