"""The order of a dataset's rows in time, from columns of dates, of dates as text, or of numbers."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from stoker.core.errors import Refusal
from stoker.core.values import Array, Indices, evenly_spread, is_missing
from stoker.dataset.nodes.columns import Beside, Renamed
from stoker.dataset.nodes.leaf import Leaf
from stoker.dataset.nodes.node import Node
from stoker.dataset.nodes.rows import Rows
from stoker.dataset.nodes.union import Union
from stoker.dataset.sources.arrays import Arrays
from stoker.integrations.deep_calls import at_any_depth

#: Each way to read a column as times. There are two where either the day or the month may come first.
Readings = list[Array]

#: Parsing takes seconds for a large table, and every part of a split asks again.
_FOUND: WeakKeyDictionary[Leaf, dict[object, dict[str, Readings]]] = WeakKeyDictionary()

_MOMENT = np.dtype("datetime64[us]")
_LIKE_A_DATE = re.compile(r"\d[-/]\d|\d\.\d+\.\d|^\d{4}\.\d\d$|[^\W\d]{3}")
_MARKS = re.compile(r"[-/., ]+")
#: Spellings of a day or month, with one space for any marks between the parts.
_DAYS = (
    *("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%Y %m", "%m %Y"),
    *(
        day.replace("%b", month)
        for month in ("%b", "%B")
        for day in ("%d %b %Y", "%d %b %y", "%d%b%Y", "%b %d %Y", "%b %d %y", "%Y %b %d", "%b %Y", "%b %y", "%Y %b")
    ),
)
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S %f", " %I:%M %p", " %I:%M:%S %p")
_WEEKDAY_OR_UTC = re.compile(r"^(mon|tues?|wed(nes)?|thu(rs)?|fri|sat(ur)?|sun)(day)?\b,? *| (UTC|GMT)$", re.IGNORECASE)
_PLAIN_ISO = re.compile(r"\d{4}-\d\d(-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?)?")
_YEAR_LAST = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.](\d{4}|\d\d)(?:[T ](\d\d?)(:\d\d(?::\d\d(?:\.\d{1,6})?)?))?")
_YEAR_FIRST = re.compile(r"(19|20)\d\d([-_ ]?[A-Z]?[\d_ :T-]+)?$")
_NAMED_AS_TIME = re.compile(
    r"(.*[ _.]|.*[a-z](?=[A-Z]))?(?i:(date|datetime|time|timestamp|ts|unix|step|day|week|month|quarter|year)"
    r"([ _]\(?([mun]?s|utc|idx)\)?)?)"
)
_NAMED_AS_CLOCK = re.compile(r"(?i)hour|time|clock|minute|period|slot|(?<![a-z])(hr|hh|he|hora|heure)(?![a-z])")
_CLOCK = re.compile(r"(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))? ?([AP]M)?", re.IGNORECASE)
_CELLS_TRIED = 16
#: Years of two digits are read as POSIX reads them.
_FIRST_YEAR_OF_THE_1900S = 69


def time_ranks(values: Array, name: str) -> Indices:
    """For a column that the user has named: how many distinct times are earlier than each."""
    flat = values.ravel()
    readings = [flat] if flat.dtype.kind in "iufmM" else _readings(flat) or _year_first(flat)
    if not readings:
        raise Refusal(
            f"column {name!r} holds {flat[:1].tolist()}, which is neither numbers nor dates in one spelling. "
            f'Give read_table its format, as in types={{"{name}": "%d/%m/%Y"}}.'
        )
    first, *others = map(ranks_of, readings)
    if (first < 0).any():
        raise Refusal(
            f"column {name!r} has no value in row {np.argwhere(first.reshape(values.shape) < 0)[0, 0]}, so its place "
            "in time is unknown. Fill those rows, or leave them out with filter."
        )
    if any(not np.array_equal(first, other) for other in others):
        raise Refusal(
            f"in column {name!r} the day or the month may come first, and the order in time depends on it. "
            f'Give read_table its format: types={{"{name}": "%d/%m/%Y"}} or types={{"{name}": "%m/%d/%Y"}}.'
        )
    return first.reshape(values.shape)


def ranks_of(times: Array) -> Indices:
    """Distinct times numbered from 0, and missing ones as -1."""
    if (ticks := _ticks(times)) is not None:
        seen = np.zeros(ticks.max() + 1, bool)
        seen[ticks] = True
        return ticks if seen.all() else (seen.cumsum() - 1)[ticks]
    return np.where(times != times, -1, np.unique(times, return_inverse=True)[1])


def _ticks(times: Array) -> Indices | None:
    """Times as numbers of even steps from the first, if those are few enough to be counted without sorting."""
    if times.dtype.kind not in "imM" or times.ndim != 1 or not len(times):
        return None
    numbers = times.astype(np.int64)
    # The lowest number of all stands for a missing time.
    if not -(1 << 62) < (first := int(numbers.min())) <= (last := int(numbers.max())) < 1 << 62:
        return None
    numbers -= first
    step = int(np.gcd.reduce(numbers[evenly_spread(len(numbers), 64)], initial=last - first))
    step = int(np.gcd.reduce(numbers[:64], initial=step)) or 1
    if (last - first) // step > 4 * len(times):
        return None
    if step == 1:
        return numbers
    ticks = numbers // step
    return ticks if np.array_equal(ticks * step, numbers) else None


def first_rows(codes: Indices) -> Indices:
    """Where each of the codes, which have no gaps, first comes."""
    firsts = np.full(codes.max(initial=-1) + 1, len(codes))
    np.minimum.at(firsts, codes, np.arange(len(codes)))
    return firsts


def by_first_appearance(codes: Indices) -> Indices:
    """Codes without gaps, numbered again in the order in which they come."""
    order = np.argsort(first_rows(codes))
    return codes if (order[:-1] < order[1:]).all() else np.argsort(order)[codes]


def time_columns(node: Node) -> dict[str, Readings]:
    """The stored columns of dates, and of numbers that are named as times, even if they were left out since."""
    return _columns(node, _stored_times)


def clock_columns(node: Node) -> dict[str, Readings]:
    """The stored columns that may tell the time within a day."""
    return time_columns(node) | _columns(node, _stored_clock)


def label_columns(node: Node) -> dict[str, Readings]:
    """The stored columns of one number or text a row, any of which may name the series that the row belongs to."""
    return _columns(node, _stored_labels)


@at_any_depth
def _columns(node: Node, find: Callable[[Leaf, str], Readings]) -> dict[str, Readings]:
    match node:
        case Leaf():
            known = _FOUND.setdefault(node, {})
            if find not in known:
                known[find] = {name: found for name in node.schema if (found := find(node, name))}
            return known[find]
        case Union():
            parts = [_columns(part, find) for part in node.parents]
            return {name: found for name in parts[0] if (found := _joined([part.get(name, []) for part in parts]))}
        case Renamed():
            return {node.new_names.get(name, name): found for name, found in _columns(node.parents[0], find).items()}
        case Beside():
            first, second = (_columns(part, find) for part in node.parents)
            return {name: found for name, found in first.items() if name not in node.parents[1].schema} | second
        case Rows() if type(node) is Rows:
            return {name: [one[node.rows] for one in found] for name, found in _columns(node.parents[0], find).items()}
    return _columns(node.parents[0], find) if node.same_rows else {}


def _stored_labels(leaf: Leaf, name: str) -> Readings:
    shape = leaf.schema[name].shape
    values = leaf.stored(name) if shape == () or (shape is None and isinstance(leaf.source, Arrays)) else None
    if values is None or values.ndim > 1:
        return []
    is_text = values.dtype == object and any(isinstance(cell, str) for cell in values[:_CELLS_TRIED])
    return [values] if is_text or values.dtype.kind in "biufTU" else []


def _stored_clock(leaf: Leaf, name: str) -> Readings:
    """Numbers that are named as hours, or times of day such as 9:30 PM in seconds."""
    is_named, kind = _NAMED_AS_CLOCK.search(name), leaf.schema[name]
    is_text = isinstance(leaf.source, Arrays) and (kind.dtype or "object") in ("str", "object")
    is_clock = is_text and not kind.shape and any(_CLOCK.match(str(cell)) for cell in _some_cells(leaf.source, name))
    values = leaf.stored(name) if is_clock or (is_named and (is_text or kind.shape == ())) else None
    if values is None or values.ndim > 1:
        return []
    if values.dtype.kind in "iufm":
        return [ranks_of(values) if values.dtype.kind == "m" else values]
    cells = list(map(str, values.tolist()))
    seconds = {cell: _seconds(cell) for cell in set(cells)}
    return [np.array([seconds[cell] for cell in cells])]


def _seconds(cell: str) -> float:
    if not (found := _CLOCK.match(cell)):
        return np.nan
    hour = int(found[1]) % 12 + 12 * (found[4].upper() == "PM") if found[4] else int(found[1])
    return 3600 * hour + 60 * int(found[2]) + float(found[3] or 0)


def _stored_times(leaf: Leaf, name: str) -> Readings:
    kind = leaf.schema[name]
    dtype, is_named = kind.dtype or "object", _NAMED_AS_TIME.fullmatch(name)
    # Other sources might read every sample to tell.
    is_at_hand = isinstance(leaf.source, Arrays) or name in getattr(leaf.source, "may_hold_dates", ())
    may_be_dates = dtype in ("str", "object") and is_at_hand
    if kind.shape or not (may_be_dates or dtype.startswith("datetime") or (is_named and kind.shape == ())):
        return []
    if may_be_dates:
        cells = np.array(_some_cells(leaf.source, name), object)
        if not (_readings(cells) or (is_named and _year_first(cells))):
            return []
    values = leaf.stored(name)
    if values is None or values.ndim > 1:
        return []
    return [values] if values.dtype.kind in "iufM" else _readings(values) or _year_first(values)


def _some_cells(source: Any, name: str) -> list[Any]:
    rows = evenly_spread(len(source), _CELLS_TRIED)
    # A table refuses to read a word that stands among numbers.
    read = Arrays.read if isinstance(source, Arrays) else type(source).read
    return [cell for cell in read(source, rows, [name])[name] if isinstance(cell, str | date)]


def _joined(parts: list[Readings]) -> Readings:
    if not all(parts) or len({(one.dtype.kind == "M", one.dtype.kind in "OTU") for one, *_ in parts}) > 1:
        return []
    return [np.concatenate([found[-way] for found in parts]) for way in range(max(map(len, parts)))]


def _readings(cells: Array) -> Readings:
    """Text or objects as dates; none if they are not."""
    items = [cell.isoformat() if isinstance(cell, date) else cell for cell in cells.tolist()]
    if not all(isinstance(item, str) or is_missing(item) for item in items):
        return []
    items = [item.strip() if isinstance(item, str) else "" for item in items]
    words = [word for word in dict.fromkeys(items) if word not in ("", "NaT")]
    if not words or not all(map(_LIKE_A_DATE.search, words)):
        return []
    places = {word: place for place, word in enumerate(words)}
    rows = np.array([places.get(item, -1) for item in items])
    return [np.append(moments, np.datetime64("NaT", "us"))[rows] for moments in _parsed(words)]


def _year_first(cells: Array) -> Readings:
    """Text of one length that starts with a year, such as 2024Q1 or 20240131, as numbers in the order of its times."""
    words = set(cells.tolist())
    alike = all(isinstance(word, str) and _YEAR_FIRST.match(word) for word in words) and len(set(map(len, words))) == 1
    return [np.array([int(re.sub(r"\D", "", word)[:18]) for word in cells.tolist()])] if alike else []


def _parsed(words: list[str]) -> Readings:
    """NumPy reads the commonest spellings many times as quickly as `strptime` does."""
    found: Readings = []
    if all(map(_PLAIN_ISO.fullmatch, words)):
        spellings = [words]
    elif len(parts := [m.groups() for m in map(_YEAR_LAST.fullmatch, words) if m]) == len(words):
        spellings = [[_iso(day, month, *rest) for day, month, *rest in parts], [_iso(d, m, *r) for m, d, *r in parts]]
    else:
        return _spelt_otherwise([_WEEKDAY_OR_UTC.sub("", word) for word in words])
    for spelt in spellings:
        with suppress(ValueError):
            found.append(np.array(spelt, _MOMENT))
    return found


def _spelt_otherwise(words: list[str]) -> Readings:
    """Each spelling that fits every word. Times with a zone become UTC."""
    with suppress(ValueError):
        moments = map(datetime.fromisoformat, words)
        return [
            np.array([(one.astimezone(UTC) if one.tzinfo else one).replace(tzinfo=None) for one in moments], _MOMENT)
        ]
    found, words = [], [_MARKS.sub(" ", word) for word in words]
    for form in _forms_of(words[0]):
        with suppress(ValueError):
            found.append(np.array([datetime.strptime(word, form) for word in words], _MOMENT))
    return found


def _forms_of(word: str) -> list[str]:
    """The forms with as many parts and colons, since `strptime` takes long to prepare each."""
    forms = (day + clock for day in _DAYS for clock in _CLOCKS) if re.search(r"\d\d", word) else ()
    return [form for form in forms if all(form.count(mark) == word.count(mark) for mark in " :")]


def _iso(day: str, month: str, year: str, hour: str | None = None, rest: str | None = None) -> str:
    century = "" if len(year) == 4 else "19" if int(year) >= _FIRST_YEAR_OF_THE_1900S else "20"
    return f"{century}{year}-{month:0>2}-{day:0>2}" + (f"T{hour:0>2}{rest}" if hour else "")
