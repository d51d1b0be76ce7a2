"""Jobs of plain torch. Each reports what its ranks saw."""

import contextlib
import os
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import numpy as np
import torch
import torch._dynamo  # DistributedDataParallel would import it on every rank.
import torch.distributed as dist
from problem import forked, report, rows, torchrun, training

import stoker
from stoker import Loader
from stoker.devices import rank_check as agreement


def outcome(loop, every=1):
    """The rows of a loop that has a collective after `every` steps, or its error."""
    seen = []
    try:
        for n, batch in enumerate(loop):
            seen += batch["index"][batch["valid"]].tolist()
            if every and (n + 1) % every == 0:
                dist.all_reduce(torch.zeros(1))
    except stoker.DataError as error:
        return str(error)
    return seen


def at(loader, epoch, batches=0):
    loader.load_state_dict({**loader.state_dict(), "epoch": epoch, "position": 6 * batches})
    return loader


class Unseeded:
    def plan(self, data, epoch):
        return stoker.Plan(np.random.default_rng().permutation(len(data)))


def disagreements():
    agreement._PATIENCE_SECONDS = 100
    odd = int(dist.get_rank() == 1)
    loaders = {
        "length": Loader(rows(6 if odd else 24), 2),
        "values": Loader(rows(24, seed=odd), 2),
        "order": Loader(rows(24), 2, shuffle=bool(odd)),
        "seed": Loader(rows(24), 2, shuffle=True, seed=odd),
        "size": Loader(rows(24), 2 + odd),
        "epoch": at(Loader(training(), 2), 3 * odd),
        "position": at(Loader(rows(24), 2), 0, odd),
        "plan": Loader(rows(24), 2, order=Unseeded()),
    }
    found = {name: outcome(loader) for name, loader in loaders.items()}
    found["without collectives"] = outcome(Loader(training(), 2, seed=odd), every=0)
    with ThreadPoolExecutor() as pool:
        found["on a thread"] = pool.submit(outcome, Loader(training(), 2, seed=odd)).result()
    loader = Loader(training(), 2)
    outcome(loader)
    loader.set_epoch(1 + odd)
    found["later"] = outcome(loader)
    report("disagreements", found)


def late_rank():
    """Rank 1 starts only after rank 0 has given up waiting, and they meet every fourth step."""
    agreement._PATIENCE_SECONDS = 100
    store, loader = dist.distributed_c10d._get_default_store(), Loader(training(48), 2, seed=dist.get_rank())

    def batches():
        if dist.get_rank():
            store.wait(["go"])
        agreement._PATIENCE_SECONDS = 0.01
        for n, batch in enumerate(loader):
            if n == 3:
                store.set("go", "")
                agreement._PATIENCE_SECONDS = 100
            yield batch

    report("late", outcome(batches(), every=4))


def late_for_a_whole_loop():
    """Rank 1 starts an evaluation, which has no collective, only after rank 0 has finished it."""
    agreement._PATIENCE_SECONDS = 0.01
    store, rank = dist.distributed_c10d._get_default_store(), dist.get_rank()
    if rank:
        store.wait(["finished"])
    outcome(Loader(rows(12 + rank), 2), every=0)
    store.set("finished", "")
    agreement._PATIENCE_SECONDS = 100
    report("late for a loop", outcome(Loader(training(), 2)))


def harmless():
    agreement._PATIENCE_SECONDS = 0.05
    rank, found = dist.get_rank(), {}
    train, validation = Loader(training(), 2, shuffle=True), Loader(rows(10), 2)
    for epoch in range(2):
        if rank == 0:
            next(iter(train))
            outcome(validation, every=0)
            outcome(Loader(training(7), 2), every=0)
        found[f"train {epoch}"] = outcome(train, every=1 + epoch)
    found["validation"] = outcome(validation)
    if rank == 0:
        outcome(train, every=0)
    train.set_epoch(7)
    found["after a loop alone"] = outcome(train)
    # The same without a collective, so that rank 0's lone loop is at the moment of the others' first.
    store = dist.distributed_c10d._get_default_store()
    if rank == 0:
        outcome(train, every=0)
        store.set("looped", "")
    store.wait(["looped"])
    train.set_epoch(11)
    outcome(train, every=0)
    found["after two at one moment"] = outcome(train)
    found["own"] = outcome(Loader(rows(4 + rank), 2, world_size=1), every=0)
    found["model parallel"] = outcome(Loader(training(), 2, rank=rank // 2, world_size=2))
    pair = [Loader(training(24 + 6 * n), 2, seed=n) for n in range(2)]
    found["zipped"] = outcome(first for first, _ in zip(*pair, strict=False))
    found["adrift"] = [outcome(train, every=0) for _ in range(3)][-1]
    dist.barrier()
    report("harmless", found)


def traffic():
    """Ranks that agree settle without reading each other's notes."""
    agreement._PATIENCE_SECONDS, store = 100, Mock(wraps=dist.distributed_c10d._get_default_store())
    settled = agreement.Comparison(store, "traffic/", dist.get_rank(), dist.get_world_size(), {"seed": 0}).settle(True)
    report("traffic", [settled, sorted({call[0] for call in store.method_calls})])


def restarted():
    """A second life on the same store, whose rank 0 finds rank 1's note from the first."""
    agreement._PATIENCE_SECONDS, found = 0.05, []
    store, rank = dist.distributed_c10d._get_default_store(), dist.get_rank()
    for life in range(2):
        agreement._LOADERS_FROM.clear()
        if life:
            store.set(f"ended {rank}", "")
            store.wait(["ended 0", "ended 1", *["done"] * rank])
        found.append(outcome(at(Loader(training(), 3), life), every=0))
    store.set("done", "")
    dist.barrier()
    report("restarted", found)


def store_gone():
    """Rank 0 keeps the store, and leaves before rank 1 starts its loop."""
    with contextlib.suppress(RuntimeError):
        for _ in range(1 + dist.get_rank()):
            dist.barrier()
    if dist.get_rank():
        report("store gone", outcome(Loader(training(), 3), every=0))
    os._exit(0)


if __name__ == "__main__":
    torchrun("train.py", 2, "two")
    torchrun("train.py", 3, "three")
    torchrun("train.py", 3, "resumed")
    for job, ranks in [(disagreements, 3), (late_rank, 2), (harmless, 3), (restarted, 2), (store_gone, 2)]:
        forked(job, ranks)
    forked(late_for_a_whole_loop, 2)
    forked(traffic, 3)
