"""Whether the rows that a forecast is asked for are the series that training's windows would have made of them."""

from collections.abc import Sequence

import numpy as np

from stoker.core.errors import Refusal, counted, warn
from stoker.core.values import Array
from stoker.dataset.dataset import Dataset
from stoker.dataset.nodes.rows import maker_of_rows
from stoker.dataset.nodes.windows import Windows
from stoker.dataset.series.times import ranks_of, time_columns


def out_of_order(time: str) -> Refusal:
    return Refusal(f"the rows are not in the order of {time!r}, as they were in training. List them oldest first.")


def windows_of(data: Dataset) -> Windows | None:
    """The windows that the dataset's rows are, if they are any."""
    node = maker_of_rows(data.tree.root)
    return node if isinstance(node, Windows) else None


def check_steps_back(windows: Windows) -> None:
    """Windows stop where time steps back, which is right for another series, and wrong for a row that came late."""
    rows, order = windows.parents[0], windows.order
    readings = time_columns(rows).get(windows.times[0], []) if windows.times else []
    groups = rows.stored(windows.group) if windows.group else None
    goes_on = np.ones(len(order) - 1, bool) if groups is None else groups[order[1:]] == groups[order[:-1]]
    # Where day and month may be either way round, the reading with fewer steps back counts.
    ranks = [ranks_of(reading)[order] for reading in readings]
    found = [(np.flatnonzero(goes_on & (np.diff(times) < 0) & (times[1:] >= 0)) + 1, times) for times in ranks]
    if not found or not len((fewest := min(found, key=lambda one: len(one[0])))[0]):
        return
    back, times = fewest
    series = np.cumsum(np.append(0, ~goes_on))
    is_short = np.diff([0, *back, len(order)]).min() < windows.size + windows.horizon
    # Times that come twice are those of another series, of a clock that was put back, or of rows that were repeated.
    if (windows.group or is_short) and _are_distinct([series, times]):
        raise out_of_order(windows.times[0])
    first = rows.locate(int(order[back[0]])) or f"row {order[back[0]]}"
    warn(
        f"{windows.times[0]!r} steps back {counted(len(back), 'time')}, first at {first}. "
        "The rows from there on are taken for another series, and give no forecast if they fill no window."
    )


def is_one_series(data: Dataset, times: Sequence[str], span: int) -> bool:
    """Whether raw rows show that they need no group: they are one window, or time only runs one way in them."""
    ranks = [ranks_of(readings[0]) for name in times if (readings := data.tree.times(name))]
    if not ranks:
        return len(data) == span
    steps = (np.diff(ranks_of(reading)) for reading in data.tree.times(times[0]))
    return _are_distinct(ranks) and any(not ((one < 0).any() and (one > 0).any()) for one in steps)


def _are_distinct(columns: list[Array]) -> bool:
    return np.unique(columns, axis=1).shape[1] == len(columns[0])
