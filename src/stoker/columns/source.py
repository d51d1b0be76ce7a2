"""The protocol of a source of columns, which users can write their own of."""

from collections.abc import Mapping, Sequence
from typing import Protocol, runtime_checkable

from stoker.columns.kinds import Kind
from stoker.core.values import Batch, Indices


@runtime_checkable
class Source(Protocol):
    """Columns with random access. `Dataset(source)` makes a dataset of one.

    A source pickles, so it holds no open handle. It may also have:

    - `stored(name)`: a cheap column as one array, or None for a heavy one;
    - `locate(row)`: the file that a row comes from, for error messages;
    - `fingerprint()`: text that differs for other data, and not for the same data elsewhere;
    - `stamp()`: text that changes whenever its values may have, which lets `cache()` do without a version;
    - `shard_bounds()`: for n shards, the n + 1 rising row numbers from 0 to its length between which they lie;
    - `notes`: sentences on what was left out, for `stoker inspect`;
    - `in_memory = True`, if reading is too quick to be worth a thread.
    """

    @property
    def schema(self) -> Mapping[str, Kind]:
        """The name and kind of each column."""
        ...

    def __len__(self) -> int: ...

    def read(self, rows: Indices, names: Sequence[str]) -> Batch:
        """For each name, a fresh array or list with one value a row. Many threads call it at once.

        Args:
            rows: Row numbers as an int64 array. They come in any order, and may repeat.
            names: The columns to read.
        """
        ...
