"""Learning a step's values from the training split."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import wraps
from types import MappingProxyType
from typing import Any, Self, TypeVar

from stoker.columns.action import Action, Step
from stoker.columns.history import Training
from stoker.columns.kinds import Plain
from stoker.columns.schema import Schema
from stoker.columns.traits import Traits
from stoker.core.arguments import settle
from stoker.core.errors import DataError
from stoker.core.protocols import describe
from stoker.core.values import Batch


class Learner:
    """A step that may learn from a dataset, and what it remembers of that."""

    #: The step as it was before `fit`, if it has been fitted.
    _written: Any = None
    #: The mark of the rows that it has learnt from.
    _fitted_on: object = None
    #: For each column, the steps that had scaled or encoded it by then.
    _fitted_after: Mapping[str, tuple[str, ...]] = MappingProxyType({})
    #: It was loaded from a file, and so has been judged on the training data.
    _saved = False
    #: It changes what the numbers mean, so a second one of its sort is a mistake.
    _recodes = False

    @property
    def __traits__(self) -> Traits:
        return Traits(self._suited, self._recodes, fitted_on=self._fitted_on)

    def _suited(self, data: Training) -> Self:
        return self


_S = TypeVar("_S", bound=Learner)


def fit(train: Training, *steps: Any) -> tuple[Step, ...]:
    """Fit transforms in order, each on the data as the ones before it leave it, and return them all.

    Args:
        train: The training split.
        steps: The transforms. Those that learn nothing are returned as they are.

    >>> import stoker
    >>> from stoker import transforms as T
    >>> impute, scale = fit(stoker.from_arrays(x=[1, float("nan"), 3]), T.Impute("x"), T.MinMax("x"))
    >>> impute.values, scale.high
    ({'x': 2.0}, {'x': 3.0})
    """
    schema_of(train)
    fitted = []
    for step in steps:
        # Resize's `fit` is an option, and no method.
        learns = callable(getattr(step, "fit", None)) and not isinstance(step, type)
        fitted.append(step.fit(train) if learns else step)
        train = train.transform(fitted[-1])
    return tuple(fitted)


def afresh(method: Callable[[_S, Training], _S]) -> Callable[[_S, Training], _S]:
    """Make a `fit` start from the step as it was written.

    Values that were given then stay, and what was learnt from one fold never reaches the next.
    The fitted step remembers which rows it has seen, and after which steps, so that a wrong use of it is noticed.
    """

    @wraps(method)
    def fit(self: _S, train: Training) -> _S:
        schema_of(train)
        written = self._written or self
        fitted = method(written, train)
        if fitted is not written:
            # A list of categories tells a model nothing, and is often taken from all the data on purpose.
            harmless = hasattr(fitted, "categories")
            settle(fitted, _written=written, _fitted_on=None if harmless else train.tree.rows_mark)
            names = () if harmless else getattr(fitted, "columns", ())
            settle(
                fitted, _fitted_after={name: tuple(map(describe, train.tree.past(name).recodings)) for name in names}
            )
        return fitted

    return fit


def schema_of(train: Training) -> Schema:
    if not isinstance(train, Training):
        raise TypeError(
            f"fit takes a stoker dataset; got {type(train).__name__}. Use stoker.read_table or stoker.from_arrays."
        )
    return train.schema


def scanned(step: object, train: Training, names: Sequence[str], read: Callable[[str, Any], Any]) -> Iterator[Batch]:
    """`read(name, values)` of these columns, some rows at a time. Where `read` fails, the error names the row."""
    schema = schema_of(train)
    for name in names:
        schema.kind(name)
    if not len(train):
        raise DataError(f"cannot fit {describe(step)} on a dataset with no rows.")
    return train.transform(_Reading(f"{describe(step)}.fit", tuple(names), read)).scan(*names)


def unfitted(step: object) -> DataError:
    name = describe(step)
    return DataError(f"{name} learns from data, and is not fitted. Use the step that T.{name}(...).fit(train) returns.")


@dataclass(frozen=True)
class _Reading:
    label: str
    names: tuple[str, ...]
    read: Callable[[str, Any], Any]

    @property
    def __name__(self) -> str:
        return self.label

    def bind(self, schema: Schema) -> Action:
        def run(batch: Batch, keys: Any) -> Batch:
            return {name: self.read(name, values) for name, values in batch.items()}

        return Action(run, self.names, dict.fromkeys(self.names, Plain()))
