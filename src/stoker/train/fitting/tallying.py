"""Adding up the losses of all ranks, without leaving a GPU idle while they are read."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from stoker.train.fitting.job import Job
from stoker.train.fitting.stepping import Outcome


@dataclass
class Tally:
    """Totals of the epoch under way."""

    batches: int = 0
    loss: float = 0.0
    weight: float = 0.0
    seconds: float = 0.0
    wait_seconds: float = 0.0
    lr: float = 0.0

    @property
    def mean(self) -> float:
        return self.loss / self.weight if self.weight else math.nan


class Ledger:
    """Counts batches into a tally. All ranks learn of a bad loss, and of any rank's SIGTERM, at the same step.

    Reading a GPU's newest loss would empty its queue of work, so each is copied aside and read `job.lag` steps later.
    """

    def __init__(self, job: Job, tally: Tally, not_finite: Callable[[float, int], Exception]) -> None:
        self._job, self._tally, self._not_finite = job, tally, not_finite
        self._unread: deque[tuple[int, torch.Tensor, Any]] = deque()
        self.terminated = False

    def add(self, outcome: Outcome, terminated: bool) -> float | torch.Tensor | None:
        """Count a batch. Gives this rank's share of its weight, or None if nothing in it is known to count."""
        job, number = self._job, self._tally.batches
        self._tally.batches += 1
        if not job.lag:
            own = float(outcome.weight)
            totals = job.sum(outcome.loss.item() * own if own else 0.0, own, terminated)
            self._count(number, *totals)
            return own / totals[1] if totals[1] else None
        # A tensor that is made from a list is copied to the GPU, which waits for it too.
        zero = torch.zeros((), dtype=torch.float64, device=job.device)
        weight = zero + outcome.weight
        sums = torch.stack([torch.where(weight > 0, outcome.loss.detach() * weight, zero), weight, zero + terminated])
        if job.size > 1:
            torch.distributed.all_reduce(sums)
        self._unread.append((number, sums.to("cpu", non_blocking=True), torch.cuda.current_stream().record_event()))
        self.settle(job.lag)
        # Only a rank that is known to have nothing, which is rare, waits to hear whether another has.
        empty = not (torch.is_tensor(outcome.weight) or outcome.weight or sums[1].item())
        return None if empty else (weight / sums[1]).nan_to_num(0).float()

    def settle(self, unread: int = 0) -> None:
        """Read all but the newest losses. Weights are saved or judged only when none is left."""
        while len(self._unread) > unread:
            number, sums, copied = self._unread.popleft()
            copied.synchronize()
            self._count(number, *sums.tolist())

    def _count(self, number: int, loss: float, weight: float, signals: float) -> None:
        if not math.isfinite(loss):
            raise self._not_finite(loss, number)
        self._tally.loss += loss
        self._tally.weight += weight
        self.terminated |= bool(signals)
