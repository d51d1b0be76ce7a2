"""Deciding which epoch was best, and when to stop."""

import math
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, SupportsFloat

from stoker.core.arguments import nearest, one_of, whole
from stoker.core.errors import DataError, some

_STATE = ("monitor", "mode", "epochs", "best", "best_epoch")


@dataclass
class EarlyStopping:
    """Stops after `patience` epochs in a row that do not beat the best by more than `min_delta`.

    NaN and infinity never count as a gain. `epochs`, `best` and `best_epoch` tell what it has seen so far.

    Args:
        patience: How many epochs in a row may pass without a gain. None never stops, and only keeps track of the best.
        min_delta: The amount by which an epoch must beat the best, to count as a gain.
        monitor: The figure to watch: "val_loss", "loss", or "val_" and the name of a metric.
        mode: "min" or "max", for whether the figure should fall or rise. It may be left out for a loss.

    >>> stopping = EarlyStopping(2)
    >>> [stopping.update(loss) for loss in (3, 1, 2, 2)], stopping.best_epoch, stopping.should_stop
    ([True, True, False, False], 2, True)
    """

    patience: int | None = None
    _: KW_ONLY
    min_delta: float = 0.0
    monitor: str = "val_loss"
    mode: str | None = None
    #: How many epochs have been seen, the best value, and its epoch counted from 1.
    epochs: int = field(default=0, init=False)
    best: float | None = field(default=None, init=False)
    best_epoch: int | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        if self.patience is not None:
            whole("patience", self.patience)
        if not self.min_delta >= 0:
            raise ValueError(f"min_delta must be at least 0, in either mode; got {self.min_delta!r}.")
        if self.mode is None and not self.monitor.endswith("loss"):
            raise ValueError(f'say whether {self.monitor} should fall or rise: pass mode="min" or mode="max".')
        self.mode = self.mode or "min"
        one_of("mode", self.mode, ("min", "max"))

    def update(self, value: SupportsFloat | Mapping[str, Any]) -> bool:
        """Count an epoch, and say whether it is the best so far.

        Args:
            value: The epoch's figure, or a dict that holds it under `monitor`.
        """
        if isinstance(value, Mapping):
            if self.monitor not in value:
                raise ValueError(f"monitor={self.monitor!r} is not among {some(value)}.{nearest(self.monitor, value)}")
            return self.update(value[self.monitor])
        number, sign = float(value), 1 if self.mode == "max" else -1
        self.epochs += 1
        improved = math.isfinite(number) and (self.best is None or sign * (number - self.best) > self.min_delta)
        if improved:
            self.best, self.best_epoch = number, self.epochs
        return improved

    @property
    def should_stop(self) -> bool:
        """Whether the last `patience` epochs, and at least one, have brought no gain."""
        return self.patience is not None and self.epochs - (self.best_epoch or 0) >= max(self.patience, 1)

    def state_dict(self) -> dict[str, Any]:
        """What it watches and what it has seen, for a checkpoint."""
        return {name: getattr(self, name) for name in _STATE}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from a saved state, with this object's own `patience` and `min_delta`.

        Args:
            state: What `state_dict` gave, with the same `monitor` and `mode`.
        """
        if (state["monitor"], state["mode"]) != (self.monitor, self.mode):
            raise DataError(
                f"it sought the {state['mode']} of {state['monitor']}, not the {self.mode} of {self.monitor}."
            )
        for name in _STATE:
            setattr(self, name, state[name])
