"""Numbering classes and groups."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from stoker.core.errors import DataError, Refusal
from stoker.core.values import Array, Indices

_GAP = re.compile(r"\s+|(?<=[^\W\d_])[-_](?=[^\W\d_])")


def class_order(names: Iterable[str]) -> list[str]:
    """Distinct names in text order, or in numeric order if all are whole numbers.

    >>> class_order(["10", "2"]), class_order(["10", "2", "a"])
    (['2', '10'], ['10', '2', 'a'])
    """
    # Names that are in order already stay so, and are then sorted at once.
    ordered = sorted(dict.fromkeys(names))
    return sorted(ordered, key=int) if all(re.fullmatch("-?[0-9]+", name) for name in ordered) else ordered


def check_spellings(names: Iterable[str], what: str) -> None:
    """Refuse names that may be one class spelt in two ways."""
    names = sorted(names)
    # A coarser look at all the names at once clears nearly every dataset.
    coarse = "".join(unicodedata.normalize("NFC", "\0".join(names)).casefold().split())
    if len({name.lstrip("0") for name in coarse.replace("_", "").replace("-", "").split("\0")}) == len(names):
        return
    seen: dict[str, str] = {}
    for name in names:
        if (other := seen.setdefault(loosely(name), name)) != name:
            raise Refusal(
                f"{what} has the labels {other!r} and {name!r}, which may be one class or two. "
                "Spell them alike, or keep them apart by naming every class in classes=[...]."
            )


def places_in(classes: Sequence[str], names: Collection[str]) -> dict[str, int]:
    """The number of each name that is among another split's classes, however that split spells it.

    >>> places_in(["Ant", "Bee", "Cat"], ["cat", "dog"])
    {'cat': 2}
    """
    exact = dict(zip(classes, range(len(classes)), strict=True))
    with suppress(KeyError):
        return {name: exact[name] for name in names}
    loose = {loosely(name): number for name, number in exact.items()}
    places = {name: exact.get(name, loose.get(loosely(name))) for name in names}
    return {name: number for name, number in places.items() if number is not None}


def following(classes: Sequence[str], names: Iterable[str]) -> list[str]:
    """Another split's classes, and then the names that are new. If it has none of them, just the names.

    >>> following(["b", "c"], ["a", "c"]), following(["b", "c"], ["z", "a"])
    (['b', 'c', 'a'], ['a', 'z'])
    """
    own = class_order(names)
    shared = places_in(classes, own) if classes else {}
    return [*classes, *(name for name in own if name not in shared)] if shared else own


def loosely(name: str) -> str:
    """One spelling of a class. Single letters keep their case, since A and a are classes of handwriting."""
    name = unicodedata.normalize("NFC", name.strip())
    if len(name) < 2:
        return name
    return (name.lstrip("0") or "0") if name.isdecimal() else _GAP.sub(" ", name.casefold())


def codes_of(values: Array, name: str) -> Indices:
    """Number a column's distinct values from 0, in sorted order and without gaps."""
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1:
        raise DataError(
            f"column {name!r} must hold one value a sample, but each has shape {values.shape[1:]}. "
            "For one-hot labels, add their argmax with with_columns and name that column."
        )
    if values.dtype.kind in "iu" and len(values) and values.min() >= 0 and values.max() <= len(values):
        numbers = values.astype(np.int64, copy=False)
        return np.asarray((np.cumsum(np.bincount(numbers) > 0) - 1)[numbers])
    if values.dtype.kind in "OT" and (codes := _codes_of_text(values.tolist())) is not None:
        return codes
    missing = _missing(values)
    if missing.any():
        raise DataError(
            f"column {name!r} has no value in row {missing.argmax()} ({missing.sum():,} in all). "
            "Fill those rows, or leave them out with subset."
        )
    try:
        return np.unique(values, return_inverse=True)[1].astype(np.int64, copy=False)
    except (TypeError, ValueError) as error:
        raise DataError(f"column {name!r} holds values that cannot be compared: {error}") from error


def _codes_of_text(cells: list[Any]) -> Indices | None:
    """Only the distinct words are sorted. None unless all are text."""
    try:
        words = set(cells)
    except TypeError:
        return None
    if not all(type(word) is str for word in words):
        return None
    places = dict(zip(sorted(words), range(len(words)), strict=True))
    return np.fromiter(map(places.__getitem__, cells), np.int64, len(cells))


def grouped(indices: Indices, codes: Indices) -> Indices:
    """`indices` sorted by their codes, keeping their order within each code."""
    # NumPy sorts 16-bit keys by radix, in linear time.
    keys = codes.astype(np.uint16) if codes.max(initial=0) < 1 << 16 else codes
    return np.asarray(indices[np.argsort(keys[indices], kind="stable")])


def _missing(values: Array) -> Array:
    if values.dtype.kind == "O" or hasattr(values.dtype, "na_object"):
        return np.array([v is None or (isinstance(v, float) and v != v) for v in values.tolist()], bool)
    return np.isnan(values) if values.dtype.kind in "fmM" else np.zeros(len(values), bool)
