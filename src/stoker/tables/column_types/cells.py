"""Giving a column of text cells its type."""

import ast
import contextlib
import json
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stoker.core.errors import Refusal, warn
from stoker.tables.choices import Spelling
from stoker.tables.column_types.cell_bytes import Block, in_blocks
from stoker.tables.column_types.uniform_cells import PROBED_CELLS, SPACES, Uniform, are_words, probe
from stoker.tables.numbers import IDENTIFIER, NO_NUMBER, are_numbers, plainly_written, signs_mended, without_unit
from stoker.tables.options import Options
from stoker.tables.table import Column
from stoker.tables.text_cells import all_match, any_match, matching, repeated, without
from stoker.tables.threads import in_threads

_BOX = "^[0-9]{1,3}([ ,][0-9]{3}){3}$"
_SEVERAL = "^[0-9]+([ ,][0-9]+)+$"
# A list of whole numbers has no sign, no second mark and no zero at the start of an item.
_SURELY_ONE = r"[ ,]0[0-9]|^[-+\x{2212}(]|[.eE]|[0-9] [0-9].*,"
# Nobody writes a number as 1E01, 007E5, 41E207 or 49018e16. Programs keep one digit before the E, and people few.
_E_IN_A_CODE = "^([0-9]+e0[0-9]+|0[0-9]+e[0-9]+|[0-9]{2,}e[0-9]{3,}|[0-9]{5,}e[0-9]+)$"
_STRAY_SHARE = 0.02
#: Columns as short as this are mostly Python's work, at which threads would only take turns.
_FEW_ROWS = 256


