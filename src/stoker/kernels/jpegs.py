"""JPEGs that the native decoder takes, as the fused kernel's input."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stoker.core import work
from stoker.core.values import Array, Indices
from stoker.kernels.geometry import LENGTH, SIZE
from stoker.kernels.pictures import Decoded, Finish

_NATIVE_STAGES = ("decode: entropy", "decode: pixels", "resize")


@dataclass(eq=False)
class Jpegs:
    """Files that the native engine holds."""

    engine: Any
    slots: Indices
    sizes: Array
    channels: int
    #: Decodes a file whose stream proves irregular.
    decode: Callable[[bytes], Array]
    fast_decode: bool = False
    dtype: np.dtype[Any] = np.dtype(np.uint8)  # noqa: RUF009

    def some(self, chosen: slice) -> "Jpegs":
        return replace(self, slots=self.slots[chosen], sizes=self.sizes[chosen])

    def render(self, table: Array, finish: Finish, outs: list[Array]) -> None:
        reductions = reductions_for(table) if self.fast_decode else []
        irregular, seconds = self.engine.render_jpegs(
            self.slots.tolist(), reductions, table, outs, *finish.native_arguments(), True
        )
        if (record := work.CURRENT.get()) is not None:
            for stage, spent in zip(_NATIVE_STAGES, seconds, strict=True):
                record.charge(stage, spent)
            record.count("native", len(outs) - len(irregular))
        for row in irregular:
            work.enter("decode: Pillow")
            work.current().count("pillow")
            pixels = self.decode(self.engine.content(self.slots[row]))
            Decoded([pixels]).render(table[row : row + 1], finish, outs[row : row + 1])


def reductions_for(table: Array) -> list[int]:
    """For each picture, the largest of 1, 2, 4 and 8 that leaves at least a pixel for each output pixel."""
    spare = (table[:, :, LENGTH] // table[:, :, SIZE]).min(axis=1)
    return list(np.array([1, 1, 2, 2, 4, 4, 4, 4, 8])[np.minimum(spare, 8)].tolist())
