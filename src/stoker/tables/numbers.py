"""Numbers as people write them."""

import re
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stoker.core.values import Indices
from stoker.tables.column_types.cell_bytes import Block, bytes_of, in_blocks

#: What stands for a missing value among numbers, in lower case. Among words these are words.
NO_NUMBER = (
    "",
    "na",
    "n/a",
    "#n/a",
    "<na>",
    "nan",
    "-nan",
    "null",
    "none",
    "?",
    "-",
    "--",
    ".",
    "\\n",
    "\u2013",
    "\u2014",
)
#: The names of columns whose values name things, however much they look like numbers.
IDENTIFIER = re.compile(r"(.*[-_ .])?(?i:(id|label|class|category|code|key)s?|file|(file)?name|path)|.*[a-z](Id|ID)")

_GROUPING = " '\u2019\xa0\u202f"
_EVIDENCE_ROWS = 1000
_FIRST_POINTS, _FIRST_CELLS = 16, 64
#: The bytes with which a number that has a mark may start or end, or the spaces around it.
_MAY_BE_EDGE = np.array([code <= ord(" ") or code > 127 or chr(code) in "0123456789+-.," for code in range(256)])
_WITH_UNIT = re.compile(r"-?([$€£¥₹]) ?-?[0-9][0-9., ]*|-?[0-9][0-9., ]*?([$€£¥₹%]| [^\s0-9]{1,4})")


@cache
def _pattern(decimal: str) -> str:
    """A number with this decimal mark, and perhaps the other mark or a space between its thousands."""
    group = f"[{_GROUPING}{'.' if decimal == ',' else ','}]"
    whole = f"([0-9]+|[1-9][0-9]{{0,2}}({group}[0-9]{{3}})+)"
    return f"^[-+]?(({whole}([{decimal}][0-9]*)?|[{decimal}][0-9]+)([eE][-+]?[0-9]+)?|(?i:inf|infinity))$"


def signs_mended(cells: pa.Array) -> pa.Array:
    """With ASCII digits, and a leading hyphen for each way of writing a negative number."""
    if not (written := bytes_of(cells)).isascii():
        # Powers and fractions are left as they are: ten squared would become 102.
        cells = pc.if_else(pc.match_substring_regex(cells, r"\p{No}"), cells, pc.utf8_normalize(cells, "NFKC"))
        cells = pc.replace_substring(cells, "\u2212", "-")
    elif b"(" not in written and not (b"-" in written and pc.any(pc.ends_with(cells, "-")).as_py()):
        return cells
    return pc.replace_substring_regex(cells, r"^(?:\(([0-9][0-9., ]*)\)|([0-9][0-9., ]*)-)$", r"-\1\2")


def without_unit(cells: pa.Array) -> tuple[pa.Array, str] | None:
    """The numbers alone and their unit, if every cell is a number with the same unit or currency sign."""
    first = _WITH_UNIT.fullmatch(cells.drop_null()[0].as_py())
    unit = first and (first[1] or first[2])
    if not unit or not pc.all(pc.match_substring(cells, unit)).as_py():
        return None
    bare = pc.utf8_trim_whitespace(pc.replace_substring(cells, unit, "", max_replacements=1))
    return (bare, unit) if pc.all(pc.or_(are_numbers(bare, "."), are_numbers(bare, ","))).as_py() else None


def are_numbers(cells: pa.Array, decimal: str) -> pa.Array:
    return pc.match_substring_regex(cells, _pattern(decimal))


def plainly_written(numbers: pa.Array, decimal: str) -> pa.Array:
    """Numbers as Arrow parses them: with a decimal point, and without grouping or a plus sign."""
    written, other = bytes_of(numbers), "." if decimal == "," else ","
    if not written.isascii() or any(mark.encode() in written for mark in f"+ '{other}"):
        numbers = pc.replace_substring_regex(numbers, f"^[+]|[{_GROUPING}{other}]", "")
    return pc.replace_substring(numbers, ",", ".") if decimal == "," else numbers


def decimal_mark(columns: list[pa.ChunkedArray]) -> str | None:
    """The mark that the first rows leave no doubt of, if there is just one."""
    height = min(len(columns[0]), _EVIDENCE_ROWS) if columns else 0
    if not height:
        return None
    columns = columns if len(columns[0]) == height else [column.slice(0, height) for column in columns]
    points = commas = False
    for run in in_blocks(len(columns), height):
        block = Block.of(columns[run])
        dots, others = ((block.text == ord(mark)).nonzero()[0] + block.offsets[0] for mark in ".,")
        holding = block.offsets.searchsorted(dots[:_FIRST_POINTS], "right") - 1
        points = points or _any_only_with(".", ",", block.cells, holding)
        # A lone mark may be the decimal one, and a second needs room for thousands.
        roomy = block.lengths >= len("1.234.567")
        if not (len(others) or (len(dots) and (not points or roomy.any()))):
            continue
        # Names of files and most other text cost less to rule out here than by the patterns of numbers.
        rows = (block.filled if len(others) or not points else roomy).ravel().nonzero()[0]
        starts, ends = block.offsets[rows], block.offsets[rows + 1]
        edged = _MAY_BE_EDGE.take(block.content.take(starts)) & _MAY_BE_EDGE.take(block.content.take(ends - 1))
        rows, starts, ends = rows[edged], starts[edged], ends[edged]
        dotted, has_comma = (places.searchsorted(ends) - places.searchsorted(starts) for places in (dots, others))
        grouped = (has_comma > 0) & roomy.ravel()[rows]
        points = points or _any_only_with(".", ",", block.cells, rows[(dotted > 0) | grouped])
        commas = commas or _any_only_with(",", ".", block.cells, rows[(has_comma > 0) | (dotted > 1)])
    return None if points == commas else "." if points else ","


def _any_only_with(mark: str, other: str, cells: pa.Array, rows: Indices) -> bool:
    """Whether one of these cells is a number with one decimal mark and not with the other. The first mostly tell."""
    first = (cells[row].as_py().strip() for row in rows[:_FIRST_CELLS].tolist())
    fits, also = (re.compile(_pattern(one)).match for one in (mark, other))
    if any(fits(cell) and not also(cell) for cell in first):
        return True
    if len(rows) <= _FIRST_CELLS:
        return False
    rest = pc.utf8_trim_whitespace(cells.take(rows[_FIRST_CELLS:]))
    numbers = rest.filter(are_numbers(rest, mark))
    return bool(len(numbers) and are_numbers(numbers, other).false_count)
