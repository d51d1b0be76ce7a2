"""Taking a column's channels apart."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from stoker.columns.action import Action
from stoker.columns.deferred import Deferred, realized
from stoker.columns.kinds import Image, Kind, Plain, Sequence, Volume, is_quick_to_turn
from stoker.columns.schema import Schema
from stoker.columns.traits import Traits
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
class SplitChannels:
    """Replace a column with several, each of which holds some of its channels.

    Args:
        column: The column to take apart.
        into: Maps each new column's name to one channel, which loses the channel axis, or to a list of channels, which
            keeps it.
        axis: The axis of one sample's value that holds the channels.

    >>> import stoker
    >>> stoker.from_arrays(x=[[1, 2, 3]]).transform(SplitChannels("x", {"scan": [0, 1], "mask": 2}))[0]
    {'scan': array([1, 2]), 'mask': np.int64(3)}
    """

    column: str
    into: Mapping[str, Any] = field(hash=False)
    _: KW_ONLY
    axis: int = -1

    def __post_init__(self) -> None:
        check_names(column=self.column)
        if not isinstance(self.into, Mapping) or not self.into or not all(isinstance(n, str) for n in self.into):
            raise TypeError(f'into maps names to channels, as in {{"volume": 0, "mask": 1}}; got {self.into!r}.')
        into = {
            name: tuple(whole("a channel", c, None) for c in part) if np.ndim(part) else whole("a channel", part, None)
            for name, part in self.into.items()
        }
        if () in into.values():
            raise ValueError(f"each column needs at least one channel; got {self.into!r}.")
        settle(self, into=into, axis=whole("axis", self.axis, None))

    def bind(self, schema: Schema) -> Action:
        kind = schema.kind(self.column)
        for name in self.into:
            if name in schema and name != self.column:
                raise DataError(f"SplitChannels would replace the column {name!r}. Choose another name.")

        by_planes = isinstance(kind, Image) and self.axis == -1

        def run(batch: Batch, keys: Keys) -> Batch:
            values = batch[self.column]
            if by_planes and (isinstance(values, Deferred) or is_quick_to_turn(values)):
                # Whole planes are copied many times as fast as every third byte.
                planes = realized(values, True) if isinstance(values, Deferred) else kind.channels_first(values)
                work.enter("SplitChannels")
                return {name: changed(planes, partial(self._planes, part)) for name, part in self.into.items()}
            return {name: changed(values, partial(self._part, part)) for name, part in self.into.items()}

        known = replace(kind, shape=None, dtype=None) if schema.stale else kind
        writes = {name: made_from(kind, self._kind_after(known, part)) for name, part in self.into.items()}
        return Action(run, (self.column,), writes, removes=(self.column,), deferred=by_planes)

    @property
    def __traits__(self) -> Traits:
        return Traits(fresh=True)

    def _kind_after(self, kind: Kind, part: int | tuple[int, ...]) -> Kind:
        shape = kind.shape
        if shape is not None:
            axis = self._axis(shape, part)
            shape = (*shape[:axis], *np.shape(part), *shape[axis + 1 :])
        if isinstance(kind, Sequence) or (isinstance(kind, Image | Volume) and np.ndim(part) and self.axis == -1):
            return replace(kind, shape=shape, classes=None)
        return (PerPixel if isinstance(kind, Image | Volume | PerPixel) else Plain)(shape, kind.dtype)

    def _planes(self, part: int | tuple[int, ...], planes: Array) -> Array:
        """`_part` of images that are channels first."""
        self._axis((*planes.shape[2:], planes.shape[1]), part)
        own = planes.take(part, axis=1)
        return np.moveaxis(own, 1, 3) if own.ndim == 4 else own

    def _part(self, part: int | tuple[int, ...], values: Array) -> Array:
        return np.asarray(values.take(part, axis=1 + self._axis(values.shape[1:], part)))

    def _axis(self, shape: tuple[int | None, ...], part: int | tuple[int, ...]) -> int:
        axis = axis_in(self.column, self.axis, shape)
        count = shape[axis]
        if count is not None and not -count <= np.min(part) <= np.max(part) < count:
            raise DataError(f"column {self.column!r} has shape {shape}, and so no channel {part} on axis {self.axis}.")
        return axis
