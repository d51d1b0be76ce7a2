"""The protocol of an order, which users can write their own of."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple, Protocol, runtime_checkable

from stoker.core.keys import key_of
from stoker.core.values import Array, Indices


class Runs(NamedTuple):
    """A dataset's rows, cut wherever the next row lies in another shard, or in another part of a concat.

    Run `i` is the rows from `bounds[i]` up to `bounds[i + 1]`, which all lie in number `owners[i]` of the `total`
    shards or parts. While rows keep their order, each has one run, or none if no row of it is left. Where rows were
    reordered or repeated it has a run for every visit, so there may be as many runs as rows.
    """

    bounds: Indices
    owners: Indices
    total: int


class Columns(Protocol):
    """What an order may know of a dataset."""

    def __len__(self) -> int: ...

    def column(self, name: str) -> Array:
        """A cheap column, as the batches will hold it."""
        ...

    def shards(self) -> Runs:
        """The shard that each row is read from. A source that names no shards is one.

        They are numbered on through the parts of a concat. A window lies in the shard of its first row.
        """
        ...

    def parts(self) -> Runs:
        """The part of the last `concat` that each row is from, numbered as its arguments. Without one, there is one."""
        ...


@dataclass(frozen=True)
class Epoch:
    """What an order is asked to plan.

    Args:
        seed: The loader's seed.
        number: Which epoch it is, from 0.
        batch_size: The global batch size, over all ranks.
        drops: Whether the loader will leave out every short batch.
    """

    seed: int
    number: int
    batch_size: int
    _: KW_ONLY
    drops: bool = False

    def key(self, purpose: str) -> int:
        """A random seed of this epoch's own.

        Args:
            purpose: Any word. Each gives another seed.
        """
        return key_of(self.seed, self.number, purpose)


class LazyIndices(Protocol):
    """Whole numbers that are computed when they are asked for. A NumPy array has the same two methods."""

    def __len__(self) -> int: ...

    def take(self, positions: Indices, /) -> Indices:
        """The numbers at these positions, which come in any order and may repeat. Many threads call it at once."""
        ...


@dataclass(frozen=True, eq=False)
class Plan:
    """The rows of an epoch, in order.

    `indices` and `ends` may each be lazy: any object with `__len__` and `take(positions)`, which is given an int64
    array and returns the numbers at those positions. The loader asks it only for what it needs, so an epoch may be
    too long to list. A wrong number is then refused when its batch is made. Several threads may call `take` at once,
    all in the loader's own process, so the object need not pickle.

    Args:
        indices: The row numbers: an array, a list, a range or a lazy object. Rows may repeat or be left out.
        ends: For an order that makes up each batch itself, the position in `indices` at which each batch ends.
            A batch has from one row to the global batch size. By default, only the last batch may be short.
        depends_on_batch_size: Whether another `epoch.batch_size` or `epoch.drops` would give other rows. The loader
            then refuses to resume in the middle of an epoch with another. A plan with `ends` always does.

    >>> class Backwards:
    ...     def __len__(self):
    ...         return 10**10
    ...     def take(self, positions):
    ...         return 10**10 - 1 - positions
    >>> len(Plan(Backwards()).indices)
    10000000000
    """

    indices: Indices | LazyIndices
    ends: Indices | LazyIndices | None = None
    _: KW_ONLY
    depends_on_batch_size: bool = False


@runtime_checkable
class Order(Protocol):
    """Which samples form each batch. Any object with this method is an order.

    An order that groups by class names its column as `class_column`, so that a sample that fails is
    replaced by one of its class.
    """

    def plan(self, data: Columns, epoch: Epoch) -> Plan:
        """The rows of one epoch. They must depend only on the arguments, since every rank and every resume asks again.

        Args:
            data: What an order sees of the dataset: `len(data)`; `data.column(name)`, a cheap column; and
                `data.shards()` and `data.parts()`, for the shards and the parts of a concat. Those two have `bounds`
                and `owners`: the rows from `bounds[i]` up to `bounds[i + 1]` lie in number `owners[i]` of `total`.
            epoch: The epoch's number, seed and global batch size.
        """
        ...


def describe(part: Any) -> str:
    """The name of a step or function, for stats and errors."""
    return str(getattr(part, "__name__", type(part).__name__))
