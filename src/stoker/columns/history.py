"""What a column has been through, and what steps may ask of the dataset that they are given."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol, runtime_checkable

from stoker.columns.action import Step
from stoker.columns.schema import Schema
from stoker.columns.traits import traits_of
from stoker.core.values import Array, Batch


class Stage(NamedTuple):
    """A built-in step that wrote a column, with the data that it was given and the column's name there."""

    step: Any
    data: "Training"
    name: str


class Past(NamedTuple):
    """A column's history, back to its reader or to the last `map` that changed it."""

    steps: tuple[Stage, ...] = ()
    #: The type that it began with, if no code of the user's can have changed that.
    dtype: str | None = None
    #: The orders that its tables declare for its categories. One without levels is an order that a file has lost.
    orders: tuple[tuple[Any, ...], ...] = ()
    #: If its rows are windows: what cut them, and from which column.
    windows: tuple[object, str] | None = None
    #: Reading it opens no file and runs no code of the user's.
    cheap: bool = False

    @property
    def recodings(self) -> list[Any]:
        """The steps that scaled or encoded it."""
        return [stage.step for stage in self.steps if traits_of(stage.step).recodes]


class History(Protocol):
    """What steps may ask of a dataset's tree."""

    @property
    def rows_mark(self) -> object: ...

    def past(self, name: str) -> Past: ...

    def steps(self) -> list[Any]: ...

    def keeps_classes(self, name: str) -> bool: ...

    def stored(self, name: str) -> Array | None: ...


@runtime_checkable
class Training(Protocol):
    """What steps need of a dataset."""

    @property
    def schema(self) -> Schema: ...

    @property
    def tree(self) -> History: ...

    def __len__(self) -> int: ...

    def transform(self, *steps: Step) -> "Training": ...

    def select(self, *names: str) -> "Training": ...

    def scan(self, *names: str) -> Iterator[Batch]: ...
