"""The quick way with columns of text cells that are all plain numbers, all flags, or mostly words.

A column's longest cell says which it may be, and then all its cells are checked, in a block with others of its sort.
"""

import re
import string
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stoker.core.values import EXACT_IN_FLOATS, Array
from stoker.tables.column_types.cell_bytes import Block
from stoker.tables.numbers import IDENTIFIER, NO_NUMBER
from stoker.tables.table import Text

PROBED_CELLS = 256
SPACES = " \t\r\n\xa0\u3000\0"
_TELLING_BYTES = 64
_FLAGS = ("true", "false")
_NO_WORDS = frozenset([*NO_NUMBER, *_FLAGS, "inf", "infinity"])
_WORDY = re.compile(r"[^\W\d_]|[0-9]+[-/:][0-9]")
_NUMERAL = re.compile(r"[-+]?[0-9]*[.,]?[0-9]*(e[-+]?[0-9]+)?")
_LONGEST_GAP = max(len(mark.encode()) for mark in NO_NUMBER)
_EXACT_DIGITS = 15
_GAPS = pa.array(NO_NUMBER)
#: Above this many rows, a sample of them may show that a column is text.
_TALL = 2048
#: Where a sample's rows stand, at no fixed interval, which a file's own rhythm might share.
_SPREAD = np.sort(np.arange(PROBED_CELLS) * (5**0.5 - 1) / 2 % 1)

#: The number of a column in its block, its values, and the decimal mark if it is of numbers: "" for none shown.
Found = tuple[int, Array | Text, str | None]


def _among(characters: str) -> Array:
    return np.isin(np.arange(256), list(characters.encode()))


_IS_LETTER = _among(string.ascii_letters)
#: No number has one of these right after a digit.
_IS_NO_PART = (_IS_LETTER & ~_among("eE")) | _among("/:_")
_WORD_START = _IS_LETTER | _among("<>=@/_{")
# The letters of other scripts. Signs, currencies and wide digits start with other bytes.
_WORD_START[0xC3:0xE2] = _WORD_START[0xE3:0xEE] = True
#: By a cell's length and first byte, whether it is a word, and no flag or mark for a missing number.
_IS_WORD = np.array(
    [_WORD_START & ~_among("".join(w[0] + w[0].upper() for w in _NO_WORDS if w and len(w) == n)) for n in range(10)]
)
_IS_WORD[0] = False
#: Of the other cells that start with a letter, only infinity is a number.
_MAY_START_NUMBER = ~_WORD_START | _among("iI")


