"""Putting rows in the order of time, group by group, and finding where one does not follow on the last."""

import re
from typing import Literal, NamedTuple

import numpy as np

from stoker.core.classes import codes_of, grouped
from stoker.core.errors import DataError, Refusal, counted
from stoker.core.values import Array, Indices
from stoker.dataset.nodes.columns import Renamed
from stoker.dataset.nodes.leaf import Leaf
from stoker.dataset.nodes.node import Node
from stoker.dataset.nodes.rows import Rows
from stoker.dataset.nodes.union import Union
from stoker.dataset.series.interleaved import refuse_interleaved
from stoker.dataset.series.times import clock_columns, ranks_of, time_columns, time_ranks
from stoker.dataset.tracking.following import followed
from stoker.dataset.tracking.origins import source_numbers
from stoker.integrations.deep_calls import at_any_depth

#: A series may step back in time this often, as where clocks change or another series begins.
_MOST_STEPS_BACK = 0.2
_HOUR = re.compile(r"hour([ _]?of[ _]?day)?|hr", re.IGNORECASE)


class Series(NamedTuple):
    """Rows in the order in which windows take them."""

    order: Indices
    #: For each but the first, whether it follows on the one before.
    follows: Array
    #: The column of times that has put them in another order than they had, if one has.
    by: str | None = None
    #: The column of times that they follow, and then any that orders the rows of one day.
    times: tuple[str, ...] = ()
    #: The rank of each of the dataset's rows in the first of those.
    ranks: Indices | None = None


def series_of(node: Node, codes: Indices, group: str | None, by: str | Literal[False] | None, span: int) -> Series:
    """`codes` numbers each row's group. `by` names the times, or is None to find them, or False to heed nothing."""
    sizes = np.bincount(codes)
    # NumPy sorts keys of up to 16 bits by radix.
    order = codes.astype(np.min_scalar_type(len(sizes))).argsort(kind="stable")
    series = Series(order, _within(sizes))
    if by is False or node.length < 2:
        return series
    if by is None:
        series, by = _by_dates(node, series, codes)
        if by is None and group is None and not codes.any():
            series = series._replace(follows=_within_sources(node, span))
    else:
        times = time_ranks(followed(node, by).values, by)
        if times.ndim > 1:
            raise DataError(f"column {by!r} must hold one time a row, but each has shape {times.shape[1:]}.")
        steps = np.diff(times[order])
        if (series.follows & (steps < 0)).any():
            order = _oldest_first(series, times, codes)
            order = order[np.argsort((codes * (times.max() + 1) + times)[order], kind="stable")]
            steps = np.diff(times[order])
        series = Series(order, series.follows, by, (by,), times)
        series = _by_clock(node, series, times) if (series.follows & (steps == 0)).any() else series
    return series._replace(follows=series.follows & _without_gaps(node, series, group, by))


def _within(sizes: Indices) -> Array:
    """For runs of these sizes, whether each row and the next are in one."""
    within = np.ones(sizes.sum(), bool)
    within[sizes.cumsum() - 1] = False
    return within[:-1]


def check_one_series(node: Node, series: Series) -> None:
    """Refuse rows that are several series side by side."""
    if series.ranks is None:
        return
    times = series.ranks[series.order]
    if (tied := series.follows & (np.diff(times) == 0) & (times[1:] >= 0)).any():
        refuse_interleaved(node, series.order, tied, source_numbers(node))


def _by_dates(node: Node, series: Series, codes: Indices) -> tuple[Series, str | None]:
    """Follow the column of dates that the rows are listed by, and give its name."""
    found = [(name, one.dtype.kind == "M", ranks_of(one)) for name, ways in time_columns(node).items() for one in ways]
    dated, unordered = [], None
    for name, is_date, times in found:
        if not is_date:
            continue
        order, steps = series.order, _steps(times, series.order, series.follows)
        if steps.min() < 0:
            order = _oldest_first(series, times, codes)
            steps = _steps(times, order, series.follows)
        if steps.any():
            if (disorder := np.count_nonzero(steps < 0) / np.count_nonzero(steps)) <= _MOST_STEPS_BACK:
                dated.append((disorder, name, Series(order, series.follows & (steps >= 0), times=(name,)), times))
            unordered = unordered or name
    if not dated:
        numbers = {name: times for name, is_date, times in found if not is_date}
        rising = _rising(series, unordered, numbers)
        return series._replace(times=rising, ranks=numbers[rising[0]] if rising else None), None
    disorder, name, best, times = min(dated, key=lambda one: one[0])
    for other in dated:
        if other[0] == disorder and other[2] is not best and not np.array_equal(other[2].order, best.order):
            raise _unclear(f"the rows run forward in time by one of {name!r} and {other[1]!r}, and back by one", name)
    best = _by_clock(node, best._replace(ranks=times), times)
    return best._replace(by=None if np.array_equal(best.order, series.order) else name), name


