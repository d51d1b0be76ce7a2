"""A small regression, shared by the jobs and the tests."""

import json
import multiprocessing
import os
from pathlib import Path

import numpy as np

import stoker


def jitter(sample, rng):
    return {"x": sample["x"] + np.float32(rng.normal(0, 0.1))}


def rows(count, seed=0):
    x = np.random.default_rng(seed).normal(size=(count, 3)).astype(np.float32)
    return stoker.from_arrays(x=x, y=x @ np.float32([1, -2, 3]), row=np.arange(count), label=np.arange(count) % 3)


def training(count=24):
    return rows(count).map(jitter, random=True)


def drop_in(size=3, **options):
    """A loader of the folder `pictures`, where each picture has a class of its own."""
    import torchvision

    folder = torchvision.datasets.ImageFolder("pictures", torchvision.transforms.ToTensor())
    return stoker.torch.DataLoader(folder, size, **options)


def failure(function):
    try:
        function()
    except Exception as error:
        return str(error)
    return "no error"


def report(name, value):
    import torch.distributed as dist

    rank = dist.get_rank() if dist.is_initialized() else 0
    Path(f"{name}.{rank}.json").write_text(json.dumps(value))


def forked(function, world_size, *arguments):
    """Run ranks as torchrun would, but forked from this process, which has imported the frameworks."""

    def start(rank):
        variables = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": world_size, "LOCAL_WORLD_SIZE": world_size}
        if world_size > 1:
            os.environ.update({name: str(value) for name, value in variables.items()}, MASTER_ADDR="127.0.0.1")
            join(rank, world_size, port)
        try:
            function(*arguments)
        except BaseException:
            done.abort()
            raise
        # A rank that left first could break another's last collective.
        done.wait()

    context = multiprocessing.get_context("fork")
    port, done = context.SimpleQueue(), context.Barrier(world_size)
    ranks = [context.Process(target=start, args=(rank,)) for rank in range(world_size)]
    for process in ranks:
        process.start()
    for process in ranks:
        process.join()


def torchrun(script, ranks, *arguments):
    """The real launcher, which forks its ranks from this process."""
    from torch.distributed.run import main

    options = "--rdzv-backend c10d --rdzv-endpoint 127.0.0.1:0 --local-addr 127.0.0.1 --start-method fork --run-path"
    forked(main, 1, [f"--nproc-per-node={ranks}", *options.split(), str(Path(__file__).with_name(script)), *arguments])


def join(rank, world_size, port):
    """Rank 0 keeps the store, on any free port."""
    import torch.distributed as dist

    store = dist.TCPStore("127.0.0.1", port.get() if rank else 0, is_master=not rank, wait_for_workers=False)
    for _ in range(0 if rank else world_size - 1):
        port.put(store.port)
    os.environ["MASTER_PORT"] = str(store.port)
    dist.init_process_group("gloo", store=store, rank=rank, world_size=world_size)
