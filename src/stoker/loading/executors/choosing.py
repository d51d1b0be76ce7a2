"""Choosing where a loader's batches are made, and by how many workers."""

from typing import Protocol

from stoker.devices.cpus import cpu_share
from stoker.loading.batch.delivery import Delivery, Supplier
from stoker.loading.batch.making import Made, Maker
from stoker.loading.executors.inline import Inline
from stoker.loading.executors.pacing import Pace
from stoker.loading.executors.threads import Threads
from stoker.loading.plan.schedule import Schedule

EXECUTORS = ("threads", "processes", "ray")
# Each process holds its own copy of the user's libraries, so a large machine is not filled unasked.
_MOST_PROCESSES = 16


class Executor(Protocol):
    """Gives one loop's batches."""

    def take(self, n: int) -> Made:
        """Wait for batch `n`, which is the next."""

    def stop(self) -> None:
        """Give up the batches under way."""


def executor_for(maker: Delivery, schedule: Schedule, pace: Pace, timeout: float | None) -> Executor:
    """Processes and Ray are driven by threads too, so all give the same batches in the same order."""
    return Threads(maker, schedule, pace, timeout) if pace.most else Inline(maker, schedule)


def pace_for(executor: str, workers: int | None, cheap: bool, prefetch_bytes: int) -> Pace:
    adaptive = workers is None
    if cheap or workers == 0:
        return Pace(0, adaptive, prefetch_bytes)
    if executor == "threads":
        return Pace(workers or cpu_share(), adaptive, prefetch_bytes)
    if executor == "processes":
        return Pace(workers or min(cpu_share(), _MOST_PROCESSES), adaptive, prefetch_bytes, lanes=2)
    from stoker.loading.executors.ray import cluster_cpus

    # Ray would run a worker's second batch at once on another CPU, so a stated number of workers gets one each.
    share = cluster_cpus()
    return Pace(workers or share, adaptive, prefetch_bytes, lanes=1 if workers else 2)


def supplier_for(executor: str, maker: Maker, pace: Pace) -> Supplier:
    if executor == "threads" or not pace.most:
        return maker
    if executor == "processes":
        from stoker.loading.executors.processes.supplier import Processes

        return Processes(maker, pace)
    from stoker.loading.executors.ray import Cluster

    return Cluster(maker)
