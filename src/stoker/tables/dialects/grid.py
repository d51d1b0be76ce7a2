"""The cells of delimited text whose quotes all parsers agree on.

NumPy finds where each cell ends, and one `take` sorts the cells into columns. That costs half of what Arrow's reader
does for each cell, and far less for each column and each file.
"""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stoker.core.values import Array, Indices
from stoker.tables.threads import in_threads

#: A piece is worth a thread, and fits the CPU's cache.
_LEAST_PIECE_BYTES, _PIECE_BYTES = 1 << 17, 1 << 19
#: Each column of each piece becomes an array, so wide tables get larger pieces.
_LEAST_BYTES_A_COLUMN, _PIECE_BYTES_A_COLUMN = 512, 4096
_MOST_PIECE_BYTES = (1 << 31) - 2
_SEARCHED_BYTES = 1 << 12
_BREAK, _RETURN = b"\n\r"
_NOWHERE = np.empty(0, np.int64)


@dataclass
class Grid:
    #: Short rows are filled up, and long ones cut.
    columns: list[pa.Array]
    #: The line breaks within quotes: where each stands, and the row that it is in.
    places: Indices
    rows: Indices
    #: By their numbers, the rows of another width as they are written. An empty line is not among them.
    uneven: dict[int, str]


def grid_of(content: Array, separator: str, quote: str | None, width: int, returns: bool) -> Grid | None:
    """None if a quote stands within a cell, or a line ends as on old Macs. `returns` says if any \\r is there."""
    bounds = _piece_bounds(content, quote, width)
    split = partial(_split, separator=ord(separator), quote=ord(quote) if quote else None, width=width, returns=returns)
    found = in_threads(split, [content[start:end] for start, end in pairwise(bounds)])
    if len(pieces := list(filter(None, found))) < len(found):
        return None
    if len(pieces) == 1:
        return pieces[0]
    firsts = np.cumsum([0, *(len(piece.columns[0]) for piece in pieces)]).tolist()
    kind = pa.string()
    return Grid(
        [pa.chunked_array(parts, kind) for parts in zip(*(piece.columns for piece in pieces), strict=True)],
        np.concatenate([piece.places + start for piece, start in zip(pieces, bounds, strict=False)]),
        np.concatenate([piece.rows + first for piece, first in zip(pieces, firsts, strict=False)]),
        {first + n: row for piece, first in zip(pieces, firsts, strict=False) for n, row in piece.uneven.items()},
    )


