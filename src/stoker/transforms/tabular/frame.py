"""All the windows of a signal, stacked."""

from dataclasses import KW_ONLY, dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import as_strided

from stoker.columns.action import Action
from stoker.columns.kinds import Kind, Plain, Raster, Sequence
from stoker.columns.schema import Schema
from stoker.core import work
from stoker.core.arguments import settle, whole
from stoker.core.errors import DataError
from stoker.core.keys import Keys
from stoker.core.values import Array, Batch
from stoker.transforms.kinds import PerPixel, made_from
from stoker.transforms.tabular.base import check_names
from stoker.transforms.tabular.cells import changed
from stoker.transforms.targets import axis_in


@dataclass(frozen=True)
class Frame:
    """Cut each sample's signal into windows, stacked as (windows, the other axes, length).

    Args:
        column: The column to replace.
        length: The length of a window.
        stride: The distance from one window's start to the next one's. By default `length`.
        axis: The axis of one sample's value to cut along.
        pad: Fill up the last window with zeros. By default an end that fills no window is left out.

    >>> import stoker
    >>> stoker.from_arrays(x=[[1, 2, 3, 4, 5]]).transform(Frame("x", 2, pad=True))[0]["x"].tolist()
    [[1, 2], [3, 4], [5, 0]]
    """

    column: str
    length: int
    stride: int | None = None
    _: KW_ONLY
    axis: int = -1
    pad: bool = False

    def __post_init__(self) -> None:
        check_names(column=self.column)
        settle(self, length=whole("length", self.length, 1), axis=whole("axis", self.axis, None))
        settle(self, stride=whole("stride", self.length if self.stride is None else self.stride, 1))

    def bind(self, schema: Schema) -> Action:
        """What the transform does to a dataset with these columns. `Dataset.transform` calls it.

        Args:
            schema: The kind of each column before the transform.
        """

        def run(batch: Batch, keys: Keys) -> Batch:
            return {self.column: changed(batch[self.column], self._windows)}

        kind = schema.kind(self.column)
        made = self._kind_after(replace(kind, shape=None, dtype=None) if schema.stale else kind)
        if isinstance(kind, Raster) and isinstance(made, Plain):
            made = PerPixel(made.shape, made.dtype)
        return Action(
            run,
            (self.column,),
            {self.column: made_from(kind, made)},
            cheap=self.length <= 4 * (self.stride or self.length),
        )

    def _kind_after(self, kind: Kind) -> Kind:
        if kind.shape is None:
            return (Sequence if isinstance(kind, Sequence) else Plain)(None, kind.dtype)
        rest = list(kind.shape)
        size = rest.pop(axis_in(self.column, self.axis, kind.shape))
        if size is None:
            return Sequence((None, *rest, self.length), kind.dtype)
        return Plain((self._count(size), *rest, self.length), kind.dtype)

    def _count(self, size: int) -> int:
        stride, spare = self.stride or self.length, size - self.length
        if self.pad:
            return max(1, min(1 - (-spare // stride), -(-size // stride)))
        if spare < 0:
            raise DataError(
                f"column {self.column!r} has {size:,} values along axis {self.axis}, and a window takes "
                f"{self.length:,}. Check axis=, or pass pad=True."
            )
        return 1 + spare // stride

    def _windows(self, signals: Array) -> Array:
        axis = 1 + axis_in(self.column, self.axis, signals.shape[1:])
        count, stride = self._count(signals.shape[axis]), self.stride or self.length
        lacking = (count - 1) * stride + self.length - signals.shape[axis]
        signals = signals if axis == 1 else np.moveaxis(signals, axis, 1)
        if lacking > 0:
            signals = np.pad(signals, [(0, lacking * (number == 1)) for number in range(signals.ndim)])
        rows, along, *rest = signals.strides
        shape = len(signals), count, *signals.shape[2:], self.length
        windows = as_strided(signals, shape, (rows, along * stride, *rest, along), writeable=False)
        out = work.allocate(windows.shape, windows.dtype)
        out[...] = windows
        return out
