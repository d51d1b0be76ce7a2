"""What Lightning looks for on a loader, and what it takes for granted."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

from stoker.core.errors import StokerError
from stoker.frameworks.patching import wrap


@dataclass(frozen=True)
class BatchSamplerView:
    """Lightning reads `batch_sampler.batch_size`, and calls `batch_sampler.sampler.set_epoch` before each epoch.

    That call is all that resumes a run between epochs, where Lightning restores no loader.
    """

    batch_size: int
    set_epoch: Callable[[int], None]

    @property
    def sampler(self) -> "BatchSamplerView":
        return self

    def __iter__(self) -> NoReturn:
        raise TypeError(
            "a stoker.Loader's batch_sampler only takes the epoch from Lightning, and gives no rows. "
            'For the rows of each batch, loop over a loader with fields="index".'
        )


def check_not_overfitting(shuffles: bool) -> None:
    """`overfit_batches` asks for the sampler in order to replace it, and passes over a loader that has none."""
    asking = sys._getframe(2).f_code
    if shuffles and "_resolve_overfit_batches" in asking.co_qualname:
        raise StokerError(
            "Lightning's overfit_batches cannot turn this loader's shuffling off, so each epoch would have other rows. "
            "Build the loader without shuffle or order."
        )


def keep_means_exact() -> None:
    """`self.log(sync_dist=True)` averages the ranks' counts of rows as an integer, which is wrong when they differ."""
    for package in ("lightning.pytorch", "pytorch_lightning"):
        wrap(f"{package}.trainer.connectors.logger_connector.result", "_ResultMetric.compute", _compute)


def _compute(compute: Callable[[Any], Any], metric: Any) -> Any:
    if hasattr(metric, "cumulated_batch_size"):
        metric.cumulated_batch_size = metric.cumulated_batch_size.float()
    return compute(metric)
