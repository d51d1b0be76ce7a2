"""An opened volume of which any box can be read, and a batch of such volumes."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stoker.core import work
from stoker.core.values import Array, Indices
from stoker.kernels.pictures import Decoded, Group

#: Rising slices with both ends given, along the depth, height and width. None of them is empty.
Box = tuple[slice, ...]


class Voxels(Decoded):
    """A voxel has the same value whichever box it is read in. Several threads may read at once."""

    #: A box is worked out from one in memory, so it is quickest to ask for as little as stays in the cache.
    is_pointwise = False

    def __init__(self, shape: Sequence[int], channels: int, dtype: Any) -> None:
        self.shape, self.channels, self.dtype = tuple(shape), channels, np.dtype(dtype)
        self.sizes = np.array([self.shape], np.int64)
        self._whole: Array | None = None

    def read(self, box: Box) -> Array:
        """Shaped (depth, height, width, channels), and only to be read.

        It may have a narrower type than `dtype`, which is then left to the copy that has to be made anyway.
        """
        return self._read(box) if self._whole is None else self._whole[box]

    def whole(self) -> Array:
        """`read` for all of it, which is kept for later boxes."""
        if self._whole is None:
            self._whole = self._read(tuple(slice(0, side) for side in self.shape))
        return self._whole

    @property
    def arrays(self) -> list[Array]:  # type: ignore[override]
        return [self.whole().astype(self.dtype, copy=False)]

    def _read(self, box: Box) -> Array:
        raise NotImplementedError


class Held(Voxels):
    """A (depth, height, width, channels) array."""

    def __init__(self, array: Array, dtype: Any = None) -> None:
        super().__init__(array.shape[:3], array.shape[3], array.dtype if dtype is None else dtype)
        self._whole = array


class VolumeSource:
    """The `Pictures` of a batch whose volumes are opened one at a time."""

    def open(self, row: int) -> Voxels:
        raise NotImplementedError

    def groups(self, rows: Indices) -> Iterator[tuple[Indices, Group]]:
        for slot, row in enumerate(rows.tolist()):
            work.checkpoint()
            yield rows[slot : slot + 1], self.open(row)


@dataclass(frozen=True, eq=False)
class Opened(VolumeSource):
    """Volumes that are open already. One may be there several times."""

    volumes: Sequence[Voxels]

    @property
    def arrays(self) -> list[Array]:
        """Those that are in memory."""
        return [volume.whole() for volume in self.volumes if isinstance(volume, Held)]

    def open(self, row: int) -> Voxels:
        return self.volumes[row]

    def sizes(self, rows: Indices) -> Array:
        return np.array([self.volumes[row].shape for row in rows.tolist()], np.int64)


def slabs(shape: Sequence[int], values: int = 1 << 16) -> list[slice]:
    """Runs along the first axis of about this many values, so that several passes over one stay in the cache."""
    step = max(1, values * shape[0] // max(1, math.prod(shape)))
    return [slice(start, min(start + step, shape[0])) for start in range(0, shape[0], step)]
