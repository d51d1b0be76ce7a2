"""The quick way with a column of text cells that are all plain numbers, all flags, or mostly words."""

import re
from functools import partial

import numpy as np
import pyarrow as pa

from stoker.core.values import EXACT_IN_FLOATS, Array, Indices
from stoker.tables.numbers import NO_NUMBER
from stoker.tables.table import Numerals

PROBED_CELLS = 256
_EXACT_DIGITS = 15
_FLAGS = ("true", "false")
_NO_WORDS = frozenset([*NO_NUMBER, *_FLAGS, "inf", "infinity"])
_WORDY = re.compile(r"[^\W\d_]|[0-9]+[-/:][0-9]")


def probe(cells: pa.ChunkedArray) -> list[str]:
    """A few cells from all over the column, trimmed and in lower case."""
    step = max(1, len(cells) // PROBED_CELLS)
    return [cell.strip().lower() for chunk in cells.chunks for cell in chunk[::step].to_pylist()]


def are_words(probed: list[str]) -> bool:
    """Whether the column is surely text: most of it starts with a letter, or is dates or times."""
    return 4 * sum(word not in _NO_WORDS and bool(_WORDY.match(word)) for word in probed) > 3 * len(probed)


def plain_values(cells: pa.ChunkedArray, words: list[str], points: bool) -> Array | Numerals | None:
    """The column as flags or numbers, if Arrow's parser is sure to read it rightly. `points` allows fractions."""
    if set(words) <= set(_FLAGS):
        return _parsed(cells, pa.bool_())
    fractions = any("." in word for word in words)
    if not (points if fractions else all(word.lstrip("-").isdigit() for word in words if word)):
        return None
    kind, filled = pa.float64() if fractions else pa.int64(), 0
    for chunk in cells.chunks:
        if (count := _count_numerals(chunk, fractions)) is None:
            return _parsed(cells, kind)
        filled += count
    dtype = np.dtype(np.float64 if fractions or filled < len(cells) else np.int64)
    return Numerals(cells, dtype, partial(_parsed, kind=kind))


def may_be_blank(cells: pa.ChunkedArray) -> Array:
    """For each cell, whether it is empty or starts as a space might."""
    return np.concatenate([np.empty(0, bool), *(_spaced(chunk, 0) for chunk in cells.chunks)])


def may_spell(cells: pa.ChunkedArray, word: str) -> Indices:
    """The rows whose bytes do not rule out that they are this word, bare or in spaces or quotes."""
    spelt, found, start = word.encode(), [np.empty(0, np.int64)], 0
    for chunk in cells.chunks:
        offsets, content = _buffers(chunk)
        # Digits rule out any letter.
        text = content[offsets[0] : offsets[-1]]
        if text.max(initial=0) >= max(spelt):
            lengths = np.diff(offsets)
            rows = np.flatnonzero(lengths == len(spelt))
            found.append(rows[content[offsets[rows]] == spelt[0]] + start)
            if text.view(np.int8).min() <= ord('"'):
                padded = _spaced(chunk, 0, '"') | _spaced(chunk, 1, '"')
                found.append(np.flatnonzero(padded & (lengths > len(spelt))) + start)
        start += len(chunk)
    return np.sort(np.concatenate(found))


def are_tidy(cells: pa.ChunkedArray) -> bool:
    """Whether no cell is empty, or starts or ends as a space might."""
    for chunk in cells.chunks:
        offsets, content = _buffers(chunk)
        unspaced = content.view(np.int8).min() > ord(" ") and np.diff(offsets).min(initial=1) > 0
        if not unspaced and (_spaced(chunk, 0).any() or _spaced(chunk, 1).any()):
            return False
    return True


def _count_numerals(chunk: pa.Array, fractions: bool) -> int | None:
    """How many cells are filled, if all those are like -12, or all like -1.5. Their bytes tell, without parsing."""
    offsets, content = _buffers(chunk)
    starts, ends = offsets[:-1], offsets[1:]
    digits = ends - starts
    if digits.min(initial=1) == 0:
        filled = digits > 0
        starts, ends, digits = starts[filled], ends[filled], digits[filled]
    text = content[offsets[0] : offsets[-1]]
    if text.max(initial=0) > ord("9"):
        return None
    others = int(np.count_nonzero(text < ord("0")))
    if fractions:
        points = np.flatnonzero(text == ord(".")).astype(np.int32) + offsets[0]
        if len(points) != len(starts) or (points < starts).any() or (points >= ends).any():
            return None
        others, digits = others - len(points), digits - 1
    elif digits.max(initial=0) > _EXACT_DIGITS or _has_leading_zero(content, starts, digits):
        return None
    if others:
        negative = content.take(starts, mode="clip") == ord("-")
        others, digits = others - int(np.count_nonzero(negative)), digits - negative
    return len(starts) if not others and digits.min(initial=1) > 0 else None


def _has_leading_zero(content: Array, starts: Array, lengths: Array) -> bool:
    """Arrow would read the ids 007 and 0x1F as numbers."""
    longer = lengths > 1
    return bool(longer.any() and ((content.take(starts, mode="clip") == ord("0")) & longer).any())


def _parsed(cells: pa.ChunkedArray, kind: pa.DataType) -> Array | None:
    pieces = []
    for chunk in cells.chunks:
        offsets, content = _buffers(chunk)
        lengths = np.diff(offsets)
        if kind == pa.int64() and _has_leading_zero(content, offsets[:-1], lengths):
            return None
        if not lengths.all():
            valid = pa.py_buffer(np.packbits(np.r_[np.ones(chunk.offset, bool), lengths > 0], bitorder="little"))
            chunk = pa.Array.from_buffers(chunk.type, len(chunk), [valid, *chunk.buffers()[1:]], offset=chunk.offset)
        try:
            values = chunk.cast(kind)
        except pa.ArrowInvalid:
            return None
        pieces.append((values.cast(pa.int8()) if values.null_count and kind == pa.bool_() else values).to_numpy(False))
    joined = np.concatenate(pieces)
    inexact = kind == pa.int64() and joined.dtype.kind == "f" and (np.abs(joined) >= EXACT_IN_FLOATS).any()
    return None if inexact else joined


def _spaced(chunk: pa.Array, end: int, highest: str = " ") -> Array:
    offsets, content = _buffers(chunk)
    edges = content.take(offsets[1:] - 1 if end else offsets[:-1], mode="clip")
    # As signed bytes, all that are not ASCII lie below the space too.
    return np.asarray((edges.view(np.int8) <= ord(highest)) | (offsets[1:] == offsets[:-1]))


def _buffers(chunk: pa.Array) -> tuple[Array, Array]:
    _, offsets, content = chunk.buffers()
    bounds = np.frombuffer(offsets, np.int32)[chunk.offset : chunk.offset + len(chunk) + 1]
    return bounds, np.frombuffer(content or b" ", np.uint8)
