"""Numbers from the words of many files at once."""

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from stoker.core.values import Array


def numbers_in(words: Sequence[str] | Sequence[bytes]) -> Array:
    """float64, with NaN for a word that is no number."""
    with suppress(ValueError):
        return np.fromiter(map(float, words), np.float64, len(words))
    return np.array([_number(word) for word in words], np.float64)


def _number(word: str | bytes) -> float:
    try:
        return float(word.replace(",", ".") if isinstance(word, str) else word)
    except ValueError:
        return math.nan
