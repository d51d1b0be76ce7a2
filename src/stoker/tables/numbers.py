"""Numbers as people write them."""

import re

import pyarrow as pa
import pyarrow.compute as pc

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
_FIRST_CELLS = 64
_WITH_UNIT = re.compile(r"-?([$€£¥₹]) ?-?[0-9][0-9., ]*|-?[0-9][0-9., ]*?([$€£¥₹%]| [^\s0-9]{1,4})")


def _pattern(decimal: str) -> str:
    """A number with this decimal mark, and perhaps the other mark or a space between its thousands."""
    group = f"[{_GROUPING}{'.' if decimal == ',' else ','}]"
    whole = f"([0-9]+|[1-9][0-9]{{0,2}}({group}[0-9]{{3}})+)"
    return f"^[-+]?(({whole}([{decimal}][0-9]*)?|[{decimal}][0-9]+)([eE][-+]?[0-9]+)?|(?i:inf|infinity))$"


def signs_mended(cells: pa.Array) -> pa.Array:
    """With ASCII digits, and a leading hyphen for each way of writing a negative number."""
    # Powers and fractions are left as they are: ten squared would become 102.
    cells = pc.if_else(pc.match_substring_regex(cells, r"\p{No}"), cells, pc.utf8_normalize(cells, "NFKC"))
    cells = pc.replace_substring(cells, "\u2212", "-")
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
    bare = pc.replace_substring_regex(numbers, f"^[+]|[{_GROUPING}{'.' if decimal == ',' else ','}]", "")
    return pc.replace_substring(bare, ",", ".")


def decimal_mark(columns: list[pa.ChunkedArray]) -> str | None:
    """The mark that the first rows leave no doubt of, if there is just one."""
    chunks = [chunk for column in columns for chunk in column[:_EVIDENCE_ROWS].chunks]
    cells = pc.utf8_trim_whitespace(pa.chunked_array(chunks, pa.string()))
    # Names of files and most other text cost less to rule out here than by the patterns of numbers.
    cells = cells.filter(pc.invert(pc.ascii_is_alpha(pc.utf8_slice_codeunits(cells, 0, 1))))
    if not len(cells):
        return None
    dots, has_comma = pc.count_substring(cells, "."), pc.match_substring(cells, ",")
    points = _any_only_with(".", ",", cells.filter(pc.or_(has_comma, pc.greater(dots, 0))))
    # A lone dot may always be a decimal point.
    commas = _any_only_with(",", ".", cells.filter(pc.or_(has_comma, pc.greater(dots, 1))))
    return None if points == commas else "." if points else ","


def _any_only_with(mark: str, other: str, cells: pa.ChunkedArray) -> bool:
    """Whether a cell is a number with one decimal mark and not with the other. The first few mostly tell."""
    parts = (part.combine_chunks() for part in (cells[:_FIRST_CELLS], cells[_FIRST_CELLS:]) if len(part))
    numbers = (part.filter(are_numbers(part, mark)) for part in parts)
    return any(len(part) and are_numbers(part, other).false_count for part in numbers)
