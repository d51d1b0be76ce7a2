"""Telling rounding that is harmless from rounding that makes different values one."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from stoker.core.errors import Refusal, StokerError
from stoker.core.protocols import describe
from stoker.core.values import Array
from stoker.transforms.cells import blocks, numbers
from stoker.transforms.past import Training

_SAMPLED_ROWS, _SAMPLED_VALUES = 255, 1 << 22
_EPSILON = float(np.finfo(np.float64).eps)


def is_noise(low: Array, high: Array, dtype: str | None = None) -> Array:
    """Where two numbers differ only as two ways of working out one number do, like 0.3 and 0.1 + 0.2."""
    share = 4 * np.finfo(np.float32).eps if dtype == "float32" else 100 * _EPSILON
    with np.errstate(over="ignore", invalid="ignore"):
        gap = high - low
        # What is left of a zero, like 0.1 + 0.2 - 0.3, has only a few bits. A small measurement has them all.
        leftovers = (gap < 10 * _EPSILON) & (np.fmod(low, 2.0**-64) == 0) & (np.fmod(high, 2.0**-64) == 0)
        return np.asarray(((gap <= share * np.maximum(abs(low), abs(high))) & (gap < 1)) | leftovers)


def check_digits(step: object, data: Training, names: Sequence[str], dtype: str, *, scaled: bool = False) -> None:
    """Refuse columns whose first rows lose a quarter of their differences in `dtype`, as ids and times do.

    Lost fractions count only if the result is going to be `scaled`, which would have magnified them.
    """
    wide = [name for name in names if data.schema._stale or not _holds(dtype, data.schema.kind(name).dtype)]
    for name, parts in _first_rows(data, wide).items():
        flat = np.concatenate([part.ravel() for part in parts])
        alike = len({part.shape[1:] for part in parts}) == 1
        features = [flat.reshape(-1, parts[0][0].size)] if alike else []
        for values in (*features, flat[:_SAMPLED_ROWS, None]):
            if merged := _merged(values, dtype, scaled):
                raise Refusal(
                    f"{describe(step)} would make {merged[0]} and {merged[1]} in column {name!r} one number, since "
                    f"{dtype} has too few digits. Put T.Standardize({name!r}) before {describe(step)}, "
                    f"or T.Ordinal({name!r}) if they are ids."
                )


def _holds(dtype: str, given: str | None) -> bool:
    return given is not None and given not in ("int64", "uint64", "str", "bytes") and np.can_cast(given, dtype)


def _first_rows(data: Training, names: list[str]) -> dict[str, list[Array]]:
    found: dict[str, list[Array]] = {}
    rows = size = 0
    # A bad value raises later, with its row, and only if a batch needs it.
    with suppress(StokerError):
        for batch in data.scan(*names) if names else ():
            for name, values in batch.items():
                for block in filter(np.size, blocks(values)):
                    found.setdefault(name, []).append(numbers(name, block))
                    size += block.size
            rows += len(batch[names[0]])
            if rows >= _SAMPLED_ROWS or size >= _SAMPLED_VALUES:
                break
    return found


def _merged(values: Array, dtype: str, scaled: bool) -> tuple[float, float] | None:
    """Two neighbours that become one, from a feature that loses many. `values` is shaped (rows, features)."""
    if values.dtype == bool:
        return None
    ordered = np.sort(values, axis=0)
    low, high = ordered[:-1], ordered[1:]
    with np.errstate(over="ignore", invalid="ignore"):
        made = ordered.astype(dtype)
        spread = np.fmax.reduce(ordered).astype(np.float64) - ordered[0]
        coarse = np.spacing(abs(made[1:])) > (np.minimum(1, spread / 1e5) if scaled else 1)
    apart = coarse & (~is_noise(low, high) if values.dtype.kind == "f" else low != high)
    lost = apart & (made[:-1] == made[1:])
    for row, feature in np.argwhere(lost & (4 * lost.sum(axis=0) >= apart.sum(axis=0)))[:1]:
        return low[row, feature], high[row, feature]
    return None
