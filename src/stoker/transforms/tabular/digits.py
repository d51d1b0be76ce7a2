"""Telling rounding that is harmless from rounding that makes different values one."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from stoker.columns.history import Training
from stoker.columns.kinds import Kind
from stoker.columns.rounding import is_large, merged_neighbours
from stoker.core.errors import Refusal, StokerError
from stoker.core.protocols import describe
from stoker.core.values import Array
from stoker.transforms.kinds import Codes
from stoker.transforms.tabular.cells import blocks, numbers

# Among enough rows, any float has neighbours that merge. So the sample's size sets how coarse is too coarse:
# whole numbers need some thousands of levels left, and fractions, like places in a town, some hundreds.
_FEW_ROWS, _MANY_ROWS, _SAMPLED_VALUES = 255, 4095, 1 << 22
_MOST_VALUES = 1 << 26


def check_digits(step: object, data: Training, names: Sequence[str], dtype: str, *, scaled: bool = False) -> None:
    """Refuse columns that lose a quarter of their differences in `dtype`, as ids and times do.

    Lost fractions count only if the result is going to be `scaled`, which would have magnified them.
    """
    wide = [name for name in names if data.schema.stale or not _holds(dtype, data.schema.kind(name))]
    cheap = dict.fromkeys(name for name in wide if data.tree.past(name).cheap)
    large = _with_large_values(data, [name for name in cheap if not _is_stored_small(data, name, dtype)], dtype)
    # A scaler is about to read every row anyway.
    most = _MANY_ROWS if scaled or len(cheap) == len(wide) else _FEW_ROWS
    doubtful = [name for name in wide if scaled or name in large or name not in cheap]
    for name, parts in _first_rows(data, doubtful, most).items():
        flat = np.concatenate([part.ravel() for part in parts])
        alike = len({part.shape[1:] for part in parts}) == 1
        features = [flat.reshape(-1, parts[0][0].size)] if alike else []
        for values in (*features, flat[:_FEW_ROWS, None]):
            if merged := merged_neighbours(values[:_FEW_ROWS], dtype, scaled) or merged_neighbours(
                values, dtype, False
            ):
                raise _too_few_digits(describe(step), name, dtype, *merged)
        # Shuffled times lie far apart in any sample. Costly rows are read on only if the first are large numbers.
        read_on = sum(map(len, parts)) < len(data) and (name in large or is_large(flat, dtype).any())
        if read_on and (merged := _merged_in_whole(data, name, dtype)):
            raise _too_few_digits(describe(step), name, dtype, *merged)


def check_float64(step: object, data: Training, name: str, *extremes: Array) -> None:
    """Refuse whole numbers that differ by less than the float64 in which `fit` measures them."""
    if data.schema.kind(name).dtype in ("int64", "uint64") and np.abs(extremes).max() >= 2**53:
        check_digits(step, data, [name], "float64")


def _too_few_digits(step: str, name: str, dtype: str, low: float, high: float) -> Refusal:
    advice = f"Subtract {low} from it in a map" if dtype == "float64" else f"Put T.Standardize({name!r}) before {step}"
    return Refusal(
        f"{step} would make {low} and {high} in column {name!r} one number, since {dtype} has too few digits. "
        f"{advice}, or use T.Ordinal({name!r}) if they are ids."
    )


def _holds(dtype: str, kind: Kind) -> bool:
    if isinstance(kind, Codes) and kind.categories and not is_large(np.array(len(kind.categories)), dtype):
        return True
    return kind.dtype not in (None, "int64", "uint64", "str", "bytes") and np.can_cast(str(kind.dtype), dtype)


def _is_stored_small(data: Training, name: str, dtype: str) -> bool:
    """Whether the column is in memory as it is read, and its extremes show that no digit is at stake."""
    past = data.tree.past(name)
    if past.steps or past.windows or data.schema.stale or data.schema[name].shape != ():
        return False
    values = data.tree.stored(name)
    if values is None or values.dtype.kind not in "iuf" or not values.size:
        return False
    return not is_large(np.array([np.fmin.reduce(values), np.fmax.reduce(values)]), dtype).any()


def _with_large_values(data: Training, names: list[str], dtype: str) -> set[str]:
    """The columns that need a scan of their own. One scan for all of them clears most."""
    if len(names) < 2:
        return set(names)
    found, size = set(), 0
    try:
        for batch in data.scan(*names):
            parts = {name: [numbers(name, block).ravel() for block in blocks(batch[name])] for name in names}
            cells = np.concatenate([part for own in parts.values() for part in own], dtype=np.float64)
            if is_large(cells, dtype).any():
                found |= {name for name, own in parts.items() if any(is_large(part, dtype).any() for part in own)}
            size += len(batch[names[0]])
            if size >= _MOST_VALUES or len(found) == len(names):
                break
    except StokerError:
        return set(names)
    return found


def _first_rows(data: Training, names: list[str], most: int) -> dict[str, list[Array]]:
    found: dict[str, list[Array]] = {}
    rows = size = 0
    # A bad value raises later, with its row, and only if a batch needs it.
    with suppress(StokerError):
        for batch in data.scan(*names) if names else ():
            for name, values in batch.items():
                for block in filter(np.size, blocks(values)):
                    # Before the column is listed, since it may hold no numbers.
                    cells = numbers(name, block)
                    found.setdefault(name, []).append(cells)
                    size += block.size
            rows += len(batch[names[0]])
            if rows >= most or size >= _SAMPLED_VALUES:
                break
    return found


def _merged_in_whole(data: Training, name: str, dtype: str) -> tuple[float, float] | None:
    """Two neighbours that become one, among all the large values of a column that is far from zero for its spread."""
    large, size = [], 0
    with suppress(StokerError):
        for batch in data.scan(name):
            for block in blocks(batch[name]):
                cells = numbers(name, block)
                large.append(cells[is_large(cells, dtype) & np.isfinite(cells)])
                size += cells.size
            if size >= _MOST_VALUES:
                break
    if not any(map(len, large)):
        return None
    values = np.sort(np.concatenate(large))
    low, middle, high = (float(values[quarter * len(values) // 4]) for quarter in (1, 2, 3))
    # Among millions of prices some merge too, but no scaling would keep more of their digits.
    return merged_neighbours(values[:, None], dtype, False) if 16 * (high - low) < abs(middle) else None
