"""Scaling an image or a volume by statistics of its own."""

from dataclasses import dataclass

import numpy as np

from stoker.core import work
from stoker.core.errors import Refusal
from stoker.core.values import Array
from stoker.kernels.volumes.voxels import Box, Voxels

_CACHE_SIZED = 1 << 16


@dataclass(frozen=True)
class Scaling:
    """`(value - centre) / spread`: by the mean and deviation, or from two percentiles to 0 and 1, clipped."""

    step: str
    percentiles: tuple[float, float] | None
    nonzero: bool
    per_channel: bool
    nan: float | None

    def measure(self, samples: Array) -> tuple[Array, Array]:
        """What to subtract from each of these samples and to multiply it by, shaped (samples, 1, channels or 1)."""
        channels = samples.shape[-1] if self.per_channel else 1
        rows = np.moveaxis(samples, -1, 1).reshape(len(samples) * channels, -1) if channels > 1 else samples
        rows = rows.reshape(len(samples) * channels, -1)
        # The extremes are NaN or infinite if any value is.
        holed = rows.dtype.kind == "f" and not (np.isfinite(rows.min()) and np.isfinite(rows.max()))
        if holed and self.nan is None:
            raise Refusal(
                f"{self.step} found NaN or infinity, which has no place in its statistics. "
                "Pass nan=0 to leave such values out, and to give them that value afterwards."
            )
        if self.percentiles is None and rows.dtype.kind in "biu" and rows.itemsize <= 2:
            found = _whole_moments(rows, self.nonzero)
        elif holed or self.nonzero:
            found = np.concatenate([self._of(self._counted(row, holed)[None]) for row in rows], axis=1)
        else:
            found = self._of(rows)
        centres, spreads = found.reshape(2, len(samples), 1, channels)
        floats = np.result_type(samples.dtype, np.float32)
        # Without a spread, a standardised sample is all 0, and a rescaled one jumps to 1 above its one percentile.
        factors = np.full(spreads.shape, 0 if self.percentiles is None else np.finfo(floats).max, floats)
        np.divide(1, spreads, out=factors, where=spreads >= np.finfo(floats).tiny, casting="same_kind")
        return centres.astype(floats), factors

    def apply(self, samples: Array, centres: Array, factors: Array) -> Array:
        """float32 values, given what `measure` found of these samples, or of the volume that they are from."""
        made = samples.astype(centres.dtype, order="C")
        lines = made.reshape(len(made), -1, made.shape[-2] * made.shape[-1])
        if centres.shape[-1] > 1:
            # NumPy is slow to broadcast over a short last axis.
            centres, factors = np.tile(centres, made.shape[-2]), np.tile(factors, made.shape[-2])
        with np.errstate(over="ignore", invalid="ignore"):
            lines -= centres
            lines *= factors
        if self.percentiles is not None:
            made.clip(0, 1, out=made)
        if self.nonzero:
            np.copyto(made, 0, where=samples == 0)
        if self.nan is not None:
            np.copyto(made, self.nan, where=~np.isfinite(samples))
        return made.astype(np.float32, copy=False)

    def images(self, images: list[Array], amounts: Array) -> list[Array]:
        """The `change` of a `Recolour`. Small images of one size are scaled together."""
        made: list[Array] = []
        is_alike = len({image.shape for image in images}) == 1
        count = max(1, _CACHE_SIZED // images[0].size) if is_alike else 1
        for start in range(0, len(images), count):
            samples = np.array(images[start : start + count]) if count > 1 else images[start][None]
            made.extend(self.apply(samples, *self.measure(samples)))
        return made

    def _counted(self, row: Array, holed: bool) -> Array:
        row = row[np.isfinite(row)] if holed else row
        return row[row != 0] if self.nonzero else row

    def _of(self, rows: Array) -> Array:
        if not rows.size:
            return np.zeros((2, 1))
        if self.percentiles is None:
            return _moments(rows)
        rows = np.array(rows, order="C") if self.percentiles != (0, 100) else rows
        low, high = (_percentile(rows, percent) for percent in self.percentiles)
        return np.array([low, high - low])


class Scaled(Voxels):
    """A volume that is measured whole, and scaled only where it is read."""

    is_pointwise = True

    def __init__(self, inner: Voxels, scaling: Scaling) -> None:
        super().__init__(inner.shape, inner.channels, np.float32)
        self._source, self._scaling = inner.whole(), scaling
        work.enter(scaling.step)
        # Each channel is scaled as a sample of its own, since NIfTI files and torch both keep it in one piece.
        self._found = [found.T for found in scaling.measure(self._source[None])]

    def _read(self, box: Box) -> Array:
        work.enter(self._scaling.step)
        planes = self._source[box].transpose(3, 0, 1, 2)[..., None]
        return self._scaling.apply(planes, *self._found)[..., 0].transpose(1, 2, 3, 0)


def _whole_moments(rows: Array, nonzero: bool) -> Array:
    """`_moments` for numbers of up to 16 bits. A piece's sums are exact in any order, and zeros add nothing to them."""
    sums, squares = np.zeros((2, len(rows)))
    for start in range(0, rows.shape[1], _CACHE_SIZED):
        part = rows[:, start : start + _CACHE_SIZED]
        # float32 is twice as fast, and holds the squares of 256 bytes.
        is_short = rows.itemsize == 1 and part.shape[1] % 256 == 0
        part = part.astype(np.float32 if is_short else np.float64, order="C")
        part = part.reshape(len(rows), -1, 256 if is_short else part.shape[1])
        sums += np.einsum("ijk->ij", part).sum(axis=1, dtype=np.float64)
        squares += np.einsum("ijk,ijk->ij", part, part).sum(axis=1, dtype=np.float64)
    counts = np.maximum(list(map(np.count_nonzero, rows)), 1) if nonzero else rows.shape[1]
    return np.array([sums / counts, np.sqrt(np.maximum(squares / counts - (sums / counts) ** 2, 0))])


def _moments(rows: Array) -> Array:
    """Each row's mean and deviation. Sums are of the distances from its first value, so a constant row has none."""
    first, count = rows[:, :1].astype(np.float64), rows.shape[1]
    sums, squares = np.zeros((2, len(rows)))
    for start in range(0, count, _CACHE_SIZED):
        part = rows[:, start : start + _CACHE_SIZED].astype(np.float64, order="C")
        part -= first
        sums += part.sum(axis=1)
        squares += np.square(part, out=part).sum(axis=1)
    return np.array([first[:, 0] + sums / count, np.sqrt(np.maximum(squares / count - (sums / count) ** 2, 0))])


def _percentile(rows: Array, percent: float) -> Array:
    """As `np.percentile`, which is several times as slow since it selects many ranks at once. It reorders rows."""
    if percent in (0, 100):
        return np.asarray(rows.max(axis=1) if percent else rows.min(axis=1), np.float64)
    rank, share = divmod(percent / 100 * (rows.shape[1] - 1), 1)
    rows.partition(int(rank), axis=1)
    below = rows[:, int(rank)].astype(np.float64)
    return below + share * (rows[:, int(rank) + 1 :].min(axis=1) - below) if share else below
