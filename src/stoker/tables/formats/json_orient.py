"""Which way round an object of objects is: pandas writes a frame by its columns, or by its index."""

import re
from collections.abc import Iterable
from typing import Any

from stoker.core.errors import Refusal, some
from stoker.tables.formats.json_values import sort_of
from stoker.tables.options import Options

NAMES_A_FILE = re.compile(r".+\.[A-Za-z][A-Za-z0-9]{1,3}")

_SURELY_ROWS = re.compile(
    r"(?i).+\.(jpe?g|png|bmp|gif|tiff?|webp|dcm|nii|gz|np[yz]|h5|wav|flac|mp[34]|txt)|[0-9]{4}-[0-9]{2}.*|-?[0-9]{9,}"
)
_LIKELY_ROWS = re.compile(r"-?[0-9.]+|.*[0-9]{3,}.*")


def are_columns(path: str, table: dict[str, dict[str, Any]], options: Options) -> bool:
    """Whether the outer keys name columns, or a `Refusal` if neither the keys nor the values' types show it."""
    if options.orient is not None:
        return options.orient == "columns"
    groups = list(table.values())
    inner = list(dict.fromkeys(key for group in groups for key in group))
    if options.version_1:
        return not all(map(NAMES_A_FILE.fullmatch, table)) and all(map(str.isdigit, inner))
    # A column has one type, so the side along which the types change is that of the columns.
    if (verdict := _by_types(groups, sort_of)) is not None:
        return verdict
    inner_rank, outer_rank = _rank(inner), _rank(table)
    if inner_rank != outer_rank:
        return inner_rank > outer_rank
    # pandas writes every cell, so objects with different keys are records.
    if len(inner) == 1 or any(len(group) < len(inner) for group in groups):
        return inner == ["0"]
    if (verdict := _by_types(groups, type)) is not None:
        return verdict
    raise Refusal(
        f"in {path}, the keys {some(map(repr, table), 3)} may name the columns or the rows, and so may "
        f'{some(map(repr, inner), 3)}. Give read_table orient="columns" if the former are the columns, as '
        'DataFrame.to_json() writes them, or orient="index" if they are the rows.'
    )


def _by_types(groups: list[dict[str, Any]], sort: Any) -> bool | None:
    across: dict[str, set[Any]] = {}
    within = []
    for group in groups:
        sorts = {key: sort(value) for key, value in group.items() if value is not None}
        within.append(set(sorts.values()))
        for key, one in sorts.items():
            across.setdefault(key, set()).add(one)
    even_within, even_across = (all(len(sorts) <= 1 for sorts in side) for side in (within, across.values()))
    return None if even_within == even_across else even_within


def _rank(keys: Iterable[str]) -> int:
    """How much these keys look like the names of rows: files and dates, then 0, 1, 2, then ids."""
    keys = list(keys)
    if all(map(_SURELY_ROWS.fullmatch, keys)):
        return 3
    if set(keys) == set(map(str, range(len(keys)))):
        return 2
    return int(all(map(_LIKELY_ROWS.fullmatch, keys)) or all(map(NAMES_A_FILE.fullmatch, keys)))
