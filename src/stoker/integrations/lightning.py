"""What Lightning looks for on a loader, and what it takes for granted.

Lightning's hooks are for callbacks and modules, which a loader cannot add to a `Trainer`. A plain loader has to be
right without one.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

from stoker.core.errors import StokerError
from stoker.integrations.call_stack import called_within
from stoker.integrations.patching import wrap


@dataclass(frozen=True)
class BatchSamplerView:
    """Lightning reads `batch_sampler.batch_size`, and calls `batch_sampler.sampler.set_epoch` before each epoch.

    That call is all that resumes a run between epochs, where Lightning restores no loader. It says only a number,
    so the rest is read from the caller's frame: whether this is `predict`, the trainer's own count of epochs, and the
    loader's saved state. Without those, resumed runs would skip or repeat epochs.
    """

    batch_size: int
    announce: Callable[[int, int], None]

    def set_epoch(self, epoch: int) -> None:
        calling = sys._getframe(1)
        if calling.f_code.co_name != "_set_sampler_epoch" or calling.f_back is None:
            self.announce(epoch, 0)
            return
        # Each call of predict has draws of its own, which averaging over augmentations needs.
        if calling.f_back.f_locals.get("trainer_fn") == "predict":
            return
        loop: Any = calling.f_back.f_locals.get("self")
        # Under max_steps the number that samplers get skips one whenever a run resumes from an epoch's end.
        counted = getattr(getattr(loop, "trainer", None), "current_epoch", epoch)
        self.announce(counted, _saved_epoch(loop, calling.f_locals.get("dataloader")))
        if _reenters_a_finished_epoch(loop):
            loop._data_fetcher.done = True

    @property
    def sampler(self) -> "BatchSamplerView":
        return self

    def __iter__(self) -> NoReturn:
        raise TypeError(
            "a stoker.Loader's batch_sampler only takes the epoch from Lightning, and gives no rows. "
            'For the rows of each batch, loop over a loader with fields="index".'
        )


def _reenters_a_finished_epoch(loop: Any) -> bool:
    """So does a run under max_steps that resumes from an epoch's end, and it would take one more batch there."""
    epoch = getattr(loop, "epoch_loop", None)
    if epoch is None or not loop.restarting or getattr(epoch, "restarted_on_train_batch_end", True):
        return False
    return bool(epoch._num_ready_batches_reached())


def _saved_epoch(loop: Any, loader: Any) -> int:
    """The epoch that the loader was to begin, by a state that Lightning has read from a checkpoint and not loaded."""
    states = getattr(loop, "_combined_loader_states_to_load", None)
    if not states:
        return 0
    stateful = [each for each in loop._combined_loader.flattened if hasattr(each, "load_state_dict")]
    state: Any = next((state for each, state in zip(stateful, states, strict=False) if each is loader), {})
    return int(state.get("epoch", 0)) + bool(state.get("position"))


def check_not_overfitting(shuffles: bool) -> None:
    """`overfit_batches` asks for the sampler in order to replace it, and passes over a loader that has none.

    Lightning asks for the sampler in every run, so only the stack shows that it is overfitting.
    """
    if shuffles and called_within("_resolve_overfit_batches"):
        raise StokerError(
            "Lightning's overfit_batches cannot turn this loader's shuffling off, so each epoch would have other rows. "
            "Build the loader without shuffle or order."
        )


def keep_means_exact() -> None:
    """`self.log(sync_dist=True)` averages the ranks' counts of rows as an integer, which is wrong when they differ.

    The count is private to Lightning's metric, so the method that uses it is wrapped.
    """
    for package in ("lightning.pytorch", "pytorch_lightning"):
        wrap(f"{package}.trainer.connectors.logger_connector.result", "_ResultMetric.compute", _compute)


def count_detection_batches() -> None:
    """`self.log` weighs a batch by the length of its first tensor, which in a list of images is their channels."""
    for package in ("lightning.pytorch", "pytorch_lightning"):
        wrap(f"{package}.utilities.data", "_extract_batch_size", _batch_sizes)


def _batch_sizes(batch_sizes: Callable[[Any], Any], batch: Any) -> Any:
    match batch:
        case (
            [list(), [{"boxes": _, "origin": _}, *_] as samples]
            | {"pixel_values": _, "labels": [{"origin": _}, *_] as samples}
            | {"batch_idx": _, "origin": samples}
        ):
            return iter([len(samples)])
    return batch_sizes(batch)


def _compute(compute: Callable[[Any], Any], metric: Any) -> Any:
    if hasattr(metric, "cumulated_batch_size"):
        metric.cumulated_batch_size = metric.cumulated_batch_size.float()
    return compute(metric)
