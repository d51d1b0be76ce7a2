"""Scaling each image or volume by statistics of its own."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from stoker.columns.action import Action
from stoker.columns.deferred import Recolour
from stoker.columns.kinds import Image, Volume
from stoker.columns.pending import Pending
from stoker.columns.schema import Schema
from stoker.columns.traits import Traits
from stoker.columns.volumes import derived
from stoker.core.arguments import one_of, settle
from stoker.core.keys import Keys
from stoker.core.protocols import describe
from stoker.core.values import Batch
from stoker.kernels.volumes.intensity import Scaled, Scaling
from stoker.transforms.colour.pixel_range import SHARES, STANDARD, Range
from stoker.transforms.ranges import finite, span
from stoker.transforms.targets import column_names, targets


@dataclass(frozen=True, kw_only=True)
class _OwnScale:
    nonzero: bool = False
    per_channel: bool = True
    nan: float | None = None
    columns: str | Sequence[str] | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        one_of("nonzero", self.nonzero, (False, True))
        one_of("per_channel", self.per_channel, (False, True))
        settle(self, nan=None if self.nan is None else finite("nan", self.nan, "a number", 1)[0])
        settle(self, columns=column_names(self.columns))

    def bind(self, schema: Schema) -> Action:
        names, volumes = targets(self, schema, self.columns, Image, Volume), schema.named(Volume)
        scaling = Scaling(describe(self), getattr(self, "percentiles", None), self.nonzero, self.per_channel, self.nan)

        def scaled(name: str, values: Any) -> Pending:
            if name in volumes:
                return derived(Pending.around(values, axes=3), lambda voxels, slot: Scaled(voxels, scaling))
            return Pending.around(values).then(Recolour(scaling.images, np.zeros(len(values))), scaling.step)

        def run(batch: Batch, keys: Keys) -> Batch:
            return {name: scaled(name, values) for name, values in batch.items()}

        writes = {name: replace(schema[name], dtype="float32") for name in names}
        return Action(run, names, writes, columnwise=True, deferred=True)

    @property
    def __traits__(self) -> Traits:
        return Traits(recodes=True)


@dataclass(frozen=True)
class NormalizeIntensity(_OwnScale):
    """Give each image or volume a mean of 0 and a deviation of 1, as float32.

    It measures the sample as it gets it, so put it before a crop to use the whole scan. A constant one becomes 0.

    Args:
        nonzero: Measure and scale only the voxels that are not 0. The others stay 0, as a masked background should.
        per_channel: Measure each channel by itself.
        nan: What NaN and infinite voxels become. They are then left out of the statistics. By default they raise.
        columns: The images and volumes to scale. By default, all of them.

    >>> import stoker
    >>> scans = stoker.from_arrays(volume=np.reshape([0, 0, 10, 30], (1, 1, 1, 4, 1))).cast(volume=Volume())
    >>> scans.transform(NormalizeIntensity(nonzero=True))[0]["volume"].ravel().tolist()
    [0.0, 0.0, -1.0, 1.0]
    """

    def _range_after(self, known: Range | None, name: str, is_uint8: bool) -> Range:
        return STANDARD


@dataclass(frozen=True)
class RescaleIntensity(_OwnScale):
    """Bring two percentiles of each image or volume to 0 and 1, as float32, and clip what lies beyond.

    It measures the sample as it gets it, so put it before a crop to use the whole scan. Where the two percentiles are
    equal, what is above them becomes 1 and the rest 0.

    Args:
        percentiles: From 0 to 100, such as (0.5, 99.5). By default, the least and the greatest value.
        nonzero: Measure and scale only the voxels that are not 0. The others stay 0, as a masked background should.
        per_channel: Measure each channel by itself.
        nan: What NaN and infinite voxels become. They are then left out of the statistics. By default they raise.
        columns: The images and volumes to scale. By default, all of them.

    >>> import stoker
    >>> scans = stoker.from_arrays(volume=np.reshape([-900, 0, 1, 4, 900], (1, 1, 1, 5, 1))).cast(volume=Volume())
    >>> scans.transform(RescaleIntensity((25, 75)))[0]["volume"].ravel().tolist()
    [0.0, 0.0, 0.25, 1.0, 1.0]
    """

    percentiles: tuple[float, float] = (0, 100)

    def __post_init__(self) -> None:
        super().__post_init__()
        low, high = span("percentiles", self.percentiles, 0, 100)
        # Shares, as in (0.01, 0.99), would turn nearly every voxel to 1.
        if low == high or high <= 1:
            raise ValueError(f"percentiles are two rising numbers out of 100, such as (1, 99); got {self.percentiles}.")
        settle(self, percentiles=(low, high))

    def _range_after(self, known: Range | None, name: str, is_uint8: bool) -> Range:
        return SHARES
