"""The processes that train together, set up by Accelerate."""

import atexit
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any, TypeVar

import psutil
import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from accelerate.utils import patch_environment
from torch import distributed

from stoker.core.errors import StokerError, reason
from stoker.devices.cpus import cpu_share
from stoker.devices.ranks import ranks_on_this_machine
from stoker.integrations.accelerate.state import fresh_state

T = TypeVar("T")


class Job:
    """What the ranks do together. Every rank must make the same calls in the same order."""

    def __init__(self, accelerator: Any, device: torch.device) -> None:
        self.accelerator, self.device = accelerator, device
        self.rank: int = accelerator.process_index
        self.size: int = accelerator.num_processes
        #: How many steps later a loss is read.
        self.lag = 2 if device.type == "cuda" else 0

    def sum(self, *numbers: float) -> list[float]:
        if self.size == 1:
            return list(numbers)
        totals = torch.tensor(numbers, dtype=torch.float64, device=self.device)
        distributed.all_reduce(totals)
        return totals.tolist()

    def gather(self, value: T) -> list[T]:
        """Every rank's value on rank 0, and nothing elsewhere."""
        values = [value] * self.size if self.rank == 0 else []
        if self.size > 1:
            distributed.gather_object(value, values or None)
        return values

    def on_first(self, work: Callable[[], T]) -> T:
        """Do `work` on rank 0 alone. All ranks wait for it, and get its result or an error."""
        outcome: list[Any] = [None]
        if self.rank == 0:
            try:
                outcome = [work()]
            except Exception as error:
                # The user's own exception might not survive the journey.
                self._tell([error if isinstance(error, StokerError) else StokerError(f"on rank 0: {reason(error)}")])
                raise
        self._tell(outcome)
        if isinstance(outcome[0], StokerError):
            raise outcome[0]
        return outcome[0]

    def _tell(self, outcome: list[Any]) -> None:
        if self.size > 1:
            # The sender would get its own value back as a copy.
            distributed.broadcast_object_list(outcome.copy() if self.rank == 0 else outcome)


@contextmanager
def start_job(device: torch.device, precision: str | None, threads: int | None) -> Iterator[Job]:
    """Afterwards torch's threads and Accelerate's state are as they were. The process group stays, for the next job."""
    earlier_threads, had_group = torch.get_num_threads(), distributed.is_available() and distributed.is_initialized()
    threads = threads or (shared_threads() if device.type == "cpu" else None)
    with fresh_state(), ExitStack() as undo:
        # Any parameter may go unused in one process, so it may under DDP. This also keeps DDP from regrouping
        # gradients after its first step, which would have a resumed run add them up in another order.
        handlers = [DistributedDataParallelKwargs(find_unused_parameters=True)]
        # Without the variable Accelerate would choose the threads itself, and warn.
        with patch_environment(omp_num_threads=threads or earlier_threads):
            accelerator = Accelerator(
                cpu=device.type == "cpu",
                device_placement=False,
                mixed_precision=precision or "no",
                kwargs_handlers=handlers,
            )
        if not had_group and distributed.is_available() and distributed.is_initialized():
            atexit.register(_leave_group)
        if threads:
            undo.callback(torch.set_num_threads, earlier_threads)
            torch.set_num_threads(threads)
        # The random state that is saved, and what the ranks exchange, belong to the current GPU.
        with torch.cuda.device(device) if device.type == "cuda" else nullcontext():
            yield Job(accelerator, device)


def shared_threads() -> int | None:
    """This rank's share of the cores; None if it is alone or the user has chosen.

    torchrun sets OMP_NUM_THREADS=1 unasked, which would leave most of a large machine idle.
    """
    ranks = ranks_on_this_machine()
    if ranks == 1 or os.environ.get("OMP_NUM_THREADS", "1") != "1":
        return None
    physical = psutil.cpu_count(logical=False)
    return max(1, min(cpu_share(), physical // ranks)) if physical else cpu_share()


def _leave_group() -> None:
    if distributed.is_initialized():
        distributed.destroy_process_group()
