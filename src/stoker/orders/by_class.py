"""Batches of one class, or of a few."""

from dataclasses import dataclass, field

import numpy as np

from stoker.core.added_fields import ADDED
from stoker.core.arguments import settle, whole
from stoker.core.classes import codes_of, grouped
from stoker.core.errors import DataError
from stoker.core.keys import permutation
from stoker.core.protocols import Columns, Epoch, Plan
from stoker.core.values import Indices
from stoker.orders.alternating import alternate
from stoker.orders.equal_shares import equal_shares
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
        per_class: Give every batch exactly `classes_per_batch` different classes with this many samples of each, as
            metric learning needs. The global batch size has to be their product. Every sample comes at least once an
            epoch, and a class that runs short repeats some.

    >>> import stoker
    >>> data = stoker.from_arrays(label=[0, 0, 0, 1, 1, 1, 1])
    >>> [sorted(batch.tolist()) for batch in stoker.Loader(data, 4, order=ByClass(2, per_class=2), fields="label")]
    [[0, 0, 1, 1], [0, 0, 1, 1]]
    """

    classes_per_batch: int = 1
    column: str = "label"
    per_class: int | None = field(default=None, kw_only=True, metadata=ADDED)

    def __post_init__(self) -> None:
        if isinstance(self.classes_per_batch, str):
            raise TypeError(f"name the column by keyword, as in ByClass(column={self.classes_per_batch!r}).")
        if not isinstance(self.column, str):
            raise TypeError(
                f"column is the name of the column of classes; got {self.column!r}. For a number of samples of each "
                f"class, write ByClass({self.classes_per_batch}, per_class={self.column!r})."
            )
        settle(self, classes_per_batch=whole("classes_per_batch", self.classes_per_batch, 1))
        if self.per_class is not None:
            settle(self, per_class=whole("per_class", self.per_class, 1))

    @property
    def class_column(self) -> str:
        """The column of classes. A sample that fails is replaced by one of its class."""
        return self.column

    def plan(self, data: Columns, epoch: Epoch) -> Plan:
        """The rows of one epoch, and where each batch ends.

        Args:
            data, epoch: What the loader gives every `Order`.
        """
        if self.per_class is not None:
            return self._in_equal_shares(codes_of(data.column(self.column), self.column), self.per_class, epoch)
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

    def _in_equal_shares(self, codes: Indices, share: int, epoch: Epoch) -> Plan:
        width, classes = self.classes_per_batch, int(codes.max()) + 1
        call = f"ByClass({width}, per_class={share})"
        if epoch.batch_size != width * share:
            raise ValueError(
                f"{call} makes batches of {width * share}, but the global batch size is {epoch.batch_size}. "
                f"Give the loader a batch_size of {width * share}, divided by the number of ranks."
            )
        if classes < width:
            raise DataError(
                f"{call} needs {width} different classes for each batch, but column {self.column!r} has {classes}. "
                "Ask for fewer classes a batch."
            )
        return Plan(equal_shares(codes, width, share, epoch), depends_on_batch_size=True)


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