def probe(cells: pa.ChunkedArray) -> list[str]:
    """A few cells from all over the column, trimmed and in lower case."""
    step = max(1, len(cells) // PROBED_CELLS)
    return [cell.strip().lower() for chunk in cells.chunks for cell in chunk[::step].to_pylist()]


def are_words(probed: list[str]) -> bool:
    """Whether the column is surely text: most of it starts with a letter, or is dates or times."""
    return 4 * sum(word not in _NO_WORDS and bool(_WORDY.match(word)) for word in probed) > 3 * len(probed)


@dataclass(frozen=True)
class Uniform:
    """Types those columns of a block about which there is nothing to ask or to note."""

    #: The decimal mark, if fractions can be read without a doubt.
    mark: str | None
    strip: bool

    def columns(self, written: Block, names: list[str]) -> list[Found]:
        block = _trimmed(written)
        flags, wholes, fractions = list[int](), list[int](), list[int]()
        for number, cell in enumerate(_longest(block)):
            if cell in _FLAGS:
                flags.append(number)
            elif _NUMERAL.fullmatch(cell) or cell in _NO_WORDS:
                (fractions if len(cell) > 1 and ("." in cell or "," in cell) else wholes).append(number)
        found = list(self._flags(block, written, flags))
        found += self._wholes(block, wholes, fractions)
        found += self._fractions(block, written, fractions, names)
        left = set(range(block.width)).difference(number for number, _, _ in found)
        return [*found, *self._words(block, written, sorted(left))]

    def _flags(self, whole: Block, written: Block, numbers: list[int]) -> Iterator[Found]:
        if not numbers:
            return
        block = whole.only(numbers)
        digits = (block.lengths == 1).any(axis=1)
        plain = (block.filled & (block.lengths == written.lengths[numbers])).all(axis=1)
        for place, values in _cast(block, block.filled, pa.bool_()):
            # Arrow takes 0 and 1 for flags too.
            if not digits[place] or set(probe(pa.chunked_array([block.column(place)]))) <= set(_FLAGS):
                yield numbers[place], values, "" if plain[place] else None

    def _wholes(self, whole: Block, numbers: list[int], fractions: list[int]) -> Iterator[Found]:
        """Those that turn out to have a point are added to `fractions`."""
        if not numbers:
            return
        block = whole.only(numbers)
        # Arrow would read the ids 007 and 0x1F as numbers.
        valid, usable = block.filled, ~_have_leading_zero(block)
        if not _are_digits(block).all():
            valid = _without_gaps(block)
            pointed = _have_points(block, valid)
            fractions += [numbers[place] for place in np.flatnonzero(pointed).tolist()]
            # A plus may start a telephone number, and a column of nothing but marks such as NA may be of names.
            usable &= ~pointed & ~((block.first == ord("+")) & valid).any(axis=1)
            usable &= valid.any(axis=1) | ~block.filled.any(axis=1)
        if places := np.flatnonzero(usable).tolist():
            for place, values in _cast(block.only(places), valid[places], pa.int64()):
                if values.dtype.kind == "i" or not (np.abs(values) >= EXACT_IN_FLOATS).any():
                    yield numbers[places[place]], values, ""

    def _fractions(self, whole: Block, written: Block, numbers: list[int], names: list[str]) -> Iterator[Found]:
        # As ids, 1.1 and 1.10 differ.
        numbers = sorted(n for n in numbers if not IDENTIFIER.fullmatch(names[n]) or _are_counts(whole.only([n])))
        if not (numbers and self.mark):
            return
        block = whole.only(numbers)
        valid, content = _without_gaps(block), None
        if self.mark == ",":
            content = block.content ^ ((block.content | 2 == ord(".")).view(np.uint8) * np.uint8(2))
        elif valid is not block.filled:
            # "-nan" keeps its sign where Arrow can parse the whole column as it is written.
            nans = (block.last | 32 == ord("n")) & (block.lengths > 2)
            parsed = ((valid | nans | ~block.filled) & (block.lengths == written.lengths[numbers])).all(axis=1)
            valid[parsed] = block.filled[parsed]
        for place, values in _cast(block, valid, pa.float64(), content):
            yield numbers[place], values, self.mark

    def _words(self, whole: Block, written: Block, numbers: list[int]) -> Iterator[Found]:
        if not numbers:
            return
        block = whole.only(numbers)
        texts = _are_text(block)
        if written is not whole:
            cut = written.lengths[numbers] - block.lengths
            # One space after each separator makes no two values the same.
            spaced = (((cut == 1) & (written.first[numbers] == ord(" "))) | ~block.filled).all(axis=1)
            texts &= ~(cut * block.filled).any(axis=1) | (spaced & self.strip)
        cells = block.with_nulls(block.filled).cast(pa.large_string())
        for place in np.flatnonzero(texts).tolist():
            # A slice would bring the whole block along when it is pickled.
            own = cells if block.width == 1 else pa.concat_arrays([cells.slice(place * block.height, block.height)])
            yield numbers[place], Text(own), None


def _trimmed(block: Block) -> Block:
    """Without the spaces around its cells."""
    is_long = len(block.text) > 32 * len(block.cells)
    if not is_long and block.text.view(np.int8).min(initial=127) > ord(" "):
        return block
    first, last = block.first.view(np.uint8), block.last.view(np.uint8)
    # The bytes with which the two spaces that are not ASCII start and end.
    if ((first == 0xC2) | (first == 0xE3) | (last | 0x20 == 0xA0)).any():
        return Block(pc.utf8_trim(block.cells, SPACES), block.width)
    if ((np.minimum(first, last) <= ord(" ")) & block.filled).any():
        return Block(pc.ascii_trim(block.cells, " \t\r\n\0"), block.width)
    return block


def _longest(block: Block) -> list[str]:
    """The start of each column's longest cell, in lower case."""
    places = block.lengths.argmax(axis=1) + np.arange(0, len(block.cells), block.height)
    content, starts, ends = block.content.data, block.offsets[places], block.offsets[places + 1]
    spans = zip(starts.tolist(), (starts + np.minimum(ends - starts, _TELLING_BYTES)).tolist(), strict=True)
    return [str(content[start:end], "utf-8", "replace").lower() for start, end in spans]


def _without_gaps(block: Block) -> Array:
    """Which cells are neither empty nor a mark for a missing number. No such mark ends in a digit."""
    if block.lengths.min() > _LONGEST_GAP:
        return block.filled
    # Marks without a letter are shorter still.
    short = block.lengths <= (_LONGEST_GAP if block.text.max(initial=0) > ord("9") else 2)
    odd = (short & block.filled).ravel().nonzero()[0]
    odd = odd[~_is_digit(block.content.take(block.offsets[1:].take(odd) - 1))]
    if not len(odd):
        return block.filled
    valid = block.filled.copy()
    valid.ravel()[odd] = ~np.asarray(pc.is_in(pc.ascii_lower(block.cells.take(odd)), _GAPS), bool)
    return valid


def _are_digits(block: Block) -> Array:
    if (low := block.over_bytes(np.maximum, block.text) <= ord("9")).any():
        low &= block.over_bytes(np.minimum, block.text, 255) >= ord("0")
    return low


def _have_leading_zero(block: Block) -> Array:
    return np.asarray(((block.first == ord("0")) & (block.lengths > 1)).any(axis=1))


def _are_counts(block: Block) -> bool:
    """Whether all are like 12.0, as pandas writes whole numbers beside a gap."""
    first, lengths = block.first.view(np.uint8), block.lengths
    start = _is_digit(first) & ((first != ord("0")) | (lengths == 3)) & (lengths <= _EXACT_DIGITS + 2)
    return bool(((start & (block.last == ord("0")) & (block.byte(lengths - 2) == ord("."))) | ~block.filled).all())


def _have_points(block: Block, valid: Array) -> Array:
    """Which columns have a point or a comma. A point alone is a gap."""
    points = (block.text | 2) == ord(".")
    if valid is not block.filled:
        points[block.starts[block.filled & ~valid] - block.offsets[0]] = False
    return block.over_bytes(np.maximum, points.view(np.uint8)).view(bool)


def _cast(block: Block, valid: Array, kind: Any, content: Array | None = None) -> Iterator[tuple[int, Array]]:
    """The columns that Arrow can parse, by their numbers. One with gaps is of floats, with NaN in them."""
    cells, gapped, height = block.with_nulls(valid, content), np.logical_not(valid.all(axis=1)).tolist(), block.height
    runs = [(0, block.width)]
    while runs:
        start, end = runs.pop()
        try:
            parsed = cells.slice(start * height, (end - start) * height).cast(kind)
        except pa.ArrowInvalid:
            runs += [(number, number + 1) for number in range(start, end)] if end > start + 1 else []
            continue
        # Arrow packs flags into bits. Its other values are ours to keep, and so may be written to.
        if kind == pa.bool_():
            flat = np.unpackbits(np.frombuffer(parsed.buffers()[1], np.uint8), bitorder="little").view(bool)
        else:
            flat = np.frombuffer(parsed.buffers()[1], np.int64 if kind == pa.int64() else np.float64)
        rows = flat[parsed.offset : parsed.offset + len(parsed)].reshape(-1, height)
        for number, values in enumerate(rows, start):
            yield number, np.where(valid[number], values, np.nan) if gapped[number] else values


def _are_text(block: Block) -> Array:
    """Which columns are ids such as 007, or have as many cells that are surely no number as cells that may be one."""
    if (texts := _are_digits(block)).any():
        texts &= _have_leading_zero(block)
    if block.height > _TALL and len(left := (~texts).nonzero()[0]):
        rows = np.add.outer(left * block.height, (_SPREAD * block.height).astype(np.int64))
        texts[left] = _are_mostly_words(Block(block.cells.take(rows.ravel()), len(left)), 4, PROBED_CELLS // 4)
    if len(left := (~texts).nonzero()[0]):
        texts[left] = _are_mostly_words(block.only(left.tolist()), 1, 1)
    return texts


def _are_mostly_words(block: Block, odds: int, least: int) -> Array:
    """Which columns have at `least` so many cells that are surely no number, and `odds` for each that may be one."""
    first, lengths = block.first.view(np.uint8), block.lengths
    words = _IS_WORD.take(first + 256 * np.minimum(lengths, len(_IS_WORD) - 1))
    sure = _count(words)
    if (sure >= np.maximum(odds * (block.height - sure), least)).all():
        return np.ones(block.width, bool)
    others = _count(block.filled & ~words & _MAY_START_NUMBER.take(first))
    unsure = _is_digit(first) & block.filled
    # At these places dates, times, hashes and the names of files show what they are.
    for place in (4, lengths - 3, 2, 1):
        if (sure >= np.maximum(odds * others, least)).all():
            break
        before, at = block.byte(place - 1), block.byte(place)
        telling = _is_digit(before) & (_IS_NO_PART.take(at) | ((at == ord("-")) & (place < lengths - 1)))
        if (dotted := before == ord(".")).any():
            telling |= dotted & _IS_NO_PART.take(at) & _is_digit(block.byte(place - 2))
        if (pointed := at == ord(".")).any():
            telling |= pointed & (block.byte(place + 3) == ord(".")) & (place + 3 < lengths)
        telling &= unsure & (place < lengths) & (place > 0)
        unsure &= ~telling
        found = _count(telling)
        sure, others = sure + found, others - found
    return np.asarray(sure >= np.maximum(odds * others, least))


def _is_digit(characters: Array) -> Array:
    return np.asarray(characters - ord("0") < 10)


def _count(truths: Array) -> Array:
    # Along an axis, NumPy counts many times as slowly.
    return np.array([np.count_nonzero(row) for row in truths])
