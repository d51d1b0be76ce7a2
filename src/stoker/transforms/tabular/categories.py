"""Categories as numbers and as one-hot vectors."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field, replace
from itertools import repeat
from operator import itemgetter
from typing import Any, ClassVar, Self

import numpy as np

from stoker.columns import kinds
from stoker.columns.history import Past, Training
from stoker.columns.kinds import Kind, Mask
from stoker.core.arguments import nearest, one_of
from stoker.core.errors import DataError, Refusal, some
from stoker.core.protocols import describe
from stoker.core.values import Array
from stoker.transforms.fitting import afresh, scanned, unfitted
from stoker.transforms.kinds import Codes, Indicators, PixelIndicators
from stoker.transforms.tabular.base import ByColumn
from stoker.transforms.tabular.category_counts import category_of, counted, distinct, in_order, one_order
from stoker.transforms.tabular.cells import Change, blocks, packed
from stoker.transforms.tabular.decoding import Columns, highest, named, undone
from stoker.transforms.tabular.repeats import twice

_MOST_CLASSES = 1 << 16
_OTHER = "<other>"
_WHOLE = re.compile(r"(0|-?[1-9][0-9]{0,18})\Z")


@dataclass(frozen=True)
class _Encoder(ByColumn):
    _: KW_ONLY
    categories: Any = field(default=None, hash=False)
    unseen: str = "raise"

    _policies: ClassVar[tuple[str, ...]]

    def __post_init__(self) -> None:
        super().__post_init__()
        one_of("unseen", self.unseen, self._policies)
        self._by_column("categories", self.categories, _listed)

    @afresh
    def fit(self, train: Training) -> Self:
        """A copy with the `categories` of a dataset, unless they were given.

        Numbered classes and the levels that a table declares count, whether or not they occur.

        Args:
            train: The training split.
        """
        if self.categories is not None:
            return self
        found: dict[str, Any] = {name: range(len(_names(train.schema.kind(name)))) for name in self.columns}
        unknown = [name for name in self.columns if not found[name] or self._was_relabelled(train, name)]
        if unknown:
            seen = counted(self, train, unknown, exact=False)
            found |= {name: self._ordered(train, name, seen[name]) for name in unknown}
        return replace(self, categories=found)

    def _listing(self, name: str) -> tuple[Any, ...]:
        """What each number stands for."""
        categories = self._learnt(self.categories, name)
        return (*categories, None) if self.unseen == "other" else categories

    def _ordered(self, train: Training, name: str, seen: Iterable[Any]) -> list[Any]:
        """The categories that the table declares, in its order, and then any others."""
        seen = set(seen)
        if train.schema.kind(name).classes and all(type(value) is int and 0 <= value < _MOST_CLASSES for value in seen):
            # Classes that the user's code has numbered keep their numbers.
            return list(range(max(seen) + 1))
        past = train.tree.past(name)
        orders = [list(map(category_of, order)) for order in past.orders if not past.recodings]
        declared = one_order(orders)
        if declared is None and isinstance(self, Ordinal):
            raise _no_order(name, orders)
        if str(train.schema.kind(name).dtype).startswith("timedelta") and all(isinstance(one, str) for one in seen):
            # Durations are spelt as a count and a unit, and NaT has no count.
            return sorted(seen, key=lambda text: np.inf if text == "NaT" else int(text.split()[0]))
        return [*(declared or ()), *in_order(seen.difference(declared or ()))]

    def _suits_horizon(self, name: str, kind: Kind) -> bool:
        return True

    def _was_relabelled(self, train: Training, name: str) -> bool:
        """Whether the user's code has put names or other numbers where the schema still tells of the old classes."""
        if not train.schema.stale:
            return False
        if not train.tree.keeps_classes(name):
            return True
        first = next(scanned(self, train, [name], lambda name, values: packed(values)))
        return blocks(first[name])[0].dtype.kind not in "biuf"

    def _coder(self, name: str, kind: Kind) -> tuple[Change, tuple[str, ...]]:
        """A function that numbers values, with -1 for those to ignore, and the names of the numbers."""
        known = _names(kind)
        categories = self._learnt(self.categories or ({name: range(len(known))} if known else None), name)
        places = {category: place for place, category in enumerate(categories)}
        absent = len(places) if self.unseen == "other" else -1
        if known and not places.keys().isdisjoint(known):
            # The categories are class names, and the column holds their numbers.
            lookup = places | {number: places[label] for number, label in enumerate(known) if label in places}
        else:
            lookup = _respelt(places) | places

        def codes(values: Array) -> Array:
            if values.dtype == object and values.size > 1 and type(values.flat[0]) is str:
                # Known words need no closer look, and `bytes` is the quickest way from small numbers to an array.
                with suppress(KeyError):
                    numbers = itemgetter(*values.ravel().tolist())(lookup)
                    small = np.frombuffer(bytes(numbers), np.uint8) if len(places) <= 256 else numbers
                    return np.array(small, np.int64).reshape(values.shape)
            cells, spread = distinct(values)
            found = np.fromiter(map(lookup.get, cells, repeat(absent)), np.int64, len(cells))
            if self.unseen == "raise" and (found < 0).any():
                cell = cells[found.argmin()]
                raise DataError(
                    f"column {name!r} holds {cell!r}, which is not among its categories: {some(map(repr, places))}."
                    f"{nearest(cell, places) if isinstance(cell, str) else ''} To allow it, pass "
                    f"unseen={' or '.join(map(repr, self._policies[1:]))} to {describe(self)}."
                )
            return found[spread].reshape(values.shape)

        names = known if list(categories) == list(range(len(known))) else tuple(map(str, categories))
        return codes, (*names, _OTHER) if self.unseen == "other" else names


