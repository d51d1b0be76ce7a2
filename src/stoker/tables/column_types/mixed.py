"""Columns in which each cell has a type of its own, as in a worksheet or a frame's column of objects.

Such a column keeps every cell's spelling and sort, so that the files of a table can be joined before it gets one type.
"""

import contextlib
import datetime
import json
from collections.abc import Iterable
from itertools import repeat
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stoker.core.errors import Refusal
from stoker.core.values import EXACT_IN_FLOATS, Array, is_missing
from stoker.tables.column_types.cells import Typist
from stoker.tables.column_types.columns import is_text
from stoker.tables.column_types.dates import dates
from stoker.tables.text_cells import all_match, repeated, without

MIXED = pa.struct([("cell spelling", pa.string()), ("cell sort", pa.int8())])
#: UNTYPED is a cell of delimited text, and UNCALCULATED a formula that was saved without its result.
EMPTY, TEXT, NUMBER, FLAG, MOMENT, UNTYPED, UNCALCULATED = range(7)


def spelt(cell: Any) -> tuple[str, int]:
    """A cell's spelling and sort. A number can be read back from its spelling exactly."""
    if isinstance(cell, str):
        return (cell, TEXT) if cell.strip() else ("", EMPTY)
    if isinstance(cell, float) and cell == cell:
        return str(int(cell)) if cell.is_integer() and abs(cell) <= EXACT_IN_FLOATS else str(cell), NUMBER
    if isinstance(cell, int):
        return str(cell), FLAG if isinstance(cell, bool) else NUMBER
    if is_missing(cell):
        return "", EMPTY
    if isinstance(cell, list | dict):
        return json.dumps(cell, default=str), UNTYPED
    return str(cell), MOMENT if isinstance(cell, datetime.date) and not getattr(cell, "tzinfo", None) else TEXT


def spelt_cells(cells: Array) -> tuple[pa.Array, Array, Array]:
    """`spelt` of each of an array of objects: the spellings, each cell's place among them, and its sort.

    The first spelling is the empty one. Arrow spells the floats that it spells as Python does.
    """
    items = cells.ravel()
    types = np.frombuffer(bytes(map({str: TEXT, float: NUMBER}.get, map(type, items.tolist()), repeat(EMPTY))), np.int8)
    words, floats = np.flatnonzero(types == TEXT), np.flatnonzero(types == NUMBER)
    filled = np.fromiter(map(bool, map(str.strip, items[words].tolist())), bool, len(words))
    numbers = items[floats].astype(np.float64)
    sizes = np.abs(numbers)
    whole = (numbers == np.trunc(numbers)) & (sizes <= EXACT_IN_FLOATS)
    plain = ~whole & (sizes >= 1e-4) & (sizes < 1e9)
    others = np.concatenate([np.flatnonzero(types == EMPTY), floats[~(whole | plain)]])
    found = list(map(spelt, items[others]))
    texts = ["", *items[words[filled]].tolist(), *(text for text, _ in found)]
    parts = pa.array(texts, pa.string()), pa.array(numbers[whole].astype(np.int64)), pa.array(numbers[plain])
    order = np.concatenate([words[filled], others, floats[whole], floats[plain]])
    places, sorts = np.zeros(len(items), np.int64), types.copy()
    places[order] = np.arange(1, len(order) + 1)
    sorts[words[~filled]], sorts[others] = EMPTY, [sort for _, sort in found]
    spellings = pa.concat_arrays([part.cast(pa.string()) for part in parts])
    return spellings, places.reshape(cells.shape), sorts.reshape(cells.shape)


def mixed_cells(values: Iterable[Any]) -> pa.Array:
    cells = [spelt(value) for value in values]
    return mixed_of([text for text, _ in cells], [sort for _, sort in cells])


def mixed_of(spellings: Any, sorts: Any) -> pa.Array:
    return pa.StructArray.from_arrays([pa.array(spellings, pa.string()), pa.array(sorts, pa.int8())], fields=MIXED)


def as_mixed(cells: pa.ChunkedArray, untyped: bool) -> pa.Array | pa.ChunkedArray:
    """Another file's part of a column that is mixed in one."""
    if cells.type == MIXED:
        return cells
    if not untyped:
        return mixed_cells(cells.to_pylist())
    return mixed_of(cells.fill_null("").to_pylist(), np.full(len(cells), UNTYPED, np.int8))


