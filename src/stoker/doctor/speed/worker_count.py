"""Whether a loader has too few workers, or too many."""

import math
from collections.abc import Iterator

from stoker.devices.cpus import cpu_share
from stoker.doctor.report import Finding
from stoker.doctor.report.summary import duration
from stoker.doctor.speed.evidence import Totals

# Below these, handing a batch from a worker costs about as much as making it.
_SLOW_BATCH, _SLOW_SAMPLE = 0.005, 0.0003
_MOST = 16


def wrong_workers(timed: Totals, workers: int, step: float | None, setting: str) -> Iterator[Finding]:
    """`workers` is 0 for inline loading, `step` a training step's seconds, and `setting` has {} for a number."""
    if not timed.batches or not timed.computed:
        return
    cores, busy = cpu_share(), timed.computed + timed.slept
    batch = busy / timed.batches
    # A worker that sleeps leaves its core to another.
    useful = max(cores, min(_MOST, int(cores * busy / timed.computed)))
    wanted = min(useful, _MOST, math.ceil(1.2 * batch / step) if step else useful)
    slow = batch >= _SLOW_BATCH and busy / max(timed.samples, 1) >= _SLOW_SAMPLE
    pace = f"a batch takes {duration(batch)} to make" + (f" and {duration(step)} to train on" if step else "")
    if workers > max(2 * useful, useful + 2) and timed.slept < timed.computed:
        message = f"{workers} workers that mostly compute share {cores} cores, so the rest only take memory and turns."
        yield Finding("too_many_workers", "warning", message, fix=setting.format(useful))
    elif slow and not workers and useful > 1 and (not step or batch >= 0.1 * step):
        message = f"{pace}, and no worker makes it ahead, so training stands still meanwhile. There are {cores} cores."
        yield Finding("too_few_workers", "warning", message, fix=setting.format(wanted))
    elif slow and workers and (wanted > workers and batch / workers > step if step else wanted >= 4 * workers):
        message = f"{pace}, with only {workers} at work on {cores} cores."
        yield Finding("too_few_workers", "warning" if step else "note", message, fix=setting.format(wanted))
