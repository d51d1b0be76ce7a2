"""Noticing that rows which share their times are several series, such as one row for each shop on each date."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from stoker.core.errors import Refusal
from stoker.core.values import Array, Indices
from stoker.dataset.nodes.node import Node
from stoker.dataset.series.times import by_first_appearance, clock_columns, label_columns, ranks_of

_ROWS_TRIED = 20_000
_TIMES_TRIED = 8
#: In a table of series, more than this share of a time's rows are of a series that the time before has too.
_LEAST_RECURRING = 0.6
#: A column that never repeats within a time shows little unless chance would have made it repeat this often.
_LEAST_BY_CHANCE = 3
_WORD_START = re.compile(r"(?<=[a-z])(?=[A-Z])")
_PART_OF_A_PERIOD = re.compile(
    r"(?<![a-z])(year|season|quarter|qtr|month|mon|week|weekday|day|dow|doy|(day|week|month|hour|time)of[a-z]+|daypart"
    r"|shift|period|interval|time(slot|step|stamp)?|slot|step|clock|(half)?hour|hr|hh|he|hora|heure|stunde"
    r"|minute|second|am_?pm)(?![a-z])|^(h|min|sec|ms|ts)$"
)
#: Stands for the part of a concat that a row is from.
_SOURCE = ""


def refuse_interleaved(node: Node, order: Indices, tied: Array, sources: Indices) -> None:
    """`tied` says whether each row of `order` but the first has the time of the one before."""
    times = np.concatenate([[0], np.cumsum(~tied)])
    first = int(tied.argmax())
    last = times.searchsorted(times[min(first + _ROWS_TRIED, len(tied))] + _TIMES_TRIED)
    rows, times = order[first:last], times[first:last] - times[first]
    labels = {name: values[rows] for name, (values, *_) in label_columns(node).items()}
    moments = _moments(times, labels, {name: ways[0][rows] for name, ways in clock_columns(node).items()})
    # Of columns that tell the series apart equally well, text is the likeliest to name them.
    names = sorted(labels, key=lambda name: labels[name].dtype.kind in "biuf")
    columns = {name: _codes(labels[name]) for name in names if not _has_fractions(labels[name])}
    if key := _key(moments, columns | {_SOURCE: ranks_of(sources[rows])}):
        raise Refusal(
            f"cannot make windows: the rows look like several series, which a window would mix. {_advice(key)}, "
            "or pass by=False to take the rows as they stand."
        )


def _advice(key: list[str]) -> str:
    each = " and ".join(repr(name) if name != _SOURCE else "part of the concat" for name in key)
    if len(key) == 1 and key != [_SOURCE]:
        return f"Each time has a row for each {each}. Pass group={each} to keep them apart"
    return f"Each time has a row for each {each}. Name the series in one column, by with_columns, and pass it as group="


def _moments(times: Indices, labels: Mapping[str, Array], clocks: Mapping[str, Array]) -> Indices:
    """The times, divided by the columns that count within them, as hours do within a date. Numbered as they come."""
    moments = times
    for name, values in {**labels, **clocks}.items():
        is_named = _PART_OF_A_PERIOD.search(_WORD_START.sub("_", name).lower())
        if not (is_named or name in clocks):
            continue
        codes = _codes(labels.get(name, values) if is_named and values.dtype.kind != "M" else values)
        is_text = labels.get(name, values).dtype.kind in "OTU"
        # An hour comes round again, and a measurement such as delivery_time does not.
        is_cyclic = is_text or (is_named and _tally(times, codes).share > _LEAST_RECURRING)
        # A date that comes round again is a fact about a series, such as the day on which a shop opened.
        if (np.diff(codes) >= 0).all() or (is_cyclic and values.dtype.kind != "M"):
            moments = _paired(moments, codes)
    return by_first_appearance(moments)


def _key(moments: Indices, columns: dict[str, Indices]) -> list[str]:
    """The columns whose values come again from moment to moment, but not within one. There may be none."""
    key: list[str] = []
    codes = np.zeros_like(moments)
    most = _tally(moments, codes).recurring
    while columns and 2 <= moments.max() < len(moments) - 1:
        tallies = {name: _tally(moments, _paired(codes, column)) for name, column in columns.items()}
        name = max(tallies, key=lambda name: tallies[name].recurring)
        if tallies[name].recurring <= most:
            break
        key, codes, most = [*key, name], _paired(codes, columns.pop(name)), tallies[name].recurring
        if tallies[name].share > _LEAST_RECURRING and _is_once_a_moment(moments, codes):
            return key
    return []


class _Tally(NamedTuple):
    #: How many distinct values of a moment the one before has too, over all the moments of several rows.
    recurring: int
    #: Their share of those moments' distinct values.
    share: float


def _tally(moments: Indices, codes: Indices) -> _Tally:
    width = codes.max() + 1
    cells = np.unique(moments * width + codes)
    later = cells[(cells >= width) & (np.bincount(moments) > 1)[cells // width]]
    recurring = int(np.isin(later - width, cells, assume_unique=True).sum())
    return _Tally(recurring, recurring / max(len(later), 1))


def _is_once_a_moment(moments: Indices, codes: Indices) -> bool:
    """A few rows that were entered twice are allowed for."""
    repeats, rows = _pairs(_paired(moments, codes)), len(codes)
    if not repeats and rows == (moments.max() + 1) * (codes.max() + 1):
        return True
    by_chance = _pairs(moments) * _pairs(codes) / (rows * (rows - 1) / 2)
    return by_chance >= _LEAST_BY_CHANCE and 20 * repeats <= by_chance


def _pairs(codes: Indices) -> int:
    """How many pairs of rows agree."""
    counts = np.bincount(codes)
    return int(counts @ (counts - 1)) // 2


def _paired(one: Indices, other: Indices) -> Indices:
    return ranks_of(one * (other.max() + 1) + other)


def _codes(values: Array) -> Indices:
    plain = values if values.dtype.kind in "biufM" else np.array(list(map(str, values.tolist())), "T")
    return np.unique(plain, return_inverse=True)[1]


def _has_fractions(values: Array) -> bool:
    return values.dtype.kind == "f" and bool((np.floor(values) < values).any())
