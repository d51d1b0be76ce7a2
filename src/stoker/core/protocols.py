"""The three things that users can write their own of: a source of columns, a step and an order."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Protocol, runtime_checkable

from stoker.core.keys import Keys, key_of
from stoker.core.schema import Kind, Schema
from stoker.core.values import Array, Batch, Indices


@runtime_checkable
class Source(Protocol):
    """Columns with random access. `Dataset(source)` makes a dataset of one.

    A source pickles, so it holds no open handle. It may also have:

    - `stored(name)`: a cheap column as one array, or None for a heavy one;
    - `locate(row)`: the file that a row comes from, for error messages;
    - `fingerprint()`: text that differs for other data, and not for the same data elsewhere;
    - `stamp()`: text that changes whenever its values may have, which lets `cache()` do without a version;
    - `notes`: sentences on what was left out, for `stoker inspect`;
    - `in_memory = True`, if reading is too quick to be worth a thread.
    """

    @property
    def schema(self) -> Mapping[str, Kind]: ...

    def __len__(self) -> int: ...

    def read(self, rows: Indices, names: Sequence[str]) -> Batch:
        """For each name, a fresh array or list with one value a row.

        Rows come in any order, may repeat, and are asked for by many threads at once.
        """
        ...


@dataclass(frozen=True)
class Action:
    """What a step does to the columns of one dataset.

    `run(batch, keys)` gets the columns in `reads` (None: all) and returns the columns in `writes`
    (None: any), without changing its input. `keys` holds a key a sample if `random`, else None.
    """

    run: Callable[[Batch, Keys], Batch]
    reads: tuple[str, ...] | None
    writes: Mapping[str, Kind] | None
    _: KW_ONLY
    removes: tuple[str, ...] = ()
    random: bool = False
    #: Each column is made from its namesake alone, so `run` gets only those that the batch needs.
    columnwise: bool = False
    #: For built-in steps: `run` takes pictures that are not decoded yet, and adds to what the fused kernel will do.
    _fused: bool = False
    #: For a columnwise action: the columns that need another beside their namesake, as `spacing` needs its volume.
    _guides: Mapping[str, str] = field(default_factory=dict)
    #: A few array operations a batch, too quick to be worth a thread.
    cheap: bool = False
    #: A row's result depends on that row alone and never changes, so that of in-memory columns may be kept.
    steady: bool = False


@runtime_checkable
class Step(Protocol):
    """A transform of columns."""

    def bind(self, schema: Schema) -> Action:
        """Say what the step does to a dataset with these columns, or raise if it does not fit them."""
        ...


class Columns(Protocol):
    """What an order may know of a dataset."""

    def __len__(self) -> int: ...

    def column(self, name: str) -> Array: ...


@dataclass(frozen=True)
class Epoch:
    """What an order is asked to plan. `batch_size` is the global one, over all ranks."""

    seed: int
    number: int
    batch_size: int
    _: KW_ONLY
    #: The loader will leave out every short batch.
    drops: bool = False

    def key(self, purpose: str) -> int:
        """A random seed of this epoch's own, different for each purpose."""
        return key_of(self.seed, self.number, purpose)


@dataclass(frozen=True, eq=False)
class Plan:
    """The rows of an epoch in order. A batch-wise order also says where each batch `ends`."""

    indices: Indices
    ends: Indices | None = None


@runtime_checkable
class Order(Protocol):
    """Which samples form each batch: a pure function of the epoch and the cheap columns.

    An order that groups by class names its column as `class_column`, so that a sample that fails is
    replaced by one of its class.
    """

    def plan(self, data: Columns, epoch: Epoch) -> Plan: ...


def schema_after(schema: Schema, action: Action) -> Schema:
    """The columns that an action leaves."""
    kinds = {name: kind for name, kind in schema.items() if name not in action.removes}
    return Schema({**kinds, **(action.writes or {})}, schema, open=schema.open or action.writes is None)


def describe(part: Any) -> str:
    """The name of a step or function, for stats and errors."""
    return str(getattr(part, "__name__", type(part).__name__))
