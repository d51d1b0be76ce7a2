import itertools
import math
from fractions import Fraction

import numpy as np
import pytest

from stoker import DataError
from stoker.core.conversion import converted

TYPES = ["bool", "int8", "uint8", "int32", "uint32", "int64", "uint64", "float16", "float32", "float64"]
WHOLE = [0, 1, -1, 2, 127, 128, 255, 2049, 65505, 2**24 + 1, 2**31, 2**53 + 1, 2**63 - 1, 2**63, 2**64 - 1, -(2**63)]
FLOATS = [0.5, 0.1, 1e30, 1e300, math.inf, math.nan]


def holds(dtype, value):
    """By exact arithmetic."""
    if dtype.startswith("float"):
        with np.errstate(over="ignore"):
            near = float(np.dtype(dtype).type(float(value)))
        return not math.isfinite(value) or (math.isfinite(near) and Fraction(near) == Fraction(value))
    low, high = (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return math.isfinite(value) and value == int(value) and low <= int(value) <= high


@pytest.mark.parametrize(("given", "wanted"), list(itertools.permutations(TYPES, 2)))
def test_a_value_is_kept_exactly_or_refused(given, wanted):
    for value in (value for value in WHOLE + FLOATS if holds(given, value)):
        values = np.array([value], given)
        if holds(wanted, value):
            (result,) = converted(values, wanted, "x").tolist()
            assert result == value or (math.isnan(value) and math.isnan(result))
        else:
            with pytest.raises(DataError, match=f"which {wanted} cannot"):
                converted(values, wanted, "x")


def test_rounding_gives_the_nearest_float_and_never_infinity_or_a_whole_number():
    assert converted(np.array([0.1]), "float32", "x", rounding=True) == np.float32(0.1)
    for value, dtype in ((1e300, "float32"), (0.5, "int64"), (math.nan, "int64"), (1j, "float64")):
        with pytest.raises(DataError, match=f"line 2 has .* in x, which {dtype} cannot"):
            converted(np.array([0, value]), dtype, "x", rounding=True, locate=lambda row: f"line {row + 1}")


def test_times_do_not_overflow_and_a_missing_one_is_no_number():
    days = np.array(["2024-03-01", "NaT", "9999-12-31"], "datetime64[D]")

    assert converted(days[:2], "datetime64[ns]", "x").astype(str).tolist() == ["2024-03-01T00:00:00.000000000", "NaT"]
    with pytest.raises(DataError, match="9999-12-31"):
        converted(days, "datetime64[ns]", "x", rounding=True)
    with pytest.raises(DataError, match="NaT"):
        converted(days, "int64", "x")