def _by_clock(node: Node, series: Series, days: Indices) -> Series:
    """Turn each day round where another column shows that its hours would run backwards."""
    same_day = series.follows & (np.diff(days[series.order]) == 0)
    if not same_day.any():
        return series
    runs = np.concatenate([[0], np.cumsum(~same_day)])
    for name, readings in clock_columns(node).items():
        steps = _steps(ranks_of(readings[0]), series.order, same_day)
        if steps.any() and min((steps > 0).sum(), (steps < 0).sum()) <= _MOST_STEPS_BACK * np.count_nonzero(steps):
            # A clock may count down, as a game's does, so only an hour of the day overrules the order in the file.
            steps = steps if _HOUR.fullmatch(name) else steps * (np.diff(series.order) < 0)
            falling = np.bincount(runs[1:], steps, runs[-1] + 1) < 0
            return series._replace(order=_turned(series.order, runs, falling), times=(*series.times, name))
    return series


def _rising(series: Series, unordered: str | None, numbers: dict[str, Indices]) -> tuple[str, ...]:
    """The first column of numbers that rises. They may be durations or a countdown, so they never reorder rows."""
    steps = {name: _steps(times, series.order, series.follows) for name, times in numbers.items()}
    if rising := next((name for name, one in steps.items() if one.any() and one.min() >= 0), None):
        return (rising,)
    if falling := next((name for name, one in steps.items() if one.any() and one.max() <= 0), None):
        raise _unclear(f"column {falling!r} falls from row to row, so the rows may be listed newest first", falling)
    if unordered:
        raise _unclear(f"the rows are not in the order of the dates in {unordered!r}", unordered)
    return ()


def _within_sources(node: Node, span: int) -> Array:
    """Whether each row and the next are of one source, or a column of times goes on from one source to the other."""
    sources = source_numbers(node)
    within = np.asarray(np.diff(sources) == 0)
    if within.all() or any(_goes_on(ways[0]) for ways in time_columns(node).values()):
        return np.ones_like(within)
    if (fewest := np.unique(sources, return_counts=True)[1].min()) < span:
        raise Refusal(
            f"cannot make windows: a part of the concat has {counted(int(fewest), 'row')}, too few for one of {span}. "
            "Pass by=False if the parts continue one series. If each is a series, leave out the short ones."
        )
    return within


def _goes_on(times: Array) -> bool:
    return bool((times[1:] >= times[:-1]).all() and times[-1] > times[0])


def _unclear(problem: str, name: str) -> Refusal:
    return Refusal(
        f"cannot make windows: {problem}. Pass by={name!r} to take them in the order of that column, with group= if "
        "they are several series, or by=False to take them as they stand."
    )


def _steps(times: Indices, order: Indices, within: Array) -> Array:
    """Whether time goes on (1), back (-1) or neither from each row to the next."""
    times = times[order]
    signs = (times[1:] > times[:-1]).view(np.int8) - (times[1:] < times[:-1])
    known = times >= 0
    return np.asarray(signs * (within & known[1:] & known[:-1]))


def _oldest_first(series: Series, times: Indices, codes: Indices) -> Indices:
    """The order, with the groups that are listed newest first turned round."""
    groups = codes[series.order]
    falling = np.bincount(groups[1:], _steps(times, series.order, series.follows), codes.max() + 1) < 0
    return _turned(series.order, groups, falling)


def _turned(order: Indices, runs: Indices, which: Array) -> Indices:
    """The order with some of its runs turned round. `runs` numbers them, rising."""
    if not which.any():
        return order
    sizes, places = np.bincount(runs), np.arange(len(runs))
    return order[np.where(which[runs], (2 * sizes.cumsum() - sizes - 1)[runs] - places, places)]


