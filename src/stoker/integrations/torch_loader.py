"""Refusing a loop inside another loader that would copy it or shard it again, as around an IterableDataset."""

import sys
import threading

from stoker.core.errors import StokerError
from stoker.devices.ranks import torch_job
from stoker.integrations.call_stack import called_from


def in_torch_worker() -> bool:
    ask = getattr(sys.modules.get("torch.utils.data"), "get_worker_info", None)
    return ask is not None and ask() is not None


def check_not_copied(built_in_worker: bool) -> None:
    if in_torch_worker() and not built_in_worker:
        raise StokerError(
            "each of torch's workers has a copy of this stoker.Loader, so samples and epochs would be repeated. "
            "It has workers of its own: loop over it directly, or give the DataLoader around it num_workers=0."
        )


def check_not_sharded_again(world_size: int, by_the_job: bool) -> None:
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
