"""Refusing values that Keras would change as it narrows their type."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np

from stoker.columns.rounding import merged_neighbours
from stoker.core.errors import Refusal
from stoker.core.extras import require
from stoker.core.values import Array

keras = require("keras", "keras")
_EXACT_IN_FLOAT32 = 1 << 24


def input_types(model: Any, inputs: Any) -> dict[int, str]:
    """The type that the model declares for each array of `inputs`, by the array's id."""
    declared = getattr(model, "inputs", None) or []
    given = [inputs] if type(inputs) is np.ndarray else keras.tree.flatten(inputs)
    if isinstance(inputs, Mapping) and (named := {tensor.name: tensor for tensor in declared}).keys() == inputs.keys():
        declared = keras.tree.flatten(named)
    pairs = zip(given, declared, strict=True) if len(given) == len(declared) else ()
    return {id(values): tensor.dtype for values, tensor in pairs}


def check_survives(column: str, values: Array, declared: str | None) -> None:
    """Measurements may be rounded. Whole numbers may not wrap around, nor ids and times become alike.

    Args:
        declared: The type of the model's input, if that is known.
    """
    if values.dtype.kind not in "iuf" or values.itemsize < (8 if values.dtype.kind == "f" else 2) or not values.size:
        return
    narrows = keras.config.x64_mode() == "off"
    if not (conversions := _conversions(values.dtype, declared, keras.config.floatx(), narrows)):
        return
    low, high = np.fmin.reduce(values, None).item(), np.fmax.reduce(values, None).item()
    for given, least, most in conversions:
        if least <= low and high <= most:
            continue
        if "int" in given:
            lost = np.array([extreme for extreme in (low, high) if extreme < least or extreme > most], values.dtype)
        elif declared and ("int" in declared or "64" in declared):
            large = values[np.abs(values) > _EXACT_IN_FLOAT32]
            lost = large[(large.astype(given) != large) & (large == np.round(large))]
        else:
            lost = np.array(merged_neighbours(values.reshape(len(values), -1), given, False) or ())
        if len(lost):
            raise Refusal(
                f"column {column!r} holds {lost[-1]}, which Keras would change, since it makes {given} of it. "
                "Number ids with T.Ordinal, and scale times and amounts with T.Standardize. Or give the "
                f'model an Input of dtype="{values.dtype}"'
                + (', after keras.config.set_x64_mode("explicit_x64").' if narrows else ".")
            )


@cache
def _conversions(dtype: np.dtype[Any], declared: str | None, floatx: str, narrows: bool) -> list[tuple[str, int, int]]:
    """The types that may change such values, each with the range that is safe. The back end's comes first."""
    wanted = filter(None, [dtype.name, declared or (floatx if dtype.kind == "f" else None)])
    found = []
    for given in (name.replace("64", "32") if narrows else name for name in wanted):
        if given == dtype.name:
            continue
        if "int" in given:
            found.append((given, np.iinfo(given).min, np.iinfo(given).max))
        elif given == "float32":
            found.append((given, -_EXACT_IN_FLOAT32, _EXACT_IN_FLOAT32))
    return found
