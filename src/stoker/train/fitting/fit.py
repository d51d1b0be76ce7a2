"""`fit`: its arguments and their checks. The loop itself is imported on use, since it needs torch."""

import dataclasses
import os
from collections.abc import Callable, Mapping
from typing import Any

from stoker.core.arguments import one_of, whole
from stoker.core.extras import require
from stoker.loading.loader import Loader
from stoker.train.checkpoints.new_data import NEW_DATA
from stoker.train.fitting.folders import Run, as_run
from stoker.train.fitting.history import History
from stoker.train.fitting.stopping import EarlyStopping


def fit(
    model: Any,
    optimizer: Any,
    train: Loader,
    validation: Loader | None = None,
    *,
    epochs: int,
    loss: Callable[[Any, Any], Any] | None = None,
    step: Callable[[Any, Any], Any] | None = None,
    metrics: Mapping[str, Callable[..., Any]] | None = None,
    stopping: EarlyStopping | None = None,
    scheduler: Any = None,
    schedule_every: str | None = None,
    clip_norm: float | None = None,
    precision: str | None = None,
    run: Run | str | os.PathLike[str] | None = None,
    resume: bool | str = True,
    save_every: int | None = None,
    tensorboard: bool = False,
    threads: int | None = None,
    verbose: bool = True,
) -> History:
    """Train a torch model on the loaders' device, in one process or under torchrun.

    However it ends, the model is left in evaluation mode with the best epoch's weights. Padding samples never count.

    Args:
        model: A `torch.nn.Module`. It is moved to the loaders' device.
        optimizer: A torch optimizer, all of whose parameters are the model's, or those of a `loss` or `step` module.
        train: A `stoker.Loader` with `to="torch"`.
        validation: Another such loader, scored after each epoch. It must give each of its samples once.
        epochs: The most epochs in the whole run, those before a resume included.
        loss: A mean over the batch, called as `loss(model(inputs), target)` on batches of `(inputs, target)`.
            Where output and target differ only by axes of 1, torch's losses get the output in the target's shape.
            Any other loss or metric is first tried on two rows in both shapes.
        step: In place of `loss`: `step(model, batch)` gives the loss, or `(loss, output, target)` for metrics.
            A loss of several values, such as one a token, is averaged over all of them on all ranks.
            With `fields=Detection(...)`, torchvision's and Transformers' detectors need neither: they give their loss.
        metrics: Functions of `(outputs, targets)` over the whole validation set. "r2" is recorded as "val_r2".
        stopping: What makes an epoch the best, and when to stop. By default, the lowest validation loss, and never.
        scheduler: A learning-rate scheduler of `optimizer`. `ReduceLROnPlateau` is given the monitored value.
        schedule_every: When the scheduler steps, "epoch" or "step". By default "step" for `OneCycleLR`, `CyclicLR`
            and the schedules of Transformers, and else "epoch". Another schedule that seems to count batches needs it.
        clip_norm: The greatest norm of all gradients together.
        precision: "bf16" or "fp16" for mixed precision.
        run: Where checkpoints, the history, the loss plot and the weights go. Without it nothing is written.
        resume: Whether to go on from the run's last checkpoint. If not, its checkpoints are deleted.
            "new_data" goes on even if the data, its transforms or the scores of the saved weights have changed since.
        save_every: Save after this many steps, as well as after each epoch.
        tensorboard: Whether to log each epoch for TensorBoard too, in the run's `output/tensorboard`.
        threads: torch's CPU threads. By default, CPU ranks share the machine's cores. An `OMP_NUM_THREADS` other than
            torchrun's 1 is kept.
        verbose: Whether to show a line an epoch, and a progress bar on a terminal.
    """
    detects = isinstance(train, Loader) and step is None and train.engine.settings.detection
    if (loss is None) == (step is None) and not detects:
        raise TypeError(
            "pass either loss=, such as torch.nn.MSELoss(), or step=, a function of (model, batch). A detector needs "
            'neither, if its loader has fields=stoker.Detection("torchvision") or "transformers".'
        )
    if not (metrics is None or (isinstance(metrics, Mapping) and all(map(callable, metrics.values())))):
        raise TypeError('metrics maps names to functions of (outputs, targets), as in metrics={"r2": r2}.')
    if metrics and (validation is None or "loss" in metrics):
        raise ValueError('metrics need a validation loader, and names other than "loss".')
    if run is None and (tensorboard or save_every):
        raise ValueError('tensorboard and save_every need somewhere to write, such as run="runs/first".')
    if clip_norm is not None and not clip_norm > 0:
        raise ValueError(f"clip_norm must be above 0; got {clip_norm!r}.")
    for name, count in (("epochs", epochs), ("save_every", save_every), ("threads", threads)):
        if count is not None or name == "epochs":
            whole(name, count, 1)
    one_of("resume", resume, (True, False, NEW_DATA))
    one_of("precision", precision, (None, "bf16", "fp16"))
    one_of("schedule_every", schedule_every, (None, "epoch", "step"))
    # A copy starts afresh, so one object serves several runs.
    stopping = dataclasses.replace(stopping) if stopping else EarlyStopping() if validation is not None else None
    if stopping:
        measured = [] if validation is None else [f"val_{name}" for name in ("loss", *(metrics or ()))]
        one_of("stopping's monitor", stopping.monitor, ["loss", *measured])
    run = None if run is None else as_run(run)
    for module in ("torch", "accelerate", *(["matplotlib"] * bool(run)), *(["tensorboard"] * bool(tensorboard))):
        require(module, "train")

    from stoker.train.fitting import checks
    from stoker.train.fitting.detectors import detector_step
    from stoker.train.fitting.job import start_job
    from stoker.train.fitting.loop import Loop
    from stoker.train.fitting.measuring import Metric
    from stoker.train.fitting.reporting import Reporter
    from stoker.train.fitting.resuming import State
    from stoker.train.fitting.stepping import Learner, Stepper

    stepper = Stepper(model, loss, detector_step(model, train, validation, loss) if detects else step)
    checks.check_loaders(model, train, validation)
    checks.check_optimizer(stepper, optimizer)
    schedule_every = checks.scheduler_pace(scheduler, schedule_every, optimizer, stopping, epochs, len(train))
    with start_job(train.device, precision, threads) as job:
        checks.check_ranks(job, train, validation)
        learner = Learner(job, stepper, optimizer, scheduler, schedule_every, clip_norm)
        state = State(job, learner, train, validation, metrics or {}, stopping, run)
        reporter = Reporter(run if job.rank == 0 else None, epochs, tensorboard, verbose and job.rank == 0)
        measures = {name: Metric(function) for name, function in (metrics or {}).items()}
        with state.exclusive():
            return Loop(job, learner, state, reporter, train, validation, measures, save_every).run(epochs, resume)
