"""The three kinds of worker. All are driven by the same threads, so their batches and order are the same."""

from stoker.devices.cpus import cpu_share
from stoker.loading.batch.delivery import Supplier
from stoker.loading.batch.making import Maker
from stoker.loading.executors.pacing import Pace

EXECUTORS = ("threads", "processes", "ray")
# Each process holds its own copy of the user's libraries, so a large machine is not filled unasked.
_MOST_PROCESSES = 16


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
        from stoker.loading.executors.processes import Processes

        return Processes(maker, pace)
    from stoker.loading.executors.ray import Cluster

    return Cluster(maker)