@dataclass(frozen=True)
class Ordinal(_Encoder):
    """Replace each value with its place among the `categories`, as int64.

    `fit` keeps the order of a column that pandas, Arrow or Polars declares as ordered, and sorts any other.
    It asks for `categories` if a table's files disagree on the order or have lost it.
    Text that differs in case or spaces makes different categories; 7 and "7" match, unless training has both.

    Args:
        columns: The column to replace, or a list of them.
        categories: The values in order, or a dict of such lists by column. By default `fit` finds them.
        unseen: For a value that is not among them: "raise", or "other" to give it the number after the last.
    """

    _policies = ("raise", "other")

    def inverse(self, values: Any, column: Columns = None) -> Array:
        """The category of each number. The missing value and the number for unseen values give None.

        Args:
            values: Whole numbers, in an array or tensor. Of a model's scores, pass their `argmax`.
            column: The column that they are values of, or its `<column>_next`, or a list of those that lie along the
                last axis. By default, all of `columns` in their order.

        >>> Ordinal("pet", categories=["cat", "dog"]).inverse([1, 0, 1]).tolist()
        ['dog', 'cat', 'dog']
        """
        return undone(self, values, column, lambda codes, name: named(codes, self._listing(name)), lambda name: 1)

    def _check_past(self, name: str, kind: Kind, past: Past) -> None:
        # Other categories that are given renumber the column on purpose.
        given = self.categories is not None and not self._written
        for earlier, _, column in past.steps:
            if isinstance(earlier, Ordinal) and (
                not given or self.categories[name] == (earlier.categories or {}).get(column)
            ):
                raise twice(self, name)

    def _plan(self, name: str, kind: Kind) -> tuple[Change, Kind]:
        codes, names = self._coder(name, kind)
        classes = names if kind.classes or name == "label" else None
        if isinstance(kind, Mask | kinds.Sequence):
            return codes, replace(kind, dtype="int64", classes=classes)
        return codes, Codes(kind.shape, "int64", classes=classes, categories=names)