@dataclass(eq=False)
class Typist:
    """Types the columns of one table, and keeps what it has to say about them."""

    options: Options
    locate: Callable[[int], str]
    separator: str | None
    #: The decimal mark that the table as a whole shows.
    decimal: str | None
    #: What is known of each column beforehand, and what its cells then add.
    spellings: defaultdict[str, Spelling]
    notes: list[str] = field(default_factory=list)
    #: For each column of numbers, the rows that hold a word instead, and the word.
    strays: dict[str, dict[int, str]] = field(default_factory=dict)

    def plain_columns(self, columns: dict[str, pa.ChunkedArray]) -> dict[str, Column]:
        """Those of the columns that need no closer look."""
        names = [name for name in columns if name not in (self.options.types or {})]
        if not names or self.options.missing_values:
            return {}
        if self.decimal == ",":
            # Among commas a fraction may be a list, and a spelling that is known beforehand may leave a doubt.
            mark = None if self.separator == "," or self.spellings else ","
        else:
            mark = "." if self.decimal or self.separator != ";" else None
        uniform = Uniform(mark, self.options.strip)

        def typed(run: slice) -> list[tuple[str, Column, str | None]]:
            part = names[run]
            found = uniform.columns(Block.of([columns[name] for name in part]), part)
            return [(part[number], values, shown) for number, values, shown in found]

        height, plain = len(columns[names[0]]), {}
        runs = list(in_blocks(len(names), height))
        for name, values, shown in chain(*(in_threads(typed, runs) if height > _FEW_ROWS else map(typed, runs))):
            plain[name] = values
            if shown is not None:
                self.spellings[name].decimal = shown or self.decimal
        return plain

    def typed(self, name: str, cells: pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
        wanted = (self.options.types or {}).get(name)
        as_text = are_words(probe(cells)) if wanted is None else wanted.kind in "UTM"
        if as_text and not self.options.missing_values:
            return self._text(name, cells)
        # Each distinct cell is looked at once.
        coded = pc.dictionary_encode(cells.cast(pa.large_string())).combine_chunks()
        codes, words = np.asarray(coded.indices), self._trimmed(coded.dictionary)
        values = None if wanted is not None and as_text else self._values(name, words, codes, wanted is not None)
        return self._text(name, cells) if values is None else values.take(codes)

    def _trimmed(self, cells: pa.Array) -> pa.Array:
        """Without the spaces around them, and null where they are missing."""
        return without(pc.utf8_trim(cells, SPACES), ["", *self.options.missing_values])

    def _text(self, name: str, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        words = self._trimmed(cells)
        if not self.options.strip:
            return pc.if_else(words.is_null(), None, cells)
        if len(changed := words.filter(pc.not_equal(words, cells))):
            self._note_merged(name, pc.unique(cells.filter(pc.is_in(words, pc.unique(changed)))))
        return words

    def _values(self, name: str, words: pa.Array, codes: np.ndarray, forced: bool) -> pa.Array | None:
        """What each distinct word stands for; None if the column is text."""
        if all_match(words[:PROBED_CELLS], r"(?s)^\[.*\]$"):
            return self._lists(name, words, codes)
        lower = without(pc.utf8_lower(words), NO_NUMBER)
        if all_match(lower, "^(true|false)$"):
            return pc.equal(lower, "true")
        return self._numbers(name, words, signs_mended(lower), codes, forced)

    def _numbers(self, name: str, words: pa.Array, cells: pa.Array, codes: np.ndarray, forced: bool) -> pa.Array | None:
        counts = np.bincount(codes, minlength=len(words))
        filled = np.asarray(cells.is_valid())
        if not filled.any():
            named = not forced and IDENTIFIER.fullmatch(name) and words.null_count < len(words)
            return None if named else pa.nulls(len(words), pa.float64())
        if not forced and all_match(cells, _BOX):
            warn(
                f"column {name!r} is text: {words[filled.argmax()].as_py()!r} may be one number or four. "
                f'Pass types={{"{name}": int}} to read one, or str to keep the text.'
            )
            return None
        spelling = self.spellings[name]
        if (bare := without_unit(cells)) and spelling.unit in (None, bare[1]):
            cells, spelling.unit = bare
            if not forced:
                warn(
                    f"column {name!r} is text: its numbers have a unit, as in {words[filled.argmax()].as_py()!r}. "
                    f'Pass types={{"{name}": float}} to read the numbers, or str to keep the text.'
                )
                return None
        fits = {mark: np.asarray(are_numbers(cells, mark).fill_null(False)) for mark in ".,"}
        usual = spelling.decimal or self.decimal
        mark = self.options.decimal or max(fits, key=lambda m: (counts[fits[m]].sum(), m == (usual or ".")))
        stray = filled & ~fits[mark]
        if not forced and not self._mostly_numbers(name, words, codes, counts, fits[mark], stray):
            return None
        guessing = not (forced or self.options.version_1)
        if guessing and (_are_codes(words, stray) or _are_lettered(cells)):
            return None
        numerals = pc.if_else(fits[mark], cells, None)
        plain = plainly_written(numerals, mark)
        whole = pc.all(pc.match_substring_regex(plain, "^-?[0-9]+$"), min_count=0).as_py()
        if not forced and _are_names(name, numerals, plain, whole):
            return None
        if self.options.decimal is None:
            self._check_marks(name, words, codes, mark, (fits["."] == fits[","]).all(), guessing)
        spelling.decimal = mark if usual or any_match(cells, "[.,]") else None
        spelling.grouped = mark == "," and any_match(cells, r"[0-9]\.[0-9]")
        try:
            numbers = plain.cast(pa.int64() if whole else pa.float64())
        except pa.ArrowInvalid:
            return plain.cast(pa.float64()) if forced else None
        if stray.any():
            rows = np.flatnonzero(stray[codes])
            self.strays[name] = dict(zip(rows.tolist(), words.take(codes[rows]).to_pylist(), strict=True))
            return pc.if_else(stray, pa.scalar(0, numbers.type), numbers)
        return numbers

    def _lists(self, name: str, words: pa.Array, codes: np.ndarray) -> pa.Array | None:
        """Cells that hold lists as JSON, Python or NumPy print them."""
        cut = matching(words, r"^\[[-+0-9.,e\s\[\]]+\s\.\.\.")
        if cut.any():
            place = self.locate(int(cut[codes].argmax()))
            warn(f"column {name!r} is text: the array at {place} was saved cut short by '...'.")
            return None
        try:
            return pa.array([None if word is None else list_in(word) for word in words.to_pylist()])
        except (ValueError, SyntaxError, TypeError, OverflowError, RecursionError, MemoryError):
            return None

    def _mostly_numbers(
        self, name: str, words: pa.Array, codes: np.ndarray, counts: np.ndarray, numeric: np.ndarray, stray: np.ndarray
    ) -> bool:
        numbers, others = int(counts[numeric].sum()), int(counts[stray].sum())
        if not others:
            return True
        if numbers <= others or IDENTIFIER.fullmatch(name):
            return False
        if others <= max(1, _STRAY_SHARE * numbers) or (stray.sum() <= 2 and numeric.sum() > 50):
            return True
        row = int(stray[codes].argmax())
        self.notes.append(
            f"Column {name!r} is text, though most of it is numbers: {others:,} cells are not, "
            f"such as {words[codes[row]].as_py()!r} at {self.locate(row)}."
        )
        return False

    def _check_marks(
        self, name: str, words: pa.Array, codes: np.ndarray, mark: str, either_fits: bool, guessing: bool
    ) -> None:
        """Refuse a comma, a point or a space that may mean something else."""

        def refuse(pattern: str, doubt: str) -> None:
            if (marked := matching(words, pattern)).any():
                row = int(marked[codes].argmax())
                raise Refusal(
                    f"{self.locate(row)} has {words[codes[row]].as_py()!r} in column {name!r}, which may be {doubt}, "
                    f'or types={{"{name}": str}} to keep the text.'
                )

        known = self.spellings[name].decimal
        if mark == "," and self.separator == "," and known != "":
            if guessing and not any_match(words, _SURELY_ONE + "|^0,[0-9]{2}"):
                refuse("[0-9],[0-9]", 'a fraction or a list of two numbers. Pass decimal="," for a fraction')
        elif either_fits and (known == "" or not (known or self.decimal or self.separator == ",")):
            marks = "[.,]" if self.separator == ";" or known == "" else ","
            refuse(f"[0-9]{marks}[0-9]", 'thousands or a fraction. Pass decimal="." or ","')
        # `1 300` may be two numbers, as lists of labels and of tokens are written. `1 050` and `1 300.5` cannot.
        if guessing and mark == "." and not any_match(words, _SURELY_ONE):
            refuse("^[0-9]+( [0-9]+)+$", f'one number or several. Pass types={{"{name}": float}} to read one')

    def _note_merged(self, name: str, cells: pa.Array) -> None:
        words = self._trimmed(cells)
        if len(merged := repeated(words)):
            first, second = cells.filter(pc.equal(words, merged[0]))[:2].to_pylist()
            self.notes.append(
                f"Column {name!r} has values that differ only by spaces, such as {first!r} and {second!r}. "
                "They are read as one."
            )


def _are_codes(words: pa.Array, stray: np.ndarray) -> bool:
    """Whether these are lists, as `1,2` is beside `1,2,3`, or all telephone numbers, or all items such as (1)."""
    lists = any_match(words.filter(stray), _SEVERAL) and any_match(words.filter(~stray), _SEVERAL)
    alike = (all_match(words, form) for form in (r"^\+[0-9 ]{9,}$", r"^\([0-9]{1,2}\)$"))
    return (lists and not any_match(words, _SURELY_ONE)) or any(alike)


def _are_lettered(cells: pa.Array) -> bool:
    """Whether an E among the digits is a letter of a code: no cell has a sign or a fraction, and one is no number."""
    return any_match(cells, _E_IN_A_CODE) and not any_match(cells, r"^[-+]|[.,][0-9]|e[-+]")


def _are_names(name: str, cells: pa.Array, plain: pa.Array, whole: bool) -> bool:
    """Whether these only look like numbers, as 007, 12E3 and section 1.10 do."""
    if whole:
        return any_match(plain, "^0[0-9]") or bool(IDENTIFIER.fullmatch(name) and any_match(cells, "[ ,.]"))
    if not IDENTIFIER.fullmatch(name):
        return False
    merges = pc.count_distinct(plain.cast(pa.float64())).as_py() < pc.count_distinct(plain).as_py()
    return merges or any_match(cells, "[0-9]e[0-9]|,|^0[0-9]")


def list_in(cell: str) -> Any:
    """The list that JSON, Python or NumPy printed so."""
    with contextlib.suppress(ValueError):
        return json.loads(cell)
    if "'" in cell:
        return ast.literal_eval(cell if "," in cell else re.sub(r"'\s+'", "','", cell))
    if "," not in cell:
        cell = re.sub(r"(?<=[0-9.nf\]])\s+(?=[-0-9ni\[])", ",", cell)
    # Python has no literal for either, but a null becomes NaN and 1e999 is infinite.
    return ast.literal_eval(re.sub(r"\binf\b", "1e999", re.sub(r"\bnan\b", "None", cell)))
