"""Answering the arguments of torch's DataLoader with stoker's way of saying the same."""

import functools
from collections.abc import Callable
from typing import ParamSpec

P = ParamSpec("P")

_INSTEAD = {
    "dataset": "Pass it first, as data. stoker.from_dataset takes a torch dataset.",
    "sampler": (
        "Pass order=: stoker.Weighted(column) or stoker.Balanced() in place of WeightedRandomSampler, and for some "
        "rows use data.subset(indices). DistributedSampler needs nothing in its place: the loader shards by itself."
    ),
    "batch_sampler": "Pass order=, such as stoker.ByClass() or stoker.ByLength(column), or an order of your own.",
    "num_workers": 'Pass workers=, or nothing to have the number chosen. executor="processes" makes them processes.',
    "drop_last": 'Pass remainder="drop" for drop_last=True. The default keeps the last batch.',
    "collate_fn": (
        'Pass collate={"column": function}, or collate={"column": stoker.Pad()} to pad. '
        "fields= gives a batch its form, and data.map_batch changes whole batches."
    ),
    "pin_memory": 'Pass to="torch", device="auto": batches then go to the GPU ahead of time, through pinned memory.',
    "generator": "Pass seed=.",
    "worker_init_fn": "Pass seed=, which decides every draw on every worker.",
    "prefetch_factor": "Pass prefetch_bytes=, the most memory for batches made ahead.",
    "persistent_workers": "Leave it out: worker processes last until close(), and threads start at no cost.",
    "multiprocessing_context": 'Pass executor="processes". They are always fresh interpreters.',
}


def explaining_torchs_arguments(build: Callable[P, None]) -> Callable[P, None]:
    @functools.wraps(build)
    def checked(*args: P.args, **kwargs: P.kwargs) -> None:
        if lines := [f"{name}=: {_INSTEAD[name]}" for name in kwargs if name in _INSTEAD]:
            lines.append("stoker.torch.DataLoader takes all of torch's arguments.")
            raise TypeError("\n  ".join(["stoker.Loader does not take these arguments of torch's DataLoader.", *lines]))
        build(*args, **kwargs)

    return checked
