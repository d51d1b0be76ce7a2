"""The attributes by which netCDF's CF conventions say what stored numbers stand for. xarray is the model."""

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from stoker.core.conversion import converted
from stoker.core.errors import Refusal
from stoker.core.values import Array
from stoker.readers.ndarrays.columns import Column, Contents
from stoker.readers.ndarrays.computed import Computed, with_room_for_nan

ATTRIBUTES = ("scale_factor", "add_offset", "_FillValue", "missing_value", "_Unsigned", "dtype", "units", "calendar")
FILLS = ("_FillValue", "missing_value")

# Bytes and unsigned integers are left out, since saturated pixels reach netCDF's default for them.
_DEFAULT_FILLS = {
    "float32": 9.969209968386869e36,
    "float64": 9.969209968386869e36,
    "int16": -(2**15) + 1,
    "int32": -(2**31) + 1,
    "int64": -(2**63) + 2,
}
_FACTORS = ("scale_factor", "add_offset")
_SINCE = re.compile(
    r"(?P<unit>day|hour|minute|(?:milli|micro|nano)?second)s? since (\d{1,4})-(\d\d?)-(\d\d?)"
    r"(?:[ T]+(\d\d?)(?::(\d\d?))?(?::(\d\d?)(\.\d*)?)?)? *(?:Z|UTC|\+00:?00)?",
    re.IGNORECASE,
)
_DURATION = re.compile(r"(day|hour|minute|(?:milli|micro|nano)?second)s")
_UNITS = {"day": "D", "hour": "h", "minute": "m", "second": "s", "millisecond": "ms", "microsecond": "us"}
_FIRST_GREGORIAN_DAY = np.datetime64("1582-10-15")


def with_default_fill(contents: Contents, name: str, attributes: Mapping[str, Any]) -> Mapping[str, Any]:
    """Where a variable names no fill value, netCDF stores its type's default for what is masked or never written."""
    stored = contents.columns[name]
    fill = _DEFAULT_FILLS.get(stored.dtype.name)
    if fill is None or "_FillValue" in attributes or _text(attributes, "_Unsigned").lower() == "true":
        return attributes
    if stored.dtype.kind == "f" or factors_of(attributes) or _fills(attributes):
        return {**attributes, "_FillValue": stored.dtype.type(fill)}
    file = contents.file.name

    def complete(values: Array) -> Array:
        if (values == fill).any():
            raise Refusal(
                f"{name!r} of {file} holds {fill}, which marks a missing value in netCDF, and integers have no NaN. "
                f"Give the variable a _FillValue of {fill} to read it as floats, or pass unpack=False to keep it."
            )
        return values

    # Labels and counts must not all become floats because some value might be missing.
    contents.put(name, Computed((stored,), complete, stored.dtype), same_values=True)
    return attributes


def unpack(contents: Contents, name: str, attributes: Mapping[str, Any], as_times: bool) -> None:
    """Give a column of numbers the values that its attributes describe."""
    stored = contents.columns[name]
    if stored.dtype.kind not in "iuf":
        return
    if _text(attributes, "dtype") == "bool":
        contents.put(name, Computed((stored,), lambda values: values != 0, np.dtype(bool)))
        return
    for key in _FACTORS:
        if len(_values(attributes, key)) > 1:
            contents.refused[name] = f"its {key} is several numbers. Pass unpack=False for the stored values"
            return
    what = f"{name!r} of {contents.file.name}, which is read as floats unless unpack=False,"
    numbers = _numbers(stored, attributes, what)
    if numbers is not None:
        contents.put(name, numbers, same_values=numbers.dtype == stored.dtype and not factors_of(attributes))
    units, calendar = _text(attributes, "units"), _text(attributes, "calendar").lower() or "standard"
    # xarray chooses the unit of a duration for each file, as it does that of a time.
    if " since " in units or _DURATION.fullmatch(units):
        # Floats would round a count of nanoseconds.
        exact = stored.dtype == np.int64 and not factors_of(attributes)
        counts, fills = (stored, _fills(attributes)) if exact else (contents.columns[name], [])
        times = _times(counts, fills, units, calendar) if as_times else None
        if times is None:
            contents.units[name] = f"{units} in the {calendar} calendar" if " since " in units else units
        else:
            contents.put(name, times)


