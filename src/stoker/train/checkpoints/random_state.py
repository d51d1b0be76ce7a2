"""The global random generators, as a part of a checkpoint."""

import random
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from stoker.core.keys import key_of
from stoker.devices.ranks import torch_job
from stoker.devices.torch_device import own_device


class RandomState:
    """Python's, NumPy's and torch's global generators, on every rank of a torch job.

    Of the GPUs, only this rank's counts: the one that `device="auto"` gives.
    Under `torch.distributed`, all ranks must call `state_dict` together.
    """

    _device: Any = None

    def state_dict(self) -> dict[str, Any]:
        """The states of all ranks' generators."""
        job, own = torch_job(), capture(self._device)
        ranks = [own] * (job.get_world_size() if job else 1)
        if job:
            job.all_gather_object(ranks, own)
        return {"ranks": ranks}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Set this rank's generators. A rank that the saved job did not have gets torch numbers of its own.

        Args:
            state: What `state_dict` gave, with any number of ranks.
        """
        job, ranks = torch_job(), state["ranks"]
        rank = job.get_rank() if job else 0
        restore(own := ranks[rank % len(ranks)])
        _restore_gpu(own, self._device)
        if rank >= len(ranks):
            set_apart(rank)


class RandomStateOn(RandomState):
    """The same, for a rank whose device is known."""

    def __init__(self, device: Any) -> None:
        self._device = device


@contextmanager
def kept(device: Any = None) -> Iterator[None]:
    """Draws inside the block do not move this rank's generators."""
    earlier = capture(device)
    try:
        yield
    finally:
        restore(earlier)
        _restore_gpu(earlier, device)


def capture(device: Any = None) -> dict[str, Any]:
    (version, words, gauss), numpy = random.getstate(), np.random.get_state(legacy=False)
    state = {"python": (version, np.array(words, np.uint32), gauss), "numpy": numpy}
    torch = sys.modules.get("torch")
    if torch is not None and torch.cuda.is_initialized() and (gpu := _gpu(device)) is not None:
        state["cuda"] = torch.cuda.get_rng_state(gpu)
    return state | {name: module.get_rng_state() for name, module in _torch_generators().items()}


def restore(state: Mapping[str, Any]) -> None:
    version, words, gauss = state["python"]
    random.setstate((version, tuple(words.tolist()), gauss))
    np.random.set_state(state["numpy"])
    for name, module in _torch_generators().items():
        if name in state:
            module.set_rng_state(state[name])


def set_apart(rank: int) -> None:
    """Give a rank torch numbers of its own: one `manual_seed` would have all ranks drop the same units."""
    if rank:
        torch = sys.modules["torch"]
        torch.manual_seed(key_of(int(torch.randint(1 << 62, ())), "rank", rank))


def _torch_generators() -> dict[str, Any]:
    torch = sys.modules.get("torch")
    if torch is None:
        return {}
    return {"torch": torch} | ({"mps": torch.mps} if torch.backends.mps.is_available() else {})


def _gpu(device: Any) -> Any:
    """Unless the program has set one, the current device is the first GPU on every rank."""
    torch = sys.modules.get("torch")
    device = torch and (own_device() if device is None else torch.device(device))
    return device if device is not None and device.type == "cuda" else None


def _restore_gpu(state: Mapping[str, Any], device: Any) -> None:
    if "cuda" in state and (gpu := _gpu(device)) is not None:
        cuda = sys.modules["torch"].cuda
        # Until CUDA starts torch queues both this and the script's `manual_seed`, and then it seeds last.
        cuda.init()
        cuda.set_rng_state(state["cuda"], gpu)
