"""The protocol of a step, which users can write their own of, and the action that it binds to."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Protocol, runtime_checkable

from stoker.columns.kinds import Kind
from stoker.columns.schema import Schema
from stoker.core.keys import Keys
from stoker.core.values import Batch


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
    deferred: bool = False
    #: For a columnwise action: the columns that need another beside their namesake, as `spacing` needs its volume.
    guides: Mapping[str, tuple[str, ...]] | None = None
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


def schema_after(schema: Schema, action: Action) -> Schema:
    """The columns that an action leaves."""
    kinds = {name: kind for name, kind in schema.items() if name not in action.removes}
    return Schema({**kinds, **(action.writes or {})}, schema, open=schema.open or action.writes is None)