def _numbers(stored: Column, attributes: Mapping[str, Any], what: str) -> Computed | None:
    meant = stored.dtype
    if meant.kind in "iu" and (sign := {"true": "u", "false": "i"}.get(_text(attributes, "_Unsigned").lower())):
        meant = np.dtype(f"{sign}{meant.itemsize}")
    with np.errstate(over="ignore"):
        # A fill value is often written in another type than the values have, and then differs from theirs.
        fills = [fill.astype(meant) if meant.kind == "f" else fill for fill in _fills(attributes)]
    factors = factors_of(attributes)
    if not fills and not factors:
        return None if meant == stored.dtype else Computed((stored,), lambda values: values.astype(meant), meant)
    dtype = _float_type(meant, factors)

    def unpacked(values: Array) -> Array:
        if dtype == stored.dtype and not factors and not any((values == fill).any() for fill in fills):
            return values
        numbers = values.view(meant)
        missing = np.zeros(values.shape, bool)
        for fill in fills:
            # xarray rounds a fill value of 64 bits to a float before it stores it.
            missing |= (values == fill) | (numbers == np.float64(fill))
        result = converted(np.where(missing, meant.type(0), numbers), dtype, what, rounding=bool(factors))
        if "scale_factor" in factors:
            result *= factors["scale_factor"]
        if "add_offset" in factors:
            result += factors["add_offset"]
        result[missing] = np.nan
        return result

    return Computed((stored,), unpacked, dtype)


def _fills(attributes: Mapping[str, Any]) -> list[Any]:
    return [fill for key in FILLS for fill in _values(attributes, key) if fill == fill]


def factors_of(attributes: Mapping[str, Any]) -> dict[str, Any]:
    return {key: given[0] for key in _FACTORS if (given := _values(attributes, key))}


def _float_type(meant: np.dtype[Any], factors: Mapping[str, Any]) -> np.dtype[Any]:
    if not factors:
        return with_room_for_nan(meant)
    single = "scale_factor" in factors and all(factor.dtype == np.float32 for factor in factors.values())
    return np.result_type(meant, np.float32 if single else np.float64)


def _times(counts: Column, fills: list[Any], units: str, calendar: str) -> Computed | None:
    """Each file may count from its own first day. Calendars that NumPy lacks stay numbers."""
    if duration := _DURATION.fullmatch(units):
        length = _length(_UNITS.get(duration[1], "ns"), "ns")
        return Computed((counts,), partial(_durations, length, fills), length.dtype)
    since = _SINCE.fullmatch(units)
    if since is None or calendar not in ("standard", "gregorian", "proleptic_gregorian"):
        return None
    unit, year, month, day, hour, minute, second, fraction = (part or "" for part in since.groups())
    step = _UNITS.get(unit.lower(), "ns")
    # Nanoseconds would end in 2262.
    precision = "ns" if step == "ns" else "us"
    try:
        start = np.datetime64(f"{year:0>4}-{month:0>2}-{day:0>2}T{hour:0>2}:{minute:0>2}:{second:0>2}{fraction}")
    except ValueError:
        return None
    if start < _FIRST_GREGORIAN_DAY and calendar != "proleptic_gregorian":
        return None
    start = start.astype(f"M8[{precision}]")
    length = _length(step, precision)
    return Computed((counts,), lambda values: start + _durations(length, fills, values), start.dtype)


def _length(step: str, precision: str) -> Array:
    return np.array(1, f"m8[{step}]").astype(f"m8[{precision}]")


def _durations(step: Array, fills: list[Any], counts: Array) -> Array:
    ticks = step.astype(np.int64)
    # xarray writes a missing time as the lowest integer.
    missing = ~(np.abs(counts.astype(np.float64)) * ticks < 2.0**63) | np.isin(counts, fills)
    counts = np.where(missing, 0, counts)
    whole = counts.astype(np.int64)
    rest = np.rint((counts - whole) * ticks).astype(np.int64)
    return np.where(missing, np.timedelta64("NaT"), (whole * ticks + rest).astype(step.dtype))


def _values(attributes: Mapping[str, Any], key: str) -> list[Any]:
    # Some writers give numbers as text.
    with suppress(ValueError):
        return [np.float64(_text(attributes, key))]
    values = np.ravel(attributes.get(key, ()))
    return list(values) if values.dtype.kind in "iuf" else []


def _text(attributes: Mapping[str, Any], key: str) -> str:
    return text_of(attributes.get(key))


def text_of(attribute: Any) -> str:
    """An attribute's text, which HDF5 stores in several ways. Anything else is empty."""
    value = attribute.item() if isinstance(attribute, np.ndarray) and attribute.size == 1 else attribute
    return (value.decode("latin-1") if isinstance(value, bytes) else value if isinstance(value, str) else "").strip()
