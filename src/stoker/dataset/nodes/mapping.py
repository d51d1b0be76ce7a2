"""The user's own functions, as steps."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from stoker.columns.action import Action
from stoker.columns.schema import Schema
from stoker.core.errors import DataError
from stoker.core.keys import Keys, generator, key_of
from stoker.core.protocols import describe
from stoker.core.values import Batch, adopted, as_array, stacked_pictures
from stoker.dataset.sources.given_columns import check_dense, with_gaps
from stoker.integrations.generators.users_code import each_sample


@dataclass(frozen=True)
class Map:
    """Call `fn` on each sample, and merge in the dict that it returns."""

    fn: Callable[..., Mapping[str, Any]]
    reads: tuple[str, ...] | None
    random: bool

    @property
    def __name__(self) -> str:
        return f"map({describe(self.fn)})"

    def bind(self, schema: Schema) -> Action:
        if not callable(self.fn):
            raise TypeError(f"expected a function of a dict of columns; got {self.fn!r}.")
        for name in self.reads or ():
            schema.kind(name)
        return Action(self.run, self.reads, None, random=self.random)

    def run(self, batch: Batch, keys: Keys) -> Batch:
        def sample(slot: int) -> Batch:
            inputs = {name: values[slot] for name, values in batch.items()}
            return {name: adopted(value) for name, value in self.call(inputs, keys[slot] if self.random else 0).items()}

        return columns_of(each_sample(sample, len(next(iter(batch.values())))))

    def call(self, inputs: Batch, key: int) -> Mapping[str, Any]:
        result = self.fn(inputs, generator(key)) if self.random else self.fn(inputs)
        if not isinstance(result, Mapping):
            raise DataError(
                f'the function must return a dict of columns, such as {{"image": image}}; got {type(result).__name__}.'
            )
        return result


class MapBatch(Map):
    """Call `fn` on each batch, and merge in the dict that it returns."""

    @property
    def __name__(self) -> str:
        return f"map_batch({describe(self.fn)})"

    def run(self, batch: Batch, keys: Keys) -> Batch:
        result = self.call(dict(batch), key_of(int(keys[0]), "batch") if self.random else 0)
        return {name: values if values is batch.get(name) else _column(name, values) for name, values in result.items()}


def columns_of(samples: list[Batch]) -> Batch:
    """Samples, which have to have the same columns, as a batch."""
    for sample in samples:
        if sample.keys() != samples[0].keys():
            raise DataError(f"every sample must have the same columns; got {list(samples[0])} and {list(sample)}.")
    return {name: stacked_pictures([sample[name] for sample in samples]) for name in samples[0]}


def _column(name: str, values: Any) -> Any:
    check_dense(name, values)
    if isinstance(values, list | tuple):
        return stacked_pictures([adopted(value) for value in values])
    if hasattr(values, "to_numpy"):
        values = as_array(values, f"column {name!r}")
        values = with_gaps(values) if values.dtype == object else values
    column = adopted(values)
    return column.tolist() if isinstance(column, np.ndarray) and column.ndim and column.dtype.kind in "OUTS" else column
