"""Refusing set-ups that would train, but not as the user means."""

import inspect
from typing import Any

import torch
from torch.optim import lr_scheduler

from stoker.core.errors import StokerError
from stoker.integrations.schedulers import parts_of
from stoker.loading.loader import Loader
from stoker.loading.plan.cursor import Place
from stoker.train.checkpoints.encoding import encode
from stoker.train.fitting.job import Job
from stoker.train.fitting.stopping import EarlyStopping


def check_loaders(model: torch.nn.Module, train: Loader, validation: Loader | None) -> None:
    for loader in (train,) if validation is None else (train, validation):
        if not isinstance(loader, Loader):
            raise TypeError(
                f"fit takes a stoker.Loader, whose place it can save; got a {type(loader).__name__}. For a torch "
                'dataset, use stoker.Loader(stoker.from_dataset(dataset), batch_size, to="torch").'
            )
        if loader.engine.settings.to != "torch":
            raise ValueError('fit needs tensors: give both loaders to="torch".')
    if validation is train:
        raise ValueError("the validation loader must be another than the training loader.")
    devices = {train.device.type, (train if validation is None else validation).device.type}
    if len(devices | ({weight.device.type for weight in model.parameters()} - {"cpu"})) > 1:
        raise ValueError('the model and the loaders are on different devices. Give both loaders device="auto".')


def check_ranks(job: Job, train: Loader, validation: Loader | None) -> None:
    if (train.rank, train.world_size) != (job.rank, job.size):
        raise StokerError(
            f"the training loader is rank {train.rank} of {train.world_size}, but this process is rank {job.rank} of "
            f"{job.size} on {train.device}. Leave out rank= and world_size=, and start the ranks with torchrun."
        )
    if validation is None:
        return
    if (validation.rank, validation.world_size) not in ((job.rank, job.size), (0, 1)):
        raise StokerError("the validation loader is split among other ranks than this job's. Leave out world_size=.")
    if not validation.engine.planned(Place(0)).has_each_row_once(len(validation.dataset)):
        raise ValueError(
            'validation must count each sample once. Give its loader neither remainder="drop" nor an order that '
            "repeats samples, such as Balanced or Weighted."
        )


def check_optimizer(stepper: torch.nn.Module, optimizer: Any) -> None:
    known = {id(weight) for weight in stepper.parameters()}
    if any(id(weight) not in known for group in optimizer.param_groups for weight in group["params"]):
        raise ValueError(
            "the optimizer has parameters that are not the model's, so they would not be saved or shared among "
            "ranks. Pass several modules as one torch.nn.ModuleDict."
        )


def scheduler_pace(
    scheduler: Any, every: str | None, optimizer: Any, stopping: EarlyStopping | None, epochs: int, batches: int
) -> str | None:
    """When the scheduler steps: "step", "epoch", "plateau" (each epoch, with the monitored value) or never."""
    if scheduler is None:
        return None
    if getattr(scheduler, "optimizer", optimizer) is not optimizer:
        raise ValueError("the scheduler belongs to another optimizer.")
    # Better now than at the first save.
    encode(scheduler.state_dict(), "scheduler", {})
    if not isinstance(scheduler, lr_scheduler.ReduceLROnPlateau):
        return every or _usual_pace(scheduler, epochs, batches)
    monitor, mode = (stopping.monitor, stopping.mode) if stopping else ("loss", "min")
    if every == "step" or scheduler.mode != mode:
        raise ValueError(f'ReduceLROnPlateau is given {monitor} once an epoch, so it needs mode="{mode}".')
    return "plateau"


def _usual_pace(scheduler: Any, epochs: int, batches: int) -> str:
    """A schedule of batches that is stepped once an epoch would never get past its warm-up."""
    parts = list(parts_of(scheduler))
    functions = [function for part in parts for function in getattr(part, "lr_lambdas", ())]
    modules = [str(getattr(getattr(function, "func", function), "__module__", "")) for function in functions]
    cyclic = any(isinstance(part, lr_scheduler.OneCycleLR | lr_scheduler.CyclicLR) for part in parts)
    if cyclic or any(module.startswith("transformers.") for module in modules):
        return "step"
    counters = [next(iter(inspect.signature(function).parameters), "") for function in functions]
    signs = [f"its function takes {name!r}" for name in counters if "step" in name or "iter" in name]
    start = getattr(scheduler, "_milestones", None) or [0]
    lengths = [getattr(part, name, 0) for part in parts for name in ("T_max", "T_0", "total_iters")]
    if any(epochs * batches in (length, start[-1] + length) for length in lengths):
        signs.append(f"it lasts {epochs} epochs times {batches:,} batches")
    if signs and batches > 1:
        raise ValueError(f'the scheduler may count batches, since {signs[0]}. Pass schedule_every="step" or "epoch".')
    return "epoch"
