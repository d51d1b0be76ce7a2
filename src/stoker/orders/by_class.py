"""Batches of one class, or of a few."""

from dataclasses import dataclass

import numpy as np

from stoker.core.arguments import settle, whole
from stoker.core.classes import codes_of, grouped
from stoker.core.keys import permutation
from stoker.core.protocols import Columns, Epoch, Plan
from stoker.core.values import Indices
from stoker.orders.alternating import alternate
from stoker.orders.sharing import share_out


@dataclass(frozen=True)
class ByClass:
    """Every sample once, in batches of `classes_per_batch` classes.

    With one class a batch, neighbouring batches differ in class whenever the class sizes allow it,
    and repeat as seldom as possible when they do not. With several, their shares of a batch differ
    by at most one until a class runs out. Every epoch has the same number of batches.

    Args:
        classes_per_batch: How many classes share a batch. It is at most the global batch size.
        column: The cheap column that holds each sample's class.
    """

    classes_per_batch: int = 1
    column: str = "label"

    def __post_init__(self) -> None:
        settle(self, classes_per_batch=whole("classes_per_batch", self.classes_per_batch, 1))

    @property
    def class_column(self) -> str:
        """The column of classes. A sample that fails is replaced by one of its class."""
        return self.column

    def plan(self, data: Columns, epoch: Epoch) -> Plan:
        """The rows of one epoch, and where each batch ends.

        Args:
            data, epoch: What the loader gives every `Order`.
        """
        if self.classes_per_batch > epoch.batch_size:
            raise ValueError(f"a batch of {epoch.batch_size} cannot hold {self.classes_per_batch} classes.")
        codes = codes_of(data.column(self.column), self.column)
        counts = np.bincount(codes)
        if self.classes_per_batch == 1:
            classes, sizes = _one_class_each(counts, epoch)
        else:
            classes, sizes = share_out(counts, self.classes_per_batch, epoch)

        # Each piece of a batch takes the next of its class's shuffled samples.
        members = grouped(permutation(epoch.key("samples"), len(codes)), codes)
        pieces = sizes.ravel()
        by_class = grouped(np.arange(pieces.size), classes.ravel())
        sources = np.empty_like(pieces)
        sources[by_class] = np.cumsum(pieces[by_class]) - pieces[by_class]
        shifts = np.repeat(sources - (np.cumsum(pieces) - pieces), pieces)
        indices = members[np.arange(len(codes)) + shifts]
        ends = np.cumsum(sizes.sum(axis=1))
        return Plan(indices, ends)


def _one_class_each(counts: Indices, epoch: Epoch) -> tuple[Indices, Indices]:
    """The class and size of each batch, as columns. A class's short batch is its last."""
    full, rest = np.divmod(counts, epoch.batch_size)
    short = np.flatnonzero(rest)
    if epoch.drops:
        classes = np.concatenate([alternate(full, epoch.key("classes")), short])
    else:
        classes = alternate(full + (rest > 0), epoch.key("classes"))
    last = np.zeros(len(counts), np.int64)
    np.maximum.at(last, classes, np.arange(len(classes)))
    sizes = np.full(len(classes), epoch.batch_size)
    sizes[last[short]] = rest[short]
    return classes[:, None], sizes[:, None]
