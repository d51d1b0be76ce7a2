"""A loader's arguments, checked."""

import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from stoker.columns.fields import form_in, names_in
from stoker.core.arguments import one_of, settle, whole
from stoker.core.protocols import Order
from stoker.devices.convert import FLOATS, FRAMEWORKS, name_of
from stoker.devices.torch_device import claim_gpu
from stoker.orders.sequential import Sequential


@dataclass(frozen=True, kw_only=True, eq=False)
class Settings:
    batch_size: int
    order: Order
    remainder: str
    fields: Any
    collate: Mapping[str, Callable[[list[Any]], Any]] | None
    to: str
    device: Any
    channels: str | None
    dtype: Any
    memory_format: Any
    workers: int | None
    executor: str
    on_error: str
    max_errors: int
    timeout: float | None
    rank: int | None
    world_size: int | None
    prefetch_bytes: int

    def __post_init__(self) -> None:
        if isinstance(self.order, type) or not callable(getattr(self.order, "plan", None)):
            raise TypeError(f"order must be an order, such as stoker.ByClass(); got {self.order!r}.")
        settle(self, dtype=name_of(self.dtype), memory_format=name_of(self.memory_format))
        one_of("remainder", self.remainder, ("keep", "fill", "drop"))
        one_of("to", self.to, FRAMEWORKS)
        one_of("channels", self.channels, (None, "first", "last"))
        one_of("executor", self.executor, ("threads", "processes", "ray"))
        one_of("dtype", self.dtype, (None, *FLOATS))
        one_of("memory_format", self.memory_format, (None, "contiguous_format", "channels_last", "channels_last_3d"))
        if self.memory_format is not None and (self.to != "torch" or self.channels == "last"):
            raise ValueError('memory_format is for the channels-first tensors of to="torch".')
        if self.channels == "last" and self.detection:
            raise ValueError('detectors take their images channels first. Leave out channels="last".')
        one_of("on_error", self.on_error, ("raise", "replace"))
        settle(
            self,
            batch_size=whole("batch_size", self.batch_size, 1),
            workers=None if self.workers is None else whole("workers", self.workers),
            max_errors=whole("max_errors", self.max_errors),
            rank=None if self.rank is None else whole("rank", self.rank),
            world_size=None if self.world_size is None else whole("world_size", self.world_size, 1),
            prefetch_bytes=whole("prefetch_bytes", self.prefetch_bytes),
            timeout=_checked_timeout(self.timeout, self.workers),
        )
        if self.to == "torch" and self.device == "auto":
            claim_gpu()

    @property
    def pads(self) -> bool:
        """Whether ranks get equal batches. Rows in order are for evaluating, where unseen repeats would be counted."""
        names_valid = self.fields is not None and "valid" in names_in(self.fields)
        return names_valid or self.remainder != "keep" or not isinstance(self.order, Sequential)

    @property
    def class_column(self) -> str | None:
        """The column by which the order groups the rows."""
        return getattr(self.order, "class_column", None)

    @property
    def detection(self) -> Any:
        """The `Detection` among the fields, or None."""
        return form_in(self.fields)

    @property
    def channels_first(self) -> bool:
        return self.channels == "first" or (self.channels is None and (self.to == "torch" or bool(self.detection)))


def _checked_timeout(timeout: Any, workers: int | None) -> float | None:
    if timeout is None:
        return None
    if isinstance(timeout, bool) or not isinstance(timeout, numbers.Real) or not float(timeout) > 0:
        raise ValueError(f"timeout must be a number of seconds above zero, or None; got {timeout!r}.")
    if workers == 0:
        raise ValueError("timeout needs a worker to wait for. Use workers=1 in place of workers=0.")
    return float(timeout)
