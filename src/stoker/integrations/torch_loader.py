"""A stoker dataset or loader inside another loader, which would repeat its draws, copy it or shard it again.

torch's `DataLoader` tells a dataset neither the epoch nor, without workers, that it is the one asking. Accelerate does
not tell an `IterableDataset` that it shards it. Any number of the user's wrappers may lie between, so only the call
stack shows either.
"""

import sys
import threading

from stoker.core.errors import DataError, StokerError
from stoker.devices.ranks import torch_job
from stoker.integrations.call_stack import called_from

_FETCHING = "torch.utils.data._utils.fetch"


def in_torch_worker() -> bool:
    ask = getattr(sys.modules.get("torch.utils.data"), "get_worker_info", None)
    return ask is not None and ask() is not None


def fetched_by_torch() -> bool:
    """Whether torch's `DataLoader` is asking for this sample, as it will again in every epoch."""
    return called_from(_FETCHING)


def held_by_torch_dataset() -> bool:
    """Whether torch's `Subset` or `ConcatDataset` is asking for this sample, and so may be leaving others out."""
    return called_from("torch.utils.data.dataset")


def check_not_read_by_another_loader() -> None:
    """For one sample of a dataset with random transforms. A user may look at one, but a loader would train on it."""
    if called_from(_FETCHING, "stoker.readers.foreign.source"):
        raise DataError(
            "this dataset has random steps, and read a sample at a time it would draw the same in every epoch. "
            "Give it to stoker.Loader itself, with stoker.concat and data.map in place of other wrappers. "
            "The Hugging Face Trainer takes that loader with stoker.torch.TrainerMixin."
        )


def check_not_copied(built_in_worker: bool) -> None:
    if in_torch_worker() and not built_in_worker:
        raise StokerError(
            "each of torch's workers has a copy of this stoker.Loader, so samples and epochs would be repeated. "
            "It has workers of its own: loop over it directly, or give the DataLoader around it num_workers=0."
        )


def check_not_sharded_again(world_size: int, by_the_job: bool) -> None:
    """Accelerate would give each rank only a part of its share, and the rest would be lost in silence."""
    if world_size == 1 or "accelerate.data_loader" not in sys.modules:
        return
    # A worker that was spawned has none of its parent's frames. A wrapper may also read ahead on a thread of its own.
    spawned = by_the_job and in_torch_worker() and torch_job() is None
    if spawned or called_from("accelerate.data_loader", also=threading.main_thread()):
        raise StokerError(
            "Accelerate would shard this stoker.Loader's batches a second time, and samples would be lost. "
            "Loop over it directly, or pass world_size=1 to leave the sharding to Accelerate. "
            "The Hugging Face Trainer takes it with stoker.torch.TrainerMixin."
        )
