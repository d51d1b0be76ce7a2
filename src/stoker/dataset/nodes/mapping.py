"""The user's own functions, as steps."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from stoker.columns.action import Action
from stoker.columns.objects.kinds import Objects
from stoker.columns.objects.returned import with_objects_in_form
from stoker.columns.schema import Schema
from stoker.core.errors import DataError
from stoker.core.keys import Keys, key_of
from stoker.core.nested import UNCHANGING
from stoker.core.protocols import describe
from stoker.core.sample_columns import SampleColumns
from stoker.core.values import Batch, adopted, as_array, stacked_pictures
from stoker.dataset.sources.given_columns import check_dense, with_gaps
from stoker.integrations.generators.seeding import generator, generators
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
        run = partial(self._run_on_objects, schema) if schema.named(Objects) else self.run
        return Action(run, self.reads, None, random=self.random)

    def _run_on_objects(self, schema: Schema, batch: Batch, keys: Keys) -> Batch:
        return with_objects_in_form(schema, batch, self.run(batch, keys))

    def run(self, batch: Batch, keys: Keys) -> Batch:
        fn, given, count = self.fn, list(batch.items()), len(next(iter(batch.values())))
        columns, rngs = SampleColumns(count), generators(keys) if self.random else []

        def sample(slot: int) -> list[str]:
            inputs = {}
            for name, values in given:
                inputs[name] = values[slot]
            result = fn(inputs, rngs[slot]) if rngs else fn(inputs)
            columns.add(slot, (result if type(result) is dict else _checked(result)).items())
            return [*result]

        names = each_sample(sample, count)
        for other in names:
            if other != names[0] and set(other) != set(names[0]):
                raise DataError(f"every sample must have the same columns; got {names[0]} and {other}.")
        return {name: columns[name] for name in names[0]}


class MapBatch(Map):
    """Call `fn` on each batch, and merge in the dict that it returns."""

    @property
    def __name__(self) -> str:
        return f"map_batch({describe(self.fn)})"

    def run(self, batch: Batch, keys: Keys) -> Batch:
        rng = [generator(key_of(int(keys[0]), "batch"))] if self.random else []
        result = _checked(self.fn(dict(batch), *rng))
        return {name: values if values is batch.get(name) else _column(name, values) for name, values in result.items()}


def _checked(result: Any) -> Mapping[str, Any]:
    if not isinstance(result, Mapping):
        raise DataError(
            f'the function must return a dict of columns, such as {{"image": image}}; got {type(result).__name__}.'
        )
    return result


def _column(name: str, values: Any) -> Any:
    check_dense(name, values)
    if isinstance(values, list | tuple):
        return stacked_pictures([value if type(value) in UNCHANGING else adopted(value) for value in values])
    if hasattr(values, "to_numpy"):
        values = as_array(values, f"column {name!r}")
        values = with_gaps(values) if values.dtype == object else values
    column = adopted(values)
    return column.tolist() if isinstance(column, np.ndarray) and column.ndim and column.dtype.kind in "OUTS" else column