def trimmed(cells: pa.ChunkedArray) -> pa.Array:
    spellings, sorts = cells.combine_chunks().flatten()
    return mixed_of(pc.utf8_trim_whitespace(spellings), sorts)


def in_one_type(name: str, cells: pa.ChunkedArray, typist: Typist) -> pa.Array | pa.ChunkedArray:
    """Text is guessed at only where it stands among numbers or flags, or where `types` asks for it."""
    spellings, sorts = cells.flatten()
    sorts = sorts.to_numpy()
    found, wanted = set(np.flatnonzero(np.bincount(sorts)).tolist()) - {EMPTY}, (typist.options.types or {}).get(name)
    if UNCALCULATED in found:
        raise Refusal(
            f"{typist.locate(int(np.argmax(sorts == UNCALCULATED)))} has a formula in column {name!r} that was saved "
            "without its result. Open the workbook in a spreadsheet program and save it, or leave the column out "
            "with columns=[...]."
        )
    text = spellings if sorts.all() else pc.if_else(sorts == EMPTY, None, spellings)
    if wanted is not None and wanted.kind == "M" and MOMENT in found:
        return _moments(name, text, sorts == MOMENT, wanted, typist)
    if found <= {TEXT, MOMENT} and found if wanted is None else wanted.kind in "UTM":
        return _text(name, text, typist)
    if found == {FLAG}:
        return pc.equal(text, "True")
    if found == {FLAG, NUMBER}:
        return _numbers(pc.if_else(sorts == FLAG, pc.if_else(pc.equal(text, "True"), "1", "0"), text))
    if found <= {NUMBER}:
        values = _numbers(text)
    else:
        values = _with_words(name, spellings, _numbers(pc.if_else(sorts == NUMBER, text, None)), typist)
    return _text(name, text, typist) if is_text(values.type) else values


def _numbers(text: pa.ChunkedArray) -> pa.ChunkedArray:
    if text.null_count == len(text):
        return text.cast(pa.float64())
    first = text[0].as_py() or ""
    if "." not in first:
        with contextlib.suppress(pa.ArrowInvalid):
            return text.cast(pa.int64())
    return text if "." not in first and all_match(text, "^-?[0-9]+$") else text.cast(pa.float64())


def _with_words(name: str, spellings: pa.ChunkedArray, numbers: pa.ChunkedArray, typist: Typist) -> pa.ChunkedArray:
    """Small whole numbers stand in for the numbers while the words are judged, since no dialect misreads those."""
    stand_ins = pc.dictionary_encode(numbers.combine_chunks()).indices.cast(pa.string())
    read = typist.typed(name, pc.coalesce(stand_ins, spellings))
    if numbers.null_count == len(numbers):
        return read
    if not all(pa.types.is_integer(part.type) or pa.types.is_floating(part.type) for part in (read, numbers)):
        return spellings
    kind = pa.int64() if read.type == numbers.type == pa.int64() else pa.float64()
    return pc.coalesce(numbers.cast(kind, safe=False), read.cast(kind, safe=False))


def _moments(name: str, text: pa.ChunkedArray, stored: Array, wanted: np.dtype[Any], typist: Typist) -> pa.Array:
    """A date format is for the cells that are text. The others are dates already."""
    words = without(pc.utf8_trim_whitespace(pc.if_else(stored, None, text)), typist.options.missing_values)
    dtype = np.dtype("M8[us]", metadata=dict(wanted.metadata or {}))
    moments = dates(name, np.asarray(words), dtype, typist.locate, typist.spellings[name])
    moments[stored] = np.array(text.filter(stored).to_pylist(), "M8[us]")
    return pa.array(moments, from_pandas=True)


def _text(name: str, text: pa.ChunkedArray, typist: Typist) -> pa.ChunkedArray:
    """As it was typed, unless 'cat ' stands beside 'cat': spaces that nobody sees make no other category."""
    if not typist.options.strip:
        return text
    shared = repeated(pc.utf8_trim_whitespace(pc.unique(text)))
    if not len(shared):
        return text
    typist.notes.append(
        f"Column {name!r} has values that differ only by spaces, such as {shared[0].as_py()!r}. They are read as one."
    )
    trimmed = pc.utf8_trim_whitespace(text)
    return pc.if_else(pc.is_in(trimmed, shared), trimmed, text)
