"""Dates as people write them."""

import contextlib
import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pyarrow as pa

from stoker.core.conversion import converted
from stoker.core.errors import DataError
from stoker.core.values import Array
from stoker.tables.choices import Spelling
from stoker.tables.column_types.columns import counts_days
from stoker.tables.text_cells import all_match

_DAYS = (
    *(mark.join(parts) for mark in "/.-" for parts in (("%Y", "%m", "%d"), ("%d", "%m", "%Y"))),
    *("%m/%d/%Y", "%m-%d-%Y"),
    *(day.replace("%b", month) for month in ("%b", "%B") for day in ("%d %b %Y", "%d-%b-%Y", "%b %d %Y", "%b %d, %Y")),
)
_TIMES = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_FORMS = [day + time for day in _DAYS for time in _TIMES]
_BEYOND_MICROSECONDS = re.compile(r":[0-9]{2}[.,][0-9]{6}([0-9]{1,3})")
_PLAIN_ISO = r"^[1-9]\d{3}-\d\d-\d\d([ T]([01]\d|2[0-3]):\d\d(:[0-5]\d(\.\d{1,6})?)?)?$"
_YEAR_OR_MONTH = re.compile("[0-9]{4}(-(0[1-9]|1[0-2]))?")


def dates(
    name: str,
    cells: Array,
    dtype: np.dtype[Any],
    locate: Callable[[int], str],
    spelling: Spelling,
    version_1: bool = False,
) -> Array:
    """Text as dates, in the format that the type carries, or else in the one spelling that fits every cell.

    The format in `spelling` is tried first, and the one that fits is left there.
    In `version_1`, days are those of UTC and times end at microseconds.
    """
    texts = cells.tolist()
    given = dtype.metadata["format"] if dtype.metadata else None
    if not (given or spelling.dates) and (read := _plain_moments(texts)) is not None:
        return (
            read
            if dtype == "datetime64"
            else converted(read, dtype.str, f"column {name!r}", rounding=True, locate=locate)
        )
    words = [word for word in dict.fromkeys(texts) if word is not None]
    # Midnight in Berlin is the day before in UTC.
    local = not version_1 and counts_days(dtype)
    first = given or spelling.dates
    tried = {first: _read(words, first, local)}
    if not given and len(tried[first]) < len(words):
        tried |= {form: _read(words, form, local) for form in (None, *_FORMS) if form != first}
    fitting = [form for form in tried if len(tried[form]) == len(words)]
    # 01/01/2024 does not show whether the day or the month comes first.
    spelling.dates = fitting[0] if len(fitting) == 1 else None
    readings = sorted(tried.values(), key=len, reverse=True)
    best = readings[0]

    def failure(word: str, problem: str) -> DataError:
        return DataError(
            f"{locate(texts.index(word))} has {word!r} in column {name!r}, {problem}. "
            f'Give the format, as in types={{"{name}": "%d/%m/%Y"}}.'
        )

    if len(best) < len(words):
        word = words[len(best)]
        if re.fullmatch(r"[0-9]{5}([.,][0-9]+)?", word):
            raise DataError(
                f"{locate(texts.index(word))} has {word!r} in column {name!r}, which may be a spreadsheet's count "
                "of days. Format the column as dates there, and save it again."
            )
        raise failure(word, f"which is no date as {given!r}" if given else "which is no date in the column's spelling")
    for other in readings[1:]:
        if len(other) == len(words) and other != best:
            word = next(word for word, one, another in zip(words, best, other, strict=True) if one != another)
            raise failure(word, "where the day or the month may come first")
    moments = dict(zip(words, best, strict=True))
    read = np.array([moments.get(text) for text in texts], "datetime64[us]")
    if dtype == "datetime64":
        return read
    result = converted(read, dtype.str, f"column {name!r}", rounding=True, locate=locate)
    return result + _nanoseconds(texts) if dtype == "datetime64[ns]" and not version_1 else result


def _plain_moments(texts: list[str | None]) -> Array | None:
    """The times, if all have the commonest forms of ISO 8601, which Arrow reads just as Python does."""
    cells = pa.array(texts, pa.large_string())
    if all_match(cells[:1000], _PLAIN_ISO) and all_match(cells, _PLAIN_ISO):
        with contextlib.suppress(pa.ArrowInvalid):
            return np.array(cells.cast(pa.timestamp("us")).to_numpy(zero_copy_only=False))
    return None


def _nanoseconds(texts: list[str | None]) -> Array:
    """The digits of a second that Python's times have no room for."""
    found = (_BEYOND_MICROSECONDS.search(text or "") for text in texts)
    return np.array([int(digits[1].ljust(3, "0")) if digits else 0 for digits in found], "timedelta64[ns]")


def _read(words: list[str], form: str | None, local: bool) -> list[datetime]:
    """As many of the first words as have this form; None is ISO 8601. Times with a zone become UTC, unless `local`."""
    moments = []
    with contextlib.suppress(ValueError):
        for word in words:
            moment = _iso(word) if form is None else datetime.strptime(word, form)
            moments.append((moment.astimezone(UTC) if moment.tzinfo and not local else moment).replace(tzinfo=None))
    return moments


def _iso(word: str) -> datetime:
    return datetime.fromisoformat(f"{word}-01-01"[:10] if _YEAR_OR_MONTH.fullmatch(word) else word)
