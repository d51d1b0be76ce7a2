"""Saying where a batch is held up.

This is read from the work as it goes on. Trying the rows again one at a time would blame the wrong
one, if the stuck thread holds a lock.
"""

import sys
import traceback
from collections.abc import Callable
from contextvars import Context, ContextVar
from itertools import takewhile
from time import perf_counter
from typing import NamedTuple

import numpy as np

from stoker.core.errors import PACKAGE, some
from stoker.core.work import CURRENT, Work
from stoker.dataset.sample import name_row

#: Without a timeout, a wait of this many seconds gets a warning.
LONG_WAIT = 300.0

_FRAMES_SHOWN = 4
_LONGEST_QUEUE = 16


class Stall(NamedTuple):
    """A sentence, and the facts that a `SampleError` has."""

    text: str
    row: int | None = None
    file: str | None = None
    step: str | None = None


#: Asks the process that makes this thread's batch, if that is another.
ASK: ContextVar[Callable[[], Stall | None] | None] = ContextVar("stoker_ask", default=None)


def stall_in(context: Context) -> Stall | None:
    """Where the thread that runs in this context is, if it is making a batch."""
    ask = context.get(ASK)
    return ask() if ask else stall_of(context.get(CURRENT))


def stall_of(work: Work | None) -> Stall | None:
    for _ in range(_LONGEST_QUEUE):
        work = work and (work.behind or work)
    if work is None or work.task is None:
        return None
    (node, job), (positions, slot, since) = work.task, work.whereabouts()
    rows = job.rows if slot is None else job.rows[np.asarray(job.draw.positions) == positions[slot]]
    # A further row that a step has asked for has a position of its own.
    rows = rows if len(rows) else job.rows
    step, spent = work.stage.partition(":")[0], f"for {perf_counter() - since:,.1f} s.{_stack(work.thread)}"
    if len(rows) != 1:
        return Stall(f"{step} has been on {some((name_row(node, row) for row in rows.tolist()), 4)} {spent}", step=step)
    row = rows.item()
    return Stall(f"{step} has been on {name_row(node, row)} {spent}", row, node.locate(row), step)


def _stack(thread: int) -> str:
    """The outermost calls that the thread has made since it left stoker's code."""
    frames = traceback.walk_stack(frame) if (frame := sys._current_frames().get(thread)) else ()
    calls = list(takewhile(lambda call: not call[0].f_code.co_filename.startswith(PACKAGE), frames))
    lines = traceback.StackSummary.extract(calls[::-1][:_FRAMES_SHOWN]).format()
    return ("\n" + "".join(lines)).rstrip()
