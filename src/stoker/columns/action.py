"""The protocol of a step, which users can write their own of, and the action that it binds to."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Protocol, runtime_checkable

import numpy as np

from stoker.columns.kinds import Kind
from stoker.columns.schema import Schema
from stoker.core.arguments import settle, whole
from stoker.core.keys import Keys
from stoker.core.values import Batch, Indices

#: What an action that is not random gets for keys.
NO_KEYS: Keys = np.empty(0, np.uint64)


@dataclass(frozen=True)
class Action:
    """What a transform does to the columns of one dataset. A transform's `bind` returns it.

    Args:
        run: Called as `run(batch, keys)` with a dict of columns, and returns a dict of the columns that it writes,
            each with a row a sample. It must not change its input, and may run on several threads at once.
        reads: The columns that `run` gets; None for all.
        writes: The kind of each column that `run` returns; None if only running it shows.
        removes: The columns that are gone afterwards.
        random: `keys` then holds one uint64 a sample, from which all its random draws must follow. Else it is empty.
        columnwise: Each column is made from its namesake alone, so `run` gets only those that the batch needs.
        deferred: `run` takes images and volumes that are not decoded yet, and adds to what decoding will do.
        guides: For a column, the others that `run` must get with it, as points need the sizes of their image. A guide
            that `run` gets for that reason alone is never decoded for it, and need not be returned.
        cheap: It takes a few array operations a batch, too quick to be worth a thread.
        steady: A row's result depends on that row alone and never changes, so that of in-memory columns may be kept.
        further: Asks for further rows of the dataset for each sample, as a mosaic does. A number draws that many, from
            all rows alike, and makes the action random. A function `further(batch, keys, length)` returns their row
            numbers, shaped (further rows, samples). `run` is then called as `run(batch, keys, others)`, where
            `others[0]` is a batch of each sample's first further row, and so on. They have been through the earlier
            transforms, with random draws of their own. No subset or split can be taken after such a transform.
            Rows that an order skips can still be further rows.
        further_reads: The columns of the further rows. By default, those that `run` gets of the sample itself.

    >>> import stoker
    >>> class AddNext:
    ...     def bind(self, schema):
    ...         def choose(batch, keys, length):
    ...             return [(batch["row"] + 1) % length]
    ...         def run(batch, keys, others):
    ...             return {"sum": batch["x"] + others[0]["x"]}
    ...         return Action(run, ("row", "x"), {"sum": schema["x"]}, further=choose)
    >>> [int(sample["sum"]) for sample in stoker.from_arrays(row=[0, 1, 2], x=[1, 10, 100]).transform(AddNext())]
    [11, 110, 101]
    """

    run: Callable[..., Batch]
    reads: tuple[str, ...] | None
    writes: Mapping[str, Kind] | None
    _: KW_ONLY
    removes: tuple[str, ...] = ()
    random: bool = False
    columnwise: bool = False
    deferred: bool = False
    guides: Mapping[str, tuple[str, ...]] | None = None
    cheap: bool = False
    steady: bool = False
    further: int | Callable[[Batch, Keys, int], Indices] = 0
    further_reads: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        if not callable(self.further) and whole("further", self.further):
            settle(self, random=True)


@runtime_checkable
class Step(Protocol):
    """A transform of columns: anything with this `bind` can be given to `Dataset.transform`."""

    def bind(self, schema: Schema) -> Action:
        """Say what the transform does to a dataset with these columns, or raise if it does not fit them.

        Args:
            schema: The kind of each column before the transform.
        """
        ...


def schema_after(schema: Schema, action: Action) -> Schema:
    """The columns that an action leaves."""
    kinds = {name: kind for name, kind in schema.items() if name not in action.removes}
    return Schema({**kinds, **(action.writes or {})}, schema, open=schema.open or action.writes is None)
