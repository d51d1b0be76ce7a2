"""Questions about Arrow's columns of text. A null matches no pattern, and counts against none."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stoker.core.values import Array

Cells: TypeAlias = pa.Array | pa.ChunkedArray


def matching(cells: Cells, pattern: str) -> Array:
    return np.asarray(pc.match_substring_regex(cells, pattern).fill_null(False))


def any_match(cells: Cells, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(cells, pattern)).as_py())


def all_match(cells: Cells, pattern: str) -> bool:
    """False if there are only nulls."""
    return bool(pc.all(pc.match_substring_regex(cells, pattern)).as_py())


def without(cells: Cells, marks: Sequence[str]) -> Cells:
    """With a null for each of these marks."""
    marked = pc.is_in(cells, pa.array(marks, cells.type))
    return pc.if_else(marked, None, cells) if pc.any(marked).as_py() else cells


def repeated(cells: Cells) -> pa.Array:
    """The values that occur more than once."""
    counted = pc.value_counts(cells.drop_null())
    return counted.field("values").filter(pc.greater(counted.field("counts"), 1))


def filled_cells(cells: Cells) -> Array:
    return np.asarray(pc.not_equal(pc.utf8_trim_whitespace(cells), ""), bool)


def stripped_rows(table: pa.Table) -> list[list[str]]:
    return [[cell.strip() for cell in row] for row in zip(*(cells.to_pylist() for cells in table.columns), strict=True)]
