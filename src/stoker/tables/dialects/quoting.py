"""Where the quotes, line ends and padding of delimited text stand, as its bytes show."""

from collections.abc import Iterator

import numpy as np

from stoker.core.values import Array, Indices
from stoker.tables.dialects.grid import without_bytes

_CACHED_BYTES = 1 << 19
_BREAK, _SPACE = b"\n "


def closed_lines(content: Array, separator: str, quote: str) -> int | None:
    """The number of lines. None if a quote stays open, or is followed by more of its cell as in `"Hi" she said`."""
    bounds = np.zeros(256, bool)
    bounds[list(f"{separator}{quote}\r\n".encode())] = True
    lines = quotes = 0
    for start, block, marks, odd in _blocks(content, quote):
        after = marks[1 - odd :: 2] + (start + 1)
        while len(after := after[~bounds.take(content.take(after, mode="clip")) & (after < len(content))]):
            if (content[after] != _SPACE).any():
                return None
            after = after + 1
        lines, quotes = lines + int(np.count_nonzero(block == _BREAK)), quotes + len(marks)
    return None if quotes % 2 else lines + int(content[-1] != _BREAK)


def without_padding(content: Array, separator: str, quote: str | None) -> Array:
    """Without the spaces that lead a cell, outside quotes."""
    padding = []
    for start, block, marks, odd in _blocks(content, quote):
        before = content[start - 1 : start - 1 + len(block)] if start else np.r_[np.uint8(_BREAK), block[:-1]]
        places = np.flatnonzero((block == _SPACE) & ((before == ord(separator)) | (before == _BREAK)))
        places = places[(marks.searchsorted(places) + odd) & 1 == 0] + start
        while len(places):
            padding.append(places)
            if separator == " ":
                # Each further space follows a separator too.
                break
            places = places[(content.take(places + 1, mode="clip") == _SPACE) & (places + 1 < len(content))] + 1
    return without_bytes(content, np.sort(np.concatenate(padding), kind="stable")) if padding else content


def _blocks(content: Array, quote: str | None) -> Iterator[tuple[int, Array, Indices, int]]:
    """Pieces that fit the CPU's cache: the start, the bytes, where the quotes are, and 1 if a quote is open."""
    odd = 0
    for start in range(0, len(content), _CACHED_BYTES):
        block = content[start : start + _CACHED_BYTES]
        marks = np.flatnonzero(block == ord(quote)) if quote else np.empty(0, np.int64)
        yield start, block, marks, odd
        odd = (odd + len(marks)) % 2