def _without_gaps(node: Node, series: Series, group: str | None, by: str | None) -> Array:
    """Whether each row and the next were neighbours in their series before any rows were left out."""
    if not _has_lost_rows(node):
        return series.follows
    wholes = _Wholes()
    rows = wholes.rows_in(node, group, by)[series.order]
    codes, times = wholes.codes(), wholes.times()
    # Where each row has the very next time of all, as after a split by time, no other can have lain between.
    if times is not None and ((np.diff((codes * (times.max() + 2) + times)[rows]) == 1) | ~series.follows).all():
        return series.follows
    places = np.empty(len(codes), np.int64)
    places[grouped(np.arange(len(codes)), codes)] = np.arange(len(codes))
    steps = np.diff(places[rows])
    adjacent = _evenly_spaced(steps, series.follows)
    if times is None:
        return adjacent
    # Rows of other series may lie between, or the rows may have been sorted since.
    if not np.diff(times[rows])[series.follows].all():
        times = np.argsort(np.lexsort((-places if (steps < 0).mean() > 0.5 else places, times)))
    in_time = _evenly_spaced(np.diff(ranks_of(codes * (times.max() + 2) + times)[rows]), series.follows)
    in_order = np.count_nonzero(np.diff(np.sign(steps[series.follows]))) <= _MOST_STEPS_BACK * len(steps)
    return np.asarray(in_time | (adjacent & in_order))


def _evenly_spaced(steps: Indices, within: Array) -> Array:
    """Which steps are of one row, or of n rows where most are, as when every nth row was taken."""
    sizes = np.abs(steps)
    least = int(sizes[within].min(initial=sizes.max()))
    is_regular = np.count_nonzero(sizes[within] == least) > max(1, np.count_nonzero(within) / 2)
    return np.asarray(sizes == (least if is_regular and least else 1))


@at_any_depth
def _has_lost_rows(node: Node) -> bool:
    """Whether rows were left out or repeated. Sorting all of them makes a series of the user's own choosing."""
    node = _as_choice(node)
    if isinstance(node, Union):
        return any(map(_has_lost_rows, node.parents))
    if type(node) is Rows and (node.is_choice or node.note):
        return node.loses_rows or _has_lost_rows(node.parents[0])
    return node.same_rows and bool(node.parents) and _has_lost_rows(node.parents[0])


def _as_choice(node: Node) -> Node:
    """A source that another library has taken from a larger one, as rows of that."""
    taken = getattr(node.source, "taken_from", None) if isinstance(node, Leaf) else None
    return node if taken is None else Rows(Leaf(taken[0]), taken[1], is_choice=True)


class _Wholes:
    """The datasets that rows were taken from, end to end, each with its names for the group and the times."""

    def __init__(self) -> None:
        self._starts: dict[object, int] = {}
        self._found: list[tuple[Node, str | None, str | None]] = []

    @at_any_depth
    def rows_in(self, node: Node, group: str | None, by: str | None) -> Indices:
        if not _has_lost_rows(node):
            if node.rows_mark not in self._starts:
                self._starts[node.rows_mark] = sum(whole.length for whole, _, _ in self._found)
                self._found.append((node, group, by))
            return self._starts[node.rows_mark] + np.arange(node.length)
        node = _as_choice(node)
        if isinstance(node, Union):
            return np.concatenate([self.rows_in(part, group, by) for part in node.parents])
        if isinstance(node, Renamed):
            group, by = (name and node.old_names.get(name, name) for name in (group, by))
        rows = self.rows_in(node.parents[0], group, by)
        return rows[node.rows] if isinstance(node, Rows) else rows

    def codes(self) -> Indices:
        """Each row's group, or 0 if groups were only named later."""
        found = [node.stored(name) for node, name, _ in self._found if name and name in node.schema]
        columns = [column for column in found if column is not None and column.ndim == 1]
        if len(columns) < len(self._found):
            return np.zeros(sum(node.length for node, _, _ in self._found), np.int64)
        values = np.concatenate(columns)
        # Rows without a group may be the very ones that were left out.
        return codes_of(values if values.dtype.kind in "biu" else np.array(list(map(str, values.tolist()))), "group")

    def times(self) -> Indices | None:
        columns = []
        for node, _, name in self._found:
            readings = time_columns(node).get(name) if name else None
            values = readings[0] if readings else node.stored(name) if name and name in node.schema else None
            if values is None or values.dtype.kind not in "iufmM" or values.ndim > 1:
                return None
            columns.append(values)
        return ranks_of(np.concatenate(columns))
