"""What the bytes of text cells tell, which costs far less than a pattern or a parser."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from stoker.core.arguments import settle
from stoker.core.values import Array, Indices

_BLOCK_CELLS = 1 << 16


class _Kept:
    """A `cached_property` without Python 3.11's lock, at which the threads of all blocks would wait for each other."""

    def __init__(self, compute: Callable[[Any], Array]) -> None:
        self.compute = compute

    def __get__(self, block: Any, _: Any = None) -> Array:
        if block is None:
            raise AttributeError(self.compute.__name__)
        value = self.compute(block)
        settle(block, **{self.compute.__name__: value})
        return value


class Block:
    """Columns of one length, put end to end so that one call serves them all. Answers have a row for each column."""

    def __init__(self, cells: pa.Array, width: int = 1) -> None:
        self.cells, self.width = cells, width
        self.offsets, self.content = buffers(cells)
        self.lengths = (self.offsets[1:] - self.offsets[:-1]).reshape(width, -1)
        self.height = self.lengths.shape[1]

    @classmethod
    def of(cls, columns: Sequence[pa.ChunkedArray]) -> "Block":
        """A null becomes an empty cell."""
        cells = joined(chunk for column in columns for chunk in map(column.chunk, range(column.num_chunks)))
        return cls(cells.fill_null("") if cells.null_count else cells, len(columns))

    def column(self, number: int) -> pa.Array:
        return self.cells.slice(number * self.height, self.height)

    def only(self, numbers: Sequence[int]) -> "Block":
        return self if len(numbers) == self.width else Block(joined(map(self.column, numbers)), len(numbers))

    @_Kept
    def starts(self) -> Array:
        # NumPy would widen them anew for each `take`.
        return self.offsets[:-1].astype(np.intp).reshape(self.width, -1)

    def byte(self, place: int | Array) -> Array:
        """Each cell's byte at this place. Beyond its end, that is another cell's."""
        if isinstance(place, int) and 0 <= place < len(self.content):
            return self.content[place:].take(self.starts, mode="clip")
        return self.content.take(np.add(self.starts, place), mode="clip")

    @_Kept
    def first(self) -> Array:
        """As signed bytes, so that all that are not ASCII lie below the space."""
        return self.content.view(np.int8).take(self.starts, mode="clip")

    @_Kept
    def last(self) -> Array:
        return self.byte(self.lengths - 1).view(np.int8)

    @_Kept
    def filled(self) -> Array:
        return np.asarray(self.lengths > 0)

    @_Kept
    def text(self) -> Array:
        return self.content[self.offsets[0] : self.offsets[-1]]

    def over_bytes(self, reduce: np.ufunc, values: Array, empty: int = 0) -> Array:
        """For each column, the values that stand for its bytes in `text`, reduced to one."""
        bounds = self.offsets[:: self.height] - self.offsets[0]
        held = bounds[1:] > bounds[:-1]
        reduced = np.full(self.width, empty, values.dtype)
        reduced[held] = reduce.reduceat(values, bounds[:-1][held])
        return reduced

    def with_nulls(self, valid: Array, content: Array | None = None) -> pa.Array:
        """The cells, or cells of the same lengths with another `content`, and a null where they are not `valid`."""
        bits = None if valid.all() else pa.py_buffer(np.packbits(valid, bitorder="little"))
        parts = [bits, pa.py_buffer(self.offsets), pa.py_buffer(self.content if content is None else content)]
        return pa.Array.from_buffers(self.cells.type, len(self.cells), parts)


def in_blocks(width: int, height: int) -> Iterator[slice]:
    """Runs of columns that are worth a call, and fit the CPU's cache."""
    count = -(-width // max(1, _BLOCK_CELLS // max(1, height)))
    return (slice(width * number // count, width * (number + 1) // count) for number in range(count))


def joined(arrays: Iterable[pa.Array]) -> pa.Array:
    """Arrays of text as one."""
    parts = list(arrays)
    if len(parts) < 2:
        return parts[0] if parts else pa.array([], pa.string())
    try:
        return pa.concat_arrays(parts)
    except (pa.ArrowInvalid, pa.ArrowCapacityError):
        # Text over 2 GB needs the large kind.
        return pa.concat_arrays([part.cast(pa.large_string()) for part in parts])


def buffers(cells: pa.Array) -> tuple[Array, Array]:
    """Where each cell starts and the last ends, and the bytes."""
    _, offsets, content = cells.buffers()
    bounds = np.frombuffer(offsets, np.int32 if cells.type == pa.string() else np.int64)
    return bounds[cells.offset : cells.offset + len(cells) + 1], np.frombuffer(content or b" ", np.uint8)


def bytes_of(cells: pa.Array | pa.ChunkedArray) -> bytes:
    """All the cells' bytes, and perhaps some that lie beneath a null."""
    chunks = cells.chunks if isinstance(cells, pa.ChunkedArray) else [cells]
    return b"".join(content[offsets[0] : offsets[-1]].data for offsets, content in map(buffers, filter(len, chunks)))


def may_be_blank(cells: pa.ChunkedArray) -> Indices:
    """The rows that are empty or start as a space might."""
    found, start = [np.empty(0, np.int64)], 0
    for block in map(Block, filter(len, cells.chunks)):
        if not block.lengths.min() or block.text.view(np.int8).min() <= ord(" "):
            found.append(((block.first <= ord(" ")) | ~block.filled)[0].nonzero()[0] + start)
        start += block.height
    return np.concatenate(found)


def starts_with_space(cells: pa.Array | pa.ChunkedArray) -> bool:
    blocks = map(Block, filter(len, getattr(cells, "chunks", [cells])))
    return any(((one.first == ord(" ")) & one.filled).any() for one in blocks)


def may_spell(cells: pa.ChunkedArray, word: str) -> Indices:
    """The rows whose bytes do not rule out that they are this word, bare or in spaces or quotes."""
    spelt, found, start = word.encode(), [np.empty(0, np.int64)], 0
    for block in map(Block, filter(len, cells.chunks)):
        # Digits rule out any letter.
        if block.text.max(initial=0) >= max(spelt):
            alike = (block.lengths == len(spelt)) & (block.first.view(np.uint8) == spelt[0])
            if block.text.view(np.int8).min() <= ord('"'):
                alike |= (block.lengths > len(spelt)) & (np.minimum(block.first, block.last) <= ord('"'))
            found.append(np.flatnonzero(alike) + start)
        start += block.height
    return np.concatenate(found)
