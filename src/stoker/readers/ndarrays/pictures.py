"""Stored arrays that the user has declared to be images."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stoker.columns.kinds import Image, Kind
from stoker.columns.pending import Pending
from stoker.core.errors import DataError
from stoker.core.values import Array
from stoker.kernels.encoded import Encoded
from stoker.kernels.pictures import InMemory


@dataclass(frozen=True)
class Pictures:
    """Which columns hold images, and where their channels are stored."""

    names: tuple[str, ...]
    #: "first" or "last". None is last, unless the shape says that this is a slip.
    channels: str | None

    def kind(self, name: str, stored: Kind) -> Kind:
        shape = stored.shape or ()
        if stored.dtype == "bytes" or (shape, stored.dtype) == ((None,), "uint8"):
            return Image((None, None, 3), "uint8")
        if len(shape) not in (2, 3) or stored.dtype in (None, "str"):
            raise DataError(f"{name!r} cannot be an image: each sample needs two or three axes, but is {stored}.")
        if len(shape) == 2:
            return Image((*shape, 1), stored.dtype)
        if self.channels is None and shape[0] in (1, 3, 4) and shape[2] not in (1, 2, 3, 4):
            raise DataError(f'{name!r} has samples of shape {shape}. Pass channels="first" or channels="last".')
        return Image((*shape[1:], shape[0]) if self.channels == "first" else shape, stored.dtype)

    def pending(self, samples: Sequence[Any] | Array, check: Callable[[], object] | None = None) -> Pending:
        """The stored samples as input to the fused kernel. Pixels are not copied."""
        if np.ndim(samples[0]) < 2:
            return Pending.of(Encoded([bytes(sample) for sample in samples], "RGB", False), len(samples))
        if self.channels == "first":
            samples = [sample.transpose(1, 2, 0) if sample.ndim == 3 else sample for sample in samples]
        return Pending.of(InMemory(samples, check=check), len(samples))
