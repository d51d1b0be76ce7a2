"""Numbers from the words of many files at once."""

import math
import sys
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from stoker.core.values import Array

_LINES = bytes.maketrans(b" \t\0", b"\n\n\n")


def numbers_in(text: bytes, count: int) -> Array:
    """The `count` words between a text's blanks and zero bytes as float64, with NaN for one that is no number."""
    lines = text.translate(_LINES)
    return found if (found := _by_arrow(lines, count)) is not None else _one_by_one(lines.split())


def numbers_of(words: list[str]) -> Array:
    """Likewise, for words that may be empty, have blanks around them, or have a decimal comma."""
    lines = "\n".join(words).encode()
    is_a_line_each = lines.count(b"\n") == len(words) - 1 and b"\r" not in lines
    return found if is_a_line_each and (found := _by_arrow(lines, len(words))) is not None else _one_by_one(words)


def _by_arrow(lines: bytes, count: int) -> Array | None:
    """Five times as fast as `float`, where that repays the import. Arrow's `cast` takes much longer to import."""
    if count < (1000 if "pyarrow.csv" in sys.modules else 20_000):
        return None
    import pyarrow as pa
    from pyarrow import csv

    reading = csv.ReadOptions(column_names=["value"], use_threads=False)
    types = csv.ConvertOptions(column_types={"value": pa.float64()}, null_values=[])
    with suppress(pa.ArrowInvalid):
        (column,) = csv.read_csv(pa.BufferReader(lines), reading, csv.ParseOptions(quote_char=False), types).columns
        if len(column) == count:
            return np.concatenate([np.frombuffer(part.buffers()[1], np.float64, len(part)) for part in column.chunks])
    return None


def _one_by_one(words: Sequence[str] | Sequence[bytes]) -> Array:
    with suppress(ValueError):
        return np.fromiter(map(float, words), np.float64, len(words))
    return np.array([_number(word) for word in words], np.float64)


def _number(word: str | bytes) -> float:
    try:
        return float(word.replace(",", ".") if isinstance(word, str) else word)
    except ValueError:
        return math.nan
