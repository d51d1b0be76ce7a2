"""Changing the type of numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from stoker.columns.history import Training
from stoker.columns.kinds import Kind
from stoker.core.arguments import one_of, settle
from stoker.core.conversion import converted
from stoker.core.errors import DataError
from stoker.core.values import Array
from stoker.devices.convert import name_of
from stoker.transforms.tabular.base import ByColumn
from stoker.transforms.tabular.cells import Change, numbers
from stoker.transforms.tabular.digits import check_digits

_TYPES = ("float16", "float32", "float64", "bool", *(f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)))


@dataclass(frozen=True)
class Cast(ByColumn):
    """Give numbers, or text that spells them, as `dtype`. A value that the type cannot hold raises.

    Numbers are rounded to the nearest float, but never to an integer. Ids and times that would become alike
    are refused.

    Args:
        columns: The column to replace, or a list of them.
        dtype: A float, integer or bool type, by its name or as a NumPy or torch type.
    """

    dtype: Any = "float32"

    _recodes = False

    def __post_init__(self) -> None:
        super().__post_init__()
        name = name_of(self.dtype)
        one_of("dtype", name, _TYPES)
        settle(self, dtype=name)

    def fit(self, train: Training) -> Self:
        """Check that the type keeps a dataset's different values apart, and return this transform unchanged.

        Args:
            train: The training split.
        """
        self._check_digits(train, self.columns)
        return self

    def _suited(self, data: Training) -> Self:
        if not self._saved:
            self._check_digits(data, [name for name in self.columns if data.tree.past(name).cheap])
        return self

    def _check_scalable(self, data: Training, name: str) -> None:
        self._check_digits(data, [name], scaled=True)

    def _check_digits(self, data: Training, names: Sequence[str], *, scaled: bool = False) -> None:
        if self.dtype.startswith("float"):
            check_digits(self, data, names, self.dtype, scaled=scaled)

    def _plan(self, name: str, kind: Kind) -> tuple[Change, Kind]:
        def change(values: Array) -> Array:
            found = numbers(name, values)
            if found is not values and self.dtype.endswith("int64") and (abs(found) >= 2**53).any():
                raise DataError(f"column {name!r} spells a number too long to parse exactly. Give read_table its type.")
            return converted(found, self.dtype, f"column {name!r}", rounding=True)

        return change, replace(kind, dtype=self.dtype)