def _piece_bounds(content: Array, quote: str | None, width: int) -> list[int]:
    """Where to cut the text between rows, so that each thread gets as many pieces."""
    threads = max(1, min(pa.cpu_count(), len(content) // max(_LEAST_PIECE_BYTES, _LEAST_BYTES_A_COLUMN * width)))
    rounds = len(content) // (threads * max(_PIECE_BYTES, _PIECE_BYTES_A_COLUMN * width)) + 1
    size, bounds = len(content) // (threads * rounds), [0]
    while (end := bounds[-1] + size) < len(content):
        quotes = np.count_nonzero(content[bounds[-1] : end] == ord(quote)) if quote else 0
        while len(ahead := content[end : end + _SEARCHED_BYTES]):
            breaks = (ahead == _BREAK).nonzero()[0]
            if quote:
                marks = (ahead == ord(quote)).nonzero()[0]
                breaks, quotes = breaks[(marks.searchsorted(breaks) + quotes) & 1 == 0], quotes + len(marks)
            end += int(breaks[0]) + 1 if len(breaks) else len(ahead)
            if len(breaks):
                break
        bounds.append(end)
    return bounds if bounds[-1] == len(content) else [*bounds, len(content)]


def _split(content: Array, separator: int, quote: int | None, width: int, returns: bool) -> Grid | None:
    if len(content) > _MOST_PIECE_BYTES:
        return None
    if content[-1] != _BREAK:
        content = np.append(content, np.uint8(_BREAK))
    marked = content == _BREAK
    height = int(np.count_nonzero(marked))
    marked |= content == separator
    if quote:
        marked |= content == quote
    ends, inner, doubled = marked.nonzero()[0], _NOWHERE, _NOWHERE
    if quote:
        if (found := _outside_quotes(content, ends, separator, quote)) is None:
            return None
        ends, inner, doubled = found
        height -= len(inner)
    # The number of each row's last cell.
    last = np.arange(width - 1, len(ends), width)
    if not (even := len(ends) == height * width and (content[ends[last]] == _BREAK).all()):
        last = (content.take(ends) == _BREAK).nonzero()[0]
    breaks = ends[last]
    # To Arrow, every second text is a cell, and the others are what stands between cells. The very last is empty.
    offsets = np.empty(2 * len(ends) + 2, dtype=np.int32)
    starts, stops = offsets[:-2:2], offsets[1:-1:2]
    offsets[0], stops[:], offsets[-1] = 0, ends, len(content)
    np.add(stops, 1, offsets[2::2])
    if returns:
        paired = content[breaks - 1] == _RETURN
        if np.count_nonzero(content == _RETURN) > np.count_nonzero(paired) + (content[inner - 1] == _RETURN).sum():
            return None
        stops[last] -= paired
    order, uneven = (_by_column(width, last + 1 - width), {}) if even else _evened(content, starts, stops, last, width)
    if quote:
        quoted = content.take(starts) == quote
        starts += quoted
        stops -= quoted
    if len(doubled):
        offsets -= doubled.searchsorted(offsets)
        content = without_bytes(content, doubled)
    cells = _taken(content, offsets, order)
    columns = [cells.slice(start, height) for start in range(0, len(cells), height)]
    return Grid(columns, inner, breaks.searchsorted(inner), uneven)


def without_bytes(content: Array, places: Indices) -> Array:
    """As `np.delete` with rising places, but Arrow copies the stretches between them many times as fast."""
    offsets = np.empty(2 * len(places) + 2, np.int64)
    offsets[0], offsets[1:-1:2], offsets[2::2], offsets[-1] = 0, places, places + 1, len(content)
    kept = _taken(content, offsets, np.arange(0, len(offsets), 2, dtype=np.int32)).buffers()[2]
    return np.frombuffer(kept, np.uint8, len(content) - len(places))


def _taken(content: Array, offsets: Array, numbers: Array) -> pa.Array:
    """Some of the texts between these offsets."""
    kind = pa.string() if offsets.itemsize == 4 else pa.large_string()
    texts = pa.Array.from_buffers(kind, len(offsets) - 1, [None, pa.py_buffer(offsets), pa.py_buffer(content)])
    indices = pa.Array.from_buffers(pa.int32(), numbers.size, [None, pa.py_buffer(numbers)])
    return pc.take(texts, indices, boundscheck=False)


def _outside_quotes(content: Array, places: Indices, separator: int, quote: int) -> tuple[Indices, ...] | None:
    """Of these marks: those that end a cell, the line breaks within quotes, and the first of each doubled quote."""
    marks = content.take(places)
    is_quote = marks == quote
    quotes = places.compress(is_quote)
    # Before the start of the text, the line break at its end is looked at.
    before, after = content.take(quotes[::2] - 1), content.take(quotes[1::2] + 1)
    if len(quotes) % 2 or (before.tobytes() + after.tobytes()).translate(None, bytes([separator, quote, *b"\r\n"])):
        return None
    inside = np.logical_xor.accumulate(is_quote)
    return places.compress(~(inside | is_quote)), places[inside & (marks == _BREAK)], quotes[1::2][after == quote]


def _by_column(width: int, firsts: Array) -> Array:
    """Which texts are each column's cells, given the number of each row's first cell."""
    return np.add.outer(np.arange(0, 2 * width, 2, dtype=np.int32), np.multiply(firsts, 2, dtype=np.int32))


def _evened(content: Array, starts: Array, stops: Array, last: Indices, width: int) -> tuple[Array, dict[int, str]]:
    """As `_by_column`, with an empty cell for each that is lacking, and the rows of another width."""
    counts = np.diff(last, prepend=-1)
    first, odd = last + 1 - counts, (counts != width).nonzero()[0]
    order = _by_column(width, first)
    order[:, odd] = np.where(np.arange(width)[:, None] < counts[odd], order[:, odd], 2 * len(starts))
    spans = zip(odd.tolist(), starts[first[odd]].tolist(), stops[last[odd]].tolist(), strict=True)
    return order, {row: str(content[start:stop].data, "utf-8") for row, start, stop in spans if start < stop}
