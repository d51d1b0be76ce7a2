"""Finding by measurement how many threads make a loop fastest. With none, the loop makes its own batches.

Nothing tells beforehand whether making a batch holds the GIL, so other numbers are tried for a few batches now and
then. This file reads no clock.
"""

from dataclasses import dataclass
from math import inf

# A window of measurement spans several of the GIL's turns, and several batches of each thread.
_WINDOW_SECONDS = 0.01
_WINDOW_ROUNDS = 4
# Starting threads and handing batches over would cost what they gain on a batch this short.
_SHORT_BATCH_SECONDS = 400e-6
# Threads may or may not help with a batch this quick, and finding out can wait this long.
QUICK_BATCH_SECONDS = 0.003
_FIRST_TRIAL_SECONDS = 0.1
# Threads cannot noticeably slow a step this long, if their CPU time is this small a part of it.
_LONG_STEP_SECONDS = 0.005
_SMALL_PART = 0.1
# More threads have to be this much faster.
_GAIN = 1.05
# A trial ends early once one side is this many times as fast, and otherwise after so many windows.
_CLEAR = 1.3
_WINDOWS = 6
# A number is tried again once the loop has run this many times as long as that is expected to cost.
_PATIENCE = 200
# Or when the loop has become this many times as slow.
_CHANGED = 1.5
_AT_ONCE = (0.0, inf)
# Threads that fight for the GIL use about this many times the CPU time that their work needs.
_WASTE = 1.5
# A number that is expected to be this many times as slow is never tried.
_HOPELESS = 2


@dataclass(slots=True)
class Window:
    """Totals over some batches in a row, in seconds."""

    batches: int = 0
    #: The loop's time in its own steps, and in getting batches.
    used: float = 0.0
    waited: float = 0.0
    #: The time that making them took, and the CPU time of the threads that did it.
    making: float = 0.0
    cpu: float = 0.0

    @property
    def seconds(self) -> float:
        return self.used + self.waited


class Trials:
    """`limit` is the number of threads to use now: the best so far, or one that is on trial."""

    def __init__(self, most: int) -> None:
        self.limit = self.best = self._most = most
        self._choices = sorted({0, most, *(1 << power for power in range(most.bit_length()))})
        #: The loop's time so far, and the seconds a batch of the latest windows since the limit changed.
        self._now, self._periods = 0.0, list[float]()
        #: The best number's seconds a batch, its windows, and when the trial began.
        self._to_beat, self._before, self._began = inf, list[float](), 0.0
        #: For each number that has lost: when to try it again, or else from which seconds a batch on.
        self._again: dict[int, tuple[float, float]] = {}
        self._chosen_at = 0.0
        #: One rank's trial holds up all the others.
        self.ranks = 1

    def glance(self, used: float, making: float, fewest: int) -> None:
        """Take in one early batch. Quick ones begin inline, so that a short program pays for no threads."""
        if not self._now and making < QUICK_BATCH_SECONDS and 0 < used < _LONG_STEP_SECONDS:
            self._choose(fewest)
            self._again = dict.fromkeys(self._choices, (_FIRST_TRIAL_SECONDS, _CHANGED * QUICK_BATCH_SECONDS + used))

    def is_complete(self, window: Window) -> bool:
        if (seconds := window.used + window.waited) < _WINDOW_SECONDS:
            return False
        enough = _WINDOW_ROUNDS * (self.limit or 1)
        if self.limit != self.best and seconds > _CLEAR * self._to_beat * max(enough, window.batches):
            return True
        # Threads finish their batches in waves.
        return window.batches >= enough and not window.batches % (self.limit or 1)

    def judge(self, window: Window, employed: int, fewest: int) -> None:
        """Take in a complete window, in which the pace needed `employed` threads. `fewest` are allowed."""
        self._now += window.seconds
        self._periods = periods = [*self._periods[1 - _WINDOWS :], window.seconds / window.batches]
        # The worst window is left out, since it may hold a start, a compilation or a checkpoint.
        is_known = len(periods) > 1
        period = (sum(periods) - max(periods)) / (len(periods) - 1) if is_known else periods[0]
        has_won = _CLEAR * period < self._to_beat
        if window.used > _LONG_STEP_SECONDS * window.batches and window.cpu < _SMALL_PART * window.used:
            self._choose(self._most)
        elif _is_short(window):
            self._choose(fewest)
        elif self.limit == self.best:
            # The first trial comes early, for the sake of short programs.
            if is_known or not self._again:
                self._challenge(window, period, employed, fewest)
        elif len(periods) == _WINDOWS or period > _CLEAR * self._to_beat or (is_known and has_won):
            self._decide(period)

    def _challenge(self, window: Window, period: float, employed: int, fewest: int) -> None:
        is_short_of_threads = employed >= self.best and window.waited > (_GAIN - 1) * window.seconds
        most = max(2, 2 * self.best) if is_short_of_threads else employed - 1
        for count in sorted(self._choices, key=lambda count: self._again.get(count, _AT_ONCE)):
            if fewest <= count <= most and count != self.best and self._is_due(count, window, period):
                self._to_beat, self._before, self._began = period, self._periods, self._now
                self.limit, self._periods = count, []
                return

    def _is_due(self, count: int, window: Window, period: float) -> bool:
        when, slower = self._again.get(count, _AT_ONCE)
        # Work that keeps many cores busy would be slow on few, which shows without trying. So would work that waits
        # while the GIL is free.
        work = window.making if window.cpu + window.used < window.seconds / 2 else window.cpu
        least = work / window.batches / _WASTE / (count or 1)
        if least > _HOPELESS * period:
            return False
        cost = (least - period) * _WINDOW_ROUNDS * (count or 1) - _WINDOW_SECONDS / 2
        return (self._now >= when or period > slower) and self._now - self._chosen_at >= _PATIENCE * self.ranks * cost

    def _decide(self, period: float) -> None:
        took = self._now - self._began
        if period * (_GAIN if self.limit > self.best else 1) < self._to_beat:
            # It may have been luck, so the loser is soon tried again, and so are the numbers between the two.
            for count in self._choices:
                if count == self.best or self.limit < count < self.best:
                    self._again[count] = self._now + _PATIENCE / 10 * took, _CHANGED * period
            self._chosen_at, self.best = self._now, self.limit
        else:
            cost = took * max(0.25, 1 - self._to_beat / period)
            self._again[self.limit] = self._now + _PATIENCE * self.ranks * cost, _CHANGED * self._to_beat
            self.limit, self._periods = self.best, self._before

    def _choose(self, count: int) -> None:
        if count != self.limit:
            self._periods = []
        self.limit = self.best = count


def _is_short(window: Window) -> bool:
    return window.making < _SHORT_BATCH_SECONDS * window.batches and window.used < _LONG_STEP_SECONDS * window.batches
