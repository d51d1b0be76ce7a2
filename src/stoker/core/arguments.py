"""Checks that make a wrong argument fail where it is written."""

import difflib
import numbers
from collections.abc import Iterable
from typing import Any

from stoker.core.errors import DataError, some


def nearest(value: object, choices: Iterable[object]) -> str:
    """A sentence suggesting the closest choice, or nothing.

    >>> nearest("contrast", ["constant", "reflect"])
    " Did you mean 'constant'?"
    """
    spellings = {str(choice).lower(): choice for choice in choices}
    close = difflib.get_close_matches(str(value).lower(), spellings, n=1)
    return f" Did you mean {spellings[close[0]]!r}?" if close else ""


def one_of(name: str, value: object, choices: Iterable[object]) -> None:
    choices = list(choices)
    if value not in choices:
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"{name} must be one of {listed}; got {value!r}.{nearest(value, choices)}")


def whole(name: str, value: Any, least: int | None = 0) -> int:
    """`value` as a Python integer, which must be at least `least`."""
    if type(value) is not int and (isinstance(value, bool) or not isinstance(value, numbers.Integral)):
        raise TypeError(f"{name} must be a whole number; got {value!r}.")
    if least is not None and int(value) < least:
        raise ValueError(f"{name} must be at least {least}; got {value}.")
    return int(value)


def probability(name: str, value: Any) -> float:
    if not isinstance(value, numbers.Real) or not 0 <= float(value) <= 1:
        raise ValueError(f"{name} must be a probability from 0 to 1; got {value!r}.")
    return float(value)


def settle(instance: object, **values: object) -> None:
    """Store checked arguments on a frozen dataclass."""
    for name, value in values.items():
        object.__setattr__(instance, name, value)


def no_column(name: str, present: Iterable[str]) -> DataError:
    names = list(dict.fromkeys(present))
    return DataError(f"there is no column {name!r}; the columns are {some(names, 30)}.{nearest(name, names)}")