@dataclass(frozen=True)
class OneHot(_Encoder):
    """Replace each value with a float32 vector that has a 1 at its place among the `categories`.

    Args:
        columns: The column to replace, or a list of them.
        categories: The values in order, or a dict of such lists by column. By default `fit` finds them.
        unseen: For a value that is not among them: "raise", "ignore" to give it zeros, or "other" to give it a last
            place of its own.

    >>> import stoker
    >>> data = stoker.from_arrays(pet=["dog", "cat"])
    >>> data.transform(OneHot("pet").fit(data))[0]
    {'pet': array([0., 1.], dtype=float32)}
    """

    _policies = ("raise", "ignore", "other")

    @property
    def width(self) -> int:
        """The length of the vectors, added up over the columns. It is the same for every split."""
        if self.categories is None:
            raise unfitted(self)
        return sum(len(found) + (self.unseen == "other") for found in self.categories.values())

    def inverse(self, values: Any, column: Columns = None) -> Array:
        """The category of each vector's highest place. Missing and unseen values, and vectors with NaN, give None.

        Args:
            values: One-hot vectors or a model's scores, along the last axis of an array or tensor.
            column: The column that they are values of, or its `<column>_next`, or a list of those that lie along the
                last axis. By default, all of `columns` in their order.
        """
        return undone(self, values, column, self._highest, lambda name: len(self._listing(name)))

    def _highest(self, scores: Array, name: str) -> Array:
        return highest(scores, self._listing(name), zeros_are_none=self.unseen == "ignore")

    def _suits_horizon(self, name: str, kind: Kind) -> bool:
        """Class numbers are the places in the vectors already, and losses take them as they are."""
        categories = self.categories[name] if self.categories else ()
        return categories != tuple(range(len(categories)))

    def _plan(self, name: str, kind: Kind) -> tuple[Change, Kind]:
        codes, names = self._coder(name, kind)

        def change(values: Array) -> Array:
            places = codes(values).ravel()
            vectors = np.zeros((len(places), len(names)), np.float32)
            vectors[np.arange(len(places)), places] = places >= 0
            return vectors.reshape(*values.shape, len(names))

        shape = None if kind.shape is None else (*kind.shape, len(names))
        if isinstance(kind, Mask | kinds.Sequence):
            return change, (PixelIndicators if isinstance(kind, Mask) else kinds.Sequence)(shape, "float32")
        classes = names if kind.classes or name == "label" else None
        return change, Indicators(shape, "float32", classes=classes, categories=names)


def _no_order(name: str, orders: list[list[Any]]) -> Refusal:
    known = [f"[{some(order)}]" for order in orders if order]
    cause = f"the parts of column {name!r} order their categories differently: {some(known, 3)}"
    if not known:
        cause = f"column {name!r} was an ordered category, but its files do not hold the order"
    return Refusal(f"{cause}. Give Ordinal the order as categories=[...].")


def _respelt(places: dict[Any, int]) -> dict[Any, int]:
    """Whole numbers as text, and text as the whole number that it spells: files of one table can differ in that."""
    texts = {str(value): place for value, place in places.items() if type(value) is int}
    return texts | {int(text): place for text, place in places.items() if isinstance(text, str) and _WHOLE.match(text)}


def _listed(categories: Any) -> tuple[Any, ...]:
    if isinstance(categories, str | set | frozenset) or not np.iterable(categories):
        raise TypeError(f"categories must be a list of values in order, such as range(10); got {categories!r}.")
    listed = tuple(map(category_of, categories))
    if not listed or len(set(listed)) < len(listed):
        raise ValueError(f"categories must be one or more different values; got {some(map(repr, listed))}.")
    return listed


def _names(kind: Kind) -> tuple[str, ...]:
    """What a column's numbers stand for, if that is known."""
    return kind.categories if isinstance(kind, Codes) else kind.classes or ()
