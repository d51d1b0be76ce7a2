"""Where the quotes, line ends and padding of delimited text stand, as its bytes show."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from stoker.core.values import Array, Indices

_CACHED_BYTES = 1 << 19
_BREAK, _RETURN, _SPACE = b"\n\r "


@dataclass(frozen=True)
class Quoting:
    """Holds for text in which every quote closes at the end of a cell, or before spaces there."""

    lines: int
    #: The line breaks that follow an odd number of quotes: where each stands, and the row that it is in.
    places: Indices
    rows: Indices
    #: Every quote also opens at the start of a cell, and closes at its very end. All parsers agree on such text.
    strict: bool


def quoting_of(content: Array, separator: str, quote: str | None) -> Quoting | None:
    """None if a quote stays open, or is followed by more of its cell as in `"Hi" she said`."""
    bounds = np.zeros(256, bool)
    bounds[list(f"{separator}{quote or ''}\r\n".encode())] = True
    lines, quotes, strict = 0, 0, True
    places, rows = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
    for start, block, marks, odd in _blocks(content, quote):
        opening, closing = marks[odd::2] + start, marks[1 - odd :: 2] + start
        # Beyond either end of the text, the quote itself is looked at.
        strict = strict and bool(bounds.take(content.take(opening - 1, mode="clip")).all())
        after = closing + 1
        while len(after := after[~bounds.take(content.take(after, mode="clip")) & (after < len(content))]):
            if (content[after] != _SPACE).any():
                return None
            after, strict = after + 1, False
        breaks = np.flatnonzero(block == _BREAK)
        inner = np.flatnonzero((marks.searchsorted(breaks) + odd) & 1)
        places.append(breaks[inner] + start)
        rows.append(inner + lines)
        lines, quotes = lines + len(breaks), quotes + len(marks)
    if quotes % 2:
        return None
    inner = np.concatenate(rows)
    return Quoting(lines + int(content[-1] != _BREAK), np.concatenate(places), inner - np.arange(len(inner)), strict)


def has_lone_return(content: Array) -> bool:
    """Whether a line ends as on old Macs."""
    for start, block, _, _ in _blocks(content, None):
        if (content.take(np.flatnonzero(block == _RETURN) + (start + 1), mode="clip") != _BREAK).any():
            return True
    return False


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
    return np.delete(content, np.concatenate(padding)) if padding else content


def _blocks(content: Array, quote: str | None) -> Iterator[tuple[int, Array, Indices, int]]:
    """Pieces that fit the CPU's cache: the start, the bytes, where the quotes are, and 1 if a quote is open."""
    odd = 0
    for start in range(0, len(content), _CACHED_BYTES):
        block = content[start : start + _CACHED_BYTES]
        marks = np.flatnonzero(block == ord(quote)) if quote else np.empty(0, np.int64)
        yield start, block, marks, odd
        odd = (odd + len(marks)) % 2
